"""A user's names, from the files of `--names`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mboe_core.errors import MboeError
from mboe_core.folder import StrPath, path_texts, user_path
from mboe_core.languages import wiki_code
from mboe_core.qids import is_qid
from mboe_core.readers.documents import as_text
from mboe_core.readers.records import Record, read_records
from mboe_core.runtime.progress import collected, warn, warn_once
from mboe_core.saving.files import fingerprint, replacing
from mboe_core.saving.open_files import kept_open
from mboe_dictionaries.keys import MAX_KEY_CHARACTERS

LINK = "link"
FALLBACK = "fallback"
BLOCK = "block"
_ACTIONS = {"": LINK, LINK: LINK, "add": LINK, "fix": LINK, FALLBACK: FALLBACK, BLOCK: BLOCK}
COLUMNS = ("name", "qid", "id", "type", "title", "lang", "action")
_TYPES = {"PERSON": "PER", "ORGANIZATION": "ORG", "ORGANISATION": "ORG", "LOCATION": "LOC", "PLACE": "LOC"}
MAX_NAMES = 5_000_000
# Results repeat these for every mention. A wiki's own titles have up to 255 bytes.
MAX_CHARACTERS = {"id": 255, "title": 255, "type": 100}
Files = StrPath | Sequence[StrPath] | None


class OwnName(NamedTuple):
    name: str
    action: str
    id: str | None  # a QID, or an id of the user's own
    title: str | None
    type: str | None
    lang: str | None


def _id(row: Mapping[str, Any], where: str) -> str | None:
    qid, own_id = (as_text(row.get(column)).strip() for column in ("qid", "id"))
    given = re.sub(r"^https?://(www\.)?wikidata\.org/(wiki|entity)/", "", qid or own_id)
    if is_qid(given.upper()):
        return given.upper()
    if qid or re.fullmatch(r"[Qq][-+0-9]+", given):
        raise MboeError(
            f"{where}: {given[:60]!r} is not a QID, such as Q17. An id of your own goes in the column `id`."
        )
    return given or None


def _name(row: Mapping[str, Any], where: str) -> OwnName:
    name, action, title, kind, lang = (
        as_text(row.get(column)).strip() for column in ("name", "action", "title", "type", "lang")
    )
    if not name or len(name) > MAX_KEY_CHARACTERS:
        raise MboeError(
            f"{where}: a name has from 1 to {MAX_KEY_CHARACTERS} characters. Correct the row, or remove it."
        )
    if action.lower() not in _ACTIONS:
        raise MboeError(f"{where}: the action is {action[:60]!r}. Write {LINK}, {BLOCK} or {FALLBACK}.")
    entity_id = _id(row, where)
    if _ACTIONS[action.lower()] != BLOCK and not entity_id:
        raise MboeError(
            f"{where}: {name!r} has no `qid` or `id`. Give it one, or write {BLOCK} in a column `action`. "
            f"The columns are {', '.join(map(repr, row))}."
        )
    try:
        code = wiki_code(lang) if lang else None
    except MboeError as error:
        raise MboeError(f"{where}: {error}") from None
    entity_type = _TYPES.get(kind.upper(), kind.upper())
    return OwnName(name, _ACTIONS[action.lower()], entity_id, title or None, entity_type or None, code)


def _check_lengths(name: OwnName, where: str) -> None:
    for column, most in MAX_CHARACTERS.items():
        if (length := len(getattr(name, column) or "")) > most:
            raise MboeError(f"{where}: the {column} has {length:,} characters, and the limit is {most}. Shorten it.")


def _is_saved(path: Path, row: Mapping[str, Any]) -> bool:
    """Whether `OwnNames.save` wrote it. A saved model or pipeline opens whatever the lengths in it."""
    return path.suffix == ".jsonl" and tuple(row) == OwnName._fields


def _records(path: Path) -> Iterator[Record]:
    for at, (where, row) in enumerate(read_records(path, None, "name")):
        if not at and (unknown := [column for column in row if column and column not in COLUMNS]):
            warn(f"{path}: the column {unknown[0]!r:.60} is not used. A file of names has {', '.join(COLUMNS)}.")
        yield where, row


def names_in(paths: list[Path]) -> Iterator[OwnName]:
    linked: dict[tuple[str, str | None], tuple[str | None, str]] = {}
    records = ((path, record) for path in paths for record in _records(path))
    for count, (path, (where, row)) in enumerate(records):
        if count == MAX_NAMES:
            raise MboeError(f"{where} is past the limit of {MAX_NAMES:,} names. Keep to those that you need.")
        name = _name(row, where)
        if not _is_saved(path, row):
            _check_lengths(name, where)
        if name.action == LINK or (name.action == BLOCK and not name.id and not name.title):
            earlier, place = linked.setdefault((name.name, name.lang), (name.id, where))
            if earlier != name.id:
                raise MboeError(f"{where} and {place} disagree on what {name.name!r} is. Keep one of them.")
        yield name


@dataclass(frozen=True, eq=False)
class OwnNames:
    names: tuple[OwnName, ...]
    warnings: tuple[str, ...] = ()  # from reading them

    @classmethod
    def from_files(cls, paths: list[Path]) -> "OwnNames":
        """The warnings are kept, and not yet given."""
        with collected() as warnings:
            names = tuple(names_in(paths))
        return cls(names, tuple(warnings))

    @classmethod
    def read(cls, files: "Files | OwnNames") -> "OwnNames | None":
        """A process reads the files once, and again when one has changed."""
        if isinstance(files, OwnNames):
            return files
        paths = [user_path(file).resolve() for file in path_texts(files)]
        if missing := [path for path in paths if not path.is_file()]:
            raise MboeError(f"{str(missing[0])[:200]} is not a file. --names takes the path of a table of names.")
        if not paths:
            return None
        # The last path keeps these apart from a store or a fit of the same name.
        own_names = kept_open(lambda: cls.from_files(paths), *paths, Path("names"))
        for warning in own_names.warnings:
            warn_once(warning)
        return own_names

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, ([tuple(name) for name in self.names],)

    @property
    def count(self) -> int:
        return len(self.names)

    @cached_property
    def identity(self) -> str:
        return fingerprint(self.names)

    @cached_property
    def types(self) -> dict[str, str]:
        """By id."""
        return {name.id: name.type for name in self.names if name.id and name.type and name.action != BLOCK}

    @cached_property
    def ids(self) -> set[str]:
        return {name.id for name in self.names if name.id and name.action != BLOCK}

    def save(self, path: Path) -> None:
        """As JSON Lines, which `read` takes."""
        with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(name._asdict(), ensure_ascii=False) + "\n" for name in self.names)


def _unpickled(names: list[tuple[Any, ...]]) -> OwnNames:
    return OwnNames(tuple(OwnName(*name) for name in names))
