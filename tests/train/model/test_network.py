from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mboe_train.encoders import Encoder
from mboe_train.model.bag_of_entities import BagOfEntities, PaddedBags
from mboe_train.model.network import Bags, MBoE
from mboe_train.model.recipes import recipe_named
from mboe_train.pooling import Pooling
from mboe_train.training.fine_tuning import only_tokens


class Fixed(torch.nn.Module):
    config = SimpleNamespace(hidden_size=4)

    def __init__(self, states):
        super().__init__()
        self.states = states

    def forward(self, **_):
        return SimpleNamespace(last_hidden_state=self.states)


@pytest.mark.parametrize(
    ("recipe", "of_cosine", "of_commonness"),
    [("paper", 2, -0.5), ("concat", 2, -0.5), ("cosine", 2, 0), ("commonness", 0, -0.5), ("no-attention", 0, 0)],
)
@torch.no_grad()
def test_the_forward_pass_is_equations_1_to_4(recipe, of_cosine, of_commonness):
    torch.manual_seed(0)
    states = torch.randn(3, 2, 4)
    vectors = torch.randn(3, 5)
    rows = torch.tensor([1, 0, 2])
    entities = BagOfEntities(4, 5, recipe_named(recipe).features)
    entities.spread.fill_(1)
    model = MBoE(recipe_named(recipe), Fixed(states), Pooling(["cls"]), 2, entities, trained=2).eval()
    if of_cosine or of_commonness:
        entities.attention.copy_(torch.tensor([weight for weight in (of_cosine, of_commonness) if weight]))
    model.offsets.weight[1:] = torch.randn(2, 4)
    bags = [[(0, 0.9), (2, 0.1), (0, 0.5)], [(1, 1.0)], []]
    padded = torch.tensor([bag + [(0, 0.0)] * (3 - len(bag)) for bag in bags])
    given = Bags(PaddedBags(padded[..., 0].long(), padded[..., 1], padded[..., 1] > 0), vectors, rows)
    logits, attention = model(model.read(None, torch.ones(3, 2)), given)

    v = vectors.numpy() @ model.entities.projection.weight.numpy().T + model.offsets.weight.numpy()[rows]
    for h, bag, ours, weights in zip(states[:, 0].numpy(), bags, logits, attention, strict=True):
        scores = np.exp(
            [of_cosine * h @ v[e] / np.linalg.norm(h) / np.linalg.norm(v[e]) + of_commonness * p for e, p in bag]
        )
        a = scores / scores.sum()
        z = sum(weight * v[e] for weight, (e, _) in zip(a, bag, strict=True)) + np.zeros(4)
        document = np.concatenate([h, z]) if recipe == "concat" else h + z
        np.testing.assert_allclose(weights, [*a, *[0] * (3 - len(bag))], atol=1e-6)
        np.testing.assert_allclose(
            ours, model.classifier.weight.numpy() @ document + model.classifier.bias.numpy(), atol=1e-5
        )


def test_training_only_the_tokens_in_use_equals_training_all(encoder):
    ids = torch.tensor([[2, 7, 9, 3, 0]])

    def step(network):
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0)
        network(input_ids=ids).last_hidden_state[0, 0, 0].backward()
        optimiser.step()

    whole, part, before = (Encoder.load(encoder).network for _ in range(3))
    step(whole)
    with only_tokens(part, ids[0].tolist()):
        step(part)
    weights = [network.get_input_embeddings().weight for network in (whole, part, before)]
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[0], weights[2])
