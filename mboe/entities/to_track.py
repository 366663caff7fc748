"""From the names that someone wants tracked to their entities."""

from collections.abc import Sequence

import polars as pl

from mboe.entities.lookup import best_first, look_up
from mboe.entities.searching import suggestions
from mboe_annotate.engine import Engine
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import named_language
from mboe_core.progress import say
from mboe_dictionaries.own_names.reading import LINK


def _entity_named(folder: DataFolder, name: str, lang: str | None) -> str:
    try:
        found = look_up(folder, name, None)
    except MboeError as error:
        raise MboeError(f"The entity {name!r} cannot be looked up. {error} Its QID needs no such build.") from error
    found = best_first(found, lang)
    found = found.with_columns(
        label=pl.format("{} ({})", "title", pl.coalesce("qid", pl.format("no QID, so only in {}", "lang")))
    )
    pages = found.filter(pl.col("match").is_in(["qid", "title", "page_id"]))
    senses = found.drop_nulls("commonness")
    if pages.is_empty():
        labels = ", ".join(senses["label"].unique(maintain_order=True).head(5))
        hint = (
            f"It may mean {labels}. Give one's QID or title"
            if labels
            else "Check it with `mboe lookup`, build a wiki that has it, or list it in --names"
        )
        near = suggestions(folder, name, None)
        raise MboeError(f"No article in {', '.join(folder.languages())} is {name!r}. {hint}.{near}")
    page = pages.row(0, named=True)
    usual = senses.filter(lang=page["lang"]).sort("commonness", descending=True)["label"].first()
    say(f"Tracking {page['label']}." + f" That name more often means {usual!s}." * (usual not in (None, page["label"])))
    return str(page["qid"] or f"{page['lang']}:{page['page_id']}")


def entities_named(engine: Engine, names: Sequence[str], lang: str | None) -> set[str]:
    """The id, or else `lang:page_id`, of each id, title or URL. A title is read in `lang` first, then in English."""
    if not names and not engine.linking.types:
        raise MboeError("No entity is given. Name one with --entity, by its QID, title or URL, or a kind with --type.")
    own_names, preferred = engine.linking.names, named_language(lang) or engine.linking.hub
    ids = {
        key: row.id
        for row in (own_names.names if own_names else ())
        if row.action == LINK
        for key in (row.title, row.name)
    }
    ids |= {id: id for id in (own_names.ids if own_names else ())}
    return {ids.get(name) or _entity_named(engine.folder, name, preferred) for name in map(str, names)}
