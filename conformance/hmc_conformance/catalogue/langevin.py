"""MALA as it is usually written, with a proposal density and no momentum, and its faults."""

import math

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.plain import HMC, Array, Point
from hmc_spec.claims import ClaimName


@entry("exact", relative=True)
class Langevin(HMC):
    """Proposes from N(q - ε²M⁻¹∇U/2, ε²M⁻¹), and accepts with the Hastings term."""

    claim: ClaimName = "reversible"

    def propose(self, start: Point) -> Point:
        return self.leapfrog(start, self.step_size, 1)

    def log_ratio(self, start: Point, end: Point) -> float:
        return start.potential - end.potential + self.hastings(start, end)

    def hastings(self, start: Point, end: Point) -> float:
        return self.log_proposal(end, start) - self.log_proposal(start, end)

    def log_proposal(self, origin: Point, goal: Point) -> float:
        mean = origin.q - self.step_size**2 / 2 * self.velocity(origin.gradient)
        return -self.squared_length((goal.q - mean) / self.step_size) / 2

    def squared_length(self, move: Array) -> float:
        return float(move @ self.problem.mass @ move)


@entry("biased", "hastings-term", "wrong-energy", relative=True)
class NoHastingsTerm(Langevin):
    """Accepts as if the proposal were symmetric."""

    def hastings(self, start: Point, end: Point) -> float:
        return 0.0


@entry("biased", "hastings-term", "wrong-energy", "noise-energy", relative=True)
class HastingsTermSwapped(Langevin):
    """The forward and the reverse densities have changed places."""

    def hastings(self, start: Point, end: Point) -> float:
        return -super().hastings(start, end)


@entry("biased", "hastings-term", "wrong-energy", "tilted-accept", relative=True)
class HastingsFromOldGradient(Langevin):
    """The reverse density uses the start's gradient."""

    def hastings(self, start: Point, end: Point) -> float:
        return super().hastings(start, end._replace(gradient=start.gradient))


@entry("biased", "hastings-term", "wrong-energy", "noise-energy", relative=True)
class HastingsTermTooSmall(Langevin):
    """The densities assume a variance that is 10% too large."""

    def squared_length(self, move: Array) -> float:
        return super().squared_length(move) / 1.1


@entry("biased", "no-accept-step", "momentum-scale")
class ColdLangevin(Langevin):
    """Steps of ε/100 with half the noise's variance, and no accept step. The variance is halved."""

    claim = "invariant"

    def momentum(self) -> Array:
        return super().momentum() / math.sqrt(2)

    def propose(self, start: Point) -> Point:
        return self.leapfrog(start, self.step_size / 100, 1)

    def probability(self, start: Point, end: Point) -> float:
        return float(math.isfinite(end.potential))
