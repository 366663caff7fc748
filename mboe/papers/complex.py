"""ComplEx: entities and relations as complex vectors, with Re⟨subject, relation, conj(object)⟩ as a triple's score."""

import shutil
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mboe.papers.triples import Graph, by_triples, read_graph, split_files
from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.runtime.devices import choose_device
from mboe_core.runtime.machine import physical_memory
from mboe_core.runtime.progress import progress, say
from mboe_core.saving.files import file_record
from mboe_train.embeddings.tables import Made

BATCH = 1024
LEARNING_RATE = 0.1
FIRST_SCALE = 1e-3
REGULARISATION = 0.02
# A query's answer competes with the other answers in its batch, and with up to this many random entities.
NEGATIVES = 4096
SCORES_AT_ONCE = 1 << 27
# A triple, its two queries, their places in the shuffled order, and the copies made on the way.
BYTES_PER_TRIPLE = 128


class ComplEx(nn.Module):
    """A row is the real parts, then the imaginary ones. Each relation has a second row, for its inverse."""

    def __init__(self, entities: int, relations: int, width: int) -> None:
        super().__init__()
        self.entities = nn.Embedding(entities, width, sparse=True)
        self.relations = nn.Embedding(2 * relations, width, sparse=True)
        for table in (self.entities, self.relations):
            table.weight.data *= FIRST_SCALE


def product(subjects: Tensor, relations: Tensor) -> Tensor:
    """The complex product, whose plain dot product with an object's row is the score."""
    (a, b) = subjects.chunk(2, 1)
    (c, d) = relations.chunk(2, 1)
    return torch.cat([a * c - b * d, a * d + b * c], 1)


def _cubed_moduli(rows: Tensor) -> Tensor:
    real, imaginary = rows.chunk(2, 1)
    return (real.square() + imaginary.square() + 1e-12).pow(1.5).sum()


def _loss(model: ComplEx, queries: Tensor, random: torch.Generator) -> Tensor:
    count = model.entities.num_embeddings
    others = torch.arange(count) if count <= NEGATIVES else torch.randint(count, (NEGATIVES,), generator=random)
    candidates, places = torch.cat([queries[:, 2], others.to(queries.device)]).unique(return_inverse=True)
    answers = places[: len(queries)]
    objects = model.entities(candidates)
    subjects = model.entities(queries[:, 0])
    relations = model.relations(queries[:, 1])
    penalty = _cubed_moduli(torch.cat([subjects, relations, objects[answers]])) / len(queries)
    return cross_entropy(product(subjects, relations) @ objects.T, answers) + REGULARISATION * penalty


@torch.inference_mode()
def filtered_mrr(model: ComplEx, graph: Graph, split: str) -> float:
    """The mean reciprocal rank of subjects and objects among all entities, other true answers aside. Ties split."""
    queries = graph.queries(split)
    weights = model.entities.weight
    step = max(SCORES_AT_ONCE // len(weights), 1)
    ranks = []
    answers = graph.answers(queries)
    with progress(f"ranking {split}", len(queries), "queries") as advance:
        for start in range(0, len(queries), step):
            batch = torch.from_numpy(queries[start : start + step]).to(weights.device)
            scores = product(weights[batch[:, 0]], model.relations(batch[:, 1])) @ weights.T
            for row, answer in zip(scores, batch[:, 2].tolist(), strict=True):
                of_answer = float(row[answer])
                row[torch.from_numpy(next(answers))] = -torch.inf
                higher = int((row > of_answer).count_nonzero())
                tied = int((row == of_answer).count_nonzero())
                ranks.append(1 + higher + tied / 2)
            del scores, row  # Otherwise two batches' scores would be held at once.
            advance(len(batch))
    return fmean(1 / rank for rank in ranks)


def _check_room(graph: Graph, width: int, device: torch.device, work: Path) -> None:
    numbers = len(graph.items) * width
    weights = 4 * (numbers + 2 * graph.relations * width)
    triples = BYTES_PER_TRIPLE * sum(map(len, graph.splits.values()))
    # Adagrad keeps a sum for each weight. Once it is done, the scores of a batch of queries take that room.
    queries = 2 * max((len(rows) for split, rows in graph.splits.items() if split != "train"), default=0)
    working = weights + max(weights, 4 * min(SCORES_AT_ONCE, queries * len(graph.items)))
    needs = [
        ("memory", triples + (working if device.type == "cpu" else weights), physical_memory()),
        (f"disk in {work.parents[1]}", 2 * numbers, shutil.disk_usage(work).free),
    ]
    if device.type == "cuda":
        needs.append((f"memory on {device}", working, torch.cuda.mem_get_info(device)[0]))
    for what, needed, there in needs:
        if needed > there:
            raise MboeError(
                f"{len(graph.items):,} entities at {width} dimensions need {needed / 1e9:,.1f} GB of {what}, "
                f"and there are {there / 1e9:,.1f}. Lower --width, or train on fewer triples."
            )


def _train(model: ComplEx, queries: Array, epochs: int, device: torch.device) -> None:
    optimiser = torch.optim.Adagrad(model.parameters(), LEARNING_RATE)
    random = torch.Generator().manual_seed(0)
    with (
        progress("training ComplEx", epochs * len(queries), "queries") as advance,
        torch.sparse.check_sparse_tensor_invariants(False),
    ):
        for _ in range(epochs):
            for chosen in torch.randperm(len(queries), generator=random).split(BATCH):
                _loss(model, torch.from_numpy(queries[chosen.numpy()]).to(device), random).backward()
                optimiser.step()
                optimiser.zero_grad()
                advance(len(chosen))


def train_complex(path: Path, settings: dict[str, Any], device: torch.device, work: Path) -> Made:
    if settings["width"] % 2:
        raise MboeError(f"--width is {settings['width']}. A complex number takes two, so give an even width.")
    graph = read_graph(path)
    # MPS has no sparse gradients.
    device = torch.device("cpu") if device.type == "mps" else device
    _check_room(graph, settings["width"], device, work)
    say(
        f"Training {len(graph.items):,} entities and {graph.relations:,} relations "
        f"on {len(graph.splits['train']):,} triples."
    )
    torch.manual_seed(0)
    try:
        model = ComplEx(len(graph.items), graph.relations, settings["width"]).to(device)
        _train(model, graph.queries("train"), settings["epochs"], device)
    except torch.OutOfMemoryError as error:
        raise MboeError(f"{device} ran out of memory. Lower --width, or use --device cpu.") from error
    scored = [split for split in graph.splits if split != "train"]

    def score() -> dict[str, float]:
        return {f"{split}_mrr": filtered_mrr(model, graph, split) for split in scored}

    batches = [(graph.items, model.entities.weight.detach().cpu().numpy())]
    return Made(settings["width"], batches, {}, score if scored else None)


def complex_table(source: Path, settings: dict[str, Any], device: str | None) -> tuple[dict[str, Any], Any, Any]:
    """What `make_table` takes: the inputs, and the functions that make the vectors and rank their items."""
    inputs = {split: file_record(path) for split, path in split_files(source).items()}
    return inputs, partial(train_complex, source, settings, choose_device(device)), partial(by_triples, source)
