"""Typing pages by the rules in `rules.toml`, which give the classifier its first labels.

The file has a section for each language and one for `every` language. In each, a type may have `words` (to find in an
infobox's name or a title's qualifier), a `category` pattern and a `title` pattern. The sections `items` and `classes`
list QIDs by type. A *kind* is the number of a type, and `BY_SECTION` gives the kind for each type's name in that file.
"""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import polars as pl

from mboe_annotate.entity_types.kinds import BY_SECTION, CATEGORY, INFOBOX, ITEM, TITLE, UNKNOWN
from mboe_core.arrays import Array
from mboe_core.qids import item_of, items_of

# The qualifier at the end of a title, as in "Mercury (planet)". The group is the text inside the brackets.
BRACKETS = r" ?[(（]([^()（）]*)[)）]$"
_SAME_AS = {"simple": "en"}  # wikis that use another's rules
_UNSPACED = ("ja", "zh")  # a word is found anywhere in these languages' text, since it has no word boundaries


@cache
def all_rules() -> dict[str, Any]:
    """Return the parsed `rules.toml`."""
    return tomllib.loads((files("mboe_annotate.entity_types") / "rules.toml").read_text("utf-8"))


def kinds_by_item(section: str) -> dict[int, int]:
    """Return the kind of each Wikidata item in the section "classes" or "items", by the number in its QID."""
    qids_by_type = all_rules()[section]  # each type's QIDs are one string, with spaces between them
    return {item_of(qid): BY_SECTION[type_name] for type_name, qids in qids_by_type.items() for qid in qids.split()}


def _patterns(lang: str, field: str) -> dict[int, str]:
    """Return one regular expression for each kind, joining a language's rules and the general ones for `field`.

    `field` is "words", "category" or "title". Only the patterns for titles are case-sensitive.
    """
    alternatives: dict[int, list[str]] = {}
    for section in ("every", _SAME_AS.get(lang, lang)):
        for type_name, rules in all_rules().get(section, {}).items():
            if field not in rules:
                continue
            pattern = rules[field]
            if field == "words":
                boundary = "" if section in _UNSPACED else r"\b"
                any_word = "|".join(pattern.split())
                pattern = f"{boundary}({any_word}){boundary}"
            alternatives.setdefault(BY_SECTION[type_name], []).append(pattern)
    flags = "" if field == "title" else "(?i)"
    return {kind: flags + "|".join(patterns) for kind, patterns in alternatives.items()}


def _matching_kinds(texts: pl.Series, rows: Array, page_count: int, patterns: dict[int, str]) -> Array:
    """Return for each page the one kind whose pattern matches any of its texts, or UNKNOWN if none or several do.

    `rows` has the position of each text's page, and `patterns` has a regular expression for each kind.
    """
    kind_count = len(BY_SECTION)
    matches = np.zeros((page_count, kind_count), np.bool_)
    for kind, pattern in patterns.items():
        is_match = texts.str.contains(pattern).fill_null(False).to_numpy()
        matches[rows[is_match], kind] = True
    return np.where(matches.sum(1) == 1, matches.argmax(1), UNKNOWN)


def by_rules(lang: str, pages: pl.DataFrame, categories: pl.DataFrame) -> list[tuple[int, Array]]:
    """Return (source, each page's kind or UNKNOWN) for each sort of rule, the most reliable first.

    A source, such as INFOBOX, is a number that says what the rule read. ITEM is the list of QIDs in `items`.
    `pages` has qid, title and infobox. `categories` has category, and `row`, which is a position in `pages`.
    """
    count = len(pages)
    rows = np.arange(count)
    category_rows = categories["row"].to_numpy()
    words = _patterns(lang, "words")
    from_seed_list = items_of(pages["qid"]).replace_strict(kinds_by_item("items"), default=UNKNOWN)
    return [
        (ITEM, from_seed_list.to_numpy()),
        (INFOBOX, _matching_kinds(pages["infobox"], rows, count, words)),
        (CATEGORY, _matching_kinds(categories["category"], category_rows, count, _patterns(lang, "category"))),
        (TITLE, _matching_kinds(pages["title"].str.extract(BRACKETS), rows, count, words)),
        (TITLE, _matching_kinds(pages["title"], rows, count, _patterns(lang, "title"))),
    ]
