"""How long a run will take, from the pace of its encoder on a few of its own documents."""

import time
from collections.abc import Sequence

import numpy as np

from mboe_core.runtime.progress import say
from mboe_train.model.examples import Example
from mboe_train.model.predictor import Predictor
from mboe_train.model.splits import Stream, texts_to_read
from mboe_train.tasks.task import Task

SAMPLED_DOCUMENTS = 30
TIMED_TOKENS = 1500


def duration(seconds: float) -> str:
    if seconds < 45:
        return "under a minute"
    if seconds < 90 * 60:
        return f"about {round(seconds / 60)} minute{'s' * (round(seconds / 60) > 1)}"
    return f"about {seconds / 3600:,.1f} hours"


def _seconds_per_token(predictor: Predictor, examples: Sequence[Example]) -> float:
    encoder = predictor.encoder
    windows = list[Example]()
    assert encoder
    wanted = TIMED_TOKENS * (1 if predictor.device.type == "cpu" else 20)
    for example in examples:
        windows.append(Example(example.tokens[: encoder.length], example.bag))
        wanted -= len(windows[-1].tokens)
        if wanted <= 0:
            break
    predictor.encode(windows[:1])  # The first pass pays for warming up.
    began = time.monotonic()
    predictor.encode(windows)
    return (time.monotonic() - began) / sum(len(window.tokens) for window in windows)


def tell_time(predictor: Predictor, task: Task, examples: Sequence[Example], tokens: float, most: str = "") -> None:
    """`tokens` is what training costs, as so many tokens read once. Scoring reads each other split once, whole."""
    if predictor.encoder is None:
        return
    splits = task.scored().values()
    for split in splits:
        if not isinstance(split, Stream):
            sample = split[:: len(split) // SAMPLED_DOCUMENTS + 1]
            rows, _ = predictor.encoder.in_windows(texts_to_read(sample), predictor.settings.windows)
            tokens += len(split) * np.mean(list(map(len, rows)))
    what = "Training" if not splits or any(isinstance(split, Stream) for split in splits) else "Training and scoring"
    say(f"{what} will take {duration(tokens * _seconds_per_token(predictor, examples))}{most}.")
