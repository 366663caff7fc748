"""What every data set is read into."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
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
from mboe_train.tasks.duplicates import distinct, twin_groups

# Every document gets a score for every class.
MAX_LABELS = 5000


@dataclass(frozen=True)
class Task:
    name: str
    lang: str
    train: Split
    dev: Split
    tests: Mapping[tuple[str, str], Split] = field(default_factory=dict)  # by split and language
    labels: Sequence[str] = ()  # any that the training data may lack; for a stream, all of them
    # The same task with the entities of a `linker`, or of the `oracle`.
    sources: Mapping[str, Callable[[DataFolder], "Task"]] = field(default_factory=dict)
    is_held_out: bool = False  # whether `dev` was taken from the training data
    descriptions: Mapping[str, str] = field(default_factory=dict)  # of the labels, where there are no examples
    names: OwnNames | None = None

    @property
    def examples(self) -> int:
        """Of a user's training file."""
        return sum(len(split) for split in (self.train, self.is_held_out and self.dev) if isinstance(split, list))

    def label_set(self) -> LabelSet:
        if len((labels := self._labels()).names) > MAX_LABELS:
            raise MboeError(
                f"There are {len(labels.names):,} classes, and the limit is {MAX_LABELS:,}. If the labels are ids or "
                "free text, name another --label-column. Otherwise merge the rarest classes, or train a model for "
                "each group of them."
            )
        return labels

    def _labels(self) -> LabelSet:
        if isinstance(self.train, Stream):
            return LabelSet.of([[name] for name in self.labels])
        if self.descriptions:
            return LabelSet(sorted(self.descriptions), False)
        return LabelSet.of([document.label for document in (*self.train, *self.dev)], self.labels)

    def scored(self) -> dict[tuple[str, str], Split]:
        return {**({("dev", self.lang): self.dev} if self.dev else {}), **self.tests}

    def with_nothing_held_out(self) -> "Task":
        return replace(self, train=[*self.train, *self.dev], dev=[], is_held_out=False) if self.is_held_out else self

    def without_repeats(self) -> "Task":
        """Each training document counts once, and none is in the development data, even nearly."""
        if isinstance(self.train, Stream) or isinstance(self.dev, Stream):
            return self
        train = distinct(self.train)
        if self.is_held_out or not self.dev:
            return replace(self, train=train, dev=distinct(self.dev))
        groups = twin_groups([*train, *self.dev])[len(train) :]
        dev = [document for document, first in zip(self.dev, groups, strict=True) if first >= len(train)]
        if repeated := len(self.dev) - len(dev):
            rest = "They are left out of it." if dev else "So some training documents are held out in their place."
            warn(f"{repeated:,} of the {len(self.dev):,} development documents repeat training ones. {rest}")
        if dev:
            return replace(self, train=train, dev=dev)
        train, dev = hold_out(self.train)
        return replace(self, train=distinct(train), dev=distinct(dev), is_held_out=True)

    def with_entities_from(self, source: str | None, folder: DataFolder) -> "Task":
        if source and source in self.sources:
            return replace(self.sources[source](folder), names=self.names)
        langs = set().union(*map(detected_langs, (self.train, *self.scored().values())))
        if source == "oracle" and langs:
            raise MboeError(
                f"The recipe oracle needs every document's entities, and {self.name} does not give them. "
                "Use the task shinra, from its links, or tables of your own with an `entities` column of QIDs."
            )
        for lang in sorted(langs) if source == "linker" else ():
            if folder.store(lang).exists() and not wikifier_manifest(folder, lang).exists():
                raise MboeError(
                    f"The recipe linker needs links in '{lang}'. Run {folder.command(f'fit wifi --lang {lang}')}, or "
                    "give another linker's QIDs: in an `entities` column, or for mldoc in a file beside each split."
                )
        return self


def most_common_language(documents: list[Document]) -> str:
    return Counter(document.lang for document in documents).most_common(1)[0][0]


def _classes(documents: list[Document]) -> list[str]:
    """A document with several labels goes by the rarest."""
    labels = [list(map(str, names_in(document.label))) for document in documents]
    counts = class_sizes(labels)
    return [min(names, key=lambda name: (counts[name], name), default="") for names in labels]


def hold_out(documents: list[Document], share: float = 0.1) -> tuple[list[Document], list[Document]]:
    """Split off this share of each class, the same for every seed. A class of three or more gives at least one.

    Twins count as one document, and stay together.
    """
    is_held = _held(documents, twin_groups(documents), share)
    if not is_held.any() and (is_held := _held(documents, np.arange(len(documents)), share)).any():
        warn("Each class has only one text, repeated, so the development score tells nothing. Add other examples.")
    if not is_held.any() and len(set(_classes(documents))) > 1:
        raise MboeError(
            f"Each of the {len(documents)} documents has a label of its own, so nothing shows what to trust. "
            "Check the label column, or add a second example of each class. --labels trains with no examples."
        )
    return list(compress(documents, ~is_held)), list(compress(documents, is_held))


def _held(documents: list[Document], groups: Array, share: float) -> Array:
    leaders = np.unique(groups)
    classes = _classes([documents[at] for at in leaders])
    left = {name: max(round(share * count), count > 2) for name, count in Counter(classes).items()}
    if not any(left.values()):
        left |= {name: 1 for name, count in Counter(classes).most_common(1) if count > 1}
    held: set[int] = set()
    for at in np.random.default_rng(0).permutation(len(leaders)).tolist():
        if left[classes[at]]:
            held.add(int(leaders[at]))
            left[classes[at]] -= 1
    return np.isin(groups, list(held))


def warn_of_empty_texts(documents: list[Document], path: Path) -> None:
    texts = texts_to_read(documents)
    if empty := [document for document, text in zip(documents, texts, strict=True) if not text.strip()]:
        warn(
            f"{len(empty):,} of the {len(documents):,} documents in {path} have no text, the first with the label "
            f"{empty[0].label!r:.40}. They still count, so remove any row that is not a document."
        )


def absent(what: str, folder: Path, how: str) -> MboeError:
    return MboeError(f"There is no {what} in {folder}. {how} Put it in that folder, or name another with --dataset.")


def lacks_source(folder: Path, lang: str, langs: Sequence[str]) -> MboeError:
    return MboeError(f"{folder} has no training data in '{lang}'. Choose a --lang among {', '.join(sorted(langs))}.")
