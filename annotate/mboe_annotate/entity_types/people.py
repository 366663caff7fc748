"""What the wiki tells of people's names: whose a short form mostly is, how one opens, and what stands beside it."""

import numpy as np
import polars as pl

from mboe_annotate.entity_types.assigning import SURE, Typed
from mboe_annotate.entity_types.context_words import WORDS
from mboe_annotate.entity_types.kinds import PER
from mboe_annotate.entity_types.name_parts import ShortNames, parts_of
from mboe_annotate.entity_types.parts import Part
from mboe_annotate.entity_types.rules import BRACKETS, all_rules
from mboe_core.mapped import Array
from mboe_dictionaries.lexicon import Lexicon

# The bearers whom the wiki lacks count as this many links: for a surname, and for a given name with a surname. With
# these, a person needs six links for the first to be theirs more likely than not, and none for the second.
UNKNOWN_BEARERS, UNKNOWN_NAMESAKES = 5, 0.5
# Under this share, most of a form's links go to others.
MIN_SHARE = 0.3
# A word tells of a person if it stands beside this many links to people, and if that is this share of its links.
# Both are set by hand: more than a stray link or two, and a clear majority.
MIN_BESIDE, MIN_BESIDE_SHARE = 4, 0.6
_FORMS = {"page_id": pl.Int64, "links": pl.Int32, "fame": pl.Int64, "unknown": pl.Float64, "text": pl.String}


class People:
    """Add each part once its kinds are settled. Words are counted in a table of fixed size."""

    def __init__(self, lexicon: Lexicon, short_names: ShortNames) -> None:
        self._lexicon, self._short_names = lexicon, short_names
        self._forms: list[pl.DataFrame] = []
        self._given: list[Array] = []
        self._word_counts = np.zeros((2, 1 << min(len(lexicon.page_ids).bit_length() + 8, 24)), np.int32)

    def add(self, part: Part, typed: Typed, links: Array, fame: Array) -> None:
        """`fame` adds an entity's links in the wiki that shares its types to those that it has here."""
        kinds, is_sure = typed.kinds, typed.confidence[part.entities] >= SURE
        title = pl.col("title").str.replace(BRACKETS, "")
        pages = part.pages.select(
            "page_id", title, links=links[part.entities], fame=fame[part.entities], is_sure=is_sure
        )
        rows, given, sure = [], [], []
        for page_id, name, linked, known, is_person in pages.filter(kinds[part.entities] == PER).iter_rows():
            for form in self._short_names.forms("PER", name):
                is_one_part = len(parts_of(form.text)) == 1
                # Two parts that are neighbours in a name, as Peter Jones is in Vincent Peter Jones, are someone else's.
                if form.is_usual if is_one_part else form.text not in name and len(parts_of(name)) <= 3:
                    unknown = UNKNOWN_BEARERS if is_one_part else UNKNOWN_NAMESAKES
                    rows.append((page_id, linked, known + (not is_one_part), unknown, form.text))
                    sure.append(is_person or not is_one_part)
            # In "Putin, Vladimir" it is the second part that opens the name in a text.
            parts = parts_of(name)
            given += [parts[f"{parts[0].word}," in name].word] if len(parts) > 1 else []
        forms = pl.DataFrame(rows, _FORMS, orient="row").with_columns(is_sure=pl.Series(sure, dtype=pl.Boolean))
        self._forms.append(forms.with_columns(form=self._lexicon.hashes_of(forms["text"])).drop("text"))
        self._given.append(self._lexicon.hashes_of(pl.Series(given, dtype=pl.String)))
        uses = part.uses[part.uses["in_prose"]]
        for name in WORDS:
            slots = uses[name] % self._word_counts.shape[1]
            np.add.at(self._word_counts[0], slots, 1)
            np.add.at(self._word_counts[1], slots[kinds[uses["entity"]] == PER], 1)

    def arrays(self) -> dict[str, Array]:
        links, to_people = self._word_counts
        share = pl.col("fame") / (pl.col("fame").sum().over("form") + pl.col("unknown"))
        forms = pl.concat(self._forms).with_columns(share=share).filter(pl.col("share") >= MIN_SHARE, "is_sure")
        forms = forms.sort("form", -pl.col("share"), "page_id").unique("form", keep="first", maintain_order=True)
        given, bearers = np.unique(np.concatenate(self._given), return_counts=True)
        honorifics = np.sort(self._lexicon.hashes_of(pl.Series(all_rules()["honorifics"].split())))
        return {
            "surnames": forms["form"].to_numpy(),
            "bearers": forms["page_id"].to_numpy(),
            "bearer_shares": forms["share"].cast(pl.Float32).to_numpy(),
            "bearer_links": forms["links"].to_numpy(),
            "given_names": given[bearers > 1],
            "honorifics": honorifics,
            "beside_people": np.packbits((to_people >= MIN_BESIDE) & (to_people >= MIN_BESIDE_SHARE * links)),
        }
