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


@pytest.mark.parametrize("mass", ["dense", "diagonal", "identity"])
def test_the_peers_problem_accepts_three_in_four(peer, mass):
    problem, rng = peer.gaussian(mass), np.random.default_rng(0)
    q = problem.target.draw(5000, rng)
    p = problem.reference.momentum(rng.standard_normal(q.shape))
    assert problem.reference.accept_probability(q, p).mean() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("test", ["Rank", "TwoSample"])
@pytest.mark.parametrize("name", ["Plain", "ReversedLogRatio"])
def test_each_of_the_peers_tests_fails_only_the_biased(peer, test, name):
    tester = getattr(peer, test)(ENTRIES[name], peer.gaussian("dense"), np.random.default_rng(0))
    tester.grow(4000)
    assert peer.best_setting([tester], 4000).caught == (name != "Plain")


def test_the_wrapper_counts_every_chain_of_a_batch(bench, peer):
    adapter, rng = bench.Counted(ENTRIES["Batched"].adapter()), np.random.default_rng(0)
    problem = peer.gaussian("dense").handout
    adapter.sample(problem, np.zeros(3), 7, rng)
    adapter.sample_batch(problem, np.zeros((4, 3)), 5, rng)
    assert adapter.transitions == 27


def test_the_mean_owns_up_to_misses_and_lower_bounds(bench, peer):
    rows = [
        bench.Row("a", 10, math.inf, peer.Result(20, True)),
        bench.Row("b", 10, 100, peer.Result(80, False)),
    ]
    assert bench.advantage(rows[:1], "trace").startswith("2.0×")
    assert bench.advantage(rows, "trace").startswith("at least 4.0×")
    assert "on the 1 of 2" in bench.advantage(rows, "no_trace")


def test_the_benchmark_prints_caches_and_draws(bench, tmp_path):
    pytest.importorskip("matplotlib")
    cache, plot = tmp_path / "peer.json", tmp_path / "plot.png"
    cache.write_text(json.dumps({"KineticAtPosition": {"transitions": 123_456}}))
    words = ["ReversedLogRatio", "KineticAtPosition", "--seeds", "1"]
    result = CliRunner().invoke(bench.main, [*words, f"--peer-cache={cache}", f"--plot={plot}"])
    assert result.exit_code == 0
    assert ">123,456" in result.output
    assert result.output.count("on the 2 of 2") == 2
    assert json.loads(cache.read_text())["ReversedLogRatio"]["caught"]
    assert plot.read_bytes().startswith(b"\x89PNG")
