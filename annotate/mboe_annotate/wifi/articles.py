"""A wiki's articles with their links, which are the wikifier's labelled data.

A key is a normalised phrase in the dictionary, and a candidate pairs a key with an entity that it may mean. All three
go by their numbers in the lexicon, the language's dictionary.
"""

from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa

from mboe_annotate.wifi.candidates import CandidateIndex
from mboe_core.arrays import Array

# The entity of a red link, whose page does not exist. Such a link still shows that the phrase is a name, and where the
# name ends.
MISSING = (1 << 31) - 1


@dataclass(frozen=True)
class Articles:
    """Some articles' texts and links. Both frames are sorted by page id."""

    texts: pl.DataFrame  # page_id, text
    links: pl.DataFrame  # page_id, key, entity, candidate, and the offsets start and stop (null outside prose)

    @classmethod
    def of(cls, index: CandidateIndex, texts: pa.Table, links: pa.Table) -> "Articles":
        """Build from rows of the wiki's `texts` and `links` tables, turning anchors and targets into lexicon numbers.

        A key or a candidate that the lexicon lacks is -1. A link to a page that exists but is no entity is dropped.
        """
        key = index.lexicon.keys_of(links["anchor"])
        entity = index.lexicon.entities_of(links["target_id"].fill_null(-1).to_numpy())
        is_missing = links["target_id"].is_null()
        rows = pl.DataFrame(links.select(["source_id", "start", "stop"])).rename({"source_id": "page_id"})
        rows = rows.hstack(pl.DataFrame({"key": key, "entity": entity, "candidate": index.find(key, entity)}))
        rows = rows.with_columns(pl.when(pl.Series(is_missing)).then(MISSING).otherwise("entity").alias("entity"))
        return cls(pl.DataFrame(texts), rows.filter(pl.col("entity") >= 0))

    @classmethod
    def joined(cls, parts: list["Articles"]) -> "Articles":
        return cls(pl.concat(part.texts for part in parts), pl.concat(part.links for part in parts))

    @classmethod
    def load(cls, folder: Path) -> "Articles":
        return cls(*(pl.read_ipc((folder / f"{name}.arrow").read_bytes()) for name in ("texts", "links")))

    def save(self, folder: Path) -> None:
        self.texts.rechunk().write_ipc(folder / "texts.arrow")
        self.links.rechunk().write_ipc(folder / "links.arrow")

    def only(self, page_ids: Array) -> "Articles":
        """Return the articles that have these page ids."""
        chosen = pl.col("page_id").is_in(page_ids)
        return Articles(self.texts.filter(chosen), self.links.filter(chosen))

    def copied(self) -> "Articles":
        """Return the same articles with their own copies of the texts, to save memory.

        Polars' strings are views, which would keep alive the whole row group that they were filtered from.
        """
        return Articles(
            self.texts.with_columns(text=pl.Series(self.texts["text"].to_list(), dtype=pl.String)), self.links
        )
