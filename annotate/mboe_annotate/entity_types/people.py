"""What the wiki tells of people's names: whose a surname mostly is, the given names, and the words beside a person."""

import numpy as np
import polars as pl

from mboe_annotate.entity_types.assigning import SURE, Typed
from mboe_annotate.entity_types.context_words import WORDS
from mboe_annotate.entity_types.kinds import PER
from mboe_annotate.entity_types.parts import Part
from mboe_annotate.entity_types.rules import BRACKETS, all_rules
from mboe_core.mapped import Array
from mboe_dictionaries.lexicon import Lexicon

# A surname's other bearers, whom the wiki lacks, count as this many links.
UNKNOWN_BEARERS = 5
MIN_SHARE = 0.3
MIN_BEARERS = 2
# A word tells of a person if it stands beside this many links to people, and if that is this share of its links.
MIN_BESIDE, MIN_BESIDE_SHARE = 4, 0.6
_PART = r"[^ ・,\p{Ll}][^ ・,]*"
_NAME = f"(?<given>{_PART})(?:[ ・]{_PART})?[ ・](?<surname>{_PART})"
_TURNED = r"(?<surname>[^ ,]+), (?<given>[^ ,]+)[^,]*"


class People:
    """Add each part once its kinds are settled. Words are counted in a table of fixed size."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._names: list[pl.DataFrame] = []
        self._word_counts = np.zeros((2, 1 << min(len(lexicon.page_ids).bit_length() + 8, 24)), np.int32)

    def add(self, part: Part, typed: Typed, links: Array, fame: Array) -> None:
        """`fame` adds an entity's links in the wiki that shares its types to those that it has here."""
        kinds, is_sure = typed.kinds, typed.confidence[part.entities] >= SURE
        pages = part.pages.with_columns(links=links[part.entities], fame=fame[part.entities], is_sure=is_sure).filter(
            kinds[part.entities] == PER
        )
        for pattern in (_NAME, _TURNED):
            names = pl.col("title").str.replace(BRACKETS, "").str.extract_groups(f"^{pattern}$").struct.unnest()
            named = pages.select("page_id", "links", "fame", "is_sure", names).drop_nulls()
            named = named.filter(~pl.col("surname").str.contains(r"^[\p{Lu}0-9]+$"))
            hashes = {name: self._lexicon.hashes_of(named[name]) for name in ("given", "surname")}
            self._names.append(named.select("page_id", "links", "fame", "is_sure", **hashes))
        uses = part.uses[part.uses["in_prose"]]
        for name in WORDS:
            slots = uses[name] % self._word_counts.shape[1]
            np.add.at(self._word_counts[0], slots, 1)
            np.add.at(self._word_counts[1], slots[kinds[uses["entity"]] == PER], 1)

    def arrays(self) -> dict[str, Array]:
        names, (links, to_people) = pl.concat(self._names), self._word_counts
        share = pl.col("fame") / (pl.col("fame").sum().over("surname") + UNKNOWN_BEARERS)
        surnames = names.with_columns(share=share).filter(pl.col("share") >= MIN_SHARE, "is_sure")
        surnames = surnames.sort("surname", -pl.col("share"), "page_id").unique(
            "surname", keep="first", maintain_order=True
        )
        given = names.group_by("given").len().filter(pl.col("len") >= MIN_BEARERS)["given"].sort()
        honorifics = np.sort(self._lexicon.hashes_of(pl.Series(all_rules()["honorifics"].split())))
        return {
            "surnames": surnames["surname"].to_numpy(),
            "bearers": surnames["page_id"].to_numpy(),
            "bearer_shares": surnames["share"].cast(pl.Float32).to_numpy(),
            "bearer_links": surnames["links"].to_numpy(),
            "given_names": given.to_numpy(),
            "honorifics": honorifics,
            "beside_people": np.packbits((to_people >= MIN_BESIDE) & (to_people >= MIN_BESIDE_SHARE * links)),
        }
