"""Finding entities by a partial or misspelt name."""

import polars as pl

from mboe.entities.lookup import languages_of
from mboe_core.errors import MboeError, check_top
from mboe_core.folder import DataFolder
from mboe_core.readers.columns import text_column
from mboe_dictionaries.entities import search
from mboe_dictionaries.entities.opening import open_index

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
