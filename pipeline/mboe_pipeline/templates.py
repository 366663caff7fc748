"""The table of templates whose output is known, and users' additions to it."""

import tomllib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError
from mboe_pipeline.wikitext.patterns import MAX_CHARACTERS, MAX_PLACEHOLDERS, is_pattern


def _entries(section: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A word of the list "@unit" gets a name such as "@unit:km"."""
    for names, value in section.items():
        if names.startswith("@") and isinstance(value, dict):
            yield from ((f"{names}:{word}", text) for words, text in value.items() for word in words.split("|"))
        else:
            yield from ((name, value) for name in names.split("|") if name.strip())


def load_templates(lang: str, additions: Path | None = None) -> dict[str, str]:
    """Each template name of a language with its pattern. The file `additions` overrides the bundled table."""
    tables = [tomllib.loads((files("mboe_pipeline") / "templates.toml").read_text("utf-8"))]
    if additions:
        tables.append(_read(additions))
    return {
        name.strip().lower(): pattern
        for table in tables
        for section in ("all", lang)
        for name, pattern in _entries(table.get(section, {}))
    }


def _read(path: Path) -> dict[str, Any]:
    example = 'Write a section such as [en], then lines such as "ship" = "[[{1} {2}|{2}]]".'
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise MboeError(f"{path} is not TOML in UTF-8: {error}. {example}") from error
    for section, entries in table.items():
        if not isinstance(entries, dict):
            raise MboeError(f"{path}: {section!r} is outside any section. {example}")
        for name, pattern in _entries(entries):
            if not isinstance(pattern, str) or not is_pattern(pattern):
                raise MboeError(
                    f"{path}: {pattern!r} is not a pattern for {name!r}. It takes up to {MAX_CHARACTERS} characters "
                    f"and {MAX_PLACEHOLDERS} arguments, each in one pair of braces. {example}"
                )
    return {section.lower(): entries for section, entries in table.items()}
