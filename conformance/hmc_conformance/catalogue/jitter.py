"""Relatives of HMC whose step size or length varies, and their faults."""

import math

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.nuts import NUTS, Tree
from hmc_conformance.catalogue.nuts_variants import NutsJitteredStep
from hmc_conformance.catalogue.plain import HMC, Array, Point
from hmc_conformance.catalogue.splittings import KickFirst
from hmc_spec.claims import ClaimName


class Jittered(HMC):
    """Each path has a step size and a length of its own. By default, ε varies by ±20%."""

    claim: ClaimName = "reversible"

    def propose(self, start: Point) -> Point:
        self.size = self.step_size * self.stretch(start)
        return self.leapfrog(start, self.size, self.length(start))

    def stretch(self, start: Point) -> float:
        return self.rng.uniform(0.8, 1.2)

    def length(self, start: Point) -> int:
        return self.num_steps

    def mean_square(self, covector: Array) -> float:
        """For each coordinate, in the norm of M⁻¹."""
        return float(covector @ self.velocity(covector)) / len(covector)


@entry("exact", relative=True)
class LogNormalStep(Jittered):
    """Scales ε by exp(0.4z), so the step has no upper limit."""

    def stretch(self, start: Point) -> float:
        return self.rng.lognormal(0, 0.4)


@entry("exact", relative=True)
class GeometricLength(Jittered):
    """Keeps ε, and stops after each step with probability 1/L."""

    def stretch(self, start: Point) -> float:
        return 1.0

    def length(self, start: Point) -> int:
        return int(self.rng.geometric(1 / self.num_steps))


@entry("exact", relative=True)
class HaltonLength(GeometricLength):
    """Takes from 1 to 2L steps, by a Halton sequence that starts anew in each call."""

    claim = "invariant"

    def first(self, q: Array) -> Point:
        self.index = 0
        return super().first(q)

    def length(self, start: Point) -> int:
        self.index += 1
        share = int(f"{self.index:b}"[::-1], 2) / (1 << self.index.bit_length())
        return math.ceil(2 * self.num_steps * share)


@entry("exact", relative=True)
class FixedDuration(Jittered):
    """Takes as many jittered steps as fit into the time εL, as PyMC's static HMC does."""

    def length(self, start: Point) -> int:
        return max(1, int(self.step_size * self.num_steps / self.size))


@entry("exact", relative=True)
class TwoStageJittered(KickFirst, Jittered):
    """A two-stage splitting with a jittered step."""


@entry("exact", relative=True)
class ShortOrLong(Jittered):
    """A mixture of MALA at 1.3ε and of 2L steps of 0.6ε."""

    def stretch(self, start: Point) -> float:
        return 1.3 if self.rng.random() < 0.5 else 0.6

    def length(self, start: Point) -> int:
        return 1 if self.size > self.step_size else 2 * self.num_steps


@entry("exact", relative=True)
class NutsTwoStageJittered(KickFirst, NutsJitteredStep):
    """A tree on a two-stage splitting, with a jittered step."""


@entry("biased", "state-dependent-tuning", "no-way-back", "accept-ratio", relative=True)
class StepFromGradient(Jittered):
    """The jittered step is smaller where the start's gradient is large."""

    def stretch(self, start: Point) -> float:
        return super().stretch(start) * math.pow(1 + self.mean_square(start.gradient), -0.25)


@entry("biased", "state-dependent-tuning", "no-way-back", relative=True)
class StepFromSpeed(Jittered):
    """The jittered step is cut where the momentum is over 1.2 times its usual size."""

    def stretch(self, start: Point) -> float:
        return super().stretch(start) / max(1.0, math.sqrt(self.mean_square(start.p)) / 1.2)


@entry("biased", "state-dependent-tuning", relative=True)
class JitterTiedToMomentum(Jittered):
    """The jitter is the first momentum's quantile, as when one random key serves both."""

    def stretch(self, start: Point) -> float:
        return 1 + 0.2 * math.erf(start.p[0] / self.root[0, 0] / math.sqrt(2))


@entry("biased", "state-dependent-tuning", relative=True)
class LongerDownhill(Jittered):
    """Draws from 1 to 2L steps, and adds one if the path sets off downhill."""

    def length(self, start: Point) -> int:
        downhill = start.gradient @ self.velocity(start.p) < 0
        return 1 + int(self.rng.integers(2 * self.num_steps)) + int(downhill)


@entry("biased", "state-dependent-tuning", "no-way-back", relative=True)
class StopsAtUTurn(Jittered):
    """Ends the path at its first U-turn, or after 4L steps, and proposes that point."""

    def leapfrog(self, start: Point, size: float, count: int) -> Point:
        q, p, _, gradient = start
        for _ in range(4 * count):
            q, p, gradient = self.step(q, p, gradient, size)
            if not (q - start.q) @ p > 0:
                break
        return Point(q, p, self.potential(q), gradient)


@entry("biased", "state-dependent-tuning", "no-way-back", relative=True)
class NutsStepFromGradient(NUTS):
    """The tree's step is 0.7ε where U rises along the first coordinate."""

    claim: ClaimName = "reversible"

    def seed(self, start: Point) -> Tree:
        self.step_size = self.problem.step_size * (0.7 if start.gradient[0] > 0 else 1)
        return super().seed(start)


@entry("biased", "endless-adaptation", relative=True)
class AdaptsForever(Jittered):
    """After each transition, log ε moves by 0.5(α - 0.75), with a gain that never decays."""

    gain = 0.5

    def first(self, q: Array) -> Point:
        self.step_size = self.problem.step_size
        return super().first(q)

    def accepts(self, start: Point, end: Point) -> bool:
        self.step_size *= math.exp(self.gain * (self.probability(start, end) - 0.75))
        return super().accepts(start, end)


@entry("biased", "endless-adaptation", relative=True)
class AdaptsGently(AdaptsForever):
    """The same, with a gain of 0.1."""

    gain = 0.1


@entry("biased", "endless-adaptation", relative=True)
class LengthFollowsAcceptance(Jittered):
    """Takes one step after a rejection, and one more after each move, up to 2L."""

    def first(self, q: Array) -> Point:
        self.count = self.num_steps
        return super().first(q)

    def length(self, start: Point) -> int:
        return self.count

    def accepts(self, start: Point, end: Point) -> bool:
        accepted = super().accepts(start, end)
        self.count = min(self.count + 1, 2 * self.num_steps) if accepted else 1
        return accepted


@entry("biased", "half-kick", "lopsided-splitting", "wrong-energy", relative=True)
class LastKickNotJittered(Jittered):
    """The closing half-kick uses ε, and not the path's own step."""

    def propose(self, start: Point) -> Point:
        end = super().propose(start)
        return end._replace(p=end.p + (self.size - self.step_size) / 2 * end.gradient)


@entry("biased", "momentum-scale", "noise-energy", relative=True)
class JitteredColdMomentum(Jittered):
    """The momentum's scale is 4% too small."""

    def momentum(self) -> Array:
        return 0.96 * super().momentum()


@entry("biased", "tilted-accept", "accept-factor", relative=True)
class JitteredGenerousAccept(FixedDuration):
    """Adds 0.2 to the log acceptance ratio."""

    def log_ratio(self, start: Point, end: Point) -> float:
        return super().log_ratio(start, end) + 0.2
