"""Correct drivers of several designs: a warm-up, and then draws from a fixed kernel."""

import math
from typing import Any

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.nuts import NUTS, Tree
from hmc_conformance.catalogue.plain import HMC, Array, Chain, Point

Statistics = dict[str, Any]


class DualAveraging:
    """Hoffman and Gelman's, with Stan's constants."""

    def __init__(self, step_size: float, target: float) -> None:
        self.centre = math.log(10 * step_size)
        self.target = target
        self.count = 0
        self.shortfall = 0.0
        self.average = math.log(step_size)

    def update(self, acceptance: float) -> float:
        self.count += 1
        self.shortfall += (self.target - acceptance - self.shortfall) / (self.count + 10)
        log_step = self.centre - self.shortfall * math.sqrt(self.count) / 0.05
        self.average += (log_step - self.average) * self.count**-0.75
        return math.exp(log_step)


class Driver(Chain):
    """Stan's design: windows that double, each ending in a new mass and a search for a step."""

    sample: Any = None
    mass = "diagonal"
    chains = 1
    target = 0.8
    # This is the acceptance statistic of the last transition.
    acceptance: float

    def sample_adapted(
        self, problem: Any, num_warmup: int, num_draws: int, rng: np.random.Generator
    ) -> Any:
        self.problem = problem
        chains = [self.chain(num_warmup, num_draws, own_rng) for own_rng in self.generators(rng)]
        statistics = {
            name: [[draw[name] for draw in chain] for chain in chains] for name in chains[0][0]
        }
        return np.array(statistics.pop("q")), statistics

    def generators(self, rng: np.random.Generator) -> list[np.random.Generator]:
        return rng.spawn(self.chains)

    def chain(self, num_warmup: int, num_draws: int, rng: np.random.Generator) -> list[Statistics]:
        self.rng = rng
        self.step_size = 1.0
        self.install(np.eye(self.problem.dimension))
        point = self.warm_up(self.first(self.start()), num_warmup)
        draws = []
        for _ in range(num_draws):
            point = self.draw(point)
            draws.append({"q": point.q} | self.report(point))
        return draws

    def start(self) -> Array:
        return self.rng.uniform(-2, 2, [self.problem.dimension])

    def warm_up(self, point: Point, length: int) -> Point:
        self.restart(point)
        opening, *ends = self.windows(length)
        self.window: list[Point] = []
        for count in range(1, length + 1):
            point = self.transition(point)
            self.step_size = self.averaging.update(self.acceptance)
            self.window += [point] if count > opening else []
            if count in ends:
                self.install(self.estimate(self.window))
                self.restart(point)
                self.window = []
        self.finish()
        return point

    def windows(self, length: int) -> list[int]:
        """The draws after which the first begins, and each one ends."""
        if length < 1000:
            return [length * 15 // 100, length * 80 // 100] if length >= 20 else [0]
        return [75, 100, 150, 250, 450, length - 50]

    def estimate(self, window: list[Point]) -> Array:
        draws = np.array([point.q for point in window])
        identity = np.eye(self.problem.dimension)
        covariance = np.atleast_2d(np.cov(draws.T)) * (1 if self.mass == "dense" else identity)
        return np.asarray((len(draws) * covariance + 0.005 * identity) / (len(draws) + 5))

    def install(self, inverse_mass: Array) -> None:
        self.inverse_mass = inverse_mass
        self.root = np.linalg.inv(np.linalg.cholesky(inverse_mass)).T

    def restart(self, point: Point) -> None:
        """Double or halve the step until one step's acceptance crosses a half."""

        def accurate() -> bool:
            start = self.refresh(point)
            return self.energy(self.leapfrog(start, self.step_size, 1)) - self.energy(start) < 0.7

        grows = accurate()
        while accurate() == grows:
            self.step_size *= 2 if grows else 1 / 2
        self.averaging = DualAveraging(self.step_size, self.target)

    def finish(self) -> None:
        self.step_size = math.exp(self.averaging.average)

    def draw(self, point: Point) -> Point:
        return self.transition(point)

    def report(self, point: Point) -> Statistics:
        return {
            "lp": -point.potential,
            "energy": self.energy(point),
            "acceptance_rate": self.acceptance,
            "step_size": self.step_size,
        }


def _chance(energy_error: float) -> float:
    return 0.0 if math.isnan(energy_error) else math.exp(min(0, -energy_error))


@entry("exact")
class WindowedNuts(Driver, NUTS):
    """NUTS after Stan's warm-up, with every statistic."""

    max_depth = 7

    def transition(self, last: Point) -> Point:
        self.errors: list[float] = []
        point = super().transition(last)
        self.acceptance = sum(map(_chance, self.errors)) / len(self.errors)
        return point

    def leaf(self, point: Point) -> Tree | None:
        self.errors.append(self.energy(point) - self.level)
        return super().leaf(point)

    def report(self, point: Point) -> Statistics:
        return super().report(point) | {
            "n_steps": len(self.errors),
            "tree_depth": len(self.errors).bit_length(),
            "diverging": not self.errors[-1] < self.max_energy_error,
        }


@entry("exact")
class WindowedHMC(Driver, HMC):
    """Fixed-length HMC after the same warm-up."""

    num_steps = 5

    def probability(self, start: Point, end: Point) -> float:
        self.acceptance = super().probability(start, end)
        return self.acceptance

    def report(self, point: Point) -> Statistics:
        return super().report(point) | {"n_steps": self.num_steps}


@entry("exact")
class WindowedDenseNuts(WindowedNuts):
    """Adapts a dense mass, in two chains."""

    mass = "dense"
    chains = 2


@entry("exact")
class TunesStepOnly(WindowedHMC):
    """Keeps the identity for its mass, as it declares."""

    mass = "identity"

    def windows(self, length: int) -> list[int]:
        return [length]


@entry("exact")
class GradientMassJittered(WindowedNuts):
    """As nutpie: M⁻¹ is √(var q / var ∇U), and every step is jittered by up to 10%."""

    def estimate(self, window: list[Point]) -> Array:
        q = np.var([point.q for point in window], axis=0)
        gradient = np.var([point.gradient for point in window], axis=0)
        return np.diag(np.sqrt((q + 1e-20) / (gradient + 1e-20)))

    def draw(self, point: Point) -> Point:
        self.step_size = math.exp(self.averaging.average) * self.rng.uniform(0.9, 1.1)
        return super().draw(point)


@entry("exact")
class OneWindowHalton(WindowedHMC):
    """One window, a random length, and a step that a Halton sequence jitters by up to 40%."""

    count = 0

    def windows(self, length: int) -> list[int]:
        return [length // 5, length * 3 // 5] if length >= 20 else [0]

    def transition(self, last: Point) -> Point:
        self.num_steps = int(self.rng.integers(1, 8))
        return super().transition(last)

    def finish(self) -> None:
        self.count = 0

    def draw(self, point: Point) -> Point:
        self.count += 1
        halton = int(f"{self.count:b}"[::-1], 2) / 2 ** self.count.bit_length()
        self.step_size = math.exp(self.averaging.average) * (0.6 + 0.8 * halton)
        return super().draw(point)


@entry("exact")
class StagedFloat32(WindowedHMC):
    """Warms up all four chains before it samples any, computes in float32, and reports nothing."""

    chains = 4

    def sample_adapted(
        self, problem: Any, num_warmup: int, num_draws: int, rng: np.random.Generator
    ) -> Any:
        self.problem = problem
        self.rng = rng
        warmed = []
        for point in [self.first(self.start().astype(np.float32)) for _ in range(self.chains)]:
            self.step_size = 1.0
            self.install(np.eye(problem.dimension))
            warmed.append((self.warm_up(point, num_warmup), self.step_size, self.inverse_mass))
        draws = np.empty((self.chains, num_draws, problem.dimension), np.float32)
        for chain, (point, self.step_size, inverse_mass) in zip(draws, warmed, strict=True):
            self.install(inverse_mass)
            for draw in chain:
                point = self.transition(point)
                draw[:] = point.q
        return draws

    def install(self, inverse_mass: Array) -> None:
        super().install(inverse_mass.astype(np.float32))

    def noise(self) -> Array:
        return super().noise().astype(np.float32)
