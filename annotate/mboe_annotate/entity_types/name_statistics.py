"""Learning from editors' links which parts of a name stand for the whole: Curie, Orbán, 安倍, United.

What the wiki tells of people's names: whose a short form mostly is, how one opens, and what stands beside it.

What a name's own words, and those beside it, say of its type: naive Bayes over the wiki's titles and links.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from mboe_annotate.entity_types.assigning import SURE, Typed
from mboe_annotate.entity_types.context_words import WORDS, words_inside
from mboe_annotate.entity_types.evidence import EntityBatch
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, LOC, NAMES, ODDS_STEPS, ORG, PER
from mboe_annotate.entity_types.name_parts import NamePart, Patterns, ShortNames, parts_of, shapes_of, stems_of
from mboe_annotate.entity_types.rules import BRACKETS, all_rules
from mboe_core.arrays import Array
from mboe_core.tables.row_groups import table_batches
from mboe_dictionaries.lexicon import Lexicon

# These bound the time and the memory. A shape's shares settle with a few hundred entities.
MAX_BATCHES = 100
MAX_ENTITIES = 20_000
MAX_NAMES = 12


def _names(lexicon: Lexicon, tables: Path, kinds: Array) -> pl.DataFrame:
    """For entities that have several, the title and the most common anchors."""
    parts = [pl.DataFrame(schema={"entity": pl.Int32, "anchor": pl.String, "len": pl.UInt32})]
    for batch in islice(table_batches(tables / "links", ["anchor", "target_id"]), MAX_BATCHES):
        entities = lexicon.entities_of(batch["target_id"].fill_null(-1).to_numpy())
        links = pl.DataFrame({"entity": entities, "anchor": pl.Series(batch["anchor"])})
        is_named = np.isin(np.append(kinds, -1)[entities], (PER, ORG, LOC))
        parts.append(links.filter(is_named).group_by("entity", "anchor").len())
    links = pl.concat(parts).group_by("entity", "anchor").sum().sort("entity", -pl.col("len").cast(pl.Int64), "anchor")
    named = links.group_by("entity", maintain_order=True).agg(pl.col("anchor").head(MAX_NAMES))
    titles = lexicon.describe(named["entity"].to_numpy())["title"].str.replace(BRACKETS, "")
    named = named.select("entity", names=pl.concat_list(titles, "anchor").list.unique(maintain_order=True))
    named = named.filter(pl.col("names").list.len() > 1)
    return named.gather_every(len(named) // MAX_ENTITIES + 1)


def _pattern(whole: list[NamePart], short: list[NamePart], is_inflected: bool) -> str | None:
    places = []
    for word, _ in short:
        stems = set(stems_of(word, is_inflected))
        found = [at for at, part in enumerate(whole) if stems.intersection(stems_of(part.word, is_inflected))]
        if len(found) != 1 or str(found[0]) in places:
            return None
        places.append(str(found[0]))
    is_shorter = len(places) < len(whole) or places == ["1", "0"]
    return " ".join(places) if is_shorter and len(places) <= 2 else None


def _sightings(kind: str, names: list[str], is_inflected: bool) -> Iterator[tuple[str, str]]:
    parts = {name: parts_of(name) for name in names}
    for whole in names:
        shapes = shapes_of(kind, whole, parts[whole])
        for short in names if shapes else ():
            if len(parts[whole]) > 1:
                pattern = _pattern(parts[whole], parts[short], is_inflected)
            else:
                pattern = f":{len(short)}" if 0 < len(short) < len(whole) and whole.startswith(short) else None
            yield from ((shape, pattern) for shape in shapes if pattern)


def learn_patterns(lexicon: Lexicon, tables: Path, kinds: Array) -> Patterns:
    """An entity counts once for each shape and pattern."""
    counts = Counter[tuple[str, str]]()
    for entity, names in _names(lexicon, tables, kinds).iter_rows():
        counts.update(set(_sightings(str(NAMES[kinds[entity]]), names, lexicon.is_inflected)))
    patterns: dict[str, dict[str, float]] = defaultdict(dict)
    for (shape, pattern), count in sorted(counts.items()):
        patterns[shape][pattern] = count
    return dict(patterns)


# The bearers whom the wiki lacks count as this many links: for a surname, and for a given name with a surname. With
# these, a person needs six links for the first to be theirs more likely than not, and none for the second.
UNKNOWN_BEARERS = 5
UNKNOWN_NAMESAKES = 0.5
# Under this share, most of a form's links go to others.
MIN_SHARE = 0.3
# A word tells of a person if it stands beside this many links to people, and if that is this share of its links.
# Both are set by hand: more than a stray link or two, and a clear majority.
MIN_BESIDE = 4
MIN_BESIDE_SHARE = 0.6
_FORMS = {"page_id": pl.Int64, "links": pl.Int32, "fame": pl.Int64, "unknown": pl.Float64, "text": pl.String}


class People:
    """Add each part once its kinds are settled. Words are counted in a table of fixed size."""

    def __init__(self, lexicon: Lexicon, short_names: ShortNames) -> None:
        self._lexicon = lexicon
        self._short_names = short_names
        self._forms: list[pl.DataFrame] = []
        self._given: list[Array] = []
        self._word_counts = np.zeros((2, 1 << min(len(lexicon.page_ids).bit_length() + 8, 24)), np.int32)

    def add(self, part: EntityBatch, typed: Typed, links: Array, fame: Array) -> None:
        """`fame` adds an entity's links in the wiki that shares its types to those that it has here."""
        kinds = typed.kinds
        is_sure = typed.confidence[part.entities] >= SURE
        title = pl.col("title").str.replace(BRACKETS, "")
        pages = part.pages.select(
            "page_id", title, links=links[part.entities], fame=fame[part.entities], is_sure=is_sure
        )
        rows = []
        given = []
        sure = []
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


# A word starts at the shares of the kinds among all words, with the weight of one sighting for each kind.
_KINDS = CALENDAR


class WordKinds:
    """Add each part once its kinds are settled. The tables' size is bounded."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        slots = 1 << min(len(lexicon.page_ids).bit_length() + 3, 21)
        self._inside, self._beside = np.zeros((2, slots, _KINDS), np.int32)

    def add(self, part: EntityBatch, kinds: Array) -> None:
        def count(table: Array, hashes: Array, of_rows: Array) -> None:
            np.add.at(table, (hashes % len(table), np.where(of_rows == CALENDAR, COMMON, of_rows)[:, None]), 1)

        titles = part.pages.select(pl.col("title").str.replace(BRACKETS, "").str.replace("^(.+), (.+)$", "$2 $1"))
        data, tokens, _ = self._lexicon.scan(titles["title"], with_keys=False)
        edges = np.flatnonzero(tokens.stop == 0)
        has_words = edges[:-1] + 1 < edges[1:]
        inside = words_inside(tokens, data, edges[:-1][has_words] + 1, edges[1:][has_words])
        count(self._inside, inside, kinds[part.entities][has_words])
        uses = part.uses[part.uses["in_prose"]]
        count(self._beside, np.column_stack([uses["before"], uses["after"]]), kinds[uses["entity"]])

    def arrays(self) -> dict[str, Array]:
        return {"kinds_inside": _log_lifts(self._inside), "kinds_beside": _log_lifts(self._beside)}


def _log_lifts(counts: Array) -> Array:
    """How much likelier each slot makes each kind. One that was seen once says nothing, as it may be another word's."""
    totals = counts.sum(1)
    shares = (counts.sum(0) + 1) / (counts.sum() + _KINDS)
    lifts = np.zeros(counts.shape, np.int8)
    seen = np.flatnonzero(totals > 1)
    smoothed = (counts[seen] + _KINDS * shares) / (totals[seen, None] + _KINDS)
    lifts[seen] = np.rint(ODDS_STEPS * np.log(smoothed / shares)).clip(-127, 127)
    return lifts.ravel()
