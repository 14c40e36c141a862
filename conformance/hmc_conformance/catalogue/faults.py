"""Further faults of fixed-length HMC, most of them too small to see in a trace plot."""

import math
from typing import Any

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.plain import HMC, Array, Point
from hmc_conformance.catalogue.variants import PersistentMomentum


@entry("biased", "momentum-scale")
class HotMomentum(HMC):
    """The momentum's scale is 5% too large."""

    def momentum(self) -> Array:
        return 1.05 * super().momentum()


@entry("biased", "mass-inverted", "momentum-covariance")
class MomentumFromInverse(HMC):
    """Draws the momentum from N(0, M⁻¹)."""

    def momentum_factor(self, problem: Any) -> Array:
        return np.linalg.cholesky(problem.inverse_mass)


@entry("biased", "transposed-factor", "momentum-covariance", needs="dense mass")
class UpperFactor(HMC):
    """With M = CCᵀ, draws Cᵀz, as SciPy's upper Cholesky factor invites."""

    def momentum_factor(self, problem: Any) -> Array:
        return np.linalg.cholesky(problem.mass).T


@entry("biased", "momentum-mean")
class OffCentreMomentum(HMC):
    """The normal draws have mean 0.1."""

    def noise(self) -> Array:
        return super().noise() + 0.1


@entry("biased", "momentum-shape")
class UniformMomentum(HMC):
    """The momentum has the right covariance, but is made of uniform draws."""

    def noise(self) -> Array:
        return self.rng.uniform(-math.sqrt(3), math.sqrt(3), len(self.root))


@entry("biased", "momentum-persists")
class MomentumReused(HMC):
    """After a rejection, tries the same momentum again."""

    def first(self, q: Array) -> Point:
        return self.refresh(super().first(q))

    def transition(self, last: Point) -> Point:
        end = self.propose(last)
        return self.refresh(end) if self.accepts(last, end) else last


@entry("biased", "momentum-persists")
class PersistsWithoutFlip(PersistentMomentum):
    """A partial refresh that does not flip the momentum after a rejection."""

    def reject(self, start: Point, end: Point) -> Point:
        return start


@entry("biased", "no-accept-step", "non-finite-accepted")
class NoAcceptStep(HMC):
    """Accepts every proposal."""

    def probability(self, start: Point, end: Point) -> float:
        return 1.0


@entry("biased", "tilted-accept")
class GenerousAccept(HMC):
    """Adds 0.1 to the log acceptance ratio."""

    def log_ratio(self, start: Point, end: Point) -> float:
        return super().log_ratio(start, end) + 0.1


@entry("biased", "tilted-accept", "wrong-energy")
class HalvedLogRatio(HMC):
    """Accepts by exp(-ΔH/2)."""

    def log_ratio(self, start: Point, end: Point) -> float:
        return super().log_ratio(start, end) / 2


@entry("biased", "tilted-accept", "wrong-energy", "non-finite-accepted")
class ReversedLogRatio(HMC):
    """Accepts by exp(+ΔH)."""

    def log_ratio(self, start: Point, end: Point) -> float:
        return self.energy(end) - self.energy(start)


@entry("biased", "wrong-energy")
class KineticNotHalved(HMC):
    """The accept step takes K to be pᵀM⁻¹p."""

    def energy(self, point: Point) -> float:
        return point.potential + float(point.p @ self.velocity(point.p))


@entry("biased", "stale-energy", "wrong-energy")
class StalePotential(HMC):
    """After a rejection, the cached potential is the rejected point's."""

    def reject(self, start: Point, end: Point) -> Point:
        return start._replace(potential=end.potential)


@entry("biased")
class UniformTiedToMomentum(HMC):
    """The accept draw is the first normal draw's quantile, as when one random key serves both."""

    def noise(self) -> Array:
        self.normals = super().noise()
        return self.normals

    def accepts(self, start: Point, end: Point) -> bool:
        return math.erfc(-self.normals[0] / math.sqrt(2)) / 2 < self.probability(start, end)


@entry("biased", "no-accept-step", needs="large constant")
class DensityUnderflow(HMC):
    """Divides exp(-H) by exp(-H). For a large H that is 0/0, and `min(1, nan)` is 1."""

    def probability(self, start: Point, end: Point) -> float:
        if not math.isfinite(self.energy(end)):
            return 0.0
        return float(min(1.0, np.exp(-self.energy(end)) / np.exp(-self.energy(start))))


@entry("biased", "stale-gradient")
class StaleGradient(HMC):
    """After a rejection, the cached gradient is the rejected point's."""

    def reject(self, start: Point, end: Point) -> Point:
        return Point(start.q, start.p, start.potential, end.gradient)


@entry("biased", "half-kick")
class NoFirstHalfKick(HMC):
    """The path starts with a drift."""

    def propose(self, start: Point) -> Point:
        return super().propose(start._replace(gradient=np.zeros_like(start.q)))


@entry("biased", "half-kick", "wrong-energy")
class NoLastHalfKick(HMC):
    """The path ends with a drift."""

    def propose(self, start: Point) -> Point:
        end = super().propose(start)
        return end._replace(p=end.p + self.step_size / 2 * end.gradient)


@entry("biased", "damping")
class Damped(HMC):
    """Each step loses 2% of the momentum."""

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        q, p, gradient = super().step(q, p, gradient, size)
        return q, 0.98 * p, gradient


@entry("biased", "jitter", "num-steps")
class LengthFromState(HMC):
    """Takes one more step from where U rises along the first coordinate."""

    def propose(self, start: Point) -> Point:
        return self.leapfrog(start, self.step_size, self.num_steps + int(start.gradient[0] > 0))


@entry("biased", "jitter", "step-size")
class StepShrinksOnRejection(HMC):
    """Adaptation that never ends: the transition after a rejection uses ε/2."""

    def first(self, q: Array) -> Point:
        self.step_size = self.problem.step_size
        return super().first(q)

    def accepts(self, start: Point, end: Point) -> bool:
        accepted = super().accepts(start, end)
        self.step_size = self.problem.step_size / (1 if accepted else 2)
        return accepted
