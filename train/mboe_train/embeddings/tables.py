"""Tables of vectors that are made whole, ahead of training: how they are named, reused and published.

The items that titles lead to, and those that are linked often enough to get a vector or to be a neighbour.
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
from mboe_core.runtime.progress import say
from mboe_core.saving.files import file_record, fingerprint, locked, remove
from mboe_core.tables.catalog import BUILD, connect
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable

ROWS_AT_ONCE = 1 << 16
CHECKPOINT = "checkpoint"


@dataclass(frozen=True)
class Made:
    width: int
    batches: Iterable[tuple[Array, Array]]  # distinct items, and their vectors
    totals: dict[str, Any]
    score: Callable[[], dict[str, Any]] | None = None  # further totals, which are worked out once the table is safe


def builds(folder: DataFolder, langs: Sequence[str]) -> dict[str, Any]:
    """What the tables of these languages were made from."""
    for lang in langs:
        if lang not in folder.languages():
            raise folder.not_built(lang, "build")
    manifests = {lang: BUILD.read(folder.current(lang)) for lang in langs}
    return {lang: {key: manifest[key] for key in ("wiki", "date", "inputs")} for lang, manifest in manifests.items()}


def encoder_identity(name: str) -> list[Any]:
    """A model's id, or a folder with what changes when its files do."""
    return [name, *(file_record(file) for file in sorted(Path(name).glob("*")) if file.is_file())]


def is_there(path: Path, settings: dict[str, Any], inputs: dict[str, Any]) -> bool:
    """Whether `path` has this very table. Models depend on a table, so another one is never replaced."""
    if not (path / MANIFEST).exists():
        return False
    existing = EMBEDDINGS.read(path)
    if existing["inputs"] != inputs or not settings.items() <= existing["settings"].items():
        raise MboeError(
            f"The embeddings '{path.name}' come from other settings or inputs. Choose another --name, "
            f"or delete {path} if no model needs it."
        )
    return True


def make_table(
    path: Path,
    settings: dict[str, Any],
    inputs: dict[str, Any],
    make: Callable[[Path], Made],
    rank: Callable[[], Array],
) -> None:
    """Publish what `make` returns. `rank` gives items from the most prominent down, if the table needs that."""
    made = _made_once(path, settings, inputs, make)
    if (table := VectorTable(path)).lacks_prominent:
        table.choose_prominent(rank())
    if made and made.score:
        say(f"Saved the embeddings '{path.name}'. Scoring them can be interrupted.")
        EMBEDDINGS.update(path, {"totals": made.totals | made.score()})


def _made_once(
    path: Path, settings: dict[str, Any], inputs: dict[str, Any], make: Callable[[Path], Made]
) -> Made | None:
    """None if the table is there already. The work folder outlives a failure only if it holds a CHECKPOINT."""
    home = path.with_name(f".{path.name}.work")
    work = home / fingerprint(settings, inputs)
    if is_there(path, settings, inputs):
        say(f"The embeddings '{path.name}' are up to date.")
        return None
    with writing_to(path.parent), locked(home, f"'{path.name}' is being made by another process. Wait for it to end."):
        for stale in {*home.glob("[!.]*"), *path.parent.glob(f".{path.name}.????????.tmp")} - {work}:
            remove(stale)
        work.mkdir(exist_ok=True)
        try:
            made = make(work)
            manifest = {"settings": settings | {"width": made.width}, "inputs": inputs, "totals": made.totals}
            with EMBEDDINGS.writing(path) as draft:
                VectorTable.write(draft, {"identity": uuid.uuid4().hex, **manifest}, _checked(made.batches))
        finally:
            if (path / MANIFEST).exists() or not (work / CHECKPOINT).exists():
                remove(home)
    return made


def _checked(batches: Iterable[tuple[Array, Array]]) -> Iterable[tuple[Array, Array]]:
    for items, vectors in batches:
        for start in range(0, len(items), ROWS_AT_ONCE):
            rows = vectors[start : start + ROWS_AT_ONCE]
            if not (np.abs(rows) <= np.finfo(np.float16).max).all():
                raise MboeError(
                    "Some vectors are not finite, or exceed 65,504, the most that a table holds. Scale them."
                )
            yield items[start : start + ROWS_AT_ONCE], rows


def titled_items(index: EntityIndex, titles: Sequence[str]) -> tuple[Array, Array]:
    """The item that each title leads to, or 0, and whether it is that of a page further along its redirects."""
    rows = index.by_title(pl.Series(titles, dtype=pl.String).str.replace_all("_", " ", literal=True))
    candidates = index.candidates(rows)
    return index.items(candidates), candidates != rows


def by_links(folder: DataFolder, langs: list[str], min_links: int = 0, articles: bool = False) -> Array:
    """The items that are candidates in these languages, with at least `min_links` links to them, the most linked first.

    With `articles`, the links from an item's own article count too.
    """
    for lang in filter(folder.is_built, langs):
        folder.tables(lang)
    outgoing = (
        "union all select page.qid, count(*) from links join pages as page on page.lang = links.lang "
        "and page_id = source_id where list_contains($langs, links.lang) and not is_disambiguation group by all"
    )
    with connect(folder) as connection:
        items: Array = connection.sql(
            f"""
            select {ITEM_IN_SQL} as item
            from (select qid, links from mention_entity where list_contains($langs, lang) {outgoing * articles})
            where qid is not null group by qid having sum(links) >= $least order by sum(links) desc, item
            """,
            params={"langs": langs, "least": min_links},
        ).fetchnumpy()["item"]
    return items


def linked_items(folder: DataFolder, langs: list[str], min_links: int, articles: bool = False) -> Array:
    """The same, for a table that needs at least one."""
    if not len(items := by_links(folder, langs, min_links, articles)):
        raise MboeError(
            f"No entity with a QID has {min_links} or more links. Lower --min-links, or see {folder.command('info')}."
        )
    return items
