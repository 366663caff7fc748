"""Documents that repeat one another, exactly or nearly. Holding one out tells nothing if its twin is trained on."""

import re
from collections.abc import Hashable, Sequence

import numpy as np

from mboe_core.mapped import Array
from mboe_core.readers.documents import Document
from mboe_train.model.splits import texts_to_read

# A text's signature has, for each of these buckets, the least hash among its runs of SHINGLE characters.
BUCKETS, BAND, SHINGLE = 64, 2, 5
# Twins share this much of their runs.
ALIKE = 0.7
# A run that more documents have is boilerplate, such as a form or a signature, and makes no twins.
COMMON_DOCUMENTS, COMMON_SHARE = 10, 0.02
MAX_CHARACTERS, COUNTER_BITS = 20_000, 24
_EMPTY = np.iinfo(np.uint64).max
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def sameness(document: Document, cleaned_text: str) -> Hashable:
    """Return a key that is equal for documents whose cleaned texts differ only in case and spacing."""
    return _plain(cleaned_text), document.lang, None if document.entities is None else tuple(document.entities)


def _runs(text: str) -> Array:
    """The distinct hashes."""
    letters = re.sub(r"\W+", " ", text[:MAX_CHARACTERS].casefold()).strip()
    codes = np.frombuffer(letters.encode("utf-32-le"), np.uint32)
    hashes = np.zeros(max(len(codes) - SHINGLE + 1, 0), np.uint64)
    for offset in range(SHINGLE):
        hashes = (hashes + codes[offset : offset + len(hashes)]) * _MIXER
        hashes ^= hashes >> np.uint64(32)
    return np.unique(hashes)


def _signatures(texts: Sequence[str]) -> Array:
    counters = np.uint64(1 << COUNTER_BITS)
    frequency = np.zeros(counters, np.int32)
    for text in texts:
        frequency[_runs(text) % counters] += 1
    signatures, common = np.full((len(texts), BUCKETS), _EMPTY), max(COMMON_DOCUMENTS, COMMON_SHARE * len(texts))
    # Among very many texts, unrelated runs share counters too.
    common += 2 * frequency.mean()
    for signature, text in zip(signatures, texts, strict=True):
        runs = _runs(text)
        runs = runs[frequency[runs % counters] <= common]
        np.minimum.at(signature, runs % np.uint64(BUCKETS), runs)
    return signatures


def _leaders(signatures: Array) -> list[int]:
    """For each text, the first one that it is like. Likeness is never passed along a chain."""
    leaders, first_with = [], dict[bytes, int]()
    for at, signature in enumerate(signatures):
        is_filled = signature != _EMPTY
        bands = [band.tobytes() for band in signature.reshape(-1, BAND)[is_filled.reshape(-1, BAND).any(1)]]
        others = np.array(sorted({first_with[band] for band in bands if band in first_with}), int)
        shared = ((signatures[others] == signature) & is_filled).sum(1)
        alike = others[shared >= ALIKE * ((signatures[others] != _EMPTY) | is_filled).sum(1)]
        leaders.append(int(alike[0]) if len(alike) else at)
        if not len(alike):
            first_with.update({band: at for band in bands if band not in first_with})
    return leaders


def twin_groups(documents: Sequence[Document]) -> Array:
    """For each document, the position of the first of its group."""
    first: dict[object, int] = {}
    texts = texts_to_read(documents)
    exact = [first.setdefault(key, at) for at, key in enumerate(map(sameness, documents, texts))]
    distinct = list(first.values())
    leaders = _leaders(_signatures([texts[at] for at in distinct]))
    leader_of = {at: distinct[leader] for at, leader in zip(distinct, leaders, strict=True)}
    return np.array([leader_of[at] for at in exact], int)
