import itertools

import mpmath
import numpy as np
import pytest

from hmc_reference import HMC, NUTS, Banana, Gaussian, HalfGaussian, nuts, uturn
from hmc_reference.arithmetic import FRACTIONS

MASS, Q, P = [[2, "0.6"], ["0.6", "0.8"]], ["0.5", -1], [1, "1/3"]


@pytest.mark.parametrize(
    ("rule", "positions", "momenta", "turned"),
    [
        ("momentum-sum", "0,0 0,0", "1,0 0,1", False),
        ("momentum-sum", "0,0 0,0", "1,0 -1,1", True),  # a margin of zero is a turn
        ("momentum-sum", "0,0 0,0", "1,1 1,-1", False),
        ("momentum-sum", "0,0 0,0 0,0", "2,0 -3,0 2,0", False),
        ("trimmed-momentum-sum", "0,0 0,0 0,0", "2,0 -3,0 2,0", True),
        ("trimmed-momentum-sum", "0,0 0,0 0,0", "2,0 -1.5,0 2,0", False),
        ("span-momentum", "1,1 2,2", "2,-1 1,0", False),
        ("span-momentum", "1,1 2,2", "1,0 1,-2", True),
        ("span-velocity", "1,1 2,2", "2,-1 1,0", True),
        ("span-velocity", "1,1 2,2", "-2,1 1,0", False),
        ("momentum-sum", "0,0 0,0 0,0 0,0", "1,0 1,0 -1,0 1,0", False),
        ("momentum-sum-crossed", "0,0 0,0 0,0 0,0", "1,0 1,0 -1,0 1,0", True),
        ("momentum-sum-crossed", "0,0 0,0 0,0 0,0", "1,0 -1,0 1,0 1,0", True),
        ("momentum-sum-crossed", "0,0 0,0 0,0 0,0", "1,0 1,0 1,0 1,0", False),
    ],
)
def test_the_rules_on_blocks_worked_on_paper(rule, positions, momenta, turned):
    system = HMC(Banana(), 1, 1, mass=[1, "1/4"]).system_in(FRACTIONS)
    q, p = (FRACTIONS.array([v.split(",") for v in text.split()]) for text in (positions, momenta))
    assert uturn.RULES[rule](system, list(map(uturn.Point, q, p, strict=False))) == turned


class Weighted:
    def weight(self, i):
        return FRACTIONS.number({0: 4, 1: 2, -2: 1, -1: 5}[i])


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("multinomial-uniform", "1/12 5/12 1/3 1/6"),
        ("multinomial-progressive", "1/6 5/6 0 0"),
        ("slice-uniform", "1/16 19/48 19/48 7/48"),
        ("slice-progressive", "1/8 3/4 0 1/8"),
    ],
)
def test_the_odds_in_one_tree_worked_on_paper(selection, expected):
    tree = range(1), range(1, 2), range(-2, 0)
    odds = nuts.odds(Weighted(), tree, nuts.SELECTIONS[selection])
    assert list(odds.values()) == list(FRACTIONS.array(expected.split()))


@pytest.mark.parametrize("selection", nuts.SELECTIONS)
def test_each_flow_along_an_orbit_has_an_equal_return_to_fifty_digits(selection):
    sampler = NUTS(Banana(), "0.3", MASS, max_depth=4, selection=selection)
    outcomes = {outcome.step: outcome for outcome in sampler.distribution(Q, P)}
    assert len(outcomes) > 8
    for step, there in enumerate(HMC(Banana(), "0.3", 4, MASS).path(Q, P)):
        back = {outcome.step: outcome.probability for outcome in sampler.distribution(*there)}
        with mpmath.workdps(50):
            assert abs(sum(back.values()) - 1) < 1e-48
            if step:
                ratio = mpmath.exp(sampler.energy(Q, P) - sampler.energy(*there))
                assert abs(outcomes[step].probability - ratio * back[-step]) < 1e-45
                assert np.array_equal(outcomes[step].position, there[0])


def test_transitions_have_the_distribution():
    sampler = NUTS(Banana(), "0.4", MASS, digits=None, max_depth=3)
    q, p, grid = [0.5, -1], [1, 0.3], (np.arange(100) + 0.5) / 100
    steps = [
        sampler.transition(q, p, directions, uniform).step
        for directions in itertools.product([1, -1], repeat=3)
        for uniform in grid
    ]
    for step, _, probability in sampler.distribution(q, p):
        assert steps.count(step) / len(steps) == pytest.approx(probability, abs=0.01)


@pytest.mark.parametrize("digits", [None, 30])
@pytest.mark.parametrize("wall", ["inf", "nan", "nan-gradient"])
def test_a_chain_stays_on_its_side_of_a_wall_and_cannot_start_beyond_it(digits, wall):
    sampler = NUTS(HalfGaussian([0], wall=wall), "0.4", digits=digits)
    draws = sampler.chain([-1], 40, np.random.default_rng(0))
    assert (draws < 0).all()
    assert len(set(draws[:, 0])) > 10
    with pytest.raises(ValueError, match="start is not finite"):
        sampler.distribution([1], [1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NUTS(Banana(), 1, rule="stan"), "stopping rule must be one of momentum-sum, "),
        (lambda: NUTS(Banana(), 1, selection="x"), "selection must be one of multinomial-"),
        (lambda: NUTS(Banana(), 1, max_depth=16), "at most 15"),
        (lambda: NUTS(Banana(), 1, max_depth=2).odds(Q, P, [1]), "give 2 directions"),
        (lambda: NUTS(Banana(), 1, max_depth=1).odds(Q, P, [0]), r"each \+1 or -1"),
        (lambda: NUTS(Banana(), 1, digits=None).distribution([[0, 0]], [[1, 1]]), "not a batch"),
        (lambda: NUTS(Gaussian([0]), 1e-4, digits=None).distribution([0], [1]), "too many"),
        (lambda: NUTS(Gaussian([0]), 1, digits=None).distribution([200], [1]), "give `digits`"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
