"""Training rows that repeat one another. A repeated text counts once, and its labels keep their shares."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mboe_core.errors import MboeError
from mboe_core.progress import say, warn
from mboe_core.readers.documents import Document
from mboe_train.model.labels import class_sizes, names_in
from mboe_train.model.splits import texts_to_read
from mboe_train.tasks.twins import sameness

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
