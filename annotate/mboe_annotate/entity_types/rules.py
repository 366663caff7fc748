"""The types that `rules.toml` gives."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import polars as pl

from mboe_annotate.entity_types.kinds import BY_SECTION, CATEGORY, INFOBOX, ITEM, TITLE, UNKNOWN
from mboe_core.arrays import Array
from mboe_core.qids import item_of, items_of

BRACKETS = r" ?[(（]([^()（）]*)[)）]$"
_SAME_AS = {"simple": "en"}
_UNSPACED = ("ja", "zh")


@cache
def all_rules() -> dict[str, Any]:
    return tomllib.loads((files("mboe_annotate.entity_types") / "rules.toml").read_text("utf-8"))


def kinds_by_item(section: str) -> dict[int, int]:
    """Of `classes` or of `items`."""
    return {item_of(qid): BY_SECTION[name] for name, qids in all_rules()[section].items() for qid in qids.split()}


def _patterns(lang: str, field: str) -> dict[int, str]:
    patterns: dict[int, list[str]] = {}
    for section in ("every", _SAME_AS.get(lang, lang)):
        for name, rules in all_rules().get(section, {}).items():
            if field in rules:
                edge = "" if section in _UNSPACED else r"\b"
                pattern = f"{edge}({'|'.join(rules[field].split())}){edge}" if field == "words" else rules[field]
                patterns.setdefault(BY_SECTION[name], []).append(pattern)
    return {kind: "(?i)" * (field != "title") + "|".join(choices) for kind, choices in patterns.items()}


def _matched(texts: pl.Series, rows: Array, count: int, patterns: dict[int, str]) -> Array:
    """For each of `count` pages, the kind that its texts match, if that is just one. `rows` has each text's page."""
    matches = np.zeros((count, len(BY_SECTION)), np.bool_)
    for kind, pattern in patterns.items():
        matches[rows[texts.str.contains(pattern).fill_null(False).to_numpy()], kind] = True
    return np.where(matches.sum(1) == 1, matches.argmax(1), UNKNOWN)


def by_rules(lang: str, pages: pl.DataFrame, categories: pl.DataFrame) -> list[tuple[int, Array]]:
    """Sources with their kind for each page, the most trusted first.

    Pages have qid, title and infobox, and categories have `row` and category.
    """
    count = len(pages)
    rows = np.arange(len(pages))
    words = _patterns(lang, "words")
    known = items_of(pages["qid"]).replace_strict(kinds_by_item("items"), default=UNKNOWN)
    return [
        (ITEM, known.to_numpy()),
        (INFOBOX, _matched(pages["infobox"], rows, count, words)),
        (CATEGORY, _matched(categories["category"], categories["row"].to_numpy(), count, _patterns(lang, "category"))),
        (TITLE, _matched(pages["title"].str.extract(BRACKETS), rows, count, words)),
        (TITLE, _matched(pages["title"], rows, count, _patterns(lang, "title"))),
    ]
