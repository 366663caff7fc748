"""Estimate how long a training run will take, by timing its text encoder on a few of its own documents."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.runtime.progress import inform
from mboe_train.model.examples import Example
from mboe_train.model.predictor import Predictor
from mboe_train.model.splits import Stream, texts_to_read
from mboe_train.model.text_encoders import TransformerText
from mboe_train.tasks.task import Task

SAMPLED_DOCUMENTS = 30  # how many of a split's documents are tokenised to estimate its size
TIMED_TOKENS_ON_CPU = 1500
TIMED_TOKENS_ON_GPU = 30_000


def describe_duration(seconds: float) -> str:
    """Return a rough duration in words, such as "about 5 minutes"."""
    if seconds < 45:
        return "under a minute"
    if seconds < 90 * 60:
        minutes = round(seconds / 60)
        unit = "minutes" if minutes > 1 else "minute"
        return f"about {minutes} {unit}"
    return f"about {seconds / 3600:,.1f} hours"


def _seconds_per_token(text: TransformerText, device: Any, examples: Sequence[Example]) -> float:
    """Return the encoder's time per token, in seconds. The first few examples are timed, on one window each.

    A window is one input of the encoder, of at most `encoder.length` tokens.
    """
    windows = list[Array]()
    tokens_wanted = TIMED_TOKENS_ON_CPU if device.type == "cpu" else TIMED_TOKENS_ON_GPU
    for example in examples:
        windows.append(example.tokens[: text.encoder.length])
        tokens_wanted -= len(windows[-1])
        if tokens_wanted <= 0:
            break
    text.encode(windows[:1])  # Warm up, so that the timed pass has no start-up costs.
    began = time.monotonic()
    text.encode(windows)
    return (time.monotonic() - began) / sum(map(len, windows))


def print_time_estimate(
    predictor: Predictor, task: Task, examples: Sequence[Example], training_tokens: float, caveat: str = ""
) -> None:
    """Tell the user how long training and scoring will take. A model with no encoder gets no estimate.

    `training_tokens` is the cost of training, as a number of tokens to encode once. Scoring then encodes each
    development and test split once, though a streamed split has no known size and is left out. `examples` are used to
    time the encoder, and `caveat` ends the message.
    """
    text = predictor.reader.text
    if not isinstance(text, TransformerText):
        return
    with text.for_training():
        seconds = training_tokens * _seconds_per_token(text, predictor.device, examples)
    tokens = 0.0
    splits = task.scored().values()  # the development and test splits
    for split in splits:
        if not isinstance(split, Stream):
            # Estimate the split's tokens from the mean length of an evenly spaced sample.
            stride = len(split) // SAMPLED_DOCUMENTS + 1
            cleaned_texts = texts_to_read(split[::stride])
            # Each text gives one array, with the tokens of as many encoder inputs as the model reads of it.
            tokenised, _truncated_count = text.encoder.in_windows(cleaned_texts, predictor.settings.windows)
            tokens += len(split) * np.mean(list(map(len, tokenised)))
    seconds += tokens * _seconds_per_token(text, predictor.device, examples)
    includes_scoring = bool(splits) and not any(isinstance(split, Stream) for split in splits)
    activity = "Training and scoring" if includes_scoring else "Training"
    inform(f"{activity} will take {describe_duration(seconds)}{caveat}.")
