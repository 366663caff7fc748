"""Documents that repeat one another, exactly or nearly. Holding one out tells nothing if its twin is trained on.

Training rows that repeat one another. A repeated text counts once, and its labels keep their shares.
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.readers.documents import Document
from mboe_core.runtime.progress import say, warn
from mboe_train.model.labels import class_sizes, names_in
from mboe_train.model.splits import texts_to_read

# A text's signature has, for each of these buckets, the least hash among its runs of SHINGLE characters.
BUCKETS = 64
BAND = 2
SHINGLE = 5
# Twins share this much of their runs.
ALIKE = 0.7
# A run that more documents have is boilerplate, such as a form or a signature, and makes no twins.
COMMON_DOCUMENTS = 10
COMMON_SHARE = 0.02
MAX_CHARACTERS = 20_000
COUNTER_BITS = 24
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
    signatures = np.full((len(texts), BUCKETS), _EMPTY)
    common = max(COMMON_DOCUMENTS, COMMON_SHARE * len(texts))
    # Among very many texts, unrelated runs share counters too.
    common += 2 * frequency.mean()
    for signature, text in zip(signatures, texts, strict=True):
        runs = _runs(text)
        runs = runs[frequency[runs % counters] <= common]
        np.minimum.at(signature, runs % np.uint64(BUCKETS), runs)
    return signatures


def _leaders(signatures: Array) -> list[int]:
    """For each text, the first one that it is like. Likeness is never passed along a chain."""
    leaders = []
    first_with = dict[bytes, int]()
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


SHOWN_CHARACTERS = 60
SHOWN_LABELS = 3


class Merged(NamedTuple):
    """The rows of one group that have the same labels."""

    group: Hashable
    positions: list[int]
    weight: float  # what the merged row weighs in training
    votes: float  # the sum of the weights that the user gave them


def merge_rows(groups: Sequence[Hashable], documents: Sequence[Document]) -> list[Merged]:
    """Merge the rows that share a group and a label, in the order in which they first appear.

    A group's majority label weighs as much as the group's heaviest row, and its other labels weigh in proportion.
    So 99 rows of `sports` and one of `politics` become two rows, with weights of 1 and 1/99.
    """
    members: dict[tuple[Hashable, frozenset[Hashable]], list[int]] = {}
    heaviest_row: dict[Hashable, float] = {}
    for at, (group, document) in enumerate(zip(groups, documents, strict=True)):
        members.setdefault((group, frozenset(names_in(document.label))), []).append(at)
        heaviest_row[group] = max(heaviest_row.get(group, 0), document.weight)

    row_votes = [document.votes or document.weight for document in documents]
    votes = {key: sum(row_votes[at] for at in positions) for key, positions in members.items()}
    most_votes: dict[Hashable, float] = {}
    for (group, _), count in votes.items():
        most_votes[group] = max(most_votes.get(group, 0), count)
    return [
        Merged(group, positions, heaviest_row[group] * (votes[group, names] / most_votes[group]), votes[group, names])
        for (group, names), positions in members.items()
    ]


def _warn_of_conflicts(documents: list[Document], merged: list[Merged]) -> None:
    by_text: dict[Hashable, list[Merged]] = {}
    for rows in merged:
        by_text.setdefault(rows.group, []).append(rows)
    conflicts = [labellings for labellings in by_text.values() if len(labellings) > 1]
    if not conflicts:
        return
    first = sorted(conflicts[0], key=lambda rows: -len(rows.positions))
    text = documents[first[0].positions[0]].text[:SHOWN_CHARACTERS]
    counts = ", ".join(
        f"{documents[rows.positions[0]].label!r} in {len(rows.positions):,}" for rows in first[:SHOWN_LABELS]
    )
    warn(
        f"Texts with conflicting labels: {len(conflicts):,}. The rows of {text!r} have {counts}. "
        "Each label counts by its share of the rows. Correct any that are mistakes."
    )


def distinct(documents: list[Document]) -> list[Document]:
    """Return one row for each text and label, and report conflicts. A row that weighs nothing is left out."""
    weighty = [document for document in documents if document.weight > 0]
    if documents and not weighty:
        raise MboeError("Every example has a weight of 0. Give some of them more.")
    sizes = class_sizes(document.label for document in weighty)
    if lost := [name for name in class_sizes(document.label for document in documents) if name not in sizes]:
        warn(f"Every example of {lost[0]!r} has a weight of 0, so that label will hardly be predicted.")

    keys = list(map(sameness, weighty, texts_to_read(weighty)))
    merged = merge_rows(keys, weighty)
    _warn_of_conflicts(weighty, merged)
    if len(merged) < len(documents):
        say(f"Training rows that repeat another, or weigh nothing, are left out: {len(documents) - len(merged):,}.")
    return [replace(weighty[rows.positions[0]], weight=rows.weight, votes=rows.votes) for rows in merged]
