"""Causes for faults that are not in the catalogue, and for trees."""

import ast
from pathlib import Path

import numpy as np
import pytest

from hmc_conformance import Problem, balance, check, checks
from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.catalogue.hooks import with_hooks
from hmc_conformance.catalogue.nuts import NUTS
from hmc_conformance.catalogue.nuts_variants import NutsHalvedEnds, NutsSlice
from hmc_conformance.catalogue.plain import HMC
from hmc_conformance.catalogue.variants import PersistentMomentum
from hmc_conformance.causes import CAUSES
from hmc_conformance.diagnosis.hypotheses import HYPOTHESES
from hmc_conformance.diagnosis.kernel import REFERENCE
from hmc_reference import Gaussian

MASS = np.array([[3, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 0.4]])
SPREAD = np.linalg.inv(np.linalg.cholesky(MASS)).T * [1, 2.5, 3]


def problem(scale=1, step_size=1.6, steps=4):
    return Problem(
        Gaussian([0, 0, 0], scale**2 * SPREAD @ SPREAD.T), step_size * scale, steps, MASS
    )


def causes(adapter, budget=1500, **settings):
    report = check(adapter, **{"problems": [problem()], "budget": budget} | settings)
    assert report.exit_code == 1
    return {cause.id: cause.text for cause in report.causes}


def test_every_cause_is_a_row_of_the_table_or_the_hint_of_a_check():
    sources = [
        path
        for package in (checks, balance)
        for path in Path(package.__file__).parent.rglob("*.py")
    ]
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in sources]
    nodes = (node for tree in trees for node in ast.walk(tree))
    hinted = {node.value for node in nodes if isinstance(node, ast.Constant)} & set(CAUSES)
    # The runner's own measurement, that an error fades, gives `start-up`.
    assert set(CAUSES) - hinted - {row.cause for row in HYPOTHESES} == {"start-up"}


def test_each_row_has_a_described_cause_and_changes_the_kernel():
    for row in HYPOTHESES:
        assert row.named("2").text.startswith(CAUSES[row.cause])
        assert row.kernel(REFERENCE, 2) != REFERENCE
        assert ("{}" in row.text) == row.is_fitted


class KineticWithMass(HMC):
    def energy(self, point):
        return point.potential + point.p @ self.problem.mass @ point.p / 2


@pytest.mark.parametrize("adapter", [KineticWithMass, with_hooks(KineticWithMass)])
def test_one_fault_has_one_cause_whatever_shows_it(adapter):
    assert list(causes(adapter)) == ["mass-inverted"]


class SingleGradient(HMC):
    def gradient(self, q):
        return super().gradient(q).astype(np.float32).astype(float)


@pytest.mark.parametrize("adapter", [SingleGradient, with_hooks(SingleGradient)])
def test_a_float32_gradient_in_a_float64_sampler_is_named(adapter):
    assert list(causes(adapter)) == ["float32"]


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("name", ["Damped", "StaleGradient", "KineticNotHalved", "SmallerStep"])
def test_a_cause_does_not_depend_on_the_scale(name, scale):
    (cause,) = causes(ENTRIES[name].adapter, problems=[problem(scale)])
    assert cause == ENTRIES[name].causes[0]


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("base", [HMC, NUTS])
def test_draws_sent_column_by_column_are_named(base, trace):
    class ByColumn(base):
        def sample(self, *arguments):
            draws = super().sample(*arguments)
            return draws.T.reshape(draws.shape)

    assert list(causes(ByColumn, 600, problems=None, trace=trace)) == ["transposed-draws"]


class OlderEndOnly(NutsHalvedEnds):
    def turned(self, momentum_sum, inner, outer):
        return self.velocity(momentum_sum - (inner.p + outer.p) / 2) @ inner.p <= 0


class LastCoordinateOnly(NUTS):
    """No row of the table is this test."""

    def turned(self, momentum_sum, inner, outer):
        return min(momentum_sum[2] * inner.p[2], momentum_sum[2] * outer.p[2]) <= 0


class SquaredWeights(NUTS):
    def weight(self, energy_error):
        return super().weight(2 * energy_error)


class FirstHalfOfSubtrees(NutsSlice):
    def subtree_pick(self, old, new):
        return old.pick if old.weight else new.pick


class MostlyForwards(NUTS):
    def direction(self, depth):
        return 1 if self.rng.random() < 0.85 else -1


class Shallow(ENTRIES["NutsLastPointAtLimit"].adapter):
    max_depth = 2


@pytest.mark.parametrize(
    ("adapter", "cause", "words"),
    [
        (OlderEndOnly, "u-turn-rule", "Only the older end"),
        ("NutsSpanUnoriented", "u-turn-rule", "grows backwards"),
        (SquaredWeights, "tree-weights", "exp(-c ΔH)"),
        (FirstHalfOfSubtrees, "tree-pick", "Inside a subtree"),
        (MostlyForwards, "tree-direction", "the way of the one before"),
        (Shallow, "depth-limit", "the last point"),
        ("NutsAliasedSum", "u-turn-rule", "already holds the new half"),
        ("NutsNoSubtreeTests", "subtree-unchecked", "Only the whole tree"),
        ("NutsPicksFromTurnedSubtree", "subtree-unchecked", "Some draws"),
    ],
)
def test_a_fault_in_a_tree_is_named(adapter, cause, words):
    found = causes(ENTRIES[adapter].adapter if isinstance(adapter, str) else adapter)
    assert list(found) == [cause]
    assert words in found[cause]


class GivesUpEarly(NutsSlice):
    max_energy_error = 0.5


@pytest.mark.parametrize(
    "adapter", [GivesUpEarly, LastCoordinateOnly, ENTRIES["NutsRandomDepth"].adapter]
)
def test_a_valid_tree_that_stops_for_a_reason_of_its_own_gets_no_cause(adapter):
    assert causes(adapter) == {}


class UnitIntervalNoise(HMC):
    def noise(self):
        return self.rng.random(len(self.root))


class HeavyTailedNoise(HMC):
    def noise(self):
        return self.rng.laplace(size=len(self.root)) / np.sqrt(2)


class AutoregressiveMomentum(HMC):
    def first(self, q):
        self.drawn = super().momentum()
        return super().first(q)

    def momentum(self):
        self.drawn = 0.6 * self.drawn + 0.8 * super().momentum()
        return self.drawn


class RefreshWithSharesThatSumToOne(PersistentMomentum):
    fresh = 1 - PersistentMomentum.kept


@pytest.mark.parametrize(
    ("adapter", "cause"),
    [
        (UnitIntervalNoise, "momentum-shape"),
        (HeavyTailedNoise, "momentum-shape"),
        (AutoregressiveMomentum, "momentum-persists"),
        (RefreshWithSharesThatSumToOne, "refresh-scale"),
    ],
)
def test_a_fault_in_the_momentum_is_named(adapter, cause):
    assert list(causes(adapter, 8000, problems=None)) == [cause]


@pytest.mark.parametrize("name", ["HalfDrift", "WrongForce", "Damped"])
def test_a_path_outside_the_family_is_named_and_its_momentum_is_not_blamed(name):
    found = causes(ENTRIES[name].adapter, 2500, problems=None, claim="hmc-family")
    assert list(found) == [ENTRIES[name].causes[0]]
