"""Train entity vectors from a knowledge graph's triples with ComplEx (Trouillon et al., 2016).

Entities and relations are complex vectors, and a triple's score is Re⟨subject, relation, conj(object)⟩. Training
follows Lacroix et al. (2018), with inverse relations, a softmax loss, N3 regularisation and Adagrad.

A query is a row of (subject, relation, object), as row numbers of the embeddings, in which the object is the answer to
predict. Each triple gives two queries: itself, and its reverse under the inverse relation.
"""

import shutil
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mboe.papers.triples import Graph, items_by_frequency, read_graph, split_files
from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.runtime.devices import choose_device
from mboe_core.runtime.machine import physical_memory
from mboe_core.runtime.progress import inform, progress
from mboe_core.saving.files import file_record
from mboe_train.embeddings.tables import TableContents

BATCH_SIZE = 1024
LEARNING_RATE = 0.1
INITIAL_SCALE = 1e-3
REGULARISATION = 0.02  # the weight of the N3 penalty
# A query's answer competes with the other answers in its batch, and with up to this many random entities.
NEGATIVES = 4096
SCORES_AT_ONCE = 1 << 27  # in evaluation: queries times entities
# The memory for a triple, its two queries, their places in the shuffled order, and temporary copies of these.
BYTES_PER_TRIPLE = 128


class ComplEx(nn.Module):
    """The embeddings. A row has a vector's real parts, and then its imaginary parts.

    `entities` and `relations` are how many the graph has. Each relation gets a second row, for its inverse.
    """

    def __init__(self, entities: int, relations: int, width: int) -> None:
        super().__init__()
        self.entities = nn.Embedding(entities, width, sparse=True)
        self.relations = nn.Embedding(2 * relations, width, sparse=True)
        for table in (self.entities, self.relations):
            table.weight.data *= INITIAL_SCALE


def product(subjects: Tensor, relations: Tensor) -> Tensor:
    """Multiply rows of complex numbers elementwise, [queries, width].

    The real dot product of the result with an object's row is the triple's score.
    """
    # (a + bi)(c + di) = (ac - bd) + (ad + bc)i
    a, b = subjects.chunk(2, 1)
    c, d = relations.chunk(2, 1)
    return torch.cat([a * c - b * d, a * d + b * c], 1)


def _n3_penalty(rows: Tensor) -> Tensor:
    """Return the sum of the cubed moduli of all the complex numbers in these rows."""
    real, imaginary = rows.chunk(2, 1)
    squared_moduli = real.square() + imaginary.square() + 1e-12  # kept just above 0
    return squared_moduli.pow(1.5).sum()


def _loss(model: ComplEx, queries: Tensor, random: torch.Generator) -> Tensor:
    """Return a batch's loss: the cross-entropy of a sampled softmax over the objects, plus the N3 penalty."""
    entity_count = model.entities.num_embeddings
    if entity_count <= NEGATIVES:
        negatives = torch.arange(entity_count)
    else:
        negatives = torch.randint(entity_count, (NEGATIVES,), generator=random)
    candidates, positions = torch.cat([queries[:, 2], negatives.to(queries.device)]).unique(return_inverse=True)
    answers = positions[: len(queries)]  # the position of each query's object among the candidates
    objects = model.entities(candidates)
    subjects = model.entities(queries[:, 0])
    relations = model.relations(queries[:, 1])
    penalty = _n3_penalty(torch.cat([subjects, relations, objects[answers]])) / len(queries)
    scores = product(subjects, relations) @ objects.T  # [queries, candidates]
    return cross_entropy(scores, answers) + REGULARISATION * penalty


@torch.inference_mode()
def filtered_mrr(model: ComplEx, graph: Graph, split: str) -> float:
    """Return the filtered mean reciprocal rank of the split's subjects and objects among all entities.

    Filtered means that the other true answers to a query do not compete. An entity with an equal score counts as half.
    """
    queries = graph.queries(split)
    weights = model.entities.weight
    batch_size = max(SCORES_AT_ONCE // len(weights), 1)
    ranks = []
    true_answers = graph.answers(queries)  # an iterator: for each query in turn, its true objects in any split
    with progress(f"ranking {split}", len(queries), "queries") as advance:
        for start in range(0, len(queries), batch_size):
            batch = torch.from_numpy(queries[start : start + batch_size]).to(weights.device)
            scores = product(weights[batch[:, 0]], model.relations(batch[:, 1])) @ weights.T
            for row, answer in zip(scores, batch[:, 2].tolist(), strict=True):
                answer_score = float(row[answer])
                row[torch.from_numpy(next(true_answers))] = -torch.inf  # including this answer itself
                higher = int((row > answer_score).count_nonzero())
                tied = int((row == answer_score).count_nonzero())
                ranks.append(1 + higher + tied / 2)
            del scores, row  # Otherwise two batches' scores would be held at once.
            advance(len(batch))
    return fmean(1 / rank for rank in ranks)


def _check_memory_and_disk(graph: Graph, width: int, device: torch.device, work: Path) -> None:
    """Raise an error before training if it would run out of memory, or if the result would not fit on the disk.

    `work` is a work folder, two levels below the folder in which the table will be saved.
    """
    entity_values = len(graph.items) * width  # `items` has each entity's QID number
    weight_bytes = 4 * (entity_values + 2 * graph.relations * width)  # in float32
    table_bytes = 2 * entity_values  # the saved table is in float16
    triple_bytes = BYTES_PER_TRIPLE * sum(map(len, graph.splits.values()))
    # Evaluation takes one split at a time, with two queries for each triple, and scores in float32.
    scored_queries = 2 * max((len(rows) for split, rows in graph.splits.items() if split != "train"), default=0)
    score_bytes = 4 * min(SCORES_AT_ONCE, scored_queries * len(graph.items))
    # Adagrad keeps a sum for each weight. After training, the scores of a batch of queries take that memory instead.
    device_bytes = weight_bytes + max(weight_bytes, score_bytes)
    host_bytes = triple_bytes + (device_bytes if device.type == "cpu" else weight_bytes)
    resources = [
        ("memory", host_bytes, physical_memory()),
        (f"disk in {work.parents[1]}", table_bytes, shutil.disk_usage(work).free),
    ]
    if device.type == "cuda":
        resources.append((f"memory on {device}", device_bytes, torch.cuda.mem_get_info(device)[0]))  # its free bytes
    for resource, needed, available in resources:
        if needed > available:
            raise MboeError(
                f"{len(graph.items):,} entities at {width} dimensions need {needed / 1e9:,.1f} GB of {resource}, "
                f"and there are {available / 1e9:,.1f}. Lower --width, or train on fewer triples."
            )


def _train(model: ComplEx, queries: Array, epochs: int, device: torch.device) -> None:
    """Train the model in place with Adagrad, on shuffled batches of `queries` [queries, 3]."""
    optimiser = torch.optim.Adagrad(model.parameters(), LEARNING_RATE)
    random = torch.Generator().manual_seed(0)
    with (
        progress("training ComplEx", epochs * len(queries), "queries") as advance,
        torch.sparse.check_sparse_tensor_invariants(enable=False),  # do not validate the sparse gradients
    ):
        for _ in range(epochs):
            for chosen in torch.randperm(len(queries), generator=random).split(BATCH_SIZE):
                batch = torch.from_numpy(queries[chosen.numpy()]).to(device)
                _loss(model, batch, random).backward()
                optimiser.step()
                optimiser.zero_grad()
                advance(len(chosen))


def train_complex(path: Path, settings: dict[str, Any], device: torch.device, work: Path) -> TableContents:
    """Train on the file of triples at `path`, with the `width` and `epochs` in `settings`, and return the vectors.

    If there are validation or test triples beside that file, the result has a function that computes their MRR. `work`
    is a folder on the disk where the table will be saved.
    """
    if settings["width"] % 2:
        raise MboeError(f"--width is {settings['width']}. A complex number takes two, so give an even width.")
    graph = read_graph(path)
    # MPS has no sparse gradients.
    if device.type == "mps":
        device = torch.device("cpu")
    _check_memory_and_disk(graph, settings["width"], device, work)
    inform(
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

    # A table is given as batches of QID numbers and their vectors, here just one. `totals` is for statistics to record.
    batches = [(graph.items, model.entities.weight.detach().cpu().numpy())]
    return TableContents(settings["width"], batches, totals={}, score=score if scored else None)


def complex_table(source: Path, settings: dict[str, Any], device: str | None) -> tuple[dict[str, Any], Any, Any]:
    """Return what `embeddings.tables.make_table` needs to make ComplEx vectors from the file of triples `source`.

    That is a record of the input files, a function that trains the vectors in a given work folder, and a function that
    returns the entities from the most frequent down.
    """
    inputs = {split: file_record(path) for split, path in split_files(source).items()}
    make = partial(train_complex, source, settings, choose_device(device))
    rank = partial(items_by_frequency, source)
    return inputs, make, rank
