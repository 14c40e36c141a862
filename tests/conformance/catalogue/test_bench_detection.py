import json
import math
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from hmc_conformance.catalogue import ENTRIES


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "tools")
    return import_module("bench_detection")


@pytest.fixture
def peer(bench):
    return bench.mcunit_baseline


@pytest.mark.parametrize(("n", "shift"), [(5, 0), (5, 9), (40, 0.5), (40, -0.5), (900, 0.2)])
def test_the_smirnov_p_value_is_scipys(peer, n, shift):
    ones, others = np.random.default_rng(0).standard_normal((2, 3, n))
    expected = stats.ks_2samp(ones + shift, others, axis=1).pvalue.min()
    assert peer.smirnov_p_value(ones + shift, others) == pytest.approx(expected, rel=1e-8)


@pytest.fixture
def problems(peer):
    return import_module("mcunit_problems")


@pytest.mark.parametrize("rate", [0.75, 0.4])
@pytest.mark.parametrize(("dimension", "mass"), [(3, "dense"), (12, "diagonal")])
def test_the_tuned_leapfrog_has_the_rate_that_is_asked_for(problems, dimension, mass, rate):
    problem, step_size = problems.tune(
        ENTRIES["Plain"].adapter, problems.gaussian(dimension, mass), rate
    )
    reference, rng = problem.with_step_size(step_size).reference, np.random.default_rng(1)
    q = problem.target.draw(5000, rng)
    p = reference.momentum(rng.standard_normal(q.shape))
    assert reference.accept_probability(q, p).mean() == pytest.approx(rate, abs=0.1)


def test_a_better_integrator_gets_a_larger_step_whatever_its_accept_rule(problems):
    pilots = [problems.pilot(ENTRIES[name]) for name in ("NoAcceptStep", "AccurateButInverted")]
    plain, accurate = (problems.tune(each, problems.gaussian(3, "dense"), 0.75) for each in pilots)
    assert accurate.step_size > 2.5 * plain.step_size


@pytest.mark.parametrize("test", ["Rank", "TwoSample"])
@pytest.mark.parametrize("name", ["Plain", "ReversedLogRatio"])
def test_each_of_the_peers_tests_fails_only_the_biased(peer, problems, test, name):
    tuned = problems.Tuned(problems.gaussian(3, "dense"), 1.4)
    tester = getattr(peer, test)(ENTRIES[name], tuned, np.random.default_rng(0))
    assert peer.best_setting([tester], 4000, 4000).caught == (name != "Plain")


def test_the_rank_test_is_kept_from_kernels_that_are_not_meant_to_be_reversible(peer):
    def names(fault):
        return {test.name for test in peer.tests_for(ENTRIES[fault], np.random.default_rng(0))}

    assert names("NoFlipAtWall") == {"two-sample"}
    assert names("NanAccepted") == {"two-sample", "rank"}


def test_a_fault_of_scale_is_cheapest_in_the_highest_dimension(peer):
    result = peer.transitions_to_fail(ENTRIES["HotMomentum"], cap=2000)
    assert result.caught
    assert "d=200" in result.setting


def test_the_wrapper_counts_every_chain_of_a_batch(bench, problems):
    adapter, rng = bench.Counted(ENTRIES["Batched"].adapter()), np.random.default_rng(0)
    problem = problems.gaussian(3, "dense").handout
    adapter.sample(problem, np.zeros(3), 7, rng)
    adapter.sample_batch(problem, np.zeros((4, 3)), 5, rng)
    assert adapter.transitions == 27


def test_the_mean_owns_up_to_misses_and_lower_bounds(bench, peer):
    rows = [
        bench.Row("a", {"trace": 10, "no_trace": math.inf}, peer.Result(20, True)),
        bench.Row("b", {"trace": 10, "no_trace": 100}, peer.Result(80, False)),
    ]
    assert bench.advantage(rows[:1], "trace").startswith("2.0×")
    assert bench.advantage(rows, "trace").startswith("at least 4.0×")
    assert "1 of 2 it caught; mcunit's method caught 1 of" in bench.advantage(rows, "no_trace")


def test_the_benchmark_prints_caches_and_draws(bench, tmp_path):
    pytest.importorskip("matplotlib")
    cache, plot = tmp_path / "peer.json", tmp_path / "plot.png"
    known = {name: {"transitions": 123_456} for name in ("KineticAtPosition", "MaltWithoutRoot")}
    cache.write_text(json.dumps(known))
    words = ["ReversedLogRatio", *known, "--seeds", "1"]
    result = CliRunner().invoke(bench.main, [*words, f"--peer-cache={cache}", f"--plot={plot}"])
    assert result.exit_code == 0
    assert result.output.count(">123,456") == 3
    assert result.output.count("on the 2 of 2") == 2
    assert "weak claim: at least" in result.output
    assert "hmc-family: at least" in result.output
    assert json.loads(cache.read_text())["ReversedLogRatio"]["caught"]
    assert plot.read_bytes().startswith(b"\x89PNG")
