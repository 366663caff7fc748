"""Counting, for each key, the articles that contain it and the articles that link it. Their ratio is link probability.

A *key* is a folded phrase that the dictionary knows, and an *anchor* is the text of a link. An article counts once for
a key, however often it has the key. So each occurrence in prose and each anchor is first written as an *observation*,
which is one int64:

    bits 32-63  the key's number
    bits 5-31   the article's number within the batch
    bits 0-4    flags, such as SEEN and LINKED

Sorting the observations brings those of one key and one article together. Their flags are then merged and counted.

A phrase's *loose hash* is shared by its variants, such as those that differ only in spaces or punctuation, and its
*spelling hash* tells those apart. The `Index` has both for each key, in `forms` and `spellings`. Its keys are sorted by
loose hash into buckets, and `directory` has the first key of each bucket. A search for a key gives -1 if there is none.

Indexes are cast to `np.uint64`, which spares numba its test for a negative index. `signed` casts to int64.
"""

import threading

import numpy as np
import pyarrow as pa

from mboe_core.arrays import scratch_array
from mboe_core.native import strings
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.random_access import prefetch
from mboe_core.native.strings import Strings
from mboe_dictionaries.matcher.index import Index, first_key, key_with_spelling_hash, loose_hash_of, prefetch_ahead
from mboe_dictionaries.matcher.matching import Matcher, find_matches, tokenise_text
from mboe_dictionaries.matcher.search import EXACT, WINDOW, SearchBuffers, key_as_spelled
from mboe_dictionaries.matcher.tokens import in_capitals, spelling_hash, tokenise

# The counts of each key. "caps" counts the articles that have the key in capitals, and "inexact" those whose prose has
# it only as a spelling variant or a word form.
COLUMNS = ("docs", "linked_docs", "docs_caps", "linked_docs_caps", "docs_inexact", "linked_docs_inexact")

# The flags of an observation.
SEEN = 1  # the prose has the key
LINKED = 2  # an anchor is the key
SEEN_IN_CAPITALS = 4
LINKED_IN_CAPITALS = 8
SEEN_INEXACTLY = 16  # the prose has a variant or a word form of the key
CAPITALS_SHIFT = 2  # turns SEEN or LINKED into its flag for capitals
ARTICLE_SHIFT = 5
KEY_SHIFT = 32
FLAGS_MASK = (1 << ARTICLE_SHIFT) - 1

# The number of slots in the cache of recent observations. It is a power of two.
RECENT = 1 << 12
_OBSERVATIONS_AHEAD = 32  # how far ahead the counts are prefetched
# An anchor's loose hash and spelling hash, and whether the anchor is in capitals.
HASHED_ANCHOR = np.dtype([("loose", np.uint64), ("spelling", np.uint32), ("is_in_capitals", np.bool_)], align=True)


@routine
def pack_observation(key: int, article: int, flags: int, is_in_capitals: bool) -> int:
    """Return an observation. A phrase in capitals gets the capitals version of its flag as well."""
    capitals_flags = flags << CAPITALS_SHIFT if is_in_capitals else 0
    return key << KEY_SHIFT | article << ARTICLE_SHIFT | flags | capitals_flags


@kernel
def _observe_prose(
    matcher: Matcher, texts: Strings, articles: Array, buffers: SearchBuffers, recent: Array, out: Array
) -> int:
    """Write an observation of each match in the texts to `out` while there is room, and return how many there are.

    `articles` has each text's article number. Most observations repeat an earlier one in the same article. `recent` is
    a direct-mapped cache of the latest observation of each key, and a repeat that is still in it is left out.
    """
    total = 0
    tokens = buffers.tokens
    for row in range(len(articles)):
        text = texts.data[texts.offsets[row] : texts.offsets[row + 1]]
        token_count = tokenise_text(matcher, text, buffers)
        # `buffers.matches` has room only for the matches that begin in one window of WINDOW tokens.
        for window_start in range(0, token_count, WINDOW):
            match_count = find_matches(matcher, text, buffers, token_count, window_start)
            for match in buffers.matches[:match_count]:
                # Of keys that differ only in spaces or punctuation, count the one that is spelled like the text.
                key = key_as_spelled(matcher.keys, match, tokens, text)
                is_exact = match.kind == EXACT
                # The match covers `tokens[match.first : match.last]`.
                is_in_capitals = is_exact and in_capitals(tokens, signed(match.first), signed(match.last))
                observation = pack_observation(key, articles[row], SEEN if is_exact else SEEN_INEXACTLY, is_in_capitals)
                if total < len(out):
                    out[np.uint64(total)] = observation
                # A repeat is not counted, so the next observation overwrites it. This avoids a branch.
                slot = key & (RECENT - 1)
                total += recent[slot] != observation
                recent[slot] = observation
    return total


@kernel
def _observe_anchors(index: Index, anchors: Strings, articles: Array, tokens: Array, hashed: Array, out: Array) -> int:
    """Write an observation of each anchor that is spelled exactly as a key to `out`, and return how many there are.

    `articles` has each anchor's article number, and `tokens` and `hashed` are scratch space.
    """
    for row in range(len(articles)):
        start = anchors.offsets[row]
        stop = anchors.offsets[row + 1]
        token_count = tokenise(index.alphabet, anchors.data, start, stop, tokens)
        hashed[row].loose = loose_hash_of(tokens, token_count)
        hashed[row].spelling = spelling_hash(index.exact, anchors.data, start, stop)
        hashed[row].is_in_capitals = in_capitals(tokens, 0, token_count)
    total = 0
    for row in range(len(articles)):
        prefetch_ahead(index, hashed["loose"], row)
        # Find the keys with the anchor's loose hash, and among those the one with its very spelling.
        key = first_key(index, hashed[row].loose)
        key = key_with_spelling_hash(index, key, hashed[row].spelling) if key >= 0 else key
        if key >= 0:
            out[total] = pack_observation(key, articles[row], LINKED, hashed[row].is_in_capitals)
            total += 1
    return total


@kernel
def _add_to_counts(observations: Array, counts: Array) -> None:
    """Add sorted observations to `counts` [keys, COLUMNS], counting each article at most once in each cell."""
    flags = 0
    for i in range(len(observations)):
        ahead = observations[min(i + _OBSERVATIONS_AHEAD, len(observations) - 1)]
        prefetch(counts, (ahead >> KEY_SHIFT) * len(COLUMNS))
        flags |= observations[i] & FLAGS_MASK
        key_and_article = observations[i] >> ARTICLE_SHIFT
        # At the last observation of this key in this article, `flags` has those of them all.
        if i + 1 == len(observations) or observations[i + 1] >> ARTICLE_SHIFT != key_and_article:
            row = counts[observations[i] >> KEY_SHIFT]
            is_inexact = flags & (SEEN | SEEN_INEXACTLY) == SEEN_INEXACTLY
            # Each condition adds 1 or 0.
            row[0] += flags & (SEEN | LINKED) != 0  # docs
            row[1] += flags & LINKED != 0  # linked_docs
            row[2] += flags & (SEEN_IN_CAPITALS | LINKED_IN_CAPITALS) != 0  # docs_caps
            row[3] += flags & LINKED_IN_CAPITALS != 0  # linked_docs_caps
            row[4] += is_inexact  # docs_inexact
            row[5] += is_inexact & (flags & LINKED != 0)  # linked_docs_inexact
            flags = 0


class DocumentCounter:
    """Adds batches of articles to `counts`, an array of [keys, COLUMNS]. Threads may share a counter."""

    def __init__(self, matcher: Matcher, counts: Array) -> None:
        self._matcher = matcher
        self._counts = counts
        self._lock = threading.Lock()

    def add(self, prose: pa.Table, linked: pa.Table) -> None:
        """Count a batch of articles. `prose` has their texts, and `linked` their anchors, as rows of page_id and text.

        All of an article's rows must come in one call, or it is counted twice.
        """
        page_ids = [table["page_id"].to_numpy() for table in (prose, linked)]
        # Number the batch's articles from 0, in the same way for both tables.
        _, articles = np.unique(np.concatenate(page_ids), return_inverse=True)
        text_articles = articles[: len(prose)]
        anchor_articles = articles[len(prose) :]
        texts = strings.from_arrow(prose["text"])
        anchors = strings.from_arrow(linked["text"])
        buffers = SearchBuffers.of(max(strings.longest(texts), strings.longest(anchors)))

        # Guess the number of observations: one for each anchor, and one for every two bytes of prose. If the prose has
        # more, run again with room for them all.
        size = len(linked) + len(texts.data) // 2
        while True:
            out = scratch_array(size, np.int64)  # like `np.empty`, but it may reuse a buffer
            hashed = np.empty(len(linked), HASHED_ANCHOR)
            recent = np.zeros(RECENT, np.int64)
            in_anchors = _observe_anchors(self._matcher.keys, anchors, anchor_articles, buffers.tokens, hashed, out)
            in_prose = _observe_prose(self._matcher, texts, text_articles, buffers, recent, out[in_anchors:])
            size = in_anchors + in_prose
            if size <= len(out):
                break
        out[:size].sort()
        with self._lock:
            _add_to_counts(out[:size], self._counts)
