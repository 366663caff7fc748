"""What the wiki's editors did with each phrase. An article's share can be taken out again, to hold it out."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from mboe_annotate.wifi.articles import Articles, labelled
from mboe_core import mapped
from mboe_core.mapped import Array
from mboe_core.walking import table_batches
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.occurrences import CASES, HAS_CAPITAL, IS_WORD, LOWER_CASE, OPENS_SENTENCE, Tokens
from mboe_dictionaries.thresholds import MIN_LINK_PROBABILITY

# What a slot of the hashed table `words` counts. The first two are for a side, before the phrase or after it.
BESIDE_PHRASE, BESIDE_LINK, BESIDE_ENTITY, WORD_IN_LOWER_CASE, WORD_CAPITALISED, BRIDGE, BRIDGE_IN_LINK = range(7)
MAX_WORD_BITS = 28
Tally = list[tuple[str, Array]]  # the places in each array that one is added to


def _is_bridge(tokens: Tokens) -> Array:
    is_capital = tokens.shape & HAS_CAPITAL > 0
    return np.asarray(~is_capital & (tokens.stop > 0) & np.roll(is_capital, 1) & np.roll(is_capital, -1))


class Counts:
    """`seen` and `linked` count articles, for each key in each case. The rest count links or occurrences."""

    NAMES = ("seen", "linked", "links", "capitalised", "is_name", "words")

    def __init__(self, lexicon: Lexicon, arrays: Mapping[str, Array]) -> None:
        self.lexicon, self.arrays = lexicon, {name: arrays[name] for name in self.NAMES}
        self._shift = np.uint64(65 - len(arrays["words"]).bit_length())

    @classmethod
    def of_names(cls, lexicon: Lexicon, tables: Path, draft: Path, links: int) -> "Counts":
        """Counts in new files, with no article in them yet."""
        keys, candidates = len(lexicon.candidates.link_probability), len(lexicon.candidates.entity)
        sizes = dict.fromkeys(("seen", "linked"), keys * len(CASES)) | dict.fromkeys(
            ("links", "capitalised"), candidates
        )
        sizes["words"] = 1 << min(max((8 * links).bit_length(), 12), MAX_WORD_BITS)
        arrays = {name: mapped.zeros(draft / name, size, np.int32) for name, size in sizes.items()}
        arrays["is_name"] = mapped.zeros(draft / "is_name", candidates, np.bool_)
        for batch in table_batches(tables / "mention_entity", ["mention", "page_id", "is_name"]):
            names = batch.filter(batch["is_name"])
            found = lexicon.candidates_of(
                lexicon.keys_of(names["mention"]), lexicon.entities_of(names["page_id"].to_numpy())
            )
            arrays["is_name"][found[found >= 0]] = True
        return cls(lexicon, arrays)

    def slots(self, what: int, words: Array, side: int = 0, detail: Array | int = 0) -> Array:
        salt = np.asarray(detail).astype(np.uint64) << np.uint64(4) | np.uint64(2 * what + side)
        with np.errstate(over="ignore"):
            mixed = (words ^ salt * np.uint64(0x9E3779B97F4A7C15)) * np.uint64(0xD6E8FEB86659FD93)
        return (mixed >> self._shift).astype(np.int32)

    def of_words(self, what: int, words: Array, side: int = 0, detail: Array | int = 0) -> Array:
        return np.asarray(self.arrays["words"][self.slots(what, words, side, detail)], np.float32)

    def capitalised_share(self, words: Array) -> Array:
        """How often words have a capital inside a sentence. One that the wiki lacks is taken for a name."""
        upper = self.of_words(WORD_CAPITALISED, words) + 1
        return np.asarray(upper / (upper + self.of_words(WORD_IN_LOWER_CASE, words)))

    def bridging(self, tokens: Tokens) -> Array:
        """For a token between two capitalised words, how often a link runs across it: "de" often, "and" seldom."""
        shares, words = np.zeros(len(tokens.word), np.float32), tokens.word[is_bridge := _is_bridge(tokens)]
        shares[is_bridge] = (self.of_words(BRIDGE_IN_LINK, words) + 0.2) / (self.of_words(BRIDGE, words) + 2)
        return shares

    def tally(self, articles: Articles) -> Iterator[Tally]:
        """The slow part of counting, which threads may do at once."""
        for batch in articles.batches():
            linked = self.lexicon.candidates_of(batch.links["key"].to_numpy(), batch.links["entity"].to_numpy())
            scan = self.lexicon.scan(batch.texts["text"])
            labels = labelled(scan, batch.texts.with_columns(offset=0), batch.links)
            yield [("links", linked[linked >= 0]), *self._of_keys(scan, labels), *self._of_words(scan, labels)]

    def add(self, tally: Tally, times: int = 1) -> None:
        for name, places in tally:
            np.add.at(self.arrays[name], places, np.int32(times))

    def _of_keys(self, scan: Scan, labels: pl.DataFrame) -> Iterator[tuple[str, Array]]:
        found, gold = scan.occurrences, labels["gold"].fill_null(-1).to_numpy()
        sightings = pl.Series(scan.tokens.doc[found.first].astype(np.int64) << 32 | found.key * len(CASES) + found.case)
        for name, chosen in (("seen", ~labels["is_inside"]), ("linked", gold >= 0)):
            yield name, sightings.filter(chosen).unique().to_numpy().astype(np.int32)
        capitalised = labels["is_anchor"].to_numpy() & (found.case != LOWER_CASE)
        candidates = self.lexicon.candidates_of(found.key[capitalised], gold[capitalised])
        yield "capitalised", candidates[candidates >= 0]

    def _of_words(self, scan: Scan, labels: pl.DataFrame) -> Iterator[tuple[str, Array]]:
        tokens, found, gold = scan.tokens, scan.occurrences, labels["gold"].fill_null(-1).to_numpy()
        is_likely = self.lexicon.candidates.link_probability[found.key] >= MIN_LINK_PROBABILITY
        is_lower, is_anchor = found.case == LOWER_CASE, labels["is_anchor"].to_numpy()
        for side, words in enumerate((tokens.word[found.first - 1], tokens.word[found.last])):
            for what, chosen in ((BESIDE_PHRASE, is_likely), (BESIDE_LINK, is_likely & (gold >= 0))):
                yield "words", self.slots(what, words[chosen], side, is_lower[chosen])
            yield "words", self.slots(BESIDE_ENTITY, words[is_anchor], side, gold[is_anchor])
        shapes = tokens.shape & (IS_WORD | HAS_CAPITAL | OPENS_SENTENCE)
        yield "words", self.slots(WORD_IN_LOWER_CASE, tokens.word[shapes == IS_WORD])
        yield "words", self.slots(WORD_CAPITALISED, tokens.word[shapes == IS_WORD | HAS_CAPITAL])
        is_bridge, size = _is_bridge(tokens), len(tokens.word)
        depth = np.bincount(found.first[gold >= 0], minlength=size) - np.bincount(found.last[gold >= 0], minlength=size)
        yield "words", self.slots(BRIDGE, tokens.word[is_bridge])
        yield "words", self.slots(BRIDGE_IN_LINK, tokens.word[is_bridge & (depth.cumsum() > 0)])
