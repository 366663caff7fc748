"""What the entity branch costs, and whether a GPU agrees with the CPU. It needs no download and no data.

python -m benchmarks.training [--device cuda] [--batch-size 32] [--tokens 512] [--steps 10] [--varied]

The encoder has XLM-R's size and random weights. The wiki is made up, with about 100 candidates in 512 tokens, as in
the paper's Table 7. Times include tokenising and detection. They are CPU seconds, or on a GPU seconds on the clock.
With --varied, each batch is a little shorter than the last, so that no shape of batch comes twice.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers import BertTokenizer, XLMRobertaConfig, XLMRobertaModel

from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_core.runtime.devices import choose_device
from mboe_train.model.neural import NeuralPredictor
from mboe_train.model.settings import Settings
from mboe_train.tasks.task import Task
from mboe_train.training.fine_tuning import only_tokens, untrained_predictor
from mboe_train.training.processes import accelerator_for
from mboe_train.training.trainer import Trainer
from tests import wikis

VOCABULARY = 250_002
WORDS = 30_000
ENTITIES = 20_000
TRAINING_DOCUMENTS = 1000
MENTION_SHARE = 0.2
MAX_DIFFERENCE = 0.02


def write_encoder(folder: Path) -> None:
    tokens = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *(f"w{number}" for number in range(WORDS))]
    BertTokenizer(vocab={token: number for number, token in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    config = XLMRobertaConfig(vocab_size=VOCABULARY, max_position_embeddings=514, type_vocab_size=1)
    XLMRobertaModel(config).save_pretrained(folder)


def made_up_task(tokens: int) -> Task:
    """The first words of the vocabulary are also titles."""
    random = np.random.default_rng(0)
    size = (TRAINING_DOCUMENTS, tokens - 2)
    names = random.integers(ENTITIES, size=size)
    others = random.integers(ENTITIES, WORDS, size)
    rows = np.where(random.random(size) < MENTION_SHARE, names, others)
    documents = [Document(str(at), " ".join(f"w{n}" for n in row), "en", at % 4) for at, row in enumerate(rows)]
    return Task("made-up", "en", documents, documents)


def seconds(work: Callable[[], object], device: torch.device) -> float:
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    began = clock()
    work()
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return clock() - began


def shortened(documents: list[Document], words: int) -> list[Document]:
    return [replace(document, text=document.text.rsplit(" ", words)[0]) for document in documents]


def timers(predictor: NeuralPredictor, batches: list[list[Document]]) -> dict[str, Callable[[int], object]]:
    """Each takes the number of a batch."""
    examples = [example for batch in batches for example in predictor.reader.examples(batch)]
    trainer = Trainer(predictor, examples, accelerator_for(predictor.device))
    size = len(batches[0])

    def step(number: int) -> None:
        predictor.reader.examples(batches[number])
        trainer.step(range(number * size, (number + 1) * size))

    return {"training step": step, "prediction": lambda number: predictor.classify(batches[number])}


def compare_devices(predictor: NeuralPredictor, documents: list[Document]) -> None:
    theirs = predictor.classify(documents).probabilities
    predictor.model.cpu()
    difference = np.abs(replace(predictor, device=torch.device("cpu")).classify(documents).probabilities - theirs).max()
    predictor.model.to(predictor.device)
    print(f"{predictor.settings.recipe}: probabilities on {predictor.device} are within {difference:.5f} of the CPU's")
    if difference > MAX_DIFFERENCE:
        raise SystemExit(f"That is more than {MAX_DIFFERENCE}.")


def main(stack: ExitStack, device: torch.device, batch_size: int, tokens: int, steps: int, varied: bool) -> None:
    work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    write_encoder(work / "encoder")
    titles = [f"W{number}" for number in range(ENTITIES)]
    kb = wikis.build(work, dict.fromkeys(titles, ""), {title: f"Q{at}" for at, title in enumerate(titles, 1)})
    task = made_up_task(tokens)
    works = {}
    documents = list(task.train)[:batch_size]
    for number, recipe in enumerate(["text", "paper"]):
        settings = Settings(encoder=str(work / "encoder"), recipe=recipe, embeddings="random", batch_size=batch_size)
        predictor, _ = untrained_predictor(DataFolder.at(kb), task, task.label_set(), settings, device)
        if device.type != "cpu":
            compare_devices(predictor, documents[:4])
        stack.enter_context(only_tokens(predictor.encoder.network, range(WORDS + 5)))
        cuts = range(number, 2 * (steps + 1), 2) if varied else [0] * (steps + 1)
        works[recipe] = timers(predictor, [shortened(documents, words) for words in cuts])
    for name in ("training step", "prediction"):
        # The recipes take turns, so that each ratio is of neighbours in time. The first round warms up.
        rounds = [
            {recipe: seconds(partial(own[name], at), device) for recipe, own in works.items()}
            for at in range(steps + 1)
        ]
        for recipe in works:
            each = statistics.median(times[recipe] for times in rounds[1:])
            ratio = statistics.median(times[recipe] / times["text"] for times in rounds[1:])
            print(f"{name} on {device}, {batch_size} × {tokens} tokens: {recipe} {each:.3f} s, {ratio - 1:+.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=512)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--varied", action="store_true")
    arguments = parser.parse_args()
    with ExitStack() as cleanup:
        main(cleanup, **vars(arguments) | {"device": choose_device(arguments.device)})
