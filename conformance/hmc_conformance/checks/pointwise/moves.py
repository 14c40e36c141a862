"""A move and its reverse, weighed against each other."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.checks.pointwise.cases import NOISE_MARGIN, Case, noise
from hmc_conformance.checks.pointwise.judge import Measurement, named, non_finite
from hmc_conformance.checks.pointwise.probe import Probe
from hmc_conformance.checks.pointwise.rounding import SAFETY
from hmc_reference.arithmetic import Floats

# Beyond this energy error, both sides of the balance are lost in rounding.
_LARGEST_ENERGY_ERROR = 30
# Below this stress, any rule that mostly accepts is nearly in balance.
_LEAST_STRESS = 0.05
# The logarithm of α means little unless α is this many times its rounding error.
_LEAST_ALPHA_IN_ROUNDINGS = 1000


class LogVolume(NamedTuple):
    """log |det J| at a move's start, and the error that it may have."""

    value: float = 0
    error: float = 0


class Move(NamedTuple):
    """A proposal, and the sampler's probabilities of making it and of undoing it."""

    start: Floats
    end: Floats
    energy_error: float
    forward: float
    backward: float

    def flows(self, log_volume: float = 0) -> Floats:
        """Both sides of the balance, over the larger of the two densities."""
        loss = self.energy_error - log_volume
        return np.asarray(np.exp(np.minimum(0, [loss, -loss])) * [self.forward, self.backward])

    @property
    def log_odds(self) -> float:
        """log α(z) - log α(Fz), which is log |det J| - ΔH when the move is in balance."""
        return float(np.log(self.forward) - np.log(self.backward))

    @property
    def stress(self) -> float:
        """How much the accept step has to do, by H or by the sampler's own account."""
        return float(np.fmax(abs(self.energy_error), abs(self.log_odds)))


def move_from(probe: Probe, case: Case, z: Floats) -> Move:
    setup = case.setup
    end = probe.propose(case.setup, z)
    backward = probe.alpha(setup, end) if case.is_near(end) else np.nan
    return Move(z, end, setup.energy(end) - setup.energy(z), probe.alpha(setup, z), backward)


def alpha_floor(probe: Probe) -> float:
    return SAFETY * probe.unit("accept_probability")


def goes_both_ways(probe: Probe, move: Move) -> bool:
    return bool(
        np.min([move.forward, move.backward]) > _LEAST_ALPHA_IN_ROUNDINGS * alpha_floor(probe)
    )


def rounding(probe: Probe, case: Case) -> float:
    """The error allowed in the log odds: two energy errors, and missing z on return."""
    bounds = case.bounds
    return float(alpha_floor(probe) * (2 * bounds.energy + bounds.slope @ bounds.round_trip))


def weigh(probe: Probe, case: Case, volume: LogVolume | None = None) -> Measurement | None:
    """The relative difference in α exp(-H), with the Jacobian in them if it is given."""
    if not probe.is_fair(case):
        return None
    move = move_from(probe, case, case.start)
    floor = alpha_floor(probe)
    volume = volume or LogVolume()
    alphas = np.array([move.forward, move.backward])
    witness = named("proposed", move.end) | {"energy_error": move.energy_error}
    witness |= {"alpha": move.forward, "reverse_alpha": move.backward}
    witness |= {"log_determinant": volume.value} if volume.value else {}
    moderate = case.is_near(move.end) and abs(move.energy_error) < _LARGEST_ENERGY_ERROR
    if np.isfinite(move.end).all() and not moderate:
        return None
    if not np.isfinite(alphas).all():
        return non_finite(probe, case, **witness)
    excess = abs(alphas - alphas.clip(0, 1)).max()
    if excess > floor:
        return Measurement(excess, floor, witness, "`accept_probability` is outside [0, 1].")
    flows = move.flows(volume.value)
    flow = flows.max()
    if flow < _LEAST_ALPHA_IN_ROUNDINGS * floor:
        return None
    error = np.ptp(flows) / flow
    allowed = rounding(probe, case) + floor / flow + volume.error
    if error > allowed:
        allowed += NOISE_MARGIN * _noise(probe, case, volume) / flow + _solver(probe, case, move)
    measurement = Measurement(
        float(error), float(allowed), witness, informative=move.stress > _LEAST_STRESS
    )
    return measurement.if_conclusive()


def _noise(probe: Probe, case: Case, volume: LogVolume) -> float:
    """A tiny α may be rounded so coarsely that it seems smooth, so an ordinary one is tried too."""

    def at(where: Case) -> float:
        return float(noise(lambda z: move_from(probe, where, z).flows(volume.value), where).max())

    return float(np.maximum(at(case), np.nan_to_num(at(probe.cases[0]))))


def _solver(probe: Probe, case: Case, move: Move) -> float:
    """What α(Fz) may be off by, because its path misses z.

    At a step that was lengthened to stress it a solver may fail altogether, so any miss is excused.
    """
    miss = abs(probe.propose(case.setup, move.end) - case.start)
    if case.setup.follows_guide:
        miss = np.fmin(miss, probe.solver_error(case) * case.scale)
    return float(2 * (case.bounds.slope @ miss + ((miss / case.scale) ** 2).sum()))
