"""The kernels that are checked by name, as in `blackjax:ghmc`."""

import runpy
from pathlib import Path

import pytest

from hmc_conformance import Problem, check
from hmc_conformance.errors import InputError
from hmc_conformance.samplers.loading import load_object
from hmc_reference import Gaussian

# The survey names them without importing their libraries.
SURVEY = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "survey_runs.py"))
NAMES = [name for name, run in SURVEY["RUNS"].items() if run.section == SURVEY["OTHER"]]
MASSES = {
    "identity": None,
    "diagonal": [0.5, 1, 3],
    "dense": [[0.5, 0.4, 0], [0.4, 1, 0.6], [0, 0.6, 3]],
}


def checked(adapter, name, num_steps=2):
    adapter(name.partition(":")[0])
    chosen = load_object(name).adapter_for(claim=None, dtype=None)
    chosen.sample_batch = None  # which would be a second compile
    problem = Problem(Gaussian([1, 0, -1], [2, 1, 0.5]), 0.7, num_steps, MASSES[chosen.mass])
    report = check(chosen, problems=[problem], budget=600 if chosen.budget else 1500)
    assert report.settings.claim == chosen.claim
    return report


@pytest.mark.parametrize("name", [name for name in NAMES if name not in SURVEY["CONFIRMATIONS"]])
def test_a_named_kernel_meets_its_claim(adapter, name):
    report = checked(adapter, name, num_steps=1 if "implicit" in name else 2)  # those are dear
    assert report.verdict == "conforms", report


@pytest.mark.parametrize("name", ["blackjax:multinomial_hmc", "blackjax:dmhmc"])
def test_a_window_that_runs_only_forward_is_found(adapter, name):
    report = checked(adapter, name, num_steps=2)
    assert report["window"].status == "fail", report
    assert [cause.id for cause in report.causes] == ["one-way-window"]


def test_an_implicit_step_that_does_not_converge_is_found(adapter):
    problem = Problem(Gaussian([0]), 1.8, 2)
    chosen = load_object(f"{adapter('blackjax')}:rmhmc").adapter_for(claim=None, dtype=None)
    chosen.sample_batch = None
    report = check(chosen, problems=[problem], fail_fast=True)
    assert report["detailed-balance"].status == "fail", report


def test_a_name_picks_the_kernel_and_the_user_picks_the_claim(adapter):
    adapter("mici")
    problem = Problem(Gaussian([1, 0, -1]), 0.7, 3)
    report = check("mici:two_stage", problems=[problem], claim="hmc", budget=500)
    assert report.verdict == "differs"
    assert report["leapfrog"].status == "fail"


def test_an_unknown_name_gets_the_list(adapter):
    with pytest.raises(InputError, match="no kernel ghmc: the kernels are hmc, nuts, slice_nuts"):
        check(f"{adapter('mici')}:ghmc")
