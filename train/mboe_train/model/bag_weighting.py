"""How much each entity counts in a linear model's mean of a bag.

A bag has an entry for each candidate entity of each mention, in the order of the text. With r for the number of
mentions before it, an entry's evidence is

    commonness * link probability ** link_power / (1 + r / lead_mentions) ** 2

An entity's weight is the square root of the summed evidence of its entries, so repeating a name adds less and less.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mboe_core.arrays import Array
from mboe_train.model.bags import EMPTY, Bag


class WeightedBags(NamedTuple):
    """Some bags, as a weight for each of their distinct entities."""

    items: Array  # [entities], the QIDs' numbers, ascending
    weights: Any  # a CSR matrix [bags, entities]
    totals: Array  # [bags, 1], what a bag's weighted sum is divided by to give its shrunk mean
    # These three have an element for each entry of each bag.
    rows: Array
    columns: Array
    evidence: Array

    def attention(self, strength: Array) -> list[Array]:
        """Return, for each bag, each entry's share in the bag's effect on the scores. A bag's shares add up to 1.

        An entity's effect is its weight times its `strength`, the standard deviation of its scores over the labels.
        That is divided among its entries in proportion to their evidence.
        """
        bag_count = len(self.totals)
        if not len(self.rows):
            return [np.empty(0)] * bag_count
        pull = strength[self.columns] * self.evidence / np.maximum(self.weights[self.rows, self.columns], 1e-12)
        shares = pull / np.maximum(np.bincount(self.rows, pull), 1e-12)[self.rows]
        return np.split(shares, np.searchsorted(self.rows, np.arange(1, bag_count)))


class BagWeighting(NamedTuple):
    """The parameters of the module's formula. With the defaults, an entry's evidence is its commonness."""

    # Above 0, a phrase that is seldom a link, and so is often no name at all, counts for less.
    link_power: float = 0
    # An entity's weight is halved after this many mentions. Infinity treats the whole text alike.
    lead_mentions: float = np.inf
    # A bag's mean is shrunk towards the average entity, which gets this weight as a pseudo-count. So a bag with few
    # entities (from a short text or a small wiki) has little effect, and a long document's bag has its full effect.
    prior: float = 0

    def of(self, bags: Sequence[Bag]) -> WeightedBags:
        """Weigh the entities of some bags."""
        sizes = np.array([len(bag.items) for bag in bags], np.int64)
        rows = np.repeat(np.arange(len(bags)), sizes)
        # The empty bag gives `np.concatenate` an array even if there are no bags.
        items, columns = np.unique(np.concatenate([bag.items for bag in (EMPTY, *bags)]), return_inverse=True)
        commonness = np.concatenate([bag.commonness for bag in (EMPTY, *bags)])
        link_probability = np.concatenate([bag.link_probability for bag in (EMPTY, *bags)])

        # The commonness of a mention's candidates adds up to about 1, so its running sum counts mentions.
        running_sum = np.append(0, np.cumsum(commonness, dtype=np.float64))
        first_entries = sizes.cumsum() - sizes
        earlier_mentions = running_sum[:-1] - running_sum[first_entries][rows]
        evidence = commonness * link_probability**self.link_power / (1 + earlier_mentions / self.lead_mentions) ** 2
        evidence = evidence.astype(np.float32)
        weights = sparse.csr_array((evidence, (rows, columns)), (len(bags), len(items))).sqrt()
        return WeightedBags(items, weights, weights.sum(1)[:, None] + self.prior, rows, columns, evidence)


# Training takes whichever of these predicts its labels best. The start of a text matters most in an encyclopaedia's
# articles, for example, and no more than the rest in a talk. The values were chosen on the development sets of the
# news, of Vital and of SIB-200.
WEIGHTINGS = (
    BagWeighting(link_power=0.3, lead_mentions=np.inf, prior=2),
    BagWeighting(link_power=0.3, lead_mentions=10, prior=1),
    BagWeighting(link_power=0.3, lead_mentions=3, prior=1),
)
