"""Finding entities by a partial or misspelt name.

From the names that someone wants tracked to their entities.
"""

from collections.abc import Sequence

import polars as pl

from mboe.entities.lookup import best_first, languages_of, look_up
from mboe_annotate.engine import Engine
from mboe_core.errors import MboeError, check_top
from mboe_core.folder import DataFolder
from mboe_core.languages import named_language
from mboe_core.readers.columns import text_column
from mboe_core.runtime.progress import say
from mboe_dictionaries.entities import search
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.own_names.reading import LINK

# A title has at most 255 bytes.
MAX_CHARACTERS = 300
SUGGESTIONS = 3


def search_entities(folder: DataFolder, text: str, lang: str | None, top: int) -> pl.DataFrame:
    check_top(top)
    if len(text := text_column([text])[0].as_py().strip()) > MAX_CHARACTERS:
        raise MboeError(f"A name has up to {MAX_CHARACTERS} characters. To find entities in a text, use `mboe detect`.")
    parts = []
    for code in languages_of(folder, lang):
        index = open_index(folder, code)
        found = search.search(index, text, top)
        rows = found["row"].to_numpy()
        parts.append(found.hstack(index.pages(rows)).with_columns(index.first_sentences(rows), lang=pl.lit(code)))
    found = pl.concat(parts).sort("is_near", -pl.col("links"), maintain_order=True)
    found = found.filter(pl.col("qid").is_null() | pl.col("qid").is_first_distinct()).head(top)
    return found.select("lang", "page_id", "title", "qid", "name", "links", "lead")


def suggestions(folder: DataFolder, text: str, lang: str | None) -> str:
    """A sentence for a name that was not found. It is empty if nothing is near."""
    found = search_entities(folder, text[:MAX_CHARACTERS], lang, SUGGESTIONS)
    names = [f"{title} ({qid})" if qid else title for title, qid in found["title", "qid"].rows()]
    return f" Did you mean {' or '.join(names)}?" if names else ""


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
    own_names = engine.linking.names
    preferred = named_language(lang) or engine.linking.hub
    ids = {
        key: row.id
        for row in (own_names.names if own_names else ())
        if row.action == LINK
        for key in (row.title, row.name)
    }
    ids |= {id: id for id in (own_names.ids if own_names else ())}
    return {ids.get(name) or _entity_named(engine.folder, name, preferred) for name in map(str, names)}
