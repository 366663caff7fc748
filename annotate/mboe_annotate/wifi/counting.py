"""The one pass over a wiki that fills the wikifier's counts."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe_annotate.batches.counters import counting_into
from mboe_annotate.entity_types.saved import NO_TYPES
from mboe_annotate.fits.stages import Wiki, with_links
from mboe_annotate.wifi import neighbours
from mboe_annotate.wifi.articles import Articles
from mboe_annotate.wifi.candidates import CandidateIndex
from mboe_annotate.wifi.counts import NEIGHBOURS, Counts, Tally
from mboe_annotate.wifi.tallies import tally
from mboe_core.arrays import Array, mapped, mapped_zeros
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import progress
from mboe_core.tables.row_groups import RowGroup, in_threads, table_batches
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.occurrences import CASES

SLOTS_PER_LINK = 8
MAX_WORD_BITS = 28
# With more links than this, the words beside them would crowd the table, so they get an array of their own.
MAX_HASHED_LINKS = (1 << MAX_WORD_BITS) // SLOTS_PER_LINK
_TYPES = dict.fromkeys(("seen", "linked", "links", "capitalised", "words"), np.int32) | {"is_name": np.bool_}


def _sizes(lexicon: Lexicon, links: int, text_bytes: float) -> dict[str, int]:
    """A wiki with few links for its text needs a slot for about each of its words."""
    cases = len(lexicon.candidates.link_probability) * len(CASES)
    candidates = len(lexicon.candidates.entity)
    words = 1 << min(max(max(SLOTS_PER_LINK * links, int(text_bytes) // 8).bit_length(), 12), MAX_WORD_BITS)
    return {"seen": cases, "linked": cases, "links": candidates, "capitalised": candidates, "words": words}


def count_bytes(lexicon: Lexicon, links: int, text_bytes: float) -> int:
    """The most disk that the counts take."""
    return 4 * sum(_sizes(lexicon, links, text_bytes).values()) + 16 * links * (links > MAX_HASHED_LINKS)


def open_counts(folder: Path) -> dict[str, Array]:
    types = _TYPES | ({NEIGHBOURS: np.uint64} if (folder / NEIGHBOURS).exists() else {})
    return {name: mapped(folder / name, dtype) for name, dtype in types.items()}


def _mark_names(index: CandidateIndex, tables: Path, folder: Path) -> None:
    lexicon = index.lexicon
    is_name = mapped_zeros(folder / "is_name", len(lexicon.candidates.entity), np.bool_)
    with progress(f"{lexicon.lang}: marking names", len(is_name), "candidates") as advance:
        for batch in table_batches(tables / "mention_entity", ["mention", "page_id", "is_name"]):
            names = batch.filter(batch["is_name"])
            found = index.find(lexicon.keys_of(names["mention"]), lexicon.entities_of(names["page_id"].to_numpy()))
            is_name[found[found >= 0]] = True
            advance(len(batch))


def count_wiki(
    index: CandidateIndex, wiki: Wiki, groups: list[RowGroup], sample: Array, folder: Path, resources: Resources
) -> None:
    """Write the counts of every article into `folder`, and the articles whose page ids are in `sample`."""
    lexicon = index.lexicon
    links = wiki.manifest["totals"]["links"]
    sample = np.sort(sample)
    kept = []
    text_bytes = sum(group.size for group in groups)

    def read(job: tuple[float, pa.Table, pa.Table]) -> tuple[float, Tally, Articles]:
        size, texts, linked = job
        articles = Articles.of(index, texts, linked)
        page_ids = texts["page_id"].to_numpy()
        is_sampled = np.searchsorted(sample, page_ids, "right") > np.searchsorted(sample, page_ids)
        return size, tally(counts, articles), articles.only(page_ids[is_sampled]).copied()

    _mark_names(index, wiki.tables, folder)
    with (
        counting_into(folder, _sizes(lexicon, links, text_bytes), resources.database_memory) as arrays,
        (folder / NEIGHBOURS).open("wb") as hashes,
        progress(f"{lexicon.lang}: counting phrases", text_bytes, "B") as advance,
    ):
        counts = Counts(lexicon, arrays, NO_TYPES)
        for size, found, articles in in_threads(read, with_links(wiki.tables, groups), resources.workers):
            for name, places in found:
                if name == NEIGHBOURS and links > MAX_HASHED_LINKS:
                    hashes.write(places.data)
                else:
                    counts.add([(name, places)])
            kept.append(articles)
            advance(size)
    Articles.joined(kept).save(folder)
    if links > MAX_HASHED_LINKS:
        with progress(f"{lexicon.lang}: sorting the words beside links", None, "pairs"):
            neighbours.count_pairs(folder / NEIGHBOURS)
    else:
        (folder / NEIGHBOURS).unlink()
