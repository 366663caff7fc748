"""Count, in one pass over a wiki, the statistics that the wikifier's features use.

Each array of counts is saved as a raw file, and `counts.py` describes them. A key is a normalised phrase in the
dictionary, and a candidate pairs a key with an entity that it may mean. All three go by their numbers in the lexicon,
the language's dictionary.
"""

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
# With more links than this, the counts of the words beside them would crowd the hash table `words`, so they get an
# array of their own, NEIGHBOURS.
MAX_HASHED_LINKS = (1 << MAX_WORD_BITS) // SLOTS_PER_LINK
_TYPES = dict.fromkeys(("seen", "linked", "links", "capitalised", "words"), np.int32) | {"is_name": np.bool_}


def _sizes(lexicon: Lexicon, links: int, text_bytes: float) -> dict[str, int]:
    """Return the length of each array of counts, for a wiki with this many links and bytes of text.

    The hash table `words` has a power of two of slots. It grows with the links, or with the text if the wiki has few
    links for its size, since it then needs about one slot for each word.
    """
    cases = len(lexicon.candidates.link_probability) * len(CASES)
    candidates = len(lexicon.candidates.entity)
    words = 1 << min(max(max(SLOTS_PER_LINK * links, int(text_bytes) // 8).bit_length(), 12), MAX_WORD_BITS)
    return {"seen": cases, "linked": cases, "links": candidates, "capitalised": candidates, "words": words}


def count_bytes(lexicon: Lexicon, links: int, text_bytes: float) -> int:
    """Return an upper bound on the disk space that the counts take, in bytes."""
    return 4 * sum(_sizes(lexicon, links, text_bytes).values()) + 16 * links * (links > MAX_HASHED_LINKS)


def open_counts(folder: Path) -> dict[str, Array]:
    """Memory-map the arrays of counts in `folder`, by name."""
    types = _TYPES | ({NEIGHBOURS: np.uint64} if (folder / NEIGHBOURS).exists() else {})
    return {name: mapped(folder / name, dtype) for name, dtype in types.items()}


def _mark_names(index: CandidateIndex, tables: Path, folder: Path) -> None:
    """Write the array `is_name`: for each candidate, whether its key is the entity's title or one of its redirects."""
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
    """Count all the articles in the row groups `groups`, and write the arrays to `folder`.

    The articles whose page ids are in `sample` are saved there too, to be trained and tested on.
    """
    lexicon = index.lexicon
    links = wiki.manifest["totals"]["links"]
    sample = np.sort(sample)
    kept = []
    text_bytes = sum(group.size for group in groups)

    # A job is a few articles: their size in bytes, their texts and their links. This runs in the worker threads.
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
