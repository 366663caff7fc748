"""The entities that a language cannot link. Whether its documents mention them is unknown, and not a no."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from mboe_annotate.engine import Engine
from mboe_annotate.methods import names_with
from mboe_core.arrays import Array
from mboe_core.qids import items_of
from mboe_core.runtime.progress import warn
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.own_names.reading import BLOCK

MAX_NAMED = 5


def _linkable_qids(engine: Engine, lang: str, items: Array) -> list[str]:
    linker = engine.linker(lang)
    # Asking the linker reads every QID. But a store that is alone has no index, and not every page is a concept.
    if not engine.method.links_any_page or not engine.folder.is_built(lang):
        return [f"Q{item}" for item in items[np.isin(items, linker.items())]]
    index = open_index(engine.folder, lang)
    rows = index.by_item(items)
    pages = index.pages(rows[rows >= 0])
    return pages.filter(linker.lexicon.entities_of(pages["page_id"].to_numpy()) >= 0)["qid"].to_list()


def blind_spots(engine: Engine, lang: str, entities: Collection[str]) -> set[str]:
    """Those of some values of ENTITY that have neither a page in the language nor an own name that applies to it."""
    items = items_of(pl.Series(list(entities), dtype=pl.String)).to_numpy()
    known = set(_linkable_qids(engine, lang, items[items > 0]))
    if own_names := engine.linker(lang).finder.own_names:
        known.update(own_names.names.filter(pl.col("action") != BLOCK)["qid"])
    return {entity for entity in entities if entity not in known and not entity.startswith(f"{lang}:")}


def warn_of_blind_spots(engine: Engine, lang: str, names: Sequence[str], consequence: str) -> None:
    if names:
        more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
        readers = " or ".join(names_with("reads_own_names", "chooses_sense"))
        method = "" if engine.method.reads_own_names else f"use {readers}, and "
        warn(
            f"No article in '{lang}' is known for {', '.join(names[:MAX_NAMED])}{more}, so {consequence}. "
            f"To find such an entity, {method}give its name in that language with --names."
        )
