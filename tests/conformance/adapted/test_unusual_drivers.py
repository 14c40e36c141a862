"""Drivers that are correct, and are awkward to read or to call. None may be accused."""

import numpy as np
import pytest

from hmc_conformance import Problem, catalogue, check
from hmc_conformance.catalogue import OneWindowHalton, WindowedHMC, WindowedNuts
from hmc_conformance.errors import InputError
from hmc_conformance.experiments import driver
from hmc_reference import Gaussian


def calling(adapter, change=lambda draws, statistics: (draws, statistics)):
    """A bare function, which declares nothing."""

    def sample_adapted(problem, num_warmup, num_draws, rng):
        return change(*adapter().sample_adapted(problem, num_warmup, num_draws, rng))

    return sample_adapted


class OwnGradient(WindowedHMC):
    def gradient(self, q):
        return self.problem._problem.gradient(q)


class Vectorised:
    claim, mass = "hmc", "identity"

    def sample_adapted(self, problem, num_warmup, num_draws, rng):
        q, draws = rng.standard_normal((4, problem.dimension)), []
        for _ in range(num_warmup + num_draws):
            new, p = q, rng.standard_normal(q.shape)
            level = problem.potential(q) + (p**2).sum(axis=1) / 2 + rng.exponential(size=4)
            for _ in range(3):
                p = p - 0.05 * problem.gradient(new)
                new = new + 0.1 * p
                p = p - 0.05 * problem.gradient(new)
            accepted = problem.potential(new) + (p**2).sum(axis=1) / 2 < level
            draws.append(q := np.where(accepted[:, None], new, q))
        return np.stack(draws[num_warmup:], axis=1)


class Thins(WindowedHMC):
    def draw(self, point):
        return self.transition(self.transition(point))


class TwoStages(WindowedHMC):
    def step(self, q, p, gradient, size):
        for kick in (0.2, 0.6):
            p = p - kick * size * gradient
            gradient = self.gradient(q := self.drift(q, p, size / 2))
        return q, p - 0.2 * size * gradient, gradient


class DriftsFirst(WindowedHMC):
    def step(self, q, p, gradient, size):
        p = p - size * self.gradient(q := self.drift(q, p, size / 2))
        return self.drift(q, p, size / 2), p, gradient


class OneStep(WindowedHMC):
    num_steps = 1


@pytest.mark.parametrize(
    ("adapter", "options", "advice"),
    [
        (OwnGradient, {}, "Take every gradient from there"),
        (Vectorised, {}, "Run them one after another"),
        (Thins, {}, "one leapfrog path for each draw"),
        (TwoStages, {}, 'Try `claim = "hmc-family"`'),
        (DriftsFirst, {}, "its draws are not among the points"),
        (OneStep, {}, "paths of one step"),
        (calling(WindowedHMC), {}, 'Declare `claim = "hmc"`'),
        (WindowedNuts, {"claim": "hmc"}, 'declare `claim = "nuts"`'),
        (WindowedHMC, {"trace": False}, "Drop --no-trace"),
        (WindowedHMC, {"claim": "invariant"}, "names no kernel"),
    ],
)
def test_a_trace_that_cannot_be_read_is_inconclusive_and_says_what_to_change(
    adapter, options, advice
):
    report = check(adapter, budget=700, **options)
    assert report.verdict == "inconclusive"
    assert advice in report.summary
    assert advice in report["fixed-kernel"].summary
    assert report["independence"].status == "pass"


def test_two_stages_conform_to_the_family():
    assert check(TwoStages, claim="hmc-family", budget=2700).verdict == "conforms"


class WarmsUpAnother(WindowedHMC):
    """As when threads take turns: between its draws, another chain runs with a changing mass."""

    def draw(self, point):
        own = self.inverse_mass
        self.install(own * self.rng.uniform(0.2, 1, len(own)))
        self.transition(self.first(self.start()))
        self.install(own)
        return super().draw(point)


def test_the_paths_of_another_chain_are_not_taken_for_a_change_of_mass():
    assert check(WarmsUpAnother, budget=700).verdict == "inconclusive"


def test_nuts_needs_no_declaration_and_one_chain_needs_no_axis():
    def one_chain(draws, statistics):
        own = {name: values[0] for name, values in statistics.items()}
        return draws[0].astype(np.float32), own | {"energy": None, "note": "anything"}

    report = check(calling(WindowedNuts, one_chain), budget=1000)
    assert (report.verdict, report.settings.claim, report.settings.adapted) == (
        "conforms",
        "nuts",
        True,
    )
    assert report["statistics"].status == "pass"


class Refuses(WindowedHMC):
    least = 100

    def warm_up(self, point, length):
        if length < self.least:
            raise ValueError("too short")
        return super().warm_up(point, length)


def test_a_short_warm_up_may_be_refused_and_a_full_one_may_not():
    report = check(Refuses, budget=5500)
    assert report.verdict == "conforms"
    assert [note.partition(" was refused")[0] for note in report.notes] == [
        "A warm-up of 20",
        "A warm-up of 0",
    ]
    report = check(type("RefusesAll", (Refuses,), {"least": 2000}))
    assert (report.verdict, report.error.cause) == (
        "error",
        "sample_adapted raised ValueError: too short",
    )


class StuckUnlessWarm(WindowedHMC):
    def warm_up(self, point, length):
        point = super().warm_up(point, length)
        self.step_size *= 1000 if length < 100 else 1
        return point


def test_a_short_warm_up_may_leave_the_chain_stuck():
    report = check(StuckUnlessWarm, budget=5500)
    assert report.verdict == "conforms"
    assert {chain.moves for chain in report.warmed if chain.warmup < 100} == {0}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda draws, _: draws[:, 1:], "returned shape (1, 249, 20), not (chains, 250, 20)"),
        (lambda draws, _: None, "returned None"),
        (lambda draws, _: (draws, {"lp": [1, 2]}), "lp has shape (2,), not (1, 250)"),
        (lambda draws, _: (draws, {"energy": "high"}), "energy is not one array of numbers"),
    ],
)
def test_a_result_of_the_wrong_form_is_an_error_that_says_so(change, words):
    report = check(calling(WindowedHMC, change), claim="hmc")
    assert report.verdict == "error"
    assert words in report.error.cause


def test_each_mode_needs_its_function_and_has_its_own_obligations():
    with pytest.raises(InputError, match=r"no function sample_adapted\(problem, num_warmup"):
        check(catalogue.Plain, adapted=True)
    with pytest.raises(InputError, match=r"no function sample\(problem, start"):
        check(WindowedHMC, adapted=False)
    with pytest.raises(InputError, match="warm-up is checked only under --adapted"):
        check(catalogue.Plain, only="warm-up")
    with pytest.raises(InputError, match="no obligation transition under --adapted"):
        check(WindowedHMC, only="transition")


class Remembers(WindowedHMC):
    mass = "dense"

    def finish(self):
        super().finish()
        self.kernels.append(self.step_size**2 * np.diag(self.inverse_mass))


@pytest.mark.parametrize("dimension", [1, 2, 3, 60])
def test_the_kernel_of_an_own_problem_is_found_to_rounding_error(dimension):
    scales = np.geomspace(0.3, 3, dimension)
    covariance = 0.5 ** np.abs(np.subtract.outer(*[range(dimension)] * 2)) * np.outer(
        scales, scales
    )
    sampler = Remembers()
    sampler.kernels = []
    report = check(sampler, problems=[Problem(Gaussian(scales, covariance))], budget=2000)
    assert report["leapfrog"].status == "pass", report
    ((chain,), (kernel,)) = report.warmed, sampler.kernels
    np.testing.assert_allclose(
        chain.step_size**2 * np.array(chain.inverse_mass), kernel, rtol=1e-10
    )
    assert (chain.jitter, chain.steps_per_draw) == (0, 5)
    assert chain.acceptance == pytest.approx(chain.moves / chain.draws, abs=0.04)
    assert chain.warmup_gradients == pytest.approx(5000, rel=0.02)


def test_jitter_is_measured_and_cannot_be_read_in_one_dimension():
    plane, line = (Problem(Gaussian([1] * d, np.geomspace(1, 4, d))) for d in (2, 1))
    report = check(OneWindowHalton, problems=[plane], budget=2000)
    assert report.verdict == "conforms"
    assert report.warmed[0].jitter == pytest.approx(0.4, abs=0.01)
    assert check(OneWindowHalton, problems=[line], budget=2000)["leapfrog"].status == "skip"


def test_only_the_end_of_a_long_trace_is_kept(monkeypatch):
    monkeypatch.setattr(driver, "_TRACE_BYTES", 400_000)
    report = check(WindowedHMC, budget=6000)
    assert report.verdict == "conforms"
    assert {100 < it.audited < 200 for it in report.warmed if it.draws == 1000} == {True}


class LaterChainsStuck(WindowedHMC):
    chains = 2

    def sample_adapted(self, *arguments):
        self.finished = 0
        return super().sample_adapted(*arguments)

    def finish(self):
        super().finish()
        self.finished += 1
        self.step_size *= 1 if self.finished == 1 else 100


class LaterChainsMassless(LaterChainsStuck):
    def estimate(self, window):
        return np.eye(self.problem.dimension) if self.finished else super().estimate(window)

    def finish(self):
        WindowedHMC.finish(self)
        self.finished += 1


@pytest.mark.parametrize(
    ("adapter", "cause"),
    [(LaterChainsStuck, "warm-up-lost"), (LaterChainsMassless, "mass-not-installed")],
)
def test_a_warm_up_that_serves_only_the_first_chain_fails(adapter, cause):
    report = check(adapter, only="warm-up", fail_fast=True)
    assert (report.verdict, [it.id for it in report.causes]) == ("differs", [cause])


def test_a_chain_that_stands_still_on_an_own_problem_is_noted():
    report = check(LaterChainsStuck, problems=[Problem(Gaussian([0, 0]))], budget=2000)
    assert any("1 of 2 chains all but stood still" in note for note in report.notes)


class RetriesInTheFunnel(WindowedHMC):
    def draw(self, point):
        new = self.transition(point)
        stayed = "funnel" in self.problem.name and np.array_equal(new.q, point.q)
        return self.transition(point) if stayed else new


def test_a_fault_that_spoils_only_the_funnels_trace_does_not_conform():
    report = check(RetriesInTheFunnel)
    assert report.verdict == "inconclusive"
    assert "funnel" in report.summary
    assert "must not be tried again" in report.summary


class JittersDownToNothing(WindowedHMC):
    """As Stan does with stepsize_jitter=1."""

    def draw(self, point):
        usual = self.step_size
        self.step_size *= self.rng.uniform(0, 2)
        point, self.step_size = self.transition(point), usual
        return point

    def report(self, point):
        return {}


def test_the_widest_jitter_is_read_even_where_its_paths_overflow():
    report = check(JittersDownToNothing)
    assert report.verdict == "conforms"
    assert not any(chain.unread for chain in report.warmed if chain.warmup == 1000)


def test_one_chain_that_cannot_be_read_keeps_a_driver_from_conforming():
    class LastChainRetries(WindowedHMC):
        chains = 4
        finished = 0

        def finish(self):
            super().finish()
            self.finished += 1

        def draw(self, point):
            new = self.transition(point)
            retries = self.finished % self.chains == 0 and np.array_equal(new.q, point.q)
            return self.transition(point) if retries else new

    assert check(LastChainRetries, budget=700).verdict == "inconclusive"
