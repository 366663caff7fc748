"""Link probability (keyphraseness): the share of the articles containing a mention in which that mention is linked.

A *mention*, or *key*, is a case-folded phrase in the dictionary. An article *links* a key if the key is the text of one
of its links, or is one of its own names (its title, or that of a redirect to it).

`articles.py` fills the array `counts` [keys, COLUMNS] with these numbers of articles:

    docs, linked_docs                   those that contain or link the key, and those that link it
    docs_caps, linked_docs_caps         the same, for the key written in capitals
    docs_inexact, linked_docs_inexact   the same, among those whose prose has the key only as a spelling variant or an
                                        inflected form
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.tables.database import Database, row_ranges
from mboe_dictionaries.matcher.counting import COLUMNS
from mboe_pipeline.tables.mentions import Mentions

# The link probability of a key's variants and inflected forms is smoothed towards that of the key itself. The prior
# weighs as much as this share of the articles that link the key. Each article that has such a form unlinked lowers the
# estimate, so a common word that only looks like a name is soon left out.
INEXACT_PRIOR = 0.05

# The inexact probability adds pseudo-counts in the ratio of the key's own: `prior` linked articles, out of
# `prior / link_probability`. The result is capped at the key's own probability.
# `link_probability_caps` is null if no article has the key in capitals.
_PROBABILITY_SQL = f"""(
    select *, linked_docs / greatest(docs, 1) as link_probability,
           linked_docs_caps / nullif(docs_caps, 0) as link_probability_caps,
           greatest(1, {INEXACT_PRIOR} * linked_docs) as prior,
           least(link_probability, (linked_docs_inexact + prior) / (docs_inexact + prior / link_probability))
               as link_probability_inexact
    from counted
)"""


def _as_columns(counts: Array) -> dict[str, Array]:
    return dict(zip(COLUMNS, counts.T.astype(np.int64, order="C"), strict=True))


def write_mentions(database: Database, tables: Path, mentions: Mentions, counts: Array) -> None:
    """Write the Parquet table `mentions`."""
    batches = (
        pa.record_batch({"mention": keys["mention"], "links": keys["links"], **_as_columns(counts[keys["key"]])})
        for keys in mentions.with_keys()
    )
    database.stream("counted", batches)
    columns = "mention, links, linked_docs, docs, link_probability, link_probability_caps"
    database.write(tables, "mentions", f"select {columns} from {_PROBABILITY_SQL}")


def stored_probabilities(database: Database, counts: Array) -> Iterator[pa.RecordBatch]:
    """Yield the keys' link probabilities as `Compiler.add_keys` takes them, with NaN for a key never in capitals."""
    database.stream("counted", (pa.record_batch(_as_columns(counts[keys])) for keys in row_ranges(len(counts))))
    in_capitals = "coalesce(link_probability_caps, 'nan') as link_probability_caps"
    return database.batches(f"select link_probability, {in_capitals}, link_probability_inexact from {_PROBABILITY_SQL}")
