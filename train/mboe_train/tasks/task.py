"""`Task`, the form that every data set is read into, and the stratified split that holds out development data.

A `Split` is a list of labelled documents, or a `Stream` of them that is too large for memory. A document's entities are
normally detected with its language's dictionary, but it may instead come with them, as a list of Wikidata QIDs.
Its `label` is one class or a list of classes, and `names_in` gives either as a list.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from pathlib import Path

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_core.runtime.progress import warn
from mboe_dictionaries.own_names.reading import OwnNames
from mboe_train.model.bags import wikifier_manifest
from mboe_train.model.labels import LabelSet, class_sizes, names_in
from mboe_train.model.splits import Split, Stream, detected_langs, texts_to_read
from mboe_train.tasks.duplicates import merge_exact_duplicates, near_duplicate_groups

# Every document gets a score for every class, so memory limits their number.
MAX_LABELS = 5000
LONG_DOCUMENT_CHARACTERS = 2000  # about as much as an encoder reads at once
MEASURED_DOCUMENTS = 200


@dataclass(frozen=True)
class Task:
    """A classification data set: training and development data in one source language, and test sets in any."""

    name: str
    lang: str  # the source language
    train: Split
    dev: Split
    tests: Mapping[tuple[str, str], Split] = field(default_factory=dict)  # by split name and language
    labels: Sequence[str] = ()  # classes that the training data may lack; for a stream, all the classes
    # Functions that read a version of this task whose documents come with their entities. The key says where those are
    # from: "linker" for an outside entity linker, or "oracle" for gold entities.
    sources: Mapping[str, Callable[[DataFolder], "Task"]] = field(default_factory=dict)
    is_held_out: bool = False  # whether `dev` was taken from the training data
    descriptions: Mapping[str, str] = field(default_factory=dict)  # by label, for a zero-shot task
    names: OwnNames | None = None  # the user's own names for entities, detected beside the dictionary's

    @property
    def examples(self) -> int:
        """The number of training documents that the user gave, including any held out. A stream counts as 0."""
        splits = [self.train, self.dev] if self.is_held_out else [self.train]
        return sum(len(split) for split in splits if isinstance(split, list))

    @property
    def has_long_documents(self) -> bool:
        """Whether most of the first training documents are long."""
        lengths = [len(document.text) for document in islice(self.train, MEASURED_DOCUMENTS)]
        return 2 * sum(length > LONG_DOCUMENT_CHARACTERS for length in lengths) > len(lengths)

    def label_set(self) -> LabelSet:
        """Return the task's classes. Raise an `MboeError` if there are more than MAX_LABELS."""
        labels = self._labels()
        if len(labels.names) > MAX_LABELS:
            raise MboeError(
                f"There are {len(labels.names):,} classes, and the limit is {MAX_LABELS:,}. If the labels are ids or "
                "free text, name another --label-column. Otherwise merge the rarest classes, or train a model for "
                "each group of them."
            )
        return labels

    def _labels(self) -> LabelSet:
        """Collect the classes: from `labels` for a stream, from `descriptions` if any, or else from the documents."""
        if isinstance(self.train, Stream):
            # A stream is always multi-label, and giving each class as a list of one tells `LabelSet.of` so.
            return LabelSet.of([[name] for name in self.labels])
        if self.descriptions:
            return LabelSet(sorted(self.descriptions), multi_label=False)
        return LabelSet.of([document.label for document in (*self.train, *self.dev)], also=self.labels)

    def scored(self) -> dict[tuple[str, str], Split]:
        """Return the splits to score, by split name and language: any development data, and then the test sets."""
        dev: dict[tuple[str, str], Split] = {("dev", self.lang): self.dev} if self.dev else {}
        return {**dev, **self.tests}

    def with_nothing_held_out(self) -> "Task":
        """Return the task with its development data put back into training, if it was held out from there."""
        return replace(self, train=[*self.train, *self.dev], dev=[], is_held_out=False) if self.is_held_out else self

    def deduplicated(self) -> "Task":
        """Return the task with exact duplicates merged, and with no development document that repeats a training one.

        Near-duplicates count as repeats. If no development document is left, some training documents are held out
        instead. A task with a stream is returned unchanged.
        """
        if isinstance(self.train, Stream) or isinstance(self.dev, Stream):
            return self
        # This leaves one weighted row for each text and label, and drops the rows whose weight is 0.
        train = merge_exact_duplicates(self.train)
        if self.is_held_out or not self.dev:
            # Holding out keeps near-duplicates together, so no such development document repeats a training one.
            return replace(self, train=train, dev=merge_exact_duplicates(self.dev))
        # A group's number is the index of its first document. Training documents come first here, so any group whose
        # number is less than `len(train)` contains one.
        dev_groups = near_duplicate_groups([*train, *self.dev])[len(train) :]
        dev = [document for document, group in zip(self.dev, dev_groups, strict=True) if group >= len(train)]
        if repeated := len(self.dev) - len(dev):
            remedy = "They are left out of it." if dev else "So some training documents are held out in their place."
            warn(f"{repeated:,} of the {len(self.dev):,} development documents repeat training ones. {remedy}")
        if dev:
            return replace(self, train=train, dev=dev)
        train, dev = hold_out(self.train)
        return replace(self, train=merge_exact_duplicates(train), dev=merge_exact_duplicates(dev), is_held_out=True)

    def with_entities_from(self, source: str | None, folder: DataFolder) -> "Task":
        """Return the version of the task whose entities come from `source`, or raise an `MboeError` if they cannot.

        The source is "detected" for every candidate in the dictionary, "linker" for an entity linker's links, "oracle"
        for gold entities, or None for no entities. If `sources` has no such version, the task itself is returned. For
        "linker", its documents without entities will then be linked later by the wikifier, mboe's own entity linker.
        """
        if source and source in self.sources:
            return replace(self.sources[source](folder), names=self.names)
        # The languages that have documents without entities of their own.
        langs = set().union(*map(detected_langs, (self.train, *self.scored().values())))
        if source == "oracle" and langs:
            raise MboeError(
                f"The recipe oracle needs every document's entities, and {self.name} does not give them. "
                "Use the task shinra, from its links, or tables of your own with an `entities` column of QIDs."
            )
        if source != "linker":
            return self
        for lang in sorted(langs):
            # Refuse a language that has a dictionary (its store) but no fitted wikifier.
            if folder.store(lang).exists() and not wikifier_manifest(folder, lang).exists():
                raise MboeError(
                    f"The recipe linker needs links in '{lang}'. Run {folder.command(f'fit wifi --lang {lang}')}, or "
                    "give another linker's QIDs: in an `entities` column, or for mldoc in a file beside each split."
                )
        return self


def most_common_language(documents: list[Document]) -> str:
    return Counter(document.lang for document in documents).most_common(1)[0][0]


def _strata(documents: list[Document]) -> list[str]:
    """Return the class by which each document is stratified: its rarest label, or "" if it has none."""
    labels = [list(map(str, names_in(document.label))) for document in documents]
    counts = class_sizes(labels)
    return [min(names, key=lambda name: (counts[name], name), default="") for names in labels]


def hold_out(documents: list[Document], share: float = 0.1) -> tuple[list[Document], list[Document]]:
    """Split the documents into training and development data, holding out `share` of each class.

    The split ignores the training seed. Of a class with three or more documents, at least one is held out.
    Near-duplicates count as one document, and stay on the same side. If several classes have one document each and
    nothing can be held out, raise an `MboeError`.
    """
    is_held_out = _choose_held_out(documents, near_duplicate_groups(documents), share)
    if not is_held_out.any():
        # No class has two different texts. Try again with each document as a group of its own.
        is_held_out = _choose_held_out(documents, np.arange(len(documents)), share)
        if is_held_out.any():
            warn("Each class has only one text, repeated, so the development score tells nothing. Add other examples.")
    if not is_held_out.any() and len(set(_strata(documents))) > 1:
        raise MboeError(
            f"Each of the {len(documents)} documents has a label of its own, so nothing shows what to trust. "
            "Check the label column, or add a second example of each class. --labels trains with no examples."
        )
    return list(compress(documents, ~is_held_out)), list(compress(documents, is_held_out))


def _choose_held_out(documents: list[Document], groups: Array, share: float) -> Array:
    """Return a mask of the documents to hold out: a stratified random sample of whole groups.

    `groups` has, for each document, the index of its group's first document, the leader, whose class is the group's.
    """
    leaders = np.unique(groups)
    classes = _strata([documents[index] for index in leaders])
    sizes = Counter(classes)
    quotas = {}  # by class, the number of groups still to hold out
    for name, size in sizes.items():
        minimum = 1 if size > 2 else 0
        quotas[name] = max(round(share * size), minimum)
    if not any(quotas.values()):
        # All the classes are tiny. The largest gives one group, if that leaves it another to train on.
        quotas |= {name: 1 for name, size in sizes.most_common(1) if size > 1}
    chosen_groups: set[int] = set()
    for index in np.random.default_rng(0).permutation(len(leaders)).tolist():
        if quotas[classes[index]]:
            chosen_groups.add(int(leaders[index]))
            quotas[classes[index]] -= 1
    return np.isin(groups, list(chosen_groups))


def warn_of_empty_texts(documents: list[Document], path: Path) -> None:
    """Warn if any of the documents, which were read from `path`, has no text left after cleaning."""
    texts = texts_to_read(documents)
    if empty := [document for document, text in zip(documents, texts, strict=True) if not text.strip()]:
        warn(
            f"{len(empty):,} of the {len(documents):,} documents in {path} have no text, the first with the label "
            f"{empty[0].label!r:.40}. They still count, so remove any row that is not a document."
        )


def missing_data_error(what: str, folder: Path, how: str) -> MboeError:
    """Return the error for a folder that lacks the data set `what`. `how` is a sentence on how to get the data."""
    return MboeError(f"There is no {what} in {folder}. {how} Put it in that folder, or name another with --dataset.")


def missing_source_error(folder: Path, lang: str, langs: Sequence[str]) -> MboeError:
    """Return the error for a data set that has no training data in `lang`. `langs` are those in which it has."""
    return MboeError(f"{folder} has no training data in '{lang}'. Choose a --lang among {', '.join(sorted(langs))}.")
