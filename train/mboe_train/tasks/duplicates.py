"""Find exact and near-duplicate documents, and merge duplicate training rows.

Near-duplicate detection keeps scores honest: holding a document out tells nothing if a copy of it is trained on. It
uses MinHash (Broder, 1997) over shingles, which are overlapping runs of characters. Signatures come from
one-permutation hashing, and locality-sensitive hashing (LSH) of their bands finds the pairs that are worth comparing.

Merging makes a repeated training text count once. If its copies have different labels, each label keeps its share.
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.readers.documents import Document
from mboe_core.runtime.progress import inform, warn
from mboe_train.model.labels import class_sizes, names_in
from mboe_train.model.splits import texts_to_read

SHINGLE_CHARACTERS = 5
MAX_CHARACTERS = 20_000  # the rest of a longer text is not shingled
# A text's shingle hashes are divided among this many buckets, and its signature is the least hash in each.
BUCKETS = 64
BAND_BUCKETS = 2  # the number of buckets in an LSH band
# Two texts are near-duplicates if the estimated Jaccard similarity of their shingles is at least this.
MIN_JACCARD = 0.7
# A shingle that occurs in more than this number of documents, and in more than this share of them, is boilerplate such
# as a form or an email's footer. It is ignored, so that it makes no near-duplicates.
BOILERPLATE_DOCUMENTS = 10
BOILERPLATE_SHARE = 0.02
COUNTER_BITS = 24  # the shingles' document frequencies are counted in a hash table of 2 ** COUNTER_BITS counters
_EMPTY = np.iinfo(np.uint64).max  # a signature's value for a bucket that has no shingle
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which mixes the bits well

# How much the warning about conflicting labels quotes.
SHOWN_CHARACTERS = 60
SHOWN_LABELS = 3


def _exact_duplicate_key(document: Document, cleaned_text: str) -> Hashable:
    """Return a key that is equal for documents whose cleaned texts differ only in case and spacing.

    They must also have the same language, and the same entities if they come with any.
    """
    normalised_text = " ".join(cleaned_text.casefold().split())
    entities = None if document.entities is None else tuple(document.entities)
    return normalised_text, document.lang, entities


def _shingle_hashes(text: str) -> Array:
    """Return the distinct 64-bit hashes of the text's shingles. Case and punctuation are ignored."""
    normalised_text = re.sub(r"\W+", " ", text[:MAX_CHARACTERS].casefold()).strip()
    code_points = np.frombuffer(normalised_text.encode("utf-32-le"), np.uint32)
    hashes = np.zeros(max(len(code_points) - SHINGLE_CHARACTERS + 1, 0), np.uint64)
    # Hash all the shingles at once, by mixing in one character of each at a time.
    for offset in range(SHINGLE_CHARACTERS):
        hashes = (hashes + code_points[offset : offset + len(hashes)]) * _HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)  # multiplying mixes only upwards, so fold the high bits into the low
    return np.unique(hashes)


def _minhash_signatures(texts: Sequence[str]) -> Array:
    """Return each text's MinHash signature, [texts, BUCKETS], from the shingles that are not boilerplate."""
    counter_count = np.uint64(1 << COUNTER_BITS)
    document_frequency = np.zeros(counter_count, np.int32)
    for text in texts:
        document_frequency[_shingle_hashes(text) % counter_count] += 1
    max_frequency = max(BOILERPLATE_DOCUMENTS, BOILERPLATE_SHARE * len(texts))
    # Allow for hash collisions: among very many texts, unrelated shingles share counters.
    max_frequency += 2 * document_frequency.mean()

    signatures = np.full((len(texts), BUCKETS), _EMPTY)
    for signature, text in zip(signatures, texts, strict=True):
        shingles = _shingle_hashes(text)
        shingles = shingles[document_frequency[shingles % counter_count] <= max_frequency]
        # A hash's remainder picks its bucket, and each bucket keeps its least hash.
        np.minimum.at(signature, shingles % np.uint64(BUCKETS), shingles)
    return signatures


def _cluster_leaders(signatures: Array) -> list[int]:
    """Cluster the signatures [texts, BUCKETS] in one pass, and return the index of each text's leader.

    A text joins the earliest leader that LSH finds and that is similar enough, or else becomes a leader itself. Texts
    are compared only with leaders, so similarity is never passed along a chain.
    """
    leaders = []
    leader_by_band = dict[bytes, int]()  # the first leader that has each band
    for index, signature in enumerate(signatures):
        is_filled = signature != _EMPTY
        # A band is BAND_BUCKETS neighbouring buckets. An empty one is left out, since it is no sign of similarity.
        is_band_filled = is_filled.reshape(-1, BAND_BUCKETS).any(1)
        bands = [band.tobytes() for band in signature.reshape(-1, BAND_BUCKETS)[is_band_filled]]
        # A hash belongs to only one bucket, so bands with equal bytes are at the same place in their signatures.
        candidates = np.array(sorted({leader_by_band[band] for band in bands if band in leader_by_band}), int)
        # The Jaccard similarity is estimated as the share of equal buckets, among those that either text fills.
        equal_buckets = ((signatures[candidates] == signature) & is_filled).sum(1)
        filled_buckets = ((signatures[candidates] != _EMPTY) | is_filled).sum(1)
        similar = candidates[equal_buckets >= MIN_JACCARD * filled_buckets]
        if len(similar):
            leaders.append(int(similar[0]))
        else:
            leaders.append(index)
            leader_by_band.update({band: index for band in bands if band not in leader_by_band})
    return leaders


def near_duplicate_groups(documents: Sequence[Document]) -> Array:
    """Group exact and near-duplicates, and return for each document the index of the first one in its group."""
    texts = texts_to_read(documents)  # cleaned of markup, addresses and layout, as a classifier reads them
    keys = map(_exact_duplicate_key, documents, texts)
    first_by_key: dict[object, int] = {}
    # For each document, the index of the first one with the same key: its own, unless it is an exact duplicate.
    first_copies = [first_by_key.setdefault(key, index) for index, key in enumerate(keys)]
    # Only the first copy of each text is hashed.
    distinct = list(first_by_key.values())
    leaders = _cluster_leaders(_minhash_signatures([texts[index] for index in distinct]))
    leader_of = {index: distinct[leader] for index, leader in zip(distinct, leaders, strict=True)}
    return np.array([leader_of[index] for index in first_copies], int)


class MergedRows(NamedTuple):
    """The training rows that are in one group of duplicates and have the same labels."""

    group: Hashable
    positions: list[int]  # the rows' indexes among the documents
    weight: float  # the sample weight of the one row that replaces them
    votes: float  # the sum of the weights that the user gave them


def merge_rows(groups: Sequence[Hashable], documents: Sequence[Document]) -> list[MergedRows]:
    """Merge the rows that share a group and a label, in the order in which they first appear.

    `groups` has a key for each document, which is equal for duplicates. A group's majority label weighs as much as the
    group's heaviest row, and its other labels weigh in proportion. So 99 rows of `sports` and one of `politics` become
    two rows, with weights of 1 and 1/99.
    """
    members: dict[tuple[Hashable, frozenset[Hashable]], list[int]] = {}  # by group and set of labels
    max_weight: dict[Hashable, float] = {}  # by group, the weight of its heaviest row
    for index, (group, document) in enumerate(zip(groups, documents, strict=True)):
        members.setdefault((group, frozenset(names_in(document.label))), []).append(index)
        max_weight[group] = max(max_weight.get(group, 0), document.weight)

    # A document that came from an earlier merge carries the votes of the rows that it replaced.
    row_votes = [document.votes or document.weight for document in documents]
    votes = {key: sum(row_votes[index] for index in positions) for key, positions in members.items()}
    majority_votes: dict[Hashable, float] = {}  # by group, the votes of its leading set of labels
    for (group, _), count in votes.items():
        majority_votes[group] = max(majority_votes.get(group, 0), count)

    merged = []
    for (group, names), positions in members.items():
        weight = max_weight[group] * (votes[group, names] / majority_votes[group])
        merged.append(MergedRows(group, positions, weight, votes[group, names]))
    return merged


def _warn_of_conflicts(documents: list[Document], merged: list[MergedRows]) -> None:
    """Warn if the copies of any text have different labels, and quote the first such text with its commonest labels."""
    by_text: dict[Hashable, list[MergedRows]] = {}
    for rows in merged:
        by_text.setdefault(rows.group, []).append(rows)
    conflicts = [labellings for labellings in by_text.values() if len(labellings) > 1]
    if not conflicts:
        return
    shown = sorted(conflicts[0], key=lambda rows: -len(rows.positions))[:SHOWN_LABELS]
    text = documents[shown[0].positions[0]].text[:SHOWN_CHARACTERS]
    counts = ", ".join(f"{documents[rows.positions[0]].label!r} in {len(rows.positions):,}" for rows in shown)
    warn(
        f"Texts with conflicting labels: {len(conflicts):,}. The rows of {text!r} have {counts}. "
        "Each label counts by its share of the rows. Correct any that are mistakes."
    )


def merge_exact_duplicates(documents: list[Document]) -> list[Document]:
    """Return one weighted row for each text and label, and report conflicts. Rows with a weight of 0 are dropped."""
    kept = [document for document in documents if document.weight > 0]
    if documents and not kept:
        raise MboeError("Every example has a weight of 0. Give some of them more.")
    all_classes = class_sizes(document.label for document in documents)
    kept_classes = class_sizes(document.label for document in kept)
    if lost := [name for name in all_classes if name not in kept_classes]:
        warn(f"Every example of {lost[0]!r} has a weight of 0, so that label will hardly be predicted.")

    keys = list(map(_exact_duplicate_key, kept, texts_to_read(kept)))
    merged = merge_rows(keys, kept)
    _warn_of_conflicts(kept, merged)
    if len(merged) < len(documents):
        inform(f"Training rows that repeat another, or weigh nothing, are left out: {len(documents) - len(merged):,}.")
    return [replace(kept[rows.positions[0]], weight=rows.weight, votes=rows.votes) for rows in merged]
