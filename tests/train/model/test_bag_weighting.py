import numpy as np
import pytest

from mboe import Classifier
from mboe_train.model.bag_weighting import BagWeighting
from mboe_train.model.bags import EMPTY, Bag
from tests import towns as made


def test_an_entity_weighs_the_root_of_its_evidence_which_fades_along_its_own_text():
    first = Bag(np.array([7, 3, 7]), np.array([0.75, 0.25, 1]), np.array([0.25, 0.25, 1]))
    second = Bag(np.array([3]), np.ones(1), np.ones(1))
    bags = BagWeighting(link_power=0.5, lead_mentions=1, prior=2).of([first, EMPTY, second])
    of_seven = 0.75 * 0.5 + 1 / 2**2
    of_three = 0.25 * 0.5 / 1.75**2
    assert bags.items.tolist() == [3, 7]
    assert bags.weights.toarray() == pytest.approx(np.sqrt([[of_three, of_seven], [0, 0], [1, 0]]))
    assert bags.totals[1:, 0].tolist() == [2, 3]
    assert [shares.sum() for shares in bags.attention(np.ones(2))] == pytest.approx([1, 0, 1])


@pytest.mark.parametrize("position", [0, 7])
def test_the_start_of_a_text_counts_for_more_only_if_that_is_where_the_label_is(towns, encoder, position):
    drawn = np.random.default_rng(0).integers(12, size=(200, 8))
    texts = [" . ".join(made.NAMES["en"][town] for town in row) for row in drawn]
    model = Classifier(towns, recipe="entities", sentence_encoder=encoder).fit(texts, drawn[:, position] % 3)
    assert np.isfinite(BagWeighting(*model._predictor.head.weighting).lead_mentions) == (position == 0)
