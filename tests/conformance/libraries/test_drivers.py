"""`sample_adapted`, on each library's own driver."""

import numpy as np
import pytest

from hmc_conformance import check
from hmc_conformance.problem_file import build_problem
from hmc_conformance.samplers.loading import load_object, shipped

VARIANCES, WARMUP, DRAWS = [9, 1, 0.25], 150, 150
TARGET = {"name": "gaussian", "mean": [1, 0, -1], "covariance": VARIANCES}
# The drivers must ignore these settings, with which no chain would move.
PROBLEM = build_problem({"target": TARGET, "step_size": 1e9, "num_steps": 1}, "three scales")
EVERY = {"lp", "energy", "n_steps", "tree_depth", "diverging", "acceptance_rate", "step_size"}
REPORTED = {"numpyro": EVERY - {"tree_depth"}, "mici": EVERY - {"lp"}, "pyro": {"diverging"}}


def driven(chosen, num_warmup=WARMUP, seed=0):
    """The draws, their statistics, and each draw's first place in the trace."""
    trace, rng = [], np.random.default_rng(seed)
    draws, statistics = chosen.sample_adapted(
        PROBLEM.handout.restored(trace), num_warmup, DRAWS, rng
    )
    points = np.frombuffer(b"".join(trace[::2])).reshape(-1, 3)
    places = {point.tobytes(): i for i, point in reversed(list(enumerate(points)))}
    return draws, statistics, np.array([[places[q.tobytes()] for q in it] for it in draws])


@pytest.mark.every_version
@pytest.mark.parametrize("name", shipped())
def test_a_driver_gives_traced_chains_and_their_statistics(adapter, name):
    chosen = load_object(adapter(name)).adapter_for(None, None)
    draws, statistics, places = driven(chosen)
    assert draws.shape[1:] == (DRAWS, 3)
    np.testing.assert_allclose(np.log(draws.var(axis=(0, 1))), np.log(VARIANCES), atol=0.7)
    assert (np.diff(places.ravel()) >= 0).all()  # one chain after another
    assert EVERY & {*statistics} == REPORTED.get(name, EVERY)
    assert all(values.shape == draws.shape[:2] for values in statistics.values())
    if "lp" in statistics:
        np.testing.assert_allclose(statistics["lp"], -PROBLEM.potential(draws), atol=1e-12)
    if "n_steps" in statistics:
        assert len(np.unique(statistics["n_steps"])) > 1  # a tree, and not a fixed path
    if "tree_depth" in statistics:  # the doublings that were tried, or those that were kept
        abandoned = np.ceil(np.log2(statistics["n_steps"] + 1)) - statistics["tree_depth"]
        assert {0} <= {*abandoned.ravel()} <= {0, 1}
    np.testing.assert_array_equal(driven(chosen)[0], draws)
    assert not np.array_equal(driven(chosen, seed=1)[0], draws)


@pytest.mark.parametrize("name", shipped())
def test_a_driver_runs_with_no_warm_up(adapter, name):
    draws, _, _ = driven(load_object(adapter(name)).adapter_for(None, None), num_warmup=0)
    assert draws.shape[1:] == (DRAWS, 3)
    assert len(np.unique(draws[0], axis=0)) > 1


@pytest.mark.parametrize("name", sorted({*shipped()} - {"nutpie"}))
def test_under_the_claim_hmc_a_driver_runs_static_hmc(adapter, name):
    chosen = load_object(adapter(name)).adapter_for("hmc", None)
    draws, statistics, _ = driven(chosen)
    assert chosen.adapted["claim"] == "hmc"
    assert "tree_depth" not in statistics
    assert len(np.unique(draws[0], axis=0)) > DRAWS / 4


@pytest.mark.parametrize("name", ["cmdstan", "nutpie"])
def test_a_default_run_is_audited_with_its_statistics(adapter, name):
    report = check(adapter(name), adapted=True, budget=700)
    assert (report.verdict, report["statistics"].status) == ("conforms", "pass")
    assert min(chain.audited for chain in report.warmed) > 200
    assert any("leaves the mass at the identity" in it for it in report.notes) == (name != "nutpie")


def test_pymc_reports_a_step_that_it_does_not_use_and_is_otherwise_right(adapter):
    report = check(adapter("pymc"), adapted=True, budget=700)
    assert [each.obligation for each in report.checks if each.status == "fail"] == ["statistics"]
    assert report["statistics"].summary.startswith("`step_size` is not the step size in use")
    assert report["statistics"].summary.count(" is not ") == 1
    assert min(chain.audited for chain in report.warmed) > 200
    assert any("leaves the mass at the identity" in note for note in report.notes)


def test_the_acceptance_of_pymcs_static_hmc_is_read(adapter):
    _, statistics, _ = driven(load_object(adapter("pymc")).adapter_for("hmc", None))
    expected = np.minimum(1, np.exp(-statistics["energy_error"]))
    np.testing.assert_allclose(statistics["acceptance_rate"], expected)
    summary = check("pymc", adapted=True, claim="hmc", budget=700)["statistics"].summary
    assert "`energy` is the energy of the proposal." in summary
    assert "`acceptance_rate`" not in summary


def test_a_panic_at_no_warm_up_is_a_refusal(adapter, monkeypatch):
    nutpie = load_object(adapter("nutpie"))
    monkeypatch.setattr(nutpie, "NO_WARMUP", {"tune": 0})
    report = check(nutpie, budget=1300)
    assert report.verdict == "conforms"
    assert report.notes[0].startswith("A warm-up of 0 was refused")


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("blackjax", "max_num_doublings"),
        ("cmdstan", "max_depth"),
        ("mici", "max_tree_depth"),
        ("nutpie", "maxdepth"),
        ("pymc", "max_treedepth"),
        ("pyro", "max_tree_depth"),
    ],
)
def test_an_option_reaches_the_library(adapter, name, option):
    report = check(adapter(name), adapted=True, budget=200, driver_options={option: 2})
    assert report.kernel.max_tree_depth == 2, report
