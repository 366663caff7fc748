"""What each token of a scan is like: its line, its passage, and whether it is part of a name."""

import numpy as np

from mboe_annotate.entity_types.context_words import BEFORE, WORDS
from mboe_annotate.entity_types.kinds import CALENDAR
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.scripts import CASELESS, KATAKANA, MIDDLE_DOT, code_points, scripts_of
from mboe_core.arrays import Array
from mboe_dictionaries.lexicon import Scan
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, OPENS_SENTENCE

# About what the 44 strongest terms of a passage come from.
PASSAGE_TOKENS = 400


class TokenTraits:
    """Each array has an entry for each token."""

    def __init__(self, counts: Counts, scan: Scan) -> None:
        self.scan = scan
        tokens = scan.tokens
        types = counts.types
        self.numbers = np.arange(len(tokens.doc), dtype=np.int32)
        is_real = tokens.stop > 0
        breaks = (scan.data == ord("\n")).nonzero()[0].searchsorted(tokens.first_byte)
        # Only the tokens of one line share this number. The empty ones between texts have -1.
        self.line = np.where(is_real, breaks + tokens.doc, -1)

        # An empty token stands before each text and after the last.
        edges = (~is_real).nonzero()[0].astype(np.int32)
        doc = tokens.doc
        self.origin = edges[doc] + 1
        self.doc_tokens = np.maximum(edges.take(doc + 1, mode="clip") + 1 - self.origin, 1)
        # A document's passages are of equal length, so that its last is not a few words with no context.
        length = self.doc_tokens / np.ceil(self.doc_tokens / PASSAGE_TOKENS)
        self.passage = (self.origin + (self.numbers - self.origin) // length).astype(np.int32)

        self.is_capital = tokens.shape & HAS_CAPITAL > 0
        self.is_inner = tokens.shape & OPENS_SENTENCE == 0
        self.name_like = counts.capitalised_share(tokens.word)
        self.bridging = counts.bridging(tokens)
        # After an initial, a stop may still end the sentence.
        self.bridging[:-1] *= self.is_inner[1:] | (self.name_like[1:] >= 0.5) | ~self.is_capital[1:]
        self.is_honorific = types.is_honorific(tokens.word)
        self.is_given = types.is_given_name(tokens.word)
        nameless = self._nameless_capitals(counts)
        self.shape = tokens.shape.copy()
        self.is_capital[nameless] = False
        self.name_like[nameless] = 0
        self.shape[nameless] -= HAS_CAPITAL
        self.is_honorific &= self.is_capital
        # "Will" and "The" open people's names, and far more sentences.
        self.is_given &= ~self.is_capital | self.is_inner | (self.name_like >= 0.5)
        as_before = (tokens.word >> np.uint64(32)).astype(np.uint32) * np.uint32(len(WORDS)) + BEFORE
        # A title is "Mr" or "Senator". An ordinary word is one that mostly has no capital.
        self.is_title = types.tells_of_person(as_before) & ~self.is_given | self.is_honorific
        self.is_ordinary = (self.name_like <= 0.5) & ~self.is_given
        self.follows_honorific = np.zeros(len(doc), np.bool_)
        if self.is_honorific.any():
            honorifics = self.is_honorific.nonzero()[0]
            # The empty token after a text has no byte of its own.
            has_dot = is_real[honorifics + 1] & (scan.data[tokens.first_byte[honorifics + 1]] == ord("."))
            self.follows_honorific[np.minimum(honorifics + 1 + has_dot, len(doc) - 1)] = True
            self.is_inner |= self.follows_honorific
        self.points = code_points(scan)
        self.script = scripts_of(scan, self.points)
        self._find_runs()

    def _nameless_capitals(self, counts: Counts) -> Array:
        """The words that always have a capital and are no part of the name beside them, unless the wiki has the two
        together: a weekday or a month, and the pronoun "I", which an encyclopaedia cannot teach."""
        scan = self.scan
        found = self.scan.occurrences
        stored = counts.lexicon.candidates
        has_neighbour = np.zeros(len(self.numbers), np.bool_)
        has_neighbour[1:-1] = self.is_capital[1:-1] & (self.is_capital[:-2] | self.is_capital[2:])
        is_long = found.last - found.first > 1
        has_neighbour[found.last[is_long] - 1] = False
        has_neighbour[found.first[is_long][self.is_capital[found.first[is_long] + 1]]] = False
        if not len(at := has_neighbour.nonzero()[0]):
            return at
        is_i = (scan.data[scan.tokens.first_byte[at]] == ord("I")) & (scan.tokens.stop[at] - scan.tokens.start[at] == 1)
        is_initial = self.is_capital[at + 1] | (self.bridging[at + 1] >= 0.5)
        has_neighbour[1:] &= ~self.is_given[1:] & ~(self.is_given & self.is_capital)[:-1]
        words = (~is_long & has_neighbour[found.first]).nonzero()[0]
        is_date = counts.kinds(stored.entity[stored.starts[found.key[words]]]) == CALENDAR
        return np.union1d(at[is_i & ~is_initial], found.first[words[is_date]])

    def _find_runs(self) -> None:
        """A run is what looks like one name: words with capitals and what bridges them, katakana, or a given name
        and the next word. `run_first` and `run_last` are its ends, or for a token in none, the token's own."""
        tokens = self.scan.tokens
        is_part = self.is_capital | (self.bridging >= 0.5)
        joins = is_part[:-1] & is_part[1:]
        if self.script.any():
            is_katakana = self.script == KATAKANA
            is_caseless = self.script == CASELESS
            is_katakana[1:-1] |= (self.points[1:-1] == MIDDLE_DOT) & is_katakana[:-2] & is_katakana[2:]
            joins |= is_katakana[:-1] & is_katakana[1:] & (tokens.stop[:-1] == tokens.start[1:])
            joins |= is_caseless[:-1] & is_caseless[1:] & self.is_given[:-1]
            is_part |= is_katakana | is_caseless
        joins &= self.line[:-1] == self.line[1:]
        self.is_part = is_part
        self.run_first = self.numbers.copy()
        self.run_last = self.numbers + 1
        self.run_first[1:][joins] = 0
        self.run_last[:-1][joins] = len(is_part)
        np.maximum.accumulate(self.run_first, out=self.run_first)
        np.minimum.accumulate(self.run_last[::-1], out=self.run_last[::-1])
