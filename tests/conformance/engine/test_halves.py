"""Selection that is wrong only at some levels of a tree."""

import numpy as np
import pytest

from hmc_conformance import check
from hmc_conformance.catalogue.nuts import NUTS
from hmc_conformance.checks.chains import selection
from hmc_conformance.checks.chains.halves import against_halves, choices

DEPTH = 4


@pytest.mark.parametrize("origin", [0, 6, 10])
def test_each_e_value_has_mean_one_over_the_points_that_could_be_drawn(origin):
    slots = np.arange(2**DEPTH)
    step = (slots - origin)[None]
    doubling = np.frexp(slots ^ origin)[1][None]
    weights = np.exp(np.random.default_rng(origin).standard_normal(step.shape) * (step != 0))
    with np.errstate(all="ignore"):
        odds = np.concatenate(
            [each(weights, doubling, DEPTH) for each in (selection._multinomial, selection._slice)]
        )
        e_values = []
        for drawn in slots[:, None]:
            made = choices(
                step, doubling, np.ones(1, bool), drawn, weights, odds, np.full(1, 1e-12)
            )
            e_values.append(np.concatenate([*against_halves([made]).values()])[..., 0])
    assert np.einsum("das,sd->as", e_values, odds[:, 0]).max() == pytest.approx(1)
    # Under a uniform draw every point has a chance, so no alternative loses any mass.
    assert odds[0, 0] @ np.array(e_values)[..., 0] == pytest.approx(1)
    assert np.mean(e_values, axis=0).max(axis=0).min() > 1.1


class KnowsItsLevel(NUTS):
    def build(self, edge, depth):
        outer = getattr(self, "level_in_tree", None)
        self.level_in_tree = depth
        tree = super().build(edge, depth)
        self.level_in_tree = outer
        return tree


class CoinInDeepSubtrees(KnowsItsLevel):
    def subtree_pick(self, old, new):
        if self.level_in_tree < 4:
            return super().subtree_pick(old, new)
        return new.pick if self.rng.random() < 0.5 else old.pick


class FavoursNewInDeepSubtrees(KnowsItsLevel):
    def subtree_pick(self, old, new):
        return super().subtree_pick(old, new) if self.level_in_tree < 4 else self.pick(old, new)


class AlwaysMovesAtTheLimit(NUTS):
    def direction(self, depth):
        self.at_limit = depth + 1 == self.max_depth
        return super().direction(depth)

    def pick(self, old, new):
        return new.pick if self.at_limit else super().pick(old, new)


class CoinWhereItStops(NUTS):
    def pick(self, old, new):
        if self.stops(old, new):
            return new.pick if self.rng.random() < 0.5 else old.pick
        return super().pick(old, new)


class AlwaysMovesAtALowLimit(AlwaysMovesAtTheLimit):
    max_depth = 5


@pytest.mark.parametrize(
    "adapter",
    [
        CoinInDeepSubtrees,
        FavoursNewInDeepSubtrees,
        AlwaysMovesAtTheLimit,
        AlwaysMovesAtALowLimit,
        CoinWhereItStops,
    ],
)
def test_a_wrong_choice_at_only_some_levels_fails_on_the_standard_problems(adapter):
    assert check(adapter, fail_fast=True)["selection"].status == "fail"
