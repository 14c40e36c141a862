"""What traced windows show of where they lie round the start, and of how a point is drawn.

An uneven placement is a fault only if the draw does not make up for it, as it does in Neal's
windows. So one hypothesis must account for both.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from hmc_conformance.diagnosis.kernel import REFERENCE, HypotheticalKernel, Terms
from hmc_conformance.diagnosis.likelihood import Fit, Likelihood, fit_likeliest, log_probability
from hmc_conformance.diagnosis.picks import choices_leave_pattern
from hmc_conformance.diagnosis.rounds import grouped, without_walls
from hmc_conformance.numerics import Flags, Integers
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats


class Windows(NamedTuple):
    """Windows of one length. Arrays are (windows, points), and the start comes first."""

    step: Integers
    potential: Floats
    energy_error: Floats
    drawn: Flags

    @property
    def length(self) -> int:
        return int(self.step.shape[1]) - 1

    @property
    def terms(self) -> Terms:
        return {"U": self.potential, "K": self.energy_error - self.potential}

    @property
    def placed(self) -> Flags:
        """The number of steps on the shorter side of the start, as a choice among them."""
        shorter = np.minimum((self.step < 0).sum(axis=1), (self.step > 0).sum(axis=1))
        return np.asarray(shorter[:, None] == np.arange(self.length // 2 + 1))


def fit_windows(rounds: list[Observation]) -> Fit:
    parts = [windows for observed in without_walls(rounds) for windows in _of_round(observed)]
    tables = [
        Windows(*map(np.vstack, zip(*group, strict=True)))
        for group in grouped(parts, lambda windows: windows.length).values()
    ]

    of_neal = sum(
        max(_of_neals_windows(windows, width) for width in range(1, windows.length + 2))
        for windows in tables
    )

    def log_likelihood(kernel: HypotheticalKernel) -> float:
        """Neal's scheme is valid too, so a hypothesis gains only what it has over that."""
        own = sum(
            log_probability(_placements(windows, kernel)[windows.placed])
            + log_probability(_draws(windows, kernel)[windows.drawn])
            for windows in tables
        )
        return max(own, of_neal)

    def leaves_pattern(kernel: HypotheticalKernel) -> bool:
        return any(_leaves_pattern(windows, kernel) for windows in tables)

    return fit_likeliest(Likelihood(["placement", "window_energy"], log_likelihood, leaves_pattern))


def _of_round(observed: Observation) -> list[Windows]:
    table = observed.transitions
    paths = table.trajectories
    usable = table.known & ~table.divergent
    found = []
    for length in np.unique(table.length[usable]):
        chosen = np.flatnonzero(usable & (table.length == length))
        rows = table.first[chosen, None] + np.arange(length)
        climb = paths.points.potential[rows] - observed.starts.potential[chosen, None]
        step = np.insert(paths.step[rows], 0, 0, axis=1)
        potential, energy_error = np.insert([climb, paths.energy_error[rows]], 0, 0, axis=2)
        found.append(Windows(step, potential, energy_error, step == table.selected[chosen, None]))
    return found


def _placements(windows: Windows, kernel: HypotheticalKernel) -> Floats:
    """A trace does not show which way is forwards, so only the shorter side counts."""
    behind = np.arange(windows.length + 1)
    odds = kernel.placement(behind, windows.length)
    folded = np.bincount(np.minimum(behind, behind[::-1]), odds)
    return np.tile(folded / folded.sum(), (len(windows.step), 1))


def _draws(windows: Windows, kernel: HypotheticalKernel) -> Floats:
    return np.asarray(special.softmax(-kernel.window_energy(windows.terms), axis=1))


def _of_neals_windows(windows: Windows, width: int) -> float:
    """The log likelihood of a choice between that many points at each end (Neal 1994)."""
    weights = _draws(windows, REFERENCE)
    step = np.array([windows.step, -windows.step])
    behind = (step < 0).sum(axis=-1, keepdims=True)
    near = weights * (step + behind < width)
    far = weights * (step + behind > windows.length - width)
    near_total, far_total = (end.sum(axis=-1, keepdims=True) for end in (near, far))
    alpha = np.minimum(far_total / near_total, 1)
    draws = np.nan_to_num(alpha * far / far_total + (1 - alpha) * near / near_total)
    # Either way may be forwards. A start in the very middle is one placement, and not two.
    placements = (behind < width) / width / (1 + (2 * behind == windows.length))
    return log_probability((placements * draws).sum(axis=0)[windows.drawn])


def _leaves_pattern(windows: Windows, kernel: HypotheticalKernel) -> bool:
    placed = windows.placed
    sides = np.eye(placed.shape[1])[:, None]
    if choices_leave_pattern(sides, placed, _placements(windows, kernel)):
        return True
    distance = np.abs(windows.step)
    farthest = distance.max(axis=1, keepdims=True)
    places = [distance == 0, distance == farthest, distance / farthest, windows.step > 0]
    features = np.array([*places, np.tanh(windows.energy_error), np.tanh(windows.potential)])
    return choices_leave_pattern(features, windows.drawn, _draws(windows, kernel))
