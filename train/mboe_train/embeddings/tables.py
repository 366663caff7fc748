"""Publish tables of entity vectors that are made whole before a classifier is trained, and choose their entities.

An entity is identified by its item, the number of its Wikidata QID (17 for Q17). A table's manifest records its
`settings`, its `inputs` (the dumps or files that it was made from) and its `totals` (statistics). A table with the same
settings and inputs is reused, and one with others is never replaced. A build is one language's processed dump.

`make_table` is the entry point. The functions after it find the items that titles lead to, and those that are linked
often enough to get a vector or to be offered as a nearest neighbour.
"""

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.qids import ITEM_IN_SQL
from mboe_core.runtime.progress import inform
from mboe_core.saving.files import file_record, fingerprint, locked, remove
from mboe_core.tables.catalog import BUILD, connect
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable

ROWS_AT_ONCE = 1 << 16
CHECKPOINT = "checkpoint"  # the name under which a method may save its progress in its work folder


@dataclass(frozen=True)
class TableContents:
    """The vectors that a method has made, for `make_table` to save."""

    width: int
    batches: Iterable[tuple[Array, Array]]  # distinct items, and their vectors [items, width]
    totals: dict[str, Any]  # statistics for the manifest
    score: Callable[[], dict[str, Any]] | None = None  # computes further totals, after the table has been saved


def builds(folder: DataFolder, langs: Sequence[str]) -> dict[str, Any]:
    """Return the wiki, date and input files of each language's build, to record what a result was made from."""
    for lang in langs:
        if lang not in folder.languages():
            raise folder.not_built(lang, missing="build")
    records = {}
    for lang in langs:
        manifest = BUILD.read(folder.current(lang))
        records[lang] = {key: manifest[key] for key in ("wiki", "date", "inputs")}
    return records


def encoder_identity(name: str) -> list[Any]:
    """Return JSON values that identify an encoder: its name, and for a local folder each file's name, size and date."""
    return [name, *(file_record(file) for file in sorted(Path(name).glob("*")) if file.is_file())]


def is_up_to_date(path: Path, settings: dict[str, Any], inputs: dict[str, Any]) -> bool:
    """Return True if `path` has a table with these settings and inputs, and False if it has no table.

    Raise an error if it has a different table. Models may depend on that one, so it is never replaced.
    """
    if not (path / MANIFEST).exists():
        return False
    existing = EMBEDDINGS.read(path)
    # The saved settings may have further entries, such as the width.
    has_settings = settings.items() <= existing["settings"].items()
    if existing["inputs"] != inputs or not has_settings:
        raise MboeError(
            f"The embeddings '{path.name}' come from other settings or inputs. Choose another --name, "
            f"or delete {path} if no model needs it."
        )
    return True


def make_table(
    path: Path,
    settings: dict[str, Any],
    inputs: dict[str, Any],
    make: Callable[[Path], TableContents],
    rank: Callable[[], Array],
) -> None:
    """Make a table of vectors and save it at `path`, unless it is up to date.

    `make` takes a work folder, and returns the vectors. `rank` returns items from the most prominent down. It is called
    only for a table that is too large to search whole, to choose the entities that can be nearest neighbours.
    """
    contents = _make_unless_saved(path, settings, inputs, make)
    table = VectorTable(path)
    if table.lacks_prominent:
        table.choose_prominent(rank())
    if contents and contents.score:
        inform(f"Saved the embeddings '{path.name}'. Scoring them can be interrupted.")
        EMBEDDINGS.update(path, {"totals": contents.totals | contents.score()})


def _make_unless_saved(
    path: Path, settings: dict[str, Any], inputs: dict[str, Any], make: Callable[[Path], TableContents]
) -> TableContents | None:
    """Run `make` in a work folder, save the table at `path`, and return its contents. Return None if it was up to date.

    After a failure, the work folder is kept only if it has a CHECKPOINT for the next run to resume from.
    """
    work_root = path.with_name(f".{path.name}.work")
    work = work_root / fingerprint(settings, inputs)  # so a run resumes only work with the same settings and inputs
    if is_up_to_date(path, settings, inputs):
        inform(f"The embeddings '{path.name}' are up to date.")
        return None
    busy = f"'{path.name}' is being made by another process. Wait for it to end."
    with writing_to(path.parent), locked(work_root, refusal=busy):
        # Remove what interrupted runs have left: work with other settings, and half-written tables.
        work_folders = work_root.glob("[!.]*")  # but not the hidden lock file
        unfinished_tables = path.parent.glob(f".{path.name}.????????.tmp")  # a draft's name has 8 random characters
        for stale in {*work_folders, *unfinished_tables} - {work}:
            remove(stale)
        work.mkdir(exist_ok=True)
        try:
            contents = make(work)
            manifest = {"settings": settings | {"width": contents.width}, "inputs": inputs, "totals": contents.totals}
            # A model records its table's random `identity`, and so can tell on loading if the table was made anew.
            with EMBEDDINGS.writing(path) as draft:
                VectorTable.write(draft, {"identity": uuid.uuid4().hex, **manifest}, _checked_batches(contents.batches))
        finally:
            if (path / MANIFEST).exists() or not (work / CHECKPOINT).exists():
                remove(work_root)
    return contents


def _checked_batches(batches: Iterable[tuple[Array, Array]]) -> Iterable[tuple[Array, Array]]:
    """Yield the items and vectors in smaller batches, and refuse any value that half precision cannot hold."""
    for items, vectors in batches:
        for start in range(0, len(items), ROWS_AT_ONCE):
            rows = vectors[start : start + ROWS_AT_ONCE]
            if not (np.abs(rows) <= np.finfo(np.float16).max).all():  # written this way to refuse NaN too
                raise MboeError(
                    "Some vectors are not finite, or exceed 65,504, the most that a table holds. Scale them."
                )
            yield items[start : start + ROWS_AT_ONCE], rows


def items_of_titles(index: EntityIndex, titles: Sequence[str]) -> tuple[Array, Array]:
    """Resolve titles in one wiki. Return the item of each, or 0 for none, and whether a redirect was followed to it."""
    # Each title's row in the index, or -1. The index has spaces where a URL has underscores.
    pages = index.by_title(pl.Series(titles, dtype=pl.String).str.replace_all("_", " ", literal=True))
    targets = index.candidates(pages)  # the page that each one stands for, after following any redirects
    return index.items(targets), targets != pages


def items_by_link_count(
    folder: DataFolder, langs: list[str], min_links: int = 0, count_outgoing: bool = False
) -> Array:
    """Return the items that have at least `min_links` links to them in these languages together, the most linked first.

    The counts come from the table `mention_entity`, whose column `links` says how often a mention links to an entity.
    With `count_outgoing`, the links from an item's own article count too, unless it is a disambiguation page.
    """
    for lang in filter(folder.is_built, langs):
        folder.tables(lang)  # raises an error if the language was downloaded without its tables
    outgoing = ""
    if count_outgoing:
        outgoing = (
            "union all select page.qid, count(*) from links join pages as page on page.lang = links.lang "
            "and page_id = source_id where list_contains($langs, links.lang) and not is_disambiguation group by all"
        )
    # ITEM_IN_SQL is the number in the column `qid`.
    with connect(folder) as connection:
        items: Array = connection.sql(
            f"""
            select {ITEM_IN_SQL} as item
            from (select qid, links from mention_entity where list_contains($langs, lang) {outgoing})
            where qid is not null group by qid having sum(links) >= $min_links order by sum(links) desc, item
            """,
            params={"langs": langs, "min_links": min_links},
        ).fetchnumpy()["item"]
    return items


def most_linked_items(folder: DataFolder, count: int) -> Array:
    """Return up to `count` items, the most linked first, from the indexes of all the built and pulled languages."""
    tops = [pl.DataFrame(schema={"item": pl.Int64, "links": pl.Int64})]
    for lang in folder.languages():
        arrays = open_index(folder, lang).arrays
        pages = pl.DataFrame({"item": arrays["item"], "links": arrays["popularity"]}).cast(pl.Int64)
        tops.append(pages.filter(pl.col("item") > 0).top_k(count, by=["links", "item"]))
    return pl.concat(tops).group_by("item").sum().sort("links", "item", descending=True)["item"][:count].to_numpy()


def linked_items(folder: DataFolder, langs: list[str], min_links: int, count_outgoing: bool = False) -> Array:
    """Return the items with at least `min_links` links, the most linked first. Raise an error if there are none."""
    items = items_by_link_count(folder, langs, min_links, count_outgoing)
    if not len(items):
        raise MboeError(
            f"No entity with a QID has {min_links} or more links. Lower --min-links, or see {folder.command('info')}."
        )
    return items
