"""What a report says of a run is true of it."""

import shlex

import numpy as np
import pytest

from hmc_conformance import Problem, catalogue, check
from hmc_conformance.catalogue.nuts import NUTS
from hmc_conformance.run.rerun import rerun_command
from hmc_conformance.settings import Settings
from hmc_reference import Functions, Gaussian

NORMAL = Gaussian(np.zeros(5))
DRAWS_ALONE = Functions(5, lambda q: q @ q / 2, lambda q: q)


@pytest.mark.parametrize("target", [NORMAL, DRAWS_ALONE])
@pytest.mark.parametrize(
    ("scale", "shift", "words", "size"),
    [
        (1.1**0.5, 0, "the variance is too large", 0.1),
        (0.8**0.5, 0, "the variance is too small", -0.2),
        (1, -0.2 * np.eye(5)[3], "coordinate 3, in standard deviations, is too small", -0.2),
    ],
)
def test_a_bias_is_given_with_its_direction_size_and_step(target, scale, shift, words, size):
    def sample(problem, start, num_draws, rng):
        return shift + scale * rng.standard_normal((num_draws, 5))

    problems = [Problem(target, 0.7, draw=NORMAL.draw)]
    report = check(sample, problems=problems, claim="invariant", false_alarm=1e-30, fail_fast=True)
    finding = report["stationarity"].findings[0]
    assert words in finding.summary
    assert f"at step size {finding.witness['step size']:.3g}" in finding.summary
    assert [*finding.witness.values()][-1] == pytest.approx(size, rel=0.5)


def test_a_trace_that_was_mostly_unread_gives_no_pass():
    class MakesTrialPaths(catalogue.Plain):
        def transition(self, last):
            if self.problem.dimension > 1:
                self.leapfrog(self.refresh(last), self.step_size, 2)
            return super().transition(last)

    finding = check(MakesTrialPaths, budget=3000)["acceptance"]
    assert finding.status == "skip"
    assert "transitions could be read" in finding.summary


def test_an_unknown_u_turn_test_is_not_called_a_varying_depth_limit():
    class AlsoStopsWhenFast(NUTS):
        def stops(self, old, new):
            return super().stops(old, new) or abs(new.outer.p[0]) > 1.5

        def subtree_stops(self, edge, old, new):
            return super().stops(old, new)

    summary = check(AlsoStopsWhenFast, only="tree", fail_fast=True)["tree"].summary
    assert "No known U-turn test" in summary
    assert "limit" not in summary


def test_divergences_after_warm_up_are_shown():
    report = check(catalogue.WindowedHMC)
    count = sum(chain.divergences or 0 for chain in report.warmed)
    assert count > 0
    assert f"After warm-up, {count} of the audited transitions diverged" in str(report)
    assert "divergences in all chains" in " ".join(str(report).split())


def test_a_rerun_undoes_what_the_project_sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = Settings(claim="hmc", mass="dense", budget=9, adapted=False)
    plain = shlex.split(rerun_command(["a.py"], settings))
    assert plain[2:] == ["a.py", "--seed", "0", "--budget", "9", "--claim", "hmc"]
    table = '[tool.hmc-conformance]\nmass = "identity"\nfail-fast = true\ntrace = false'
    (tmp_path / "pyproject.toml").write_text(table)
    extra = shlex.split(rerun_command(["a.py"], settings))[len(plain) :]
    assert extra == ["--mass", "dense", "--no-fail-fast", "--trace"]
