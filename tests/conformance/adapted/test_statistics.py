"""Reported statistics: which are false, which are true, and what a pass says it left free."""

import numpy as np
import pytest

from hmc_conformance import check
from hmc_conformance.catalogue import (
    GradientMassJittered,
    OneWindowHalton,
    TunesStepOnly,
    WindowedHMC,
    WindowedNuts,
)


def judged(driver, change, budget=700):
    """The check of a driver whose statistics are updated with what `change` makes of them."""

    class Changed(driver):
        def sample_adapted(self, *arguments):
            draws, reported = super().sample_adapted(*arguments)
            reported = {name: np.array(values, float) for name, values in reported.items()}
            return draws, reported | change(reported)

    return check(Changed, budget=budget, fail_fast=True)["statistics"]


def accused(result):
    assert result.status == "fail"
    return [part.rpartition("`")[2] for part in result.summary.split("` is not ")[:-1]]


@pytest.mark.parametrize(
    "name",
    ["lp", "energy", "n_steps", "tree_depth", "diverging", "acceptance_rate", "step_size"],
)
@pytest.mark.parametrize(("every", "filler"), [(2, np.nan), (1, np.nan), (1, np.inf)])
def test_what_is_not_finite_is_a_mismatch(name, every, filler):
    def spoil(reported):
        reported[name][:, ::every] = filler
        return {}

    assert accused(judged(WindowedNuts, spoil)) == [name]


@pytest.mark.parametrize("driver", [WindowedHMC, OneWindowHalton, GradientMassJittered])
@pytest.mark.parametrize("factor", [1000, 1 / 1000, 0, -1])
def test_a_step_that_no_usual_mass_explains_is_false(driver, factor):
    result = judged(driver, lambda true: {"step_size": factor * true["step_size"]})
    assert accused(result) == ["step_size"]


@pytest.mark.parametrize(
    ("driver", "false", "blamed"),
    [
        (TunesStepOnly, "step_size", "step_size"),
        (TunesStepOnly, "step_size_bar", "step_size_bar"),
        (WindowedNuts, "step_size", "step_size / step_size_bar"),
        (WindowedNuts, "step_size_bar", "step_size / step_size_bar"),
    ],
)
def test_one_true_step_does_not_excuse_the_other(driver, false, blamed):
    def change(true):
        return {"step_size_bar": true["step_size"]} | {false: 1.5 * true["step_size"]}

    assert accused(judged(driver, change)) == [blamed]


def test_the_chains_share_the_constant_in_lp():
    class TwoChains(WindowedHMC):
        chains = 2

    assert judged(TwoChains, lambda true: {"lp": true["lp"] + 7}).status == "pass"
    assert accused(judged(TwoChains, lambda true: {"lp": true["lp"] + [[0], [7]]})) == ["lp"]


class NormalisedMass(WindowedHMC):
    """As in ChEES, the largest entry of M⁻¹ is 1, so the step carries the target's scale."""

    def estimate(self, window):
        variances = super().estimate(window)
        return variances / variances.max()


class ScalarMass(WindowedHMC):
    def estimate(self, window):
        variances = super().estimate(window)
        return np.eye(len(variances)) * np.median(np.diag(variances))


@pytest.mark.parametrize("driver", [NormalisedMass, ScalarMass, OneWindowHalton])
def test_true_steps_pass_under_any_usual_mass(driver):
    def with_average(true):
        average = np.median(true["step_size"], axis=1, keepdims=True)
        return {"step_size_bar": np.broadcast_to(average, true["step_size"].shape)}

    assert judged(driver, with_average, budget=None).status == "pass"


def test_a_pass_says_what_it_leaves_free():
    summary = judged(WindowedHMC, lambda true: {"tree_depth": true["n_steps"]}).summary
    assert "`lp` and `energy` are checked only up to a constant." in summary
    assert "`step_size` is checked only to within about 100 times" in summary
    assert "Not checked: `tree_depth`." in summary
    assert "`step_size` is checked only" not in judged(TunesStepOnly, lambda true: {}).summary
