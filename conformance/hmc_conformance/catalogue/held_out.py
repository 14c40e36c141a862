"""Fixed-length samplers that were written and labelled without sight of the checks."""

import math

import numpy as np

from hmc_conformance.catalogue.batches import Batched
from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.plain import HMC, Array, Point


@entry(
    "biased",
    "no-accept-step",
    "resumes-from-rejected",
    "stale-gradient",
    "stale-energy",
    "wrong-energy",
    "non-finite-accepted",
)
class PositionAliased(HMC):
    """Drifts in place, so a rejection restores the potential but not the position."""

    def reject(self, start: Point, end: Point) -> Point:
        return end._replace(potential=start.potential)


@entry("biased", "wrong-energy")
class MomentumAliased(HMC):
    """The first half-kick is in place, so the start's K is taken after it."""

    def log_ratio(self, start: Point, end: Point) -> float:
        kicked = start._replace(p=start.p - self.step_size / 2 * start.gradient)
        return super().log_ratio(kicked, end)


@entry("biased", "half-kick")
class GradientNeverStored(HMC):
    """An accepted move does not update the cached gradient, which stays that of the first state."""

    def propose(self, start: Point) -> Point:
        return super().propose(start)._replace(gradient=start.gradient)


@entry("biased", "half-kick", "wrong-energy")
class OneKickTooMany(HMC):
    """The loop's full kick also follows the last drift, before the closing half-kick."""

    def propose(self, start: Point) -> Point:
        end = super().propose(start)
        return end._replace(p=end.p - self.step_size * end.gradient)


@entry("biased", "tilted-accept", "wrong-energy")
class DecimalLogarithm(HMC):
    """Compares log₁₀ u with the log ratio."""

    def log_ratio(self, start: Point, end: Point) -> float:
        return math.log(10) * super().log_ratio(start, end)


@entry("biased")
class AbsoluteEnergyError(HMC):
    """Accepts by exp(-|ΔH|)."""

    def log_ratio(self, start: Point, end: Point) -> float:
        return -abs(super().log_ratio(start, end))


@entry("biased")
class UniformDrawnOnce(HMC):
    """The accept draw is made outside the loop, so only the first transition is right."""

    def first(self, q: Array) -> Point:
        self.uniform = self.rng.random()
        return super().first(q)

    def accepts(self, start: Point, end: Point) -> bool:
        return self.uniform < self.probability(start, end)


@entry("biased", "momentum-persists")
class NoiseBufferWraps(HMC):
    """Draws the normals for 64 transitions at once, and never refills the buffer."""

    def first(self, q: Array) -> Point:
        self.buffer, self.used = self.rng.standard_normal((64, len(q))), 0
        return super().first(q)

    def noise(self) -> Array:
        self.used += 1
        return np.array(self.buffer[self.used % 64])


@entry("biased", "jitter", "step-size")
class TunesEveryFifty(HMC):
    """After every 50 transitions, ε moves by 10% towards an acceptance rate of 0.8."""

    def first(self, q: Array) -> Point:
        self.step_size = self.problem.step_size
        self.window: list[bool] = []
        return super().first(q)

    def accepts(self, start: Point, end: Point) -> bool:
        accepted = super().accepts(start, end)
        self.window.append(accepted)
        if len(self.window) == 50:
            self.step_size *= 1.1 if sum(self.window) > 40 else 0.9
            self.window = []
        return accepted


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


@entry("biased", "wrong-energy", needs="dense mass")
class KineticFromDiagonal(HMC):
    """K uses only the diagonal of M⁻¹, though the draw and the drift use all of it."""

    def energy(self, point: Point) -> float:
        return point.potential + float(point.p**2 @ self.inverse_mass.diagonal()) / 2


@entry("biased")
class ForcedWhenStuck(HMC):
    """After five rejections in a row, accepts any proposal of finite energy."""

    def first(self, q: Array) -> Point:
        self.stuck = 0
        return super().first(q)

    def accepts(self, start: Point, end: Point) -> bool:
        forced = self.stuck >= 5 and math.isfinite(self.energy(end))
        accepted = forced or super().accepts(start, end)
        self.stuck = 0 if accepted else self.stuck + 1
        return accepted


@entry("biased", "dropped-rejections", needs="wall")
class RedrawsAfterDivergence(HMC):
    """A path whose energy is not finite is tried again with a new momentum."""

    def transition(self, last: Point) -> Point:
        for _ in range(10):
            start = self.refresh(last)
            end = self.propose(start)
            if math.isfinite(self.energy(end)):
                break
        return end if self.accepts(start, end) else start


@entry("biased", "jitter", "step-size")
class CautiousWhereSteep(HMC):
    """Halves ε when the start's gradient is over 3 a coordinate, in the norm of M⁻¹."""

    def propose(self, start: Point) -> Point:
        steep = start.gradient @ self.velocity(start.gradient) > 9 * len(start.q)
        return self.leapfrog(start, self.step_size / (2 if steep else 1), self.num_steps)


@entry("biased", "wrong-energy", needs="batch")
class BatchKineticAveraged(Batched):
    """In `sample_batch` alone, K is a mean over the coordinates and not a sum."""

    def kinetic(self, p: Array) -> Array:
        return np.asarray((p * self.velocity(p)).mean(axis=-1) / 2)


@entry("coupled", "coupled-chains", needs="batch")
class BatchSeedsOverlap(Batched):
    """Chain c draws its t-th momentum from seed + c + t, so it repeats its neighbour's last one."""

    def sample_batch(
        self, problem: object, starts: Array, num_draws: int, rng: np.random.Generator
    ) -> Array:
        self.streams = rng.standard_normal((len(starts) + num_draws, starts.shape[1]))
        return super().sample_batch(problem, starts, num_draws, rng)

    def normals(self, shape: tuple[int, ...]) -> Array:
        self.streams = self.streams[1:]
        return self.streams[: shape[0]]


@entry("exact")
class Memoised(HMC):
    """Asks for the gradient with every potential, and remembers the last few points."""

    def first(self, q: Array) -> Point:
        self.memory: dict[bytes, Array] = {}
        return super().first(q)

    def potential(self, q: Array) -> float:
        self.gradient(q)
        return super().potential(q)

    def gradient(self, q: Array) -> Array:
        if len(self.memory) > 4:
            self.memory.clear()
        if q.tobytes() not in self.memory:
            self.memory[q.tobytes()] = super().gradient(q)
        return self.memory[q.tobytes()]


@entry("exact")
class ChecksReversibility(HMC):
    """Integrates back from each proposal, as a debugging aid, and discards the result."""

    def propose(self, start: Point) -> Point:
        end = super().propose(start)
        super().propose(end._replace(p=-end.p))
        return end


@entry("differs", "jitter", meets="reversible")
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


@entry("differs", meets="reversible")
class TripleJump(HMC):
    """Yoshida's fourth-order composition of three leapfrog steps, the middle one backwards."""

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        outer = 1 / (2 - 2 ** (1 / 3))
        for share in (outer, 1 - 2 * outer, outer):
            q, p, gradient = super().step(q, p, gradient, share * size)
        return q, p, gradient


@entry("differs", meets="invariant")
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
