"""The claim hmc-family: what it reads, what it leaves unread, and what it refutes."""

import math

import numpy as np
import pytest

from hmc_conformance import check
from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.catalogue.jitter import Jittered, TwoStageJittered
from hmc_conformance.catalogue.langevin import Langevin
from hmc_conformance.catalogue.persistence import GHMC, MALT, MaltEndToEnd
from hmc_conformance.catalogue.plain import HMC
from hmc_conformance.catalogue.splittings import FOUR_STAGE, KickFirst, palindrome
from hmc_conformance.catalogue.variants import PersistentMomentum, PersistentUniform
from hmc_conformance.catalogue.windows import ForwardWindow, Window
from hmc_conformance.checks.chains.refresh import against_one_sign
from hmc_conformance.problems.problem import Problem
from hmc_conformance.trace.refreshes import Products, Refreshes
from hmc_reference import Gaussian

FALLS_BACK = "shows no more than `invariant`"


def run(sampler, **settings):
    adapter = ENTRIES[sampler].adapter if isinstance(sampler, str) else sampler
    return check(adapter, **{"claim": "hmc-family", "budget": 600} | settings)


class SinglePrecision(TwoStageJittered):
    def first(self, q):
        return super().first(q.astype(np.float32))

    def drift(self, q, p, size):
        return super().drift(q, p, size).astype(np.float32)

    def momentum(self):
        return super().momentum().astype(np.float32)


class FiveStage(KickFirst, Jittered):
    shares = palindrome(0.083983, 0.253979, 0.682237, -0.032303)


class Friction(PersistentMomentum):
    """The share that is kept differs from one problem and step size to the next."""

    def prepare(self, problem):
        super().prepare(problem)
        self.kept = math.exp(-min(problem.step_size, 1) / 2 - 0.05)
        self.fresh = math.sqrt(1 - self.kept**2)


class WanderingStep(Jittered):
    """The step follows a process of its own, which lasts from one call to the next."""

    level = 0

    def stretch(self, start):
        self.level = 0.9 * self.level + 0.1 * self.rng.standard_normal()
        return math.exp(self.level)


class GivesUp(Jittered):
    """A random length, but a path is left as soon as its energy has risen by 60."""

    def propose(self, start):
        end, size = start, self.step_size * self.rng.uniform(0.5, 1.6)
        for _ in range(1 + self.rng.integers(2 * self.num_steps)):
            end = self.leapfrog(end, size, 1)
            if not self.energy(end) - self.energy(start) < 60:
                break
        return end


class ShorterLangevin(Langevin):
    def prepare(self, problem):
        super().prepare(problem)
        self.step_size *= 0.9


class LongerGHMC(GHMC):
    def prepare(self, problem):
        super().prepare(problem)
        self.step_size *= 1.05


class JitteredGHMC(GHMC):
    def propose(self, start):
        return self.leapfrog(start, self.step_size * self.rng.uniform(0.8, 1.2), 1)


class OneTwoStageStep(KickFirst, Jittered):
    """Its two points would fit two leapfrog steps just as well."""

    def length(self, start):
        return 1


class FrictionByStep(PersistentMomentum, Jittered):
    """The share that is kept follows each path's own step."""

    def refresh(self, last):
        self.share = self.rng.uniform(0.7, 1.3)
        self.kept = math.exp(-self.share / 3)
        self.fresh = math.sqrt(1 - self.kept**2)
        return super().refresh(last)

    def stretch(self, start):
        return self.share


class SometimesFresh(PersistentMomentum):
    """One refresh in five is a full one, so by chance one may follow each rejection."""

    def refresh(self, last):
        self.kept = 0 if self.rng.random() < 0.2 else 0.9
        self.fresh = math.sqrt(1 - self.kept**2)
        return super().refresh(last)


class Sawtooth(Jittered):
    """The step and the length go round fixed cycles, which a bet on adaptation must not mind."""

    def first(self, q):
        self.count = 0
        return super().first(q)

    def stretch(self, start):
        self.count += 1
        return 0.6 + 0.1 * (self.count % 7)

    def length(self, start):
        return 2 + self.count % 3


class StopsAtItsLargestError(Jittered):
    def leapfrog(self, start, size, count):
        end = super().leapfrog(start, size, 2)
        for _ in range(2 * count):
            if not abs(self.energy(end) - self.energy(start)) < 0.5:
                break
            end = super().leapfrog(end, size, 1)
        return end


class MaltWithTiedNoise(MALT):
    """Within a path, the first two coordinates of the noise have one sign."""

    def refresh(self, last):
        self.errors = []
        return super().refresh(last)

    def noise(self):
        z = super().noise()
        if getattr(self, "errors", None) and 2 < len(z) < 20:
            z[1] = np.copysign(z[1], z[0])
        return z


class MaltEndToEndByLength(MaltEndToEnd):
    """The share that is kept differs from one problem to the next, which is no fault."""

    def prepare(self, problem):
        super().prepare(problem)
        self.kept = math.exp(-0.3 / self.num_steps)
        self.fresh = math.sqrt(1 - self.kept**2)


class FallsBackAtWall(Jittered):
    def leapfrog(self, start, size, count):
        for _ in range(count):
            if not math.isfinite(self.energy(end := super().leapfrog(start, size, 1))):
                break
            start = end
        return start


class RetriesAtWall(HMC):
    def transition(self, last):
        for _ in range(5):
            if math.isfinite(self.energy(end := self.propose(start := self.refresh(last)))):
                break
        return end if self.accepts(start, end) else start


class SlowUniformNotRescaled(PersistentUniform, PersistentMomentum):
    def accepts(self, start, end):
        self.level = (self.level + 1.05) % 2 - 1
        return abs(self.level) < self.probability(start, end)


class TwoSteps:
    def prepare(self, problem):
        super().prepare(problem)
        self.num_steps = 2


class ShortWindow(TwoSteps, Window):
    pass


class ShortForwardWindow(TwoSteps, ForwardWindow):
    pass


@pytest.mark.parametrize(
    ("sampler", "words"),
    [
        ("Plain", "Its gradient calls show the leapfrog."),
        ("TwoStage", "a two-stage splitting with b = 0.1932."),
        (
            "FourStage",
            f"b1 = {FOUR_STAGE[0]:.4f}, a1 = {FOUR_STAGE[1]:.4f}, b2 = {FOUR_STAGE[2]:.4f}.",
        ),
        ("TwoStageDriftFirst", "that starts with a drift, with a = 0.2118"),
        ("JitteredStep", "a step jittered by ±15%"),
        ("HaltonLength", "times L steps"),
        ("Barker", "Barker's rule"),
        ("DriftingUniform", "one step in a path; 9"),
        ("PersistentThreeStage", "a = 0.2962; a step jittered by ±20%"),
        ("MALT", "a partial refresh between steps"),
        ("TwoStageWindow", "a draw from a window"),
        ("NutsShallow", "a No-U-Turn tree"),
        (SinglePrecision, "a two-stage splitting with b = 0.21"),
        (ShortWindow, "a draw from a window"),
        (FiveStage, "a five-stage splitting"),
        (Friction, "of the momentum kept"),
        (WanderingStep, "a step from"),
        (GivesUp, "times L steps"),
        (Sawtooth, "a step from"),
        ("ShortOrLong", "of its paths too short to audit"),
    ],
)
def test_a_relative_conforms_and_is_told_what_it_is(sampler, words):
    report = run(sampler)
    assert report.verdict == "conforms"
    assert words in report.summary
    assert report["involution"].status == "pass"


@pytest.mark.parametrize(
    "sampler",
    [
        "Bounces",
        "WithinGibbs",
        "Thinned",
        ShorterLangevin,
        LongerGHMC,
        JitteredGHMC,
        OneTwoStageStep,
        SometimesFresh,
    ],
)
def test_a_valid_sampler_that_cannot_be_read_falls_back(sampler):
    report = run(sampler, budget=1500)
    assert report.verdict == "conforms"
    assert FALLS_BACK in report.summary


@pytest.mark.parametrize(
    ("name", "obligation", "cause"),
    [
        ("KickOffCentre", "splitting", "lopsided-splitting"),
        ("JitterTiedToMomentum", "tuning", "state-dependent-tuning"),
        ("LengthFollowsAcceptance", "tuning", "endless-adaptation"),
        ("StopsAtUTurn", "tuning", "state-dependent-tuning"),
        ("LastKickNotJittered", "acceptance", "half-kick"),
        ("MaltEndToEnd", "acceptance", "wrong-energy"),
        (MaltEndToEndByLength, "acceptance", "wrong-energy"),
        ("MaltLastErrorOnly", "acceptance", "wrong-energy"),
        ("MaltWithoutRoot", "stationarity", "refresh-scale"),
        ("JitteredColdMomentum", "momentum", "momentum-scale"),
        ("DriftingUniformWithoutFlip", "refresh", "momentum-flip"),
        ("RefreshWithoutRoot", "refresh", "refresh-scale"),
        ("NoHastingsTerm", "acceptance", "hastings-term"),
        ("ForwardWindow", "window", "one-way-window"),
        (ShortForwardWindow, "window", "one-way-window"),
        ("WindowWeighsByPotential", "selection", "tree-weights"),
    ],
)
def test_a_fault_of_a_relative_fails_its_obligation_and_is_named(name, obligation, cause):
    report = run(name, budget=4000)
    assert report[obligation].status == "fail"
    assert [each.id for each in report.causes] == [cause]
    assert report.would_meet is None


@pytest.mark.parametrize(
    ("sampler", "obligation"),
    [
        ("StopsAtUTurn", "tuning"),
        (StopsAtItsLargestError, "tuning"),
        ("AdaptsForever", "tuning"),
        (MaltWithTiedNoise, "refresh"),
    ],
)
def test_a_fault_that_the_draws_hardly_show_is_soon_found(sampler, obligation):
    report = run(sampler, budget=20_000, only=obligation, fail_fast=True)
    assert report[obligation].status == "fail"


def test_a_proposal_that_falls_back_at_a_wall_is_not_called_a_window():
    report = run(FallsBackAtWall, budget=1500)
    assert (report.exit_code, report.causes) == (1, [])


def test_a_fault_that_only_the_draws_can_show_is_found():
    assert run(RetriesAtWall, budget=None, fail_fast=True)["stationarity"].status == "fail"


def test_a_drifting_uniform_that_is_not_rescaled_is_found():
    assert run(SlowUniformNotRescaled, budget=None, fail_fast=True).exit_code == 1


@pytest.mark.parametrize(("after_a_stay", "fair"), [(0.9, True), (0, True), (-0.9, False)])
def test_only_a_change_of_sign_is_taken_for_a_wrong_flip(after_a_stay, fair):
    stayed, (k, z) = np.array([False, True]), np.random.default_rng(0).standard_normal((2, 2, 200))
    c = np.where(stayed, after_a_stay, 0.9)[:, None]
    refreshes = Refreshes(c * k + np.sqrt(1 - c**2) * z, k, 0 * k)
    assert (against_one_sign(refreshes.products, stayed).max() < 5) == fair


def test_a_kept_share_that_follows_the_jittered_step_is_not_blamed():
    assert run(FrictionByStep, budget=3000).verdict == "conforms"


def test_a_relative_is_read_on_a_problem_of_ones_own():
    report = run("TwoStageJittered", problems=[Problem(Gaussian([0, 1, 2]), 1.5, 3)])
    assert "a two-stage splitting with b = 0.2118; a step jittered by ±20%" in report.summary


@pytest.mark.parametrize(
    ("name", "claim", "words"),
    [
        ("TwoStage", "hmc", "a two-stage splitting"),
        ("PersistentMomentum", "hmc", "% of the momentum kept"),
        ("NutsJitteredStep", "nuts", "jittered by ±15%; a No-U-Turn tree"),
    ],
)
def test_under_an_exact_claim_a_relative_is_pointed_to_the_family(name, claim, words):
    report = run(name, claim=claim, budget=1000 if claim == "nuts" else 4000)
    assert (report.verdict, report.would_meet) == ("differs", "hmc-family")
    assert words in report.summary


@pytest.mark.parametrize(
    "name",
    ["AdaptsGently", "CautiousWhereSteep", "TunesEveryFifty", "GenerousAccept", "LopsidedKicks"],
)
def test_a_biased_sampler_is_pointed_nowhere(name):
    assert run(name, claim="hmc", budget=4000).would_meet is None


@pytest.mark.parametrize("share", [-0.5, 0, 0.3, 0.999])
def test_no_persistence_is_likelier_than_the_best(share):
    k, z = np.random.default_rng(0).standard_normal((2, 30))
    p = share * k + 0.7 * np.sqrt(1 - share**2) * z
    products = Products(len(p), p @ p, p @ k, k @ k)
    on_a_grid = products.log_likelihood(np.tanh(np.linspace(-8, 8, 100_001))).max()
    assert 0 <= products.best_log_likelihood() - on_a_grid < 1e-5


def test_audited_trees_keep_the_step_at_which_they_turn():
    steps = {each.problem: each.step_size_factor for each in run("NutsPlain").exercised}
    assert steps["wide Gaussian, d=200, diagonal mass"] == 1
