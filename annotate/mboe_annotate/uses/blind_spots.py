"""Finding a language's *blind spots*: the entities that cannot be linked in it, because its wiki has no page for them.

Whether that language's documents mention such an entity is unknown, and must not be reported as a count of zero.

An entity's id is its QID, or "LANG:PAGE_ID" for a page that has none. An *item* is the number in a QID. *Own names* are
the entries of a user's own dictionary (`--names`), which can supply a name that the wiki lacks.
"""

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

MAX_NAMED = 5  # how many entities a warning lists


def _linkable_qids(engine: Engine, lang: str, items: Array) -> list[str]:
    """Return the QIDs of those `items` that the engine's method can link in a language."""
    linker = engine.linker(lang)
    # `linker.items()` reads every QID, so looking a few up in the index of entities is faster. But only a full build
    # has that index. Nor does the index help with a method that links only some pages, as ESA does.
    if not engine.method.links_any_page or not engine.folder.is_built(lang):
        return [f"Q{item}" for item in items[np.isin(items, linker.items())]]
    index = open_index(engine.folder, lang)
    rows = index.by_item(items)  # -1 for an item that has no page
    pages = index.pages(rows[rows >= 0])
    is_in_dictionary = linker.lexicon.entities_of(pages["page_id"].to_numpy()) >= 0
    return pages.filter(is_in_dictionary)["qid"].to_list()


def blind_spots(engine: Engine, lang: str, entities: Collection[str]) -> set[str]:
    """Return the ids among `entities` that have no linkable page, borrowed name or own name in the language."""
    items = items_of(pl.Series(list(entities), dtype=pl.String)).to_numpy()
    known = set(_linkable_qids(engine, lang, items[items > 0]))  # an id that is not a QID has the item 0
    if not engine.linking.shared:
        known.update(f"Q{item}" for item in items[np.isin(items, engine.linker(lang).borrowed_items())])
    if own_names := engine.linker(lang).finder.own_names:
        # An own name either adds an entity or blocks a name.
        known.update(own_names.names.filter(pl.col("action") != BLOCK)["qid"])
    return {entity for entity in entities if entity not in known and not entity.startswith(f"{lang}:")}


def warn_of_blind_spots(engine: Engine, lang: str, names: Sequence[str], consequence: str) -> None:
    """Warn that the entities called `names` cannot be linked in a language, with the `consequence` and the remedy."""
    if names:
        more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
        # If this method cannot use `--names`, suggest those that can, and that give each mention a single link.
        suitable = " or ".join(names_with("reads_own_names", "chooses_sense"))
        switch_method = "" if engine.method.reads_own_names else f"use {suitable}, and "
        warn(
            f"No article in '{lang}' is known for {', '.join(names[:MAX_NAMED])}{more}, so {consequence}. "
            f"To find such an entity, {switch_method}give its name in that language with --names."
        )
