"""Reading and checking a user's own names, from the tables that `--names` gives.

Each row has a `name` and one of three actions:

- LINK: the name is always the row's entity, which is given by a Wikidata QID or by an id of the user's own.
- FALLBACK: the same, but only if the dictionary lacks the name.
- BLOCK: the name gets no link. If the row has an id or a title, only that sense of the name is blocked.

Throughout, `where` is a row's place in its file, for error messages.
"""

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
from mboe_core.runtime.progress import collected_warnings, warn, warn_once
from mboe_core.saving.files import fingerprint, replacing
from mboe_core.saving.open_files import kept_open
from mboe_dictionaries.keys import MAX_KEY_CHARACTERS

LINK = "link"
FALLBACK = "fallback"
BLOCK = "block"
# What a user may write in the column `action`, and the action that it means.
_ACTIONS = {"": LINK, LINK: LINK, "add": LINK, "fix": LINK, FALLBACK: FALLBACK, BLOCK: BLOCK}
COLUMNS = ("name", "qid", "id", "type", "title", "lang", "action")
_TYPE_ALIASES = {"PERSON": "PER", "ORGANIZATION": "ORG", "ORGANISATION": "ORG", "LOCATION": "LOC", "PLACE": "LOC"}
MAX_NAMES = 5_000_000
# These columns are limited because results repeat them for every mention. A wiki's own titles have up to 255 bytes.
MAX_CHARACTERS = {"id": 255, "title": 255, "type": 100}
Files = StrPath | Sequence[StrPath] | None


class OwnName(NamedTuple):
    """One checked row. Its fields are also the keys of each line that `OwnNames.save` writes."""

    name: str
    action: str  # LINK, FALLBACK or BLOCK
    id: str | None  # a QID, or an id of the user's own
    title: str | None
    type: str | None  # an entity type in capitals, such as PER
    lang: str | None  # a Wikipedia code, or None for every language


def _cell(row: Mapping[str, Any], column: str) -> str:
    """Return a row's value as stripped text, which is empty if the value is missing."""
    return as_text(row.get(column)).strip()


def _entity_id(row: Mapping[str, Any], where: str) -> str | None:
    """Return a row's QID, else its own id, else None. A QID may be in either column, in lower case, or a URL."""
    qid = _cell(row, "qid")
    own_id = _cell(row, "id")
    bare_id = re.sub(r"^https?://(www\.)?wikidata\.org/(wiki|entity)/", "", qid or own_id)
    if is_qid(bare_id.upper()):
        return bare_id.upper()
    # The column `qid` takes nothing but a QID. An own id such as Q0 or Q-5 is refused too, as a mistyped QID.
    if qid or re.fullmatch(r"[Qq][-+0-9]+", bare_id):
        raise MboeError(
            f"{where}: {bare_id[:60]!r} is not a QID, such as Q17. An id of your own goes in the column `id`."
        )
    return bare_id or None


def _parse_row(row: Mapping[str, Any], where: str) -> OwnName:
    """Check a row of a user's table, and return it with its action, id, type and language in their standard forms."""
    name = _cell(row, "name")
    action = _cell(row, "action")
    title = _cell(row, "title")
    given_type = _cell(row, "type").upper()
    lang = _cell(row, "lang")
    if not name or len(name) > MAX_KEY_CHARACTERS:
        raise MboeError(
            f"{where}: a name has from 1 to {MAX_KEY_CHARACTERS} characters. Correct the row, or remove it."
        )
    if action.lower() not in _ACTIONS:
        raise MboeError(f"{where}: the action is {action[:60]!r}. Write {LINK}, {BLOCK} or {FALLBACK}.")
    entity_id = _entity_id(row, where)
    if _ACTIONS[action.lower()] != BLOCK and not entity_id:
        raise MboeError(
            f"{where}: {name!r} has no `qid` or `id`. Give it one, or write {BLOCK} in a column `action`. "
            f"The columns are {', '.join(map(repr, row))}."
        )
    try:
        code = wiki_code(lang) if lang else None
    except MboeError as error:
        raise MboeError(f"{where}: {error}") from None
    entity_type = _TYPE_ALIASES.get(given_type, given_type)
    return OwnName(name, _ACTIONS[action.lower()], entity_id, title or None, entity_type or None, code)


def _check_lengths(name: OwnName, where: str) -> None:
    """Refuse an id, a title or a type that is longer than MAX_CHARACTERS allows."""
    for column, limit in MAX_CHARACTERS.items():
        length = len(getattr(name, column) or "")
        if length > limit:
            raise MboeError(f"{where}: the {column} has {length:,} characters, and the limit is {limit}. Shorten it.")


def _was_saved_by_mboe(path: Path, row: Mapping[str, Any]) -> bool:
    """Return whether `OwnNames.save` wrote this row: it is JSON Lines, with exactly the fields of `OwnName` in order.

    Such a row is exempt from the limits on length, so that a saved model or spaCy pipeline always opens.
    """
    return path.suffix == ".jsonl" and tuple(row) == OwnName._fields


def _records(path: Path) -> Iterator[Record]:
    """Yield the place and the values of each row of a table. Warn if its first row has a column that is not used."""
    # The table must have the column `name`. An encoding of None is UTF-8, with no advice on --encoding in errors.
    for number, (where, row) in enumerate(read_records(path, encoding=None, wanted="name")):
        if number == 0:
            unknown = [column for column in row if column and column not in COLUMNS]
            if unknown:
                warn(f"{path}: the column {unknown[0]!r:.60} is not used. A file of names has {', '.join(COLUMNS)}.")
        yield where, row


def names_in(paths: list[Path]) -> Iterator[OwnName]:
    """Yield the checked rows of all the files. Refuse two rows that give a name different meanings in one language."""
    # For each name and language: the first id that it was given (None for a block), and where.
    first_meanings: dict[tuple[str, str | None], tuple[str | None, str]] = {}
    records = ((path, record) for path in paths for record in _records(path))
    for count, (path, (where, row)) in enumerate(records):
        if count == MAX_NAMES:
            raise MboeError(f"{where} is past the limit of {MAX_NAMES:,} names. Keep to those that you need.")
        name = _parse_row(row, where)
        if not _was_saved_by_mboe(path, row):
            _check_lengths(name, where)
        blocks_whole_name = name.action == BLOCK and not name.id and not name.title
        # Only these rows settle what a name is. A fallback or the block of one sense may stand beside any other row.
        if name.action == LINK or blocks_whole_name:
            earlier_id, earlier_where = first_meanings.setdefault((name.name, name.lang), (name.id, where))
            if earlier_id != name.id:
                raise MboeError(f"{where} and {earlier_where} disagree on what {name.name!r} is. Keep one of them.")
        yield name


@dataclass(frozen=True, eq=False)
class OwnNames:
    """All of a user's names, in every language. Instances are hashed by identity, so caches look them up cheaply."""

    names: tuple[OwnName, ...]
    warnings: tuple[str, ...] = ()  # from reading them

    @classmethod
    def from_files(cls, paths: list[Path]) -> "OwnNames":
        """Read the files. Any warnings are kept in `warnings`, and not yet shown."""
        with collected_warnings() as warnings:
            names = tuple(names_in(paths))
        return cls(names, tuple(warnings))

    @classmethod
    def read(cls, files: "Files | OwnNames") -> "OwnNames | None":
        """Return the names in one or more files, or None if no file is given, and show any warnings about them.

        A process reads the files once, and again when one has changed. Names that are already read are returned as is.
        """
        if isinstance(files, OwnNames):
            return files
        # `path_texts` makes a list of one path, several or None, and `user_path` expands `~`.
        paths = [user_path(file).resolve() for file in path_texts(files)]
        if missing := [path for path in paths if not path.is_file()]:
            raise MboeError(f"{str(missing[0])[:200]} is not a file. --names takes the path of a table of names.")
        if not paths:
            return None
        # `kept_open` caches its result under these paths until one of the files changes. The last path is no file. It
        # only keeps this entry apart from anything else that was opened from the same files.
        own_names = kept_open(lambda: cls.from_files(paths), *paths, Path("names"))
        for warning in own_names.warnings:
            warn_once(warning)
        return own_names

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the names as plain tuples, without the warnings or the cached properties."""
        return _unpickled, ([tuple(name) for name in self.names],)

    @property
    def count(self) -> int:
        """The number of rows, including blocks."""
        return len(self.names)

    @cached_property
    def identity(self) -> str:
        """A fingerprint that changes when any row does."""
        return fingerprint(self.names)

    @cached_property
    def types(self) -> dict[str, str]:
        """A map from each linked id to the entity type that the user gave it. Ids with no type are left out."""
        return {name.id: name.type for name in self.names if name.id and name.type and name.action != BLOCK}

    @cached_property
    def ids(self) -> set[str]:
        """The QIDs and own ids that the names link to."""
        return {name.id for name in self.names if name.id and name.action != BLOCK}

    def save(self, path: Path) -> None:
        """Write the names as JSON Lines, which `read` accepts."""
        # `draft` is a temporary file, which takes the place of `path` once it is complete.
        with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(name._asdict(), ensure_ascii=False) + "\n" for name in self.names)


def _unpickled(names: list[tuple[Any, ...]]) -> OwnNames:
    """Undo `OwnNames.__reduce__`. Pickles refer to this function by its name."""
    return OwnNames(tuple(OwnName(*name) for name in names))
