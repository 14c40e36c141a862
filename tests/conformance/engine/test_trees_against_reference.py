"""The vectorised tree code, held against the reference's plain NUTS on the very same orbits."""

import numpy as np
import pytest

from hmc_conformance.catalogue.nuts import NUTS
from hmc_conformance.checks.chains import selection
from hmc_conformance.checks.chains.tree import standing, stops
from hmc_conformance.diagnosis import picks
from hmc_conformance.diagnosis.hypotheses import favouring_new
from hmc_conformance.diagnosis.kernel import REFERENCE
from hmc_conformance.diagnosis.stops import GrownTrees
from hmc_conformance.experiments.chains import RunChains
from hmc_conformance.experiments.session import Session
from hmc_conformance.problems.problem import Problem
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.settings import Settings
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.trees import MEASURES, RULES
from hmc_reference import Gaussian, nuts, uturn

DEPTH = 4
MASS = [[3, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 0.4]]
PROBLEM = Problem(Gaussian([0, 0, 0], [0.4, 4, 30]), 1.1, mass=MASS)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # an empty half is 0/0


class NeverTests(NUTS):
    """Grows every tree to its full size, so that each rule can be asked about all of it."""

    max_depth = DEPTH

    def stops(self, old, new):
        return False


def observed(adapter):
    sampler = Sampler(adapter, Settings(claim="nuts"))
    session, rng = Session(sampler.settings, [PROBLEM], sampler), np.random.default_rng(0)
    record = RunChains("single", 0, 1, 30, 2, trace=True).run(session, rng)
    return Observation.of(record, session, rng)


def orbit_of(observation, transition, rule):
    q = observation.states[:, :-1].reshape(-1, 3)[transition]
    p = PROBLEM.root @ observation.transitions.start_momentum[transition]
    return nuts.LeapfrogOrbit(PROBLEM.reference.system, q, p, rule)


def stopping_by(rule):
    class Stops(NeverTests):
        def stops(self, old, new):
            size = round(old.weight + new.weight)
            points = [old.inner]
            while len(points) < size:
                q, p = points[-1][:2]
                q, p = PROBLEM.reference.integrate(q, self.sign * p)
                points.append(uturn.Point(q, self.sign * p))
            return rule(PROBLEM.reference.system, points[:: self.sign])

        def weight(self, energy_error):
            return 1  # so that a tree's weight is its size

    return Stops


@pytest.mark.parametrize(("index", "name"), list(enumerate(uturn.RULES)))
def test_each_rule_finds_the_turns_that_the_reference_does(index, name):
    assert len(RULES) == len(uturn.RULES)
    observation = observed(NeverTests)
    (trees,) = observation.forest
    found = set()
    for i, directions in enumerate(trees.directions):
        orbit = orbit_of(observation, trees.transition[i], uturn.RULES[name])
        kept = nuts.grow(orbit, directions.tolist())
        old = range(min(it.start for it in kept[:DEPTH]), max(it.stop for it in kept[:DEPTH]))
        went_on = len(kept) < DEPTH or orbit.has_turned(old)
        assert trees.went_on[i, index] == went_on
        if not went_on:
            whole = range(trees.step[i, 0], trees.step[i, -1] + 1)
            assert trees.discarded[:, i, index].tolist() == [len(kept) == DEPTH] * 2
            assert trees.turned[i, index] == (len(kept) == DEPTH or orbit.has_turned(whole))
        found.add(went_on)
    assert found == {False, True}


@pytest.mark.parametrize(("index", "name"), list(enumerate(uturn.RULES)))
def test_trees_that_the_references_rule_stopped_fit_it_and_not_all_the_others(index, name):
    observation = observed(stopping_by(uturn.RULES[name]))
    fitting = standing(stops(observation.forest))
    assert fitting[index]
    assert not fitting.all()
    grown = GrownTrees(observation, observation.forest[-1].depth)
    for other, fits in enumerate(fitting):
        crossed, measure = divmod(other, len(MEASURES))
        assert grown.fits(measure, bool(crossed), REFERENCE).all() == fits


@pytest.mark.parametrize(("index", "name"), list(enumerate(nuts.SELECTIONS)))
def test_each_scheme_gives_the_references_odds(index, name):
    assert len(selection.SCHEMES) == len(nuts.SELECTIONS)
    observation = observed(NeverTests)
    (trees,) = observation.forest
    weights = np.exp(-trees.energy_error)
    odds = [*selection._multinomial(weights, trees.doubling, DEPTH)]
    odds += [*selection._slice(weights, trees.doubling, DEPTH)]
    order = np.lexsort((np.abs(trees.step), trees.doubling))
    jump = [nuts.in_proportion, favouring_new][index % 2]
    (fitted,) = picks.odds(
        REFERENCE, np.take_along_axis(trees.energy_error, order, 1), index > 1, [jump]
    )
    assert np.ptp(weights) > 1
    for i, directions in enumerate(trees.directions):
        orbit = orbit_of(observation, trees.transition[i], lambda system, block: False)
        exact = nuts.odds(orbit, nuts.grow(orbit, directions.tolist()), nuts.SELECTIONS[name])
        expected = np.array([exact[step] for step in trees.step[i]], dtype=float)
        assert odds[index][i] == pytest.approx(expected, abs=1e-9)
        assert fitted[i] == pytest.approx(expected[order[i]], abs=1e-9)
