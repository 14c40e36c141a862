"""A verdict on a user's draws, and the settings and the start that they run with."""

import numpy as np
import pytest

from hmc_conformance import Problem, Report, check
from hmc_conformance.catalogue import WindowedHMC
from hmc_conformance.errors import InputError
from hmc_conformance.render import html
from hmc_reference import Functions


def modes(distance):
    def potential(q):
        return q @ q / 2 - np.logaddexp(distance * q[0], -distance * q[0])

    def gradient(q):
        return q - distance * np.tanh(distance * q[0]) * np.eye(2)[0]

    return Problem(Functions(2, potential, gradient))


class FromBothSides(WindowedHMC):
    chains = 2
    side = 1

    def start(self):
        self.side *= -1
        return np.array([8.0 * self.side, 0])

    def transition(self, last):
        self.num_steps = int(self.rng.integers(1, 5))
        return super().transition(last)


def test_chains_in_different_modes_are_no_pass():
    report = check(FromBothSides, problems=[modes(12)], budget=2000)
    assert (report.verdict, report.exit_code) == ("inconclusive", 2)
    assert report.summary.startswith("The sampler is right, but these draws cannot be trusted")
    assert "for q" in report["convergence"].summary
    assert report.convergence[0].r_hat > 1.5


def test_chains_that_mix_conform_and_an_inferred_pass_has_no_tick():
    report = check(FromBothSides, problems=[modes(0.5)], budget=2000)
    assert (report.verdict, report["convergence"].status) == ("conforms", "pass")
    page = html.render(report)
    assert "∴ stationarity" in page
    assert "✓ convergence" in page
    assert "bulk ESS" in page


def test_options_and_the_initial_point_reach_the_driver():
    seen = []

    def sample_adapted(problem, num_warmup, num_draws, rng, target=0.8):
        seen.append((target, problem.initial_point.tolist()))
        return WindowedHMC().sample_adapted(problem, num_warmup, num_draws, rng)

    problem = Problem(modes(0).target, start=[3, 4])
    check(sample_adapted, problems=[problem], budget=1100, driver_options={"target": 0.9})
    assert seen == [(0.9, [3, 4])]
    with pytest.raises(InputError, match="does not take depth"):
        check(sample_adapted, driver_options={"depth": 3})


def test_the_command_reads_an_options_value_as_json_or_text(tmp_path, command):
    adapter = tmp_path / "driver.py"
    adapter.write_text("def sample_adapted(*given, **options):\n    raise SystemExit")
    options = [f"--driver-option={each}" for each in ("a=0.9", "b=False", "c=dense")]
    command("check", adapter, *options, "--json", tmp_path / "r.json")
    report = Report.model_validate_json((tmp_path / "r.json").read_text())
    assert report.settings.driver_options == {"a": 0.9, "b": False, "c": "dense"}
