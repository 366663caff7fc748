"""ComplEx: entities and relations as complex vectors, with Re⟨subject, relation, conj(object)⟩ as a triple's score."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mboe_core.errors import MboeError
from mboe_core.mapped import Array
from mboe_core.progress import progress, say
from mboe_train.embeddings.tables import Made
from mboe_train.embeddings.triples import Graph, read_graph

BATCH, LEARNING_RATE, FIRST_SCALE = 1024, 0.1, 1e-3
REGULARISATION = 0.02
# A query's answer competes with the other answers in its batch, and with up to this many random entities.
NEGATIVES = 4096
SCORES_AT_ONCE = 1 << 27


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
    (a, b), (c, d) = subjects.chunk(2, 1), relations.chunk(2, 1)
    return torch.cat([a * c - b * d, a * d + b * c], 1)


def _cubed_moduli(rows: Tensor) -> Tensor:
    real, imaginary = rows.chunk(2, 1)
    return (real.square() + imaginary.square() + 1e-12).pow(1.5).sum()


def _loss(model: ComplEx, queries: Tensor, random: torch.Generator) -> Tensor:
    count = model.entities.num_embeddings
    others = torch.arange(count) if count <= NEGATIVES else torch.randint(count, (NEGATIVES,), generator=random)
    candidates, places = torch.cat([queries[:, 2], others.to(queries.device)]).unique(return_inverse=True)
    answers, objects = places[: len(queries)], model.entities(candidates)
    subjects, relations = model.entities(queries[:, 0]), model.relations(queries[:, 1])
    penalty = _cubed_moduli(torch.cat([subjects, relations, objects[answers]])) / len(queries)
    return cross_entropy(product(subjects, relations) @ objects.T, answers) + REGULARISATION * penalty


@torch.inference_mode()
def filtered_mrr(model: ComplEx, graph: Graph, split: str) -> float:
    """The mean reciprocal rank of subjects and objects among all entities, other true answers aside. Ties split."""
    queries, weights = graph.queries(split), model.entities.weight
    step, ranks = max(SCORES_AT_ONCE // len(weights), 1), []
    answers = graph.answers(queries)
    with progress(f"ranking {split}", len(queries), "queries") as advance:
        for start in range(0, len(queries), step):
            batch = torch.from_numpy(queries[start : start + step]).to(weights.device)
            scores = product(weights[batch[:, 0]], model.relations(batch[:, 1])) @ weights.T
            own = scores.gather(1, batch[:, 2:])
            known = torch.from_numpy(answers[(answers[:, 0] >= start) & (answers[:, 0] < start + step)])
            scores[known[:, 0] - start, known[:, 1]] = -torch.inf
            ranks.append(1 + (scores > own).sum(1) + (scores == own).sum(1) / 2)
            advance(len(batch))
    return float(torch.cat(ranks).reciprocal().mean())


def _train(model: ComplEx, queries: Array, epochs: int, device: torch.device) -> None:
    optimiser, random = torch.optim.Adagrad(model.parameters(), LEARNING_RATE), torch.Generator().manual_seed(0)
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


def train_complex(path: Path, settings: dict[str, Any], device: torch.device) -> Made:
    if settings["width"] % 2:
        raise MboeError(f"--width is {settings['width']}. A complex number takes two, so give an even width.")
    graph = read_graph(path)
    say(
        f"Training {len(graph.items):,} entities and {graph.relations:,} relations "
        f"on {len(graph.splits['train']):,} triples."
    )
    # MPS has no sparse gradients.
    device = torch.device("cpu") if device.type == "mps" else device
    torch.manual_seed(0)
    try:
        model = ComplEx(len(graph.items), graph.relations, settings["width"]).to(device)
        _train(model, graph.queries("train"), settings["epochs"], device)
    except torch.OutOfMemoryError as error:
        raise MboeError(f"{device} ran out of memory. Lower --width, or use --device cpu.") from error
    totals = {f"{split}_mrr": filtered_mrr(model, graph, split) for split in graph.splits if split != "train"}
    return Made(settings["width"], [(graph.items, model.entities.weight.detach().cpu().numpy())], totals)
