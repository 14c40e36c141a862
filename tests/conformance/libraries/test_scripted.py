"""The balance of single moves, through the libraries and the JAX bridge."""

import inspect

import numpy as np
import pytest

from hmc_conformance import Problem, check, replay
from hmc_conformance.samplers.loading import load_object
from hmc_reference import Gaussian

PROBLEM = Problem(Gaussian([1, 0], [2, 0.5]), 0.7, 2)


def run(sampler, budget=900):
    report = check(sampler, problems=[PROBLEM], claim="reversible", budget=budget, fail_fast=True)
    findings = report["detailed-balance"].findings
    return report, next((finding for finding in findings if finding.method == "scripted"), None)


def shipped(adapter, name):
    adapter(name.partition(":")[0])
    return load_object(name).adapter_for(claim=None, dtype=None).sample


@pytest.mark.parametrize(
    "name",
    [
        "mici:three_stage",
        "mici:implicit_leapfrog",
        "pymc:jittered_hmc",
        "blackjax:adjusted_mclmc",
        "numpyro:hmc",
    ],
)
def test_a_librarys_moves_balance(adapter, name):
    assert run(shipped(adapter, name))[1].status == "pass"


def test_a_librarys_imbalance_is_invalid_and_names_its_line(adapter):
    sample = shipped(adapter, "blackjax:multinomial_hmc")
    report, finding = run(sample, budget=3000)
    assert (report.verdict, finding.status) == ("invalid", "fail")
    assert "proposal.py:" in finding.witness["choices of the move"]
    ends = [finding.witness["to"], finding.witness["from"]]
    np.testing.assert_allclose(replay(sample, report, problems=[PROBLEM]), ends, atol=1e-5)


def random_walk(accepts, keys="split"):
    jax = pytest.importorskip("jax")
    from hmc_conformance.bridges.jax import sampler

    def kernel(problem, start):
        def step(q, key):
            first, second = (key, key) if keys == "reused" else jax.random.split(key)
            second = jax.random.key_data(second) if keys == "raw" else second
            y = q + problem.step_size * jax.random.normal(first, q.shape)
            log_ratio = problem.potential(q) - problem.potential(y)
            q = jax.numpy.where(accepts(jax, second, log_ratio), y, q)
            return q, q

        return start, step

    return sampler(kernel)


def by_uniform(jax, key, log_ratio):
    return jax.numpy.log(jax.random.uniform(key)) < log_ratio


def by_exponential(jax, key, log_ratio):
    return jax.random.exponential(key) > -log_ratio


def by_gumbel(jax, key, log_ratio):
    return jax.numpy.exp(-jax.random.gumbel(key)) > -log_ratio


def by_categorical(jax, key, log_ratio):
    return jax.random.categorical(key, jax.numpy.array([0, log_ratio])) == 1


@pytest.mark.parametrize("accepts", [by_uniform, by_exponential, by_gumbel, by_categorical])
def test_each_law_of_jax_is_scripted(accepts):
    assert run(random_walk(accepts))[1].status == "pass"
    tilted = random_walk(lambda jax, key, log_ratio: accepts(jax, key, 1.01 * log_ratio))
    assert run(tilted, budget=9000)[1].status == "fail"


def test_the_witness_has_the_line_of_the_draw():
    _, finding = run(random_walk(lambda *given: by_uniform(*given[:2], given[2] / 2)), budget=9000)
    line = inspect.getsourcelines(by_uniform)[1] + 1
    assert f"test_scripted.py:{line}" in finding.witness["choices of the move"]


def test_a_key_that_is_used_twice_gives_the_same_variates():
    assert run(random_walk(by_uniform, keys="reused"), budget=3000)[1].status == "fail"


def test_variates_from_a_raw_key_are_no_failure():
    report, finding = run(random_walk(by_uniform, keys="raw"), budget=3000)
    assert (report.verdict, finding) == ("conforms", None)
