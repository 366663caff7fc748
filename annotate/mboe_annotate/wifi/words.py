"""Describe each token of a batch of texts: its line, its passage, and whether it looks like a part of a name.

A scan holds the texts' tokens, and the occurrences of dictionary phrases among them. Tokens are numbered across all the
texts that were scanned together, and a span from token `first` to `last` excludes `last`. A bridge is a gap of one or
two tokens between capitalised words, such as "de" in "Charles de Gaulle".
"""

import numpy as np

from mboe_annotate.entity_types.context_words import BEFORE, WORDS
from mboe_annotate.entity_types.kinds import CALENDAR
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.scripts import CASELESS, KATAKANA, MIDDLE_DOT, code_points, scripts_of
from mboe_core.arrays import Array
from mboe_dictionaries.lexicon import Scan
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, OPENS_SENTENCE

# About as many tokens as give a passage the 44 context terms that `context.LOCAL_TERMS` allows.
PASSAGE_TOKENS = 400


class TokenTraits:
    """Arrays with an entry for each token of a scan. The less obvious ones are:

    - `origin` and `doc_tokens`: the first token of its text, and that text's length.
    - `passage`: an id of its passage, a stretch of at most about PASSAGE_TOKENS that shares one context.
    - `is_inner`: whether it is inside a sentence, where a capital is evidence of a name.
    - `name_like`: the share of the word's uses inside a sentence that have a capital.
    - `bridging`: for a token in a bridge, the probability that a link runs across it.
    - `is_given`: whether it is a given name.
    - `points` and `script`: its first code point and its script, for scripts without capitals.
    - `is_part`, `run_first` and `run_last`: see `_find_runs`.
    """

    def __init__(self, counts: Counts, scan: Scan) -> None:
        self.scan = scan
        tokens = scan.tokens
        types = counts.types
        self.numbers = np.arange(len(tokens.doc), dtype=np.int32)
        is_real = tokens.stop > 0
        breaks = (scan.data == ord("\n")).nonzero()[0].searchsorted(tokens.first_byte)
        # A number that is unique to each line. The empty tokens between texts have -1.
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
        # A full stop after an initial may still end the sentence. So it is no bridge if the next word opens a sentence
        # and usually has no capital.
        self.bridging[:-1] *= self.is_inner[1:] | (self.name_like[1:] >= 0.5) | ~self.is_capital[1:]
        self.is_honorific = types.is_honorific(tokens.word)
        self.is_given = types.is_given_name(tokens.word)
        nameless = self._nameless_capitals(counts)
        self.shape = tokens.shape.copy()
        self.is_capital[nameless] = False
        self.name_like[nameless] = 0
        self.shape[nameless] -= HAS_CAPITAL
        self.is_honorific &= self.is_capital
        # "Will" and "The" start some people's names, but far more sentences. So at the start of a sentence, a given
        # name counts only if it usually has a capital.
        self.is_given &= ~self.is_capital | self.is_inner | (self.name_like >= 0.5)
        # Each word's hash in the role of the word before a name, which is how `is_person_cue` looks it up.
        as_before = (tokens.word >> np.uint64(32)).astype(np.uint32) * np.uint32(len(WORDS)) + BEFORE
        # A title is "Mr" or "Senator". An ordinary word is one that mostly has no capital.
        self.is_title = types.is_person_cue(as_before) & ~self.is_given | self.is_honorific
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
        """Return the indexes of capitalised tokens that should not join the name beside them.

        They are weekdays, months and the pronoun "I", which an encyclopaedia cannot teach. These always have a capital,
        so it is no evidence. A token is exempt if the dictionary has it together with its neighbour.
        """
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
        """Find the runs, which are sequences of tokens that look like one name.

        A run is capitalised words with their bridges, or katakana, or in a caseless script a given name and the next
        word. `is_part` marks the tokens that may be in one. `run_first` and `run_last` give the span of each token's
        run, or of the token alone if it is in none.
        """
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
        # Blank out the bounds inside runs, so that a running maximum and minimum carry each run's ends across it.
        self.run_first[1:][joins] = 0
        self.run_last[:-1][joins] = len(is_part)
        np.maximum.accumulate(self.run_first, out=self.run_first)
        np.minimum.accumulate(self.run_last[::-1], out=self.run_last[::-1])
