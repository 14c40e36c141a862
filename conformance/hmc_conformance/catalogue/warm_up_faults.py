"""Drivers whose warm-up, statistics or seeds are wrong, after bugs that libraries have had."""

import math

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.nuts import Tree
from hmc_conformance.catalogue.plain import Array, Point
from hmc_conformance.catalogue.warm_ups import (
    GradientMassJittered,
    Statistics,
    WindowedHMC,
    WindowedNuts,
)


@entry("differs", "endless-adaptation")
class StepNeverFreezes(WindowedNuts):
    """Dual averaging goes on through the draws."""

    def draw(self, point: Point) -> Point:
        self.step_size = self.averaging.update(self.acceptance) if self.averaging.count else 0.1
        return super().draw(point)


@entry("biased", "endless-adaptation")
class StepCreeps(WindowedHMC):
    """After each draw, the step moves by a thousandth of its shortfall in acceptance."""

    acceptance = 0.8

    def draw(self, point: Point) -> Point:
        self.step_size *= math.exp((self.acceptance - self.target) / 1000)
        return super().draw(point)


@entry("biased", "endless-adaptation")
class RetunesEveryHundred(WindowedHMC):
    """After every 100 draws, the step moves by 5% towards its target."""

    def finish(self) -> None:
        super().finish()
        self.rates: list[float] = []

    def draw(self, point: Point) -> Point:
        if len(self.rates) == 100:
            self.step_size *= 1.05 if np.mean(self.rates) > self.target else 0.95
            self.rates = []
        point = super().draw(point)
        self.rates.append(self.acceptance)
        return point


@entry("biased", "mass-keeps-adapting")
class MassNeverFreezes(WindowedNuts):
    """Each draw moves the variances a little."""

    def draw(self, point: Point) -> Point:
        self.window = [*self.window[-20:], point]
        if len(self.window) > 2:
            self.install(0.999 * self.inverse_mass + 0.001 * self.estimate(self.window))
        return super().draw(point)


@entry("differs", "mass-keeps-adapting")
class LastWindowEndsLate(WindowedHMC):
    """One more window of a dense mass closes 150 draws after warm-up."""

    mass = "dense"

    def finish(self) -> None:
        super().finish()
        self.window = []

    def draw(self, point: Point) -> Point:
        self.window.append(point)
        if len(self.window) == 150:
            self.install((self.inverse_mass + self.estimate(self.window)) / 2)
        return super().draw(point)


@entry("differs", "warm-up-lost")
class StepResetToOne(WindowedNuts):
    """The average of the log step is zeroed when warm-up ends, so the step is 1."""

    def finish(self) -> None:
        self.step_size = 1.0


@entry("differs", "warm-up-lost")
class StepResetToDefault(WindowedHMC):
    """The draws use the default step of 0.05, and not the one that was tuned."""

    def finish(self) -> None:
        self.step_size = 0.05


@entry("differs")
class AimsTooLow(WindowedHMC):
    """The target acceptance rate is 0.1."""

    target = 0.1


@entry("differs")
class TwoSidedDivergence(WindowedNuts):
    """A large fall in energy counts as a divergence too, so it crawls towards a distant target."""

    def leaf(self, point: Point) -> Tree | None:
        tree = super().leaf(point)
        if self.errors[-1] < -self.max_energy_error:
            self.errors[-1] = math.inf
            return None
        return tree

    def report(self, point: Point) -> Statistics:
        return {}


@entry("biased")
class SoftplusDraws(WindowedHMC):
    """Each draw is returned through a softplus, as if it were a positive parameter."""

    def report(self, point: Point) -> Statistics:
        return {"q": np.logaddexp(0, point.q)}


@entry("differs", "mass-not-installed")
class MassNeverInstalled(WindowedNuts):
    """The variances are estimated, and the kernel never gets them."""

    def install(self, inverse_mass: Array) -> None:
        super().install(np.eye(len(inverse_mass)))


@entry("differs", "mass-inverted")
class VariancesAsMass(WindowedNuts):
    """The variances are installed as the mass, and not as its inverse."""

    def install(self, inverse_mass: Array) -> None:
        super().install(np.linalg.inv(inverse_mass))


@entry("differs", "mass-misestimated")
class DeviationsAsInverseMass(WindowedNuts):
    """The inverse mass is the standard deviations, and not the variances."""

    def estimate(self, window: list[Point]) -> Array:
        return np.sqrt(super().estimate(window))


@entry("biased", "stale-mass", "momentum-covariance")
class MomentumKeepsOldMass(WindowedNuts):
    """The factor that draws the momentum is cached, and is not updated with the mass."""

    def install(self, inverse_mass: Array) -> None:
        self.inverse_mass = inverse_mass
        self.root = np.eye(len(inverse_mass))


class _Misreports(WindowedNuts):
    def report(self, point: Point) -> Statistics:
        true = super().report(point)
        return true | self.instead(true)

    def instead(self, true: Statistics) -> Statistics:
        raise NotImplementedError


@entry("differs", "false-statistic")
class ReportsPotential(_Misreports):
    """`lp` is the potential."""

    def instead(self, true: Statistics) -> Statistics:
        return {"lp": -true["lp"]}


@entry("differs", "false-statistic")
class ReportsStartingEnergy(_Misreports):
    """`energy` is that of the tree's start, and not of the draw."""

    def instead(self, true: Statistics) -> Statistics:
        return {"energy": self.level}


@entry("differs", "false-statistic")
class ReportsWholeTrees(_Misreports):
    """`n_steps` is worked out from the depth, though a doubling may be given up half way."""

    def instead(self, true: Statistics) -> Statistics:
        return {"n_steps": 2 ** true["tree_depth"] - 1}


@entry("differs", "false-statistic")
class ReportsDepthLow(_Misreports):
    """`tree_depth` is one too low."""

    def instead(self, true: Statistics) -> Statistics:
        return {"tree_depth": true["tree_depth"] - 1}


@entry("differs", "false-statistic", needs="divergence")
class HidesDivergences(_Misreports):
    """`diverging` is never set."""

    def instead(self, true: Statistics) -> Statistics:
        return {"diverging": False}


@entry("differs", "false-statistic")
class ReportsLastAcceptance(_Misreports):
    """`acceptance_rate` is that of the last point alone."""

    def instead(self, true: Statistics) -> Statistics:
        return {"acceptance_rate": math.exp(min(0, -self.errors[-1]))}


@entry("differs", "false-statistic")
class ReportsLastIterate(_Misreports):
    """`step_size` is dual averaging's last, though its average is in use. It adapts no mass."""

    mass = "identity"

    def windows(self, length: int) -> list[int]:
        return [length]

    def finish(self) -> None:
        self.last_iterate = self.step_size
        super().finish()

    def instead(self, true: Statistics) -> Statistics:
        return {"step_size": self.last_iterate}


@entry("differs", "false-statistic")
class ReportsAnotherJitter(GradientMassJittered):
    """`step_size` is jittered afresh for the report."""

    def report(self, point: Point) -> Statistics:
        step_size = math.exp(self.averaging.average) * self.rng.uniform(0.9, 1.1)
        return super().report(point) | {"step_size": step_size}


@entry("coupled", "coupled-chains")
class ChainsShareSeed(WindowedHMC):
    """Both chains get the same seed, and are the same."""

    def generators(self, rng: np.random.Generator) -> list[np.random.Generator]:
        seed = rng.integers(2**32)
        return [np.random.default_rng(seed) for _ in range(2)]


@entry("coupled", "coupled-chains")
class ChainsShareSeedNotStart(WindowedNuts):
    """Both chains get the same seed. Their starts differ, so they use its numbers out of step."""

    def generators(self, rng: np.random.Generator) -> list[np.random.Generator]:
        self.outer = rng
        seed = rng.integers(2**32)
        return [np.random.default_rng(seed) for _ in range(2)]

    def start(self) -> Array:
        return self.outer.uniform(-2, 2, [self.problem.dimension])


@entry("coupled", "fixed-seed")
class DriverIgnoresGenerator(WindowedHMC):
    """Every call uses the seed 0."""

    def generators(self, rng: np.random.Generator) -> list[np.random.Generator]:
        return [np.random.default_rng(0)]
