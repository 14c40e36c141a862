"""Relatives of HMC with other splittings of kicks and drifts, and their faults."""

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.nuts import NUTS
from hmc_conformance.catalogue.plain import HMC, Array, Chain, Point
from hmc_spec.claims import ClaimName


def palindrome(*outer: float) -> tuple[float, ...]:
    """Alternating shares that begin with these, and in which each of the two kinds sums to 1."""
    beside = 1 / 2 - sum(outer[-2::-2])
    middle = 1 - 2 * sum(outer[::-2])
    return (*outer, beside, middle, beside, *outer[::-1])


TWO_STAGE = palindrome(0.21178)
THREE_STAGE = palindrome(0.11888, 0.296195)
FOUR_STAGE = palindrome(0.071354, 0.191668, 0.268549)


class KickFirst(Chain):
    """`shares` are the parts of a step: a kick, a drift, and so on to a last kick."""

    claim: ClaimName = "reversible"
    shares = TWO_STAGE

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        p = p - self.shares[0] * size * gradient
        for drift, kick in zip(self.shares[1::2], self.shares[2::2], strict=True):
            q = self.drift(q, p, drift * size)
            gradient = self.gradient(q)
            p = p - kick * size * gradient
        return q, p, gradient


class DriftFirst(Chain):
    """`shares` run from a drift to a drift, so the gradient is never needed at a draw."""

    claim: ClaimName = "reversible"
    shares = TWO_STAGE

    def first(self, q: Array) -> Point:
        return Point(q, np.zeros_like(q), self.potential(q), np.zeros_like(q))

    def step(self, q: Array, p: Array, gradient: Array, size: float) -> tuple[Array, Array, Array]:
        q = self.drift(q, p, self.shares[0] * size)
        for kick, drift in zip(self.shares[1::2], self.shares[2::2], strict=True):
            p = p - kick * size * self.gradient(q)
            q = self.drift(q, p, drift * size)
        return q, p, gradient


@entry("exact", relative=True)
class ThreeStage(KickFirst, HMC):
    """Three gradients in a step. At a step that suits the leapfrog, it accepts nearly always."""

    shares = THREE_STAGE


@entry("exact", relative=True)
class FourStage(KickFirst, HMC):
    """Four gradients in a step."""

    shares = FOUR_STAGE


@entry("exact", relative=True)
class TwoStageDriftFirst(DriftFirst, HMC):
    """Three drifts and two kicks in a step."""


@entry("exact", relative=True)
class ThreeStageDriftFirst(DriftFirst, HMC):
    """Four drifts and three kicks in a step."""

    shares = THREE_STAGE


@entry("exact", relative=True)
class NutsTwoStage(KickFirst, NUTS):
    """A tree whose every step is a two-stage splitting."""


@entry("biased", "lopsided-splitting", "half-kick", "no-way-back", relative=True)
class LopsidedKicks(KickFirst, HMC):
    """Two stages, with a first kick of 0.25 and a last of 0.15. The points do not show it."""

    shares = (0.25, 0.5, 0.6, 0.5, 0.15)


@entry("biased", "lopsided-splitting", "no-way-back", relative=True)
class LopsidedDrifts(KickFirst, HMC):
    """Two stages, with drifts of 0.53 and 0.47."""

    shares = (0.2, 0.53, 0.6, 0.47, 0.2)


@entry("biased", "lopsided-splitting", "half-kick", "no-way-back", relative=True)
class SharesNotMirrored(ThreeStage):
    """The second half of the step repeats the first, where it should reverse it."""

    shares = (*THREE_STAGE[:4], *THREE_STAGE[:3])


@entry("biased", "lopsided-splitting", "no-way-back", relative=True)
class KickOffCentre(DriftFirst, HMC):
    """Position Verlet, with the kick after 0.6 of the drift."""

    shares = (0.6, 1.0, 0.4)


@entry("biased", "tilted-accept", "wrong-energy", relative=True)
class AccurateButInverted(ThreeStage):
    """Accepts by exp(+ΔH), which hardly matters until the step is three times the leapfrog's."""

    def log_ratio(self, start: Point, end: Point) -> float:
        error = self.energy(end) - self.energy(start)
        return error if np.isfinite(error) else -np.inf


@entry("biased", "stale-gradient", relative=True)
class TwoStageStaleGradient(KickFirst, HMC):
    """After a rejection, the first kick uses the rejected point's gradient."""

    def reject(self, start: Point, end: Point) -> Point:
        return start._replace(gradient=end.gradient) if np.isfinite(end.potential) else start
