"""Samplers that keep π, but are not the kernel that `hmc` claims."""

import math
from typing import Any

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.plain import HMC, Array, Point


@entry("differs", "drift-kick-drift", meets="reversible", relative=True)
class DriftKickDrift(HMC):
    """Position Verlet: half a drift, a kick, and half a drift."""

    def first(self, q: Array) -> Point:
        return Point(q, np.zeros_like(q), self.potential(q), np.zeros_like(q))

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        q = self.drift(q, p, size / 2)
        p = p - size * self.gradient(q)
        return self.drift(q, p, size / 2), p, gradient


@entry("differs", meets="reversible", relative=True)
class TwoStage(HMC):
    """McLachlan's minimum-error splitting, with three kicks and two drifts in a step."""

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        outer = 0.1931833275037836 * size
        p = p - outer * gradient
        for kick in (size - 2 * outer, outer):
            q = self.drift(q, p, size / 2)
            gradient = self.gradient(q)
            p = p - kick * gradient
        return q, p, gradient


@entry("differs", "jitter", "step-size", meets="reversible", relative=True)
class JitteredStep(HMC):
    """Each transition scales ε by a uniform draw from 1 ± 0.15."""

    def propose(self, start: Point) -> Point:
        return self.leapfrog(start, self.step_size * self.rng.uniform(0.85, 1.15), self.num_steps)


@entry("differs", "jitter", "num-steps", meets="reversible", relative=True)
class JitteredLength(HMC):
    """Each transition takes from 1 to 2L steps."""

    def propose(self, start: Point) -> Point:
        return self.leapfrog(start, self.step_size, 1 + int(self.rng.integers(2 * self.num_steps)))


@entry("differs", "num-steps", meets="reversible", relative=True)
class OneStepMore(HMC):
    """Takes L + 1 steps."""

    def propose(self, start: Point) -> Point:
        return self.leapfrog(start, self.step_size, self.num_steps + 1)


@entry("differs", "step-size", meets="reversible", relative=True)
class SmallerStep(HMC):
    """Uses 0.99ε."""

    def propose(self, start: Point) -> Point:
        return self.leapfrog(start, 0.99 * self.step_size, self.num_steps)


@entry("differs", "step-size", meets="reversible")
class WrongForce(HMC):
    """Kicks with 0.8∇U, and accepts by the true H."""

    def gradient(self, q: Array) -> Array:
        return 0.8 * super().gradient(q)


@entry("differs", meets="reversible")
class ClippedForce(HMC):
    """Clips each coordinate of ∇U to ±1, and accepts by the true H."""

    def gradient(self, q: Array) -> Array:
        return super().gradient(q).clip(-1, 1)


@entry("differs", "mass-inverted", "drift-mass", "momentum-covariance", meets="reversible")
class MassInverted(HMC):
    """Takes M⁻¹ for the mass, in the draw, the drift and the energy alike."""

    def prepare(self, problem: Any) -> None:
        super().prepare(problem)
        self.inverse_mass = problem.mass
        self.root = np.linalg.cholesky(problem.inverse_mass)


@entry("differs", "drift-mass", "momentum-covariance", meets="reversible", needs="dense mass")
class MassCutToDiagonal(HMC):
    """Keeps only the diagonal of M⁻¹, as NumPyro does without `dense_mass=True`."""

    def prepare(self, problem: Any) -> None:
        super().prepare(problem)
        diagonal = np.diag(problem.inverse_mass)
        self.inverse_mass = np.diag(diagonal)
        self.root = np.diag(diagonal**-0.5)


@entry("differs", "barker", meets="reversible", relative=True)
class Barker(HMC):
    """Accepts with probability r/(1 + r), where r = exp(-ΔH)."""

    def probability(self, start: Point, end: Point) -> float:
        log_ratio = self.log_ratio(start, end)
        return 0.0 if math.isnan(log_ratio) else (1 + math.tanh(log_ratio / 2)) / 2


@entry("differs", meets="reversible")
class Lazy(HMC):
    """Stays put, without a proposal, one time in five."""

    def transition(self, last: Point) -> Point:
        return last if self.rng.random() < 0.2 else super().transition(last)


@entry("differs", "thinned", meets="reversible")
class Thinned(HMC):
    """Returns every second state."""

    def transition(self, last: Point) -> Point:
        return super().transition(super().transition(last))


@entry("differs", "num-steps", meets="reversible", relative=True)
class MALA(HMC):
    """The Metropolis-adjusted Langevin algorithm, which is HMC with one step."""

    def propose(self, start: Point) -> Point:
        return self.leapfrog(start, self.step_size, 1)


@entry("differs", meets="reversible")
class RandomWalk(HMC):
    """Metropolis with a N(q, ε²M⁻¹) proposal. It never calls the gradient."""

    def gradient(self, q: Array) -> Array:
        return np.zeros_like(q)

    def propose(self, start: Point) -> Point:
        return self.leapfrog(start, self.step_size, 1)


@entry("differs", meets="invariant")
class SystematicScan(RandomWalk):
    """A random-walk update of each of up to three blocks of coordinates, always in one order."""

    def transition(self, last: Point) -> Point:
        for block in range(min(3, len(last.q))):
            q = last.q.copy()
            q[block::3] += self.step_size * self.velocity(self.momentum())[block::3]
            proposal = last._replace(q=q, potential=self.potential(q))
            last = proposal if self.accepts(last, proposal) else last
        return last


@entry("differs", "momentum-persists", meets="invariant", relative=True)
class PersistentMomentum(HMC):
    """Horowitz's partial refresh, with the momentum flipped after a rejection."""

    kept = 0.6
    fresh = 0.8

    def first(self, q: Array) -> Point:
        return super().refresh(super().first(q))

    def refresh(self, last: Point) -> Point:
        return last._replace(p=self.kept * last.p + self.fresh * self.momentum())

    def reject(self, start: Point, end: Point) -> Point:
        return start._replace(p=-start.p)


@entry("differs", "frozen")
class Frozen(HMC):
    """Rejects everything. It keeps π, but meets no claim, because each asks for progress."""

    def probability(self, start: Point, end: Point) -> float:
        return 0.0


@entry("differs", "frozen", "drift-mass")
class FrozenCoordinate(HMC):
    """The drift leaves out the last coordinate."""

    def drift(self, q: Array, p: Array, size: float) -> Array:
        return np.append(super().drift(q, p, size)[:-1], q[-1])


@entry("differs", "jitter", "state-dependent-tuning", meets="reversible")
class ExtraChance(HMC):
    """After a rejection, goes on for L more steps, and tries the same accept draw there."""

    def transition(self, last: Point) -> Point:
        end = start = self.refresh(last)
        uniform = self.rng.random()
        for _ in range(2):
            end = self.propose(end)
            if uniform < self.probability(start, end):
                return end
        return start


@entry("differs", meets="reversible", relative=True)
class TripleJump(HMC):
    """Yoshida's fourth-order composition of three leapfrog steps, the middle one backwards."""

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        outer = 1 / (2 - 2 ** (1 / 3))
        for share in (outer, 1 - 2 * outer, outer):
            q, p, gradient = super().step(q, p, gradient, share * size)
        return q, p, gradient


@entry("differs", meets="invariant", relative=True)
class PersistentUniform(HMC):
    """Neal's non-reversible accept draw, which is shifted and rescaled, and never drawn again."""

    def first(self, q: Array) -> Point:
        self.level = self.rng.uniform(-1, 1)
        return super().first(q)

    def accepts(self, start: Point, end: Point) -> bool:
        self.level = (self.level + 1.1) % 2 - 1
        accepted = abs(self.level) < self.probability(start, end)
        if accepted:
            self.level *= math.exp(-self.log_ratio(start, end))
        return accepted
