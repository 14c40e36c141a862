"""Relatives of HMC that choose among all the points of a fixed path, and their faults."""

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.plain import Array, Chain, Point
from hmc_conformance.catalogue.splittings import KickFirst
from hmc_spec.claims import ClaimName


@entry("exact", relative=True)
class Window(Chain):
    """Places L + 1 points uniformly round the start, and draws one with weight exp(-H)."""

    claim: ClaimName = "reversible"

    def transition(self, last: Point) -> Point:
        start = self.refresh(last)
        size = self.size()
        behind = self.steps_behind()
        ahead = self.num_steps - behind
        points = [start, *self.path(start, -size, behind), *self.path(start, size, ahead)]
        scores = self.log_weights(points) + self.rng.gumbel(size=len(points))
        return points[np.argmax(np.where(np.isnan(scores), -np.inf, scores))]

    def size(self) -> float:
        return self.step_size

    def steps_behind(self) -> int:
        return int(self.rng.integers(self.num_steps + 1))

    def path(self, point: Point, size: float, count: int) -> list[Point]:
        points = []
        for _ in range(count):
            point = self.leapfrog(point, size, 1)
            points.append(point)
        return points

    def log_weights(self, points: list[Point]) -> Array:
        return -np.array([self.energy(point) for point in points])


@entry("exact", relative=True)
class TwoStageWindow(KickFirst, Window):
    """A window on a two-stage splitting, with a step that varies by ±20%."""

    def size(self) -> float:
        return self.step_size * self.rng.uniform(0.8, 1.2)


@entry("biased", "one-way-window", relative=True)
class ForwardWindow(Window):
    """The window always begins at the start."""

    def steps_behind(self) -> int:
        return 0


@entry("biased", "one-way-window", relative=True)
class WindowOffByOne(Window):
    """The start is never the window's last point."""

    def steps_behind(self) -> int:
        return int(self.rng.integers(self.num_steps))


@entry("biased", "tree-weights", "wrong-energy", relative=True)
class WindowWeighsByPotential(Window):
    """Weighs each point by exp(-U), and leaves out K."""

    def log_weights(self, points: list[Point]) -> Array:
        return -np.array([point.potential for point in points])
