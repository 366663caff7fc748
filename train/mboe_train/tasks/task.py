"""What every data set is read into."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mboe_core.documents import Document
from mboe_core.errors import MboeError


@dataclass(frozen=True)
class Task:
    name: str
    lang: str
    train: list[Document]
    dev: list[Document]
    tests: dict[tuple[str, str], list[Document]] = field(default_factory=dict)  # by split and language
    labels: Sequence[str] = ()  # any that the training data may lack


def hold_out(documents: list[Document], share: float = 0.1) -> tuple[list[Document], list[Document]]:
    """Split off development data, the same for every seed. No class loses its last training example."""
    classes = [str(document.label) if not isinstance(document.label, list) else "" for document in documents]
    left, wanted = Counter(classes), max(round(share * len(documents)), 1)
    held: set[int] = set()
    for at in np.random.default_rng(0).permutation(len(documents)).tolist():
        if len(held) < wanted and left[classes[at]] > 1:
            held.add(at)
            left[classes[at]] -= 1
    if not held and len(left) > 1:
        raise MboeError(
            f"Each of the {len(documents)} documents has a label of its own, so none can be held out. "
            "Check the label column, add examples, or give --dev."
        )
    return [doc for at, doc in enumerate(documents) if at not in held], [documents[at] for at in sorted(held)]


def absent(what: str, folder: Path, how: str) -> MboeError:
    return MboeError(f"There is no {what} in {folder}. {how} Put it in that folder, or name another with --dataset.")


def lacks_source(folder: Path, lang: str, langs: Sequence[str]) -> MboeError:
    return MboeError(f"{folder} has no training data in '{lang}'. Choose a --lang among {', '.join(sorted(langs))}.")
