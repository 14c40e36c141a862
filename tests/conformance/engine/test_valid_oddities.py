"""Valid samplers that are outside their claim must not be given the cause of a fault."""

import math

import numpy as np
import pytest

from hmc_conformance import check
from hmc_conformance.catalogue.plain import HMC
from hmc_conformance.catalogue.variants import ExtraChance, PersistentMomentum


class ClippedGradient(HMC):
    def gradient(self, q):
        return np.clip(super().gradient(q), -3, 3)


class SoftlyClippedGradient(HMC):
    def gradient(self, q):
        return 8 * np.tanh(super().gradient(q) / 8)


class SpeedLimit(HMC):
    """Any drift that is an odd function of the momentum is reversible, and keeps volume."""

    def drift(self, q, p, size):
        speed = math.sqrt(abs(p @ self.velocity(p)) / len(p))
        return super().drift(q, p, size / max(speed / 1.5, 1))


class TwoWindows(HMC):
    """Neal (1994). It chooses between the two ends of the path, and then a point of that end."""

    def width(self):
        return min(2, self.num_steps)

    def transition(self, last):
        start = self.refresh(last)
        width = self.width()
        behind = int(self.rng.integers(width))
        points = [start]
        for _ in range(behind):
            points.insert(0, self.leapfrog(points[0], -self.step_size, 1))
        for _ in range(self.num_steps - behind):
            points.append(self.leapfrog(points[-1], self.step_size, 1))
        near_weight, near = self.draw_from(points[:width])
        far_weight, far = self.draw_from(points[-width:])
        is_accepted = far_weight - near_weight > -self.rng.exponential()
        return far if is_accepted else self.reject(start, near)

    def draw_from(self, points):
        log_weights = np.array([-self.energy(point) for point in points])
        log_weights[np.isnan(log_weights)] = -np.inf
        chosen = np.argmax(log_weights + self.rng.gumbel(size=len(points)))
        return np.logaddexp.reduce(log_weights), points[chosen]

    def reject(self, start, end):
        return end


class OverlappingWindows(TwoWindows):
    def width(self):
        return self.num_steps


class OneWindow(TwoWindows):
    """Only the far end is a window to draw from: a rejection stays at the start."""

    def reject(self, start, end):
        return start


class FrictionByCoordinate(PersistentMomentum):
    def refresh(self, last):
        kept = np.linspace(0.95, 0.3, len(last.q))
        whitened = kept * np.linalg.solve(self.root, last.p) + np.sqrt(1 - kept**2) * self.noise()
        return last._replace(p=self.root @ whitened)


class HotMomentumWithItsOwnEnergy(HMC):
    """Each of its two changes would be a fault without the other."""

    def noise(self):
        return 1.3 * super().noise()

    def energy(self, point):
        return point.potential + point.p @ self.velocity(point.p) / 2 / 1.3**2


class MixedAcceptRules(HMC):
    """A coin chooses between Metropolis's rule and Barker's."""

    def probability(self, start, end):
        forwards = super().probability(start, end)
        if self.rng.random() < 0.5 or not forwards:
            return forwards
        return forwards / (forwards + super().probability(end, start))


class MixedWithRandomWalk(HMC):
    def propose(self, start):
        if self.rng.random() < 0.7:
            return super().propose(start)
        return self.first(self.drift(start.q, start.p, self.step_size / 2))._replace(p=start.p)


ODDITIES = [
    ClippedGradient,
    SoftlyClippedGradient,
    SpeedLimit,
    TwoWindows,
    OverlappingWindows,
    OneWindow,
    FrictionByCoordinate,
    HotMomentumWithItsOwnEnergy,
    MixedAcceptRules,
    MixedWithRandomWalk,
    ExtraChance,
]


def faults(report):
    """`jitter` says only that a setting varies, which a valid sampler's may."""
    return [cause.id for cause in report.causes if not cause.valid and cause.id != "jitter"]


@pytest.mark.parametrize("claim", ["hmc", "hmc-family"])
@pytest.mark.parametrize("sampler", ODDITIES)
def test_a_valid_sampler_is_given_no_cause_of_a_fault(sampler, claim):
    # A speed limit seldom binds, so it takes longer to show.
    report = check(sampler, claim=claim, budget=10_000 if sampler is SpeedLimit else 3000)
    assert report.verdict == "differs" or (claim, report.verdict) == ("hmc-family", "conforms")
    assert faults(report) == []


@pytest.mark.parametrize(
    "sampler", [ClippedGradient, OverlappingWindows, HotMomentumWithItsOwnEnergy]
)
def test_nor_is_it_in_a_run_that_stops_at_the_first_failure(sampler):
    report = check(sampler, claim="hmc-family", budget=3000, fail_fast=True)
    assert faults(report) == []


def test_two_changes_that_make_up_for_each_other_are_named_as_one_valid_change():
    (cause,) = check(HotMomentumWithItsOwnEnergy, budget=3000).causes
    assert (cause.id, cause.valid) == ("step-size", True)
