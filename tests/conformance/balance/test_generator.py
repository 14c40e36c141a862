"""The scripted generator has NumPy's laws, and knows where its uniforms are cut."""

import math

import numpy as np
import pytest
from scipy import stats

from hmc_conformance.balance.generator import ScriptedGenerator
from hmc_conformance.balance.script import Script, Variates


def scripted(seed=0, plain=False):
    script = Script(Variates.drawn(np.random.default_rng(seed)), plain)
    return ScriptedGenerator(script, seed), script


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("normal", (1, 2)),
        ("lognormal", (1, 2)),
        ("logistic", (1, 2)),
        ("laplace", (1, 2)),
        ("gumbel", (1, 2)),
        ("standard_t", (3,)),
        ("standard_cauchy", ()),
        ("gamma", (2, 3)),
        ("chisquare", (3,)),
        ("uniform", (-1, 2)),
        ("exponential", (2,)),
        ("integers", (2, 6)),
        ("choice", ([3, 5, 9],)),
        ("binomial", (1, 0.2)),
    ],
)
def test_each_law_is_numpys(method, arguments, plain):
    generator, _ = scripted(plain=plain)
    ours = np.array(getattr(generator, method)(*arguments, size=500), dtype=float)
    theirs = getattr(np.random.default_rng(1), method)(*arguments, size=5000)
    assert generator.retire()
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-6


@pytest.mark.parametrize(
    "decision",
    [
        lambda rng: rng.random() < 0.3,
        lambda rng: np.float64(0.3) >= rng.uniform(),
        lambda rng: np.log(rng.random(2))[1] + 1 < math.log(0.3) + 1,
        lambda rng: 1 - rng.random() / 2 > 0.85,
        lambda rng: rng.exponential(2) > -2 * math.log(0.3),
        lambda rng: rng.binomial(1, 0.3),
        lambda rng: rng.choice(2, p=[0.3, 0.7]) == 0,
    ],
)
def test_a_decision_is_recorded_with_its_threshold_and_its_line(decision):
    for seed in range(6):
        generator, script = scripted(seed)
        with np.errstate(all="ignore"):
            outcome = decision(generator)
        [cut] = script.cuts
        assert cut.edges == pytest.approx((0, 0.3, 1))
        assert cut.line == f"test_generator.py:{decision.__code__.co_firstlineno}"
        assert bool(outcome) == (script.variates.uniforms[cut.uniform] < 0.3)


def test_a_law_that_is_not_scripted_is_noticed_and_a_kept_generator_still_works():
    generator, _ = scripted()
    generator.poisson(3)
    assert not generator.retire()
    assert len(generator.standard_normal(1000)) == 1000
