"""Statistics of names, learned from a wiki's titles and links while its entity types are fitted.

- `learn_patterns` counts which parts of a name editors use for the whole: Curie, Orbán, 安倍, United. `name_parts.py`
  defines a name's *parts* (each a word, with any particle such as "van" before it), its *shapes* (such as "PER 2", a
  person's name of two parts) and *patterns* (such as "1", the second part alone).
- `PersonNameCounts` learns whom each *short form* most often means, which words are given names, and which words
  stand beside people's names.
- `NaiveBayesCounts` learns what the words in a name, and those beside it, say about its type.

A *kind* is the number of a type (see `kinds.py`). Arrays such as `kinds` have an entry for each entity of the
*lexicon*, the language's dictionary. An *anchor* is the text of a link. `saved.py` describes the saved arrays.

An `EntityBatch` has the evidence about a range of entities: `entities` (a slice of their numbers), `pages` (a row for
each), and `link_contexts` (a record for each of the first few links to them, with hashes of the words beside it).
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from mboe_annotate.batches.counters import add_at
from mboe_annotate.entity_types.assigning import RELIABLE_CONFIDENCE, TypeAssignment
from mboe_annotate.entity_types.context_words import WORDS, words_inside
from mboe_annotate.entity_types.evidence import EntityBatch
from mboe_annotate.entity_types.kinds import (
    CALENDAR,
    COMMON,
    LOC,
    NAMES,
    ODDS_STEPS,
    ORG,
    PER,
    PREDICTED_KIND_COUNT,
    UNKNOWN,
)
from mboe_annotate.entity_types.name_parts import (
    NamePart,
    Patterns,
    ShortNames,
    is_inverted,
    parts_of,
    shapes_of,
    stems_of,
)
from mboe_annotate.entity_types.rules import BRACKETS, all_rules
from mboe_core.arrays import Array
from mboe_core.tables.row_groups import table_batches
from mboe_dictionaries.lexicon import Lexicon

# These bound the time and the memory of `learn_patterns`. A shape's shares settle with a few hundred entities.
MAX_BATCHES = 100  # of the table of links
MAX_ENTITIES = 20_000
MAX_ANCHORS = 12  # for each entity


def _aliases(lexicon: Lexicon, tables: Path, kinds: Array) -> pl.DataFrame:
    """Return rows of `entity` and `names`, for a sample of the people, organisations and places with several names.

    An entity's names are its title without any qualifier in brackets, and then its most common anchors. Those are
    counted in the first MAX_BATCHES of the Parquet table `links`, in the folder `tables`.
    """
    partial_counts = [pl.DataFrame(schema={"entity": pl.Int32, "anchor": pl.String, "len": pl.UInt32})]
    kinds_then_unknown = np.append(kinds, UNKNOWN)  # so that the entity -1, which is none, has a kind
    for batch in islice(table_batches(tables / "links", ["anchor", "target_id"]), MAX_BATCHES):
        entities = lexicon.entities_of(batch["target_id"].fill_null(-1).to_numpy())
        links = pl.DataFrame({"entity": entities, "anchor": pl.Series(batch["anchor"])})
        is_named = np.isin(kinds_then_unknown[entities], (PER, ORG, LOC))
        partial_counts.append(links.filter(is_named).group_by("entity", "anchor").len())
    counts = pl.concat(partial_counts).group_by("entity", "anchor").sum()
    # The count, `len`, is unsigned, so it is cast before it is negated.
    counts = counts.sort("entity", -pl.col("len").cast(pl.Int64), "anchor")
    anchors = counts.group_by("entity", maintain_order=True).agg(pl.col("anchor").head(MAX_ANCHORS))
    titles = lexicon.describe(anchors["entity"].to_numpy())["title"].str.replace(BRACKETS, "")
    aliases = anchors.select("entity", names=pl.concat_list(titles, "anchor").list.unique(maintain_order=True))
    aliases = aliases.filter(pl.col("names").list.len() > 1)
    # Thin the rows out evenly to at most MAX_ENTITIES.
    return aliases.gather_every(len(aliases) // MAX_ENTITIES + 1)


def _pattern_of_parts(whole: list[NamePart], short: list[NamePart], is_inflected: bool) -> str | None:
    """Return the pattern that makes `short` from `whole`, such as "0 2", or None if there is none.

    Each part of `short` must share a stem with exactly one part of `whole`, and no two with the same one. `short` must
    have at most two parts, and be either shorter than `whole` or its reverse. A word's stems are the word in folded
    case and, if the language `is_inflected`, what is left of it without each possible ending.
    """
    positions: list[int] = []
    for word, _particle in short:
        stems = set(stems_of(word, is_inflected))
        matching = [i for i, part in enumerate(whole) if stems.intersection(stems_of(part.word, is_inflected))]
        if len(matching) != 1 or matching[0] in positions:
            return None
        positions.append(matching[0])
    is_short_form = len(positions) < len(whole) or positions == [1, 0]
    return " ".join(map(str, positions)) if is_short_form and len(positions) <= 2 else None


def _observed_patterns(type_name: str, names: list[str], is_inflected: bool) -> Iterator[tuple[str, str]]:
    """Yield (shape, pattern) wherever one of an entity's names is a short form of another. `type_name` is like "PER".

    A name of several parts has a general shape and a particular one: "PER 2" and "PER 2 x X" for Henry VIII. A name of
    one part has a shape only if its script has no spaces.
    """
    parts = {name: parts_of(name) for name in names}
    for whole in names:
        shapes = shapes_of(type_name, whole, parts[whole])
        if not shapes:
            continue
        for short in names:
            if len(parts[whole]) > 1:
                pattern = _pattern_of_parts(parts[whole], parts[short], is_inflected)
            else:
                # A name without spaces is shortened to its first characters. The pattern ":2" keeps two.
                is_prefix = 0 < len(short) < len(whole) and whole.startswith(short)
                pattern = f":{len(short)}" if is_prefix else None
            if pattern:
                for shape in shapes:
                    yield shape, pattern


def learn_patterns(lexicon: Lexicon, tables: Path, kinds: Array) -> Patterns:
    """Return, for each shape of name and each pattern, how many entities are linked by that short form."""
    counts = Counter[tuple[str, str]]()
    for entity, names in _aliases(lexicon, tables, kinds).iter_rows():
        type_name = str(NAMES[kinds[entity]])
        # The set makes an entity count only once for each shape and pattern.
        counts.update(set(_observed_patterns(type_name, names, lexicon.is_inflected)))
    patterns: dict[str, dict[str, float]] = defaultdict(dict)
    for (shape, pattern), count in sorted(counts.items()):
        patterns[shape][pattern] = count
    return dict(patterns)


# Pseudo-counts of links, for the people with the same short form whom the wiki lacks. With these, a person needs six
# links to be the likely meaning of a surname, and none to be that of a given name with a surname.
UNSEEN_LINKS_FOR_ONE_PART = 5
UNSEEN_LINKS_FOR_TWO_PARTS = 0.5
# A person with less than this share of a short form's links is not recorded as its meaning.
MIN_SHARE = 0.3
# A word is a cue for a person if it stands beside this many links to people, and if that is this share of the links
# beside it. Both are set by hand: more than a stray link or two, and a clear majority.
MIN_CUE_LINKS = 4
MIN_CUE_SHARE = 0.6
# A person, and one short form of that person's name.
_FORM_COLUMNS = {
    "page_id": pl.Int64,
    "links": pl.Int32,
    "popularity": pl.Int64,
    "unseen_links": pl.Float64,
    "text": pl.String,
    "is_reliable": pl.Boolean,  # whether the form may be saved as meaning this person
}


class PersonNameCounts:
    """Collects statistics of people's names. Call `add` on each batch once the kinds are settled, and then `arrays`."""

    def __init__(self, lexicon: Lexicon, short_names: ShortNames) -> None:
        self._lexicon = lexicon
        self._short_names = short_names
        self._forms: list[pl.DataFrame] = []  # _FORM_COLUMNS, with the hash `form` in place of `text`
        self._given_names: list[Array] = []  # hashes, with one entry for each person
        # For each slot of hashed context words: the links beside those words, and how many of them lead to people.
        slots = 1 << min(len(lexicon.page_ids).bit_length() + 8, 24)  # 256 to 512 for each entity, up to a cap
        self._links_beside = np.zeros(slots, np.int32)
        self._person_links_beside = np.zeros(slots, np.int32)

    def add(self, batch: EntityBatch, assignment: TypeAssignment, link_counts: Array, popularity: Array) -> None:
        """Count the people of one batch, and the words beside the links to all of its entities.

        `link_counts` has each entity's links in this wiki. `popularity` adds its links in the larger wiki, if any, that
        this one takes types from.
        """
        entities = batch.entities
        pages = batch.pages.select(
            "page_id",
            pl.col("title").str.replace(BRACKETS, ""),
            links=link_counts[entities],
            popularity=popularity[entities],
            is_surely_a_person=assignment.confidence[entities] >= RELIABLE_CONFIDENCE,
        )
        people = pages.filter(assignment.kinds[entities] == PER)
        self._add_short_forms(people)
        self._add_given_names(people["title"].to_list())
        self._add_context_words(batch.link_contexts, assignment.kinds)

    def _add_short_forms(self, people: pl.DataFrame) -> None:
        """Record the short forms that may stand for each person, from the table that `add` makes.

        A form of one part is recorded only if it `is_usual`: no other part is more often used alone in such names.
        It is reliable only if the entity is surely a person. A form of two parts always counts as reliable.
        """
        rows: list[tuple[int, int, int, float, str, bool]] = []  # in the order of _FORM_COLUMNS
        for page_id, name, links, popularity, is_surely_a_person in people.iter_rows():
            for form in self._short_names.forms(name):
                if len(parts_of(form.text)) == 1:
                    if form.is_usual:
                        rows.append(
                            (page_id, links, popularity, UNSEEN_LINKS_FOR_ONE_PART, form.text, is_surely_a_person)
                        )
                # A form of two parts must skip or reorder the parts of a name that has at most three. "Peter Jones"
                # probably does not mean Vincent Peter Jones.
                elif form.text not in name and len(parts_of(name)) <= 3:
                    # The extra link lets a person with none outweigh the unseen namesakes.
                    is_reliable = True
                    rows.append((page_id, links, popularity + 1, UNSEEN_LINKS_FOR_TWO_PARTS, form.text, is_reliable))
        forms = pl.DataFrame(rows, _FORM_COLUMNS, orient="row")
        self._forms.append(forms.with_columns(form=self._lexicon.hashes_of(forms["text"])).drop("text"))

    def _add_given_names(self, names: list[str]) -> None:
        """Record the word that opens each name in a text. In "Putin, Vladimir" that is the second part."""
        given_names = []
        for name in names:
            parts = parts_of(name)
            if len(parts) > 1:
                opening = parts[1] if is_inverted(name, parts) else parts[0]
                given_names.append(opening.word)
        self._given_names.append(self._lexicon.hashes_of(pl.Series(given_names, dtype=pl.String)))

    def _add_context_words(self, contexts: Array, kinds: Array) -> None:
        """Count the words beside links in prose, and beside those of them that lead to people."""
        in_prose = contexts[contexts["in_prose"]]
        leads_to_person = kinds[in_prose["entity"]] == PER
        for field in WORDS:  # the hashes of the word and the bigram before a link, and of those after it
            slots = (in_prose[field] % len(self._links_beside)).astype(np.int32)
            add_at(self._links_beside, slots)
            add_at(self._person_links_beside, slots[leads_to_person])

    def arrays(self) -> dict[str, Array]:
        """Return the arrays to save. Short forms and words are saved as hashes.

        `surnames` has the short forms of every sort, and a "bearer" is the person whom one most often means.
        `honorifics` is a fixed list from `rules.toml`, such as Mr and Dr. `beside_people` has a bit for each slot of
        context words, which is set if they are a cue for a person.
        """
        share = pl.col("popularity") / (pl.col("popularity").sum().over("form") + pl.col("unseen_links"))
        forms = pl.concat(self._forms).with_columns(share=share).filter(pl.col("share") >= MIN_SHARE, "is_reliable")
        best = forms.sort("form", -pl.col("share"), "page_id").unique("form", keep="first", maintain_order=True)
        given_names, people_counts = np.unique(np.concatenate(self._given_names), return_counts=True)
        honorifics = np.sort(self._lexicon.hashes_of(pl.Series(all_rules()["honorifics"].split())))
        person_links = self._person_links_beside
        is_cue = (person_links >= MIN_CUE_LINKS) & (person_links >= MIN_CUE_SHARE * self._links_beside)
        return {
            "surnames": best["form"].to_numpy(),
            "bearers": best["page_id"].to_numpy(),
            "bearer_shares": best["share"].cast(pl.Float32).to_numpy(),
            "bearer_links": best["links"].to_numpy(),
            "shortened_lengths": np.array(self._short_names.shortened_lengths(), np.int32),
            "given_names": given_names[people_counts > 1],  # a word must open the names of two people
            "honorifics": honorifics,
            "beside_people": np.packbits(is_cue),
        }


# A single count may come from another feature with the same hash. Bigrams need more, because most of them are rare:
# the linker trains on these same links, and would learn to trust a bigram that only repeats its label.
MIN_WORD_COUNT = 2
MIN_BIGRAM_COUNT = 6


def _count_features(table: Array, hashes: Array, kinds: Array) -> None:
    """Add to a [slots, kinds] table of counts. `hashes` is [examples, features], and `kinds` has each example's."""
    # The tables have no column for calendar pages, such as Monday, which count as common concepts.
    columns = np.where(kinds == CALENDAR, COMMON, kinds)
    cells = (hashes % len(table)).astype(np.int32) * np.int32(table.shape[1]) + columns[:, None]
    add_at(table.ravel(), cells.ravel())


class NaiveBayesCounts:
    """Counts how often each hashed feature of a name occurs with each kind, in tables of bounded size.

    Call `add` on each batch once the kinds are settled, and then `arrays`.
    """

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        slots = 1 << min(len(lexicon.page_ids).bit_length() + 3, 21)  # 8 to 16 for each entity, up to a cap
        self._inside = np.zeros((slots, PREDICTED_KIND_COUNT), np.int32)  # features of the titles' own words
        self._beside = np.zeros((slots, PREDICTED_KIND_COUNT), np.int32)  # the words just before and after links
        self._bigrams = np.zeros((slots, PREDICTED_KIND_COUNT), np.int32)  # the bigrams there

    def add(self, batch: EntityBatch, kinds: Array) -> None:
        """Count the features of a batch's titles, and the words beside the links in prose to its entities."""
        # Write each title as a text would: without its qualifier, and "Putin, Vladimir" as "Vladimir Putin".
        titles = batch.pages.select(pl.col("title").str.replace(BRACKETS, "").str.replace("^(.+), (.+)$", "$2 $1"))
        # Tokenise only. `data` is the titles' UTF-8 bytes, and each title is the tokens from `first` to before `last`.
        data, tokens, _no_matches = self._lexicon.scan(titles["title"], with_keys=False)
        separators = np.flatnonzero(tokens.stop == 0)  # an empty token stands before each title, and after the last
        first = separators[:-1] + 1
        last = separators[1:]
        has_words = first < last
        # [titles, 4]: hashes of the first token, the last token, the last four bytes and the number of tokens.
        inside = words_inside(tokens, data, first[has_words], last[has_words])
        _count_features(self._inside, inside, kinds[batch.entities][has_words])

        contexts = batch.link_contexts[batch.link_contexts["in_prose"]]
        beside = np.column_stack([contexts["before"], contexts["after"]])
        _count_features(self._beside, beside, kinds[contexts["entity"]])
        bigrams = np.column_stack([contexts["two_before"], contexts["two_after"]])
        _count_features(self._bigrams, bigrams, kinds[contexts["entity"]])

    def arrays(self) -> dict[str, Array]:
        """Return the tables to save."""
        return {
            "kinds_inside": _log_ratios(self._inside, MIN_WORD_COUNT),
            "kinds_beside": _log_ratios(self._beside, MIN_WORD_COUNT),
            "kinds_beside_bigrams": _log_ratios(self._bigrams, MIN_BIGRAM_COUNT),
        }


def _log_ratios(counts: Array, min_count: int) -> Array:
    """Turn [slots, kinds] counts into log(P(kind | feature) / P(kind)), which is their pointwise mutual information.

    The result is flattened, and quantised to int8 in steps of 1 / ODDS_STEPS. A slot under `min_count` gets 0.
    """
    totals = counts.sum(1)
    prior = (counts.sum(0) + 1) / (counts.sum() + PREDICTED_KIND_COUNT)
    seen = np.flatnonzero(totals >= min_count)
    # Dirichlet smoothing towards the prior, with the weight of one observation for each kind.
    posterior = (counts[seen] + PREDICTED_KIND_COUNT * prior) / (totals[seen, None] + PREDICTED_KIND_COUNT)
    ratios = np.zeros(counts.shape, np.int8)
    ratios[seen] = np.rint(ODDS_STEPS * np.log(posterior / prior)).clip(-127, 127)
    return ratios.ravel()
