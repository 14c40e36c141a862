"""Faults in how fixed-length HMC draws its momentum."""

import math
from typing import Any

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.plain import HMC, Array, Point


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
class NoiseBufferWraps(HMC):
    """Draws the normals for 64 transitions at once, and never refills the buffer."""

    def first(self, q: Array) -> Point:
        self.buffer = self.rng.standard_normal((64, len(q)))
        self.used = 0
        return super().first(q)

    def noise(self) -> Array:
        self.used += 1
        return np.array(self.buffer[self.used % 64])


@entry("biased", "momentum-shape", "momentum-scale")
class NoiseClipped(HMC):
    """The normal draws are clipped to ±3."""

    def noise(self) -> Array:
        return super().noise().clip(-3, 3)


@entry("biased", "momentum-shape", "momentum-scale")
class NoiseNormCapped(HMC):
    """The norm of the normal draws is capped at 15, which only a high dimension reaches."""

    def noise(self) -> Array:
        noise = super().noise()
        return noise * min(1.0, 15 / math.sqrt(noise @ noise))


@entry("biased", "momentum-covariance")
class ScalarNoise(HMC):
    """One normal draw is broadcast to every coordinate."""

    def noise(self) -> Array:
        return np.full(len(self.root), self.rng.standard_normal())


@entry("biased", "momentum-shape", "momentum-scale")
class NoiseClippedFarOut(HMC):
    """The normal draws are clipped to ±3.2, which changes one in 700."""

    def noise(self) -> Array:
        return super().noise().clip(-3.2, 3.2)


@entry("biased", "momentum-covariance", "momentum-scale", needs="large scale")
class PaddedCholesky(HMC):
    """Adds 10⁻⁶ to the diagonal of M before it factors it, however small M is."""

    def momentum_factor(self, problem: Any) -> Array:
        return np.linalg.cholesky(problem.mass + 1e-6 * np.eye(problem.dimension))
