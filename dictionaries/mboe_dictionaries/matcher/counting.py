"""Counting, for each key, the articles that link it and the articles that hold it."""

import threading

import numpy as np
import pyarrow as pa

from mboe_core.arrays import room_for
from mboe_core.native import strings
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.random_access import prefetch
from mboe_core.native.strings import Strings
from mboe_dictionaries.matcher.index import Index, bucket, first_key, key_with_spelling, whole_form
from mboe_dictionaries.matcher.matching import Matcher, find_matches, read_text
from mboe_dictionaries.matcher.search import EXACT, WINDOW, Search, key_as_spelled
from mboe_dictionaries.matcher.tokens import in_capitals, spelling, tokenise

# The last two count the articles whose prose has a key only as a variant or a word form.
COLUMNS = ("docs", "linked_docs", "docs_caps", "linked_docs_caps", "docs_inexact", "linked_docs_inexact")
# The low bits of a sighting. Above them are the article and then the key.
SEEN = 1
LINKED = 2
SEEN_IN_CAPITALS = 4
LINKED_IN_CAPITALS = 8
SEEN_INEXACTLY = 16
ARTICLE_SHIFT = 5
KEY_SHIFT = 32
RECENT = 1 << 12
HASHED = np.dtype([("form", np.uint64), ("spelling", np.uint32), ("capitals", np.bool_)], align=True)


@routine
def sighting(key: int, article: int, flags: int, capitals: bool) -> int:
    return key << KEY_SHIFT | article << ARTICLE_SHIFT | flags | (flags << 2 if capitals else 0)


@kernel
def _sight_in_prose(
    matcher: Matcher, texts: Strings, articles: Array, search: Search, recent: Array, out: Array
) -> int:
    """Write a sighting of every key in every text, while there is room. Return how many there are.

    Most sightings repeat one in the same article. Those that are still among the `recent` ones are left out.
    """
    total = 0
    tokens = search.tokens
    for row in range(len(articles)):
        text = texts.data[texts.offsets[row] : texts.offsets[row + 1]]
        count = read_text(matcher, text, search)
        for window in range(0, count, WINDOW):
            for match in search.matches[: find_matches(matcher, text, search, count, window)]:
                key = key_as_spelled(matcher.keys, match, tokens, text)
                is_exact = match.kind == EXACT
                capitals = is_exact and in_capitals(tokens, signed(match.first), signed(match.last))
                seen = sighting(key, articles[row], SEEN if is_exact else SEEN_INEXACTLY, capitals)
                if total < len(out):
                    out[np.uint64(total)] = seen
                total += recent[key & RECENT - 1] != seen
                recent[key & RECENT - 1] = seen
    return total


@kernel
def _sight_linked(index: Index, phrases: Strings, articles: Array, tokens: Array, hashed: Array, out: Array) -> int:
    """Like `find_keys`, it takes a window through one stage at a time, so as not to wait for memory."""
    total = 0
    for window in range(0, len(articles), WINDOW):
        size = min(WINDOW, len(articles) - window)
        for at in range(size):
            start = phrases.offsets[window + at]
            stop = phrases.offsets[window + at + 1]
            count = tokenise(index.alphabet, phrases.data, start, stop, tokens)
            hashed[at].form = whole_form(tokens, count)
            hashed[at].capitals = in_capitals(tokens, 0, count)
            hashed[at].spelling = spelling(index.exact, phrases.data, start, stop)
            prefetch(index.directory, bucket(hashed[at].form, len(index.directory) - 1))
        for at in range(size):
            near = index.directory[bucket(hashed[at].form, len(index.directory) - 1)]
            prefetch(index.forms, near)
            prefetch(index.spellings, near)
        for at in range(size):
            key = first_key(index, hashed[at].form)
            key = key_with_spelling(index, key, hashed[at].spelling) if key >= 0 else key
            if key >= 0:
                out[total] = sighting(key, articles[window + at], LINKED, hashed[at].capitals)
                total += 1
    return total


@kernel
def _tally(sightings: Array, counts: Array) -> None:
    """Add each article once to each count of each key. The sightings are sorted."""
    flags = 0
    for at in range(len(sightings)):
        flags |= sightings[at] & (1 << ARTICLE_SHIFT) - 1
        if at + 1 == len(sightings) or sightings[at + 1] >> ARTICLE_SHIFT != sightings[at] >> ARTICLE_SHIFT:
            row = counts[sightings[at] >> KEY_SHIFT]
            is_inexact = flags & (SEEN | SEEN_INEXACTLY) == SEEN_INEXACTLY
            row[0] += flags & (SEEN | LINKED) != 0
            row[1] += flags & LINKED != 0
            row[2] += flags & (SEEN_IN_CAPITALS | LINKED_IN_CAPITALS) != 0
            row[3] += flags & LINKED_IN_CAPITALS != 0
            row[4] += is_inexact
            row[5] += is_inexact & (flags & LINKED != 0)
            flags = 0


class DocumentCounter:
    """Fills `counts`, a row for each key and a column for each of `COLUMNS`. Threads may share it."""

    def __init__(self, matcher: Matcher, counts: Array) -> None:
        self._matcher = matcher
        self._counts = counts
        self._lock = threading.Lock()

    def add(self, prose: pa.Table, linked: pa.Table) -> None:
        """Count some articles, given all of their `prose` and `linked` phrases as rows of page_id and text."""
        pages = [table["page_id"].to_numpy() for table in (prose, linked)]
        _, articles = np.unique(np.concatenate(pages), return_inverse=True)
        texts = strings.from_arrow(prose["text"])
        phrases = strings.from_arrow(linked["text"])
        search = Search.of(max(strings.longest(texts), strings.longest(phrases)))
        size = len(linked) + len(texts.data) // 2
        while True:
            out = room_for(size, np.int64)
            hashed = np.empty(WINDOW, HASHED)
            recent = np.zeros(RECENT, np.int64)
            links = _sight_linked(self._matcher.keys, phrases, articles[len(prose) :], search.tokens, hashed, out)
            size = links + _sight_in_prose(self._matcher, texts, articles[: len(prose)], search, recent, out[links:])
            if size <= len(out):
                break
        out[:size].sort()
        with self._lock:
            _tally(out[:size], self._counts)
