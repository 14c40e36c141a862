"""One chain of a driver's trace: the kernel that it ran after warm-up, and its transitions.

Once W is known, those transitions are an ordinary observation, on a problem that has W's mass.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmc_conformance.errors import InputError
from hmc_conformance.experiments.calls import GradientCalls
from hmc_conformance.experiments.record import Precision, Record, Tuning
from hmc_conformance.experiments.session import Session
from hmc_conformance.numerics import Integers
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_conformance.trace.mass_fit import StepMatrix, fit_kernel
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.path_search import find_paths, hides_paths, one_path_each
from hmc_conformance.trace.recurrence import Continues, at_any_step, at_step
from hmc_conformance.trace.second_differences import Fours, fours, second_differences
from hmc_conformance.trace.transitions import Unreadable
from hmc_conformance.trace.trees import keeps_direction
from hmc_conformance.trace.whitening import Whitening
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import Trajectory

# The audit begins after this many moves. That depends only on the past, so a chain that is stuck
# can be left out and the e-values stay valid.
OPENING_MOVES = 6
# A chain is cut into pieces of this many transitions, which are read side by side.
_PIECE_LENGTH = 8
# W is fitted from this many rows of the trace.
_SAMPLED_ROWS = 800
# A dense W needs this many more rows for each dimension.
_ROWS_PER_DIMENSION = 8
# To limit memory, those rows hold at most this many coordinates in all.
_MOST_SAMPLED_NUMBERS = 1_200_000
# With a larger relative error in W than this, the momenta would be misread.
_LARGEST_MASS_ERROR = 1e-3
# `Whitening.points` multiplies the roundoff by at least this. So the error in W is covered if this
# fraction of it is added to the roundoff.
_ROUNDOFF_MULTIPLIER = 16
# For each claim, these are the kinds of trajectory at a constant step and at one that varies. The
# number of steps is always the sampler's own.
_TRAJECTORIES: dict[Trajectory | None, tuple[Trajectory, Trajectory]] = {
    "fixed": ("path", "jittered path"),
    "tree": ("tree", "jittered tree"),
    "any": ("any", "any"),
}
_NOT_TREES = (
    "it declares no claim, and its paths are not the trees of NUTS. "
    'Declare `claim = "hmc"`, or `claim = "hmc-family"`'
)
_ONE_PATH_EACH = (
    "its gradient calls after warm-up do not form one leapfrog path for each draw, from the draw "
    "before. Do not thin, and run no trial paths between draws. If it does neither, suspect "
    "the sampler: a rejection must repeat the state as the draw, and must not be tried again"
)


@dataclass(frozen=True)
class Audit:
    """Consecutive transitions of one chain. They led to the draws at `draws`."""

    record: Record
    observation: Observation
    draws: slice
    jitter: bool


class _Cut(NamedTuple):
    """The rows at which the audited paths begin, and after those the end of the last."""

    starts: Integers
    stray_calls: int
    jitter: bool


@dataclass(eq=False)
class DrivenChain:
    """`calls` begins at a draw. The draws at `moves` are moves, and are at `rows` of `calls`."""

    session: Session = field(repr=False)
    record: Record = field(repr=False)
    rng: np.random.Generator
    estimate: KernelEstimate
    draws: Floats
    moves: Integers
    rows: Integers
    calls: GradientCalls
    # At most this many rows may be audited.
    most_rows: int

    @cached_property
    def state(self) -> Integers:
        """For each row, that of the latest draw before it."""
        later = np.searchsorted(self.rows, np.arange(len(self.calls.q)))
        return self.rows.take(later - 1, mode="clip")

    @cached_property
    def _sampled(self) -> Integers:
        """Rows that are surely of this chain's transitions, in a random order."""
        dimension = self.draws.shape[1]
        count = min(
            _SAMPLED_ROWS + _ROWS_PER_DIMENSION * dimension, _MOST_SAMPLED_NUMBERS // dimension
        )
        return self.rng.permutation(np.arange(1, int(self.rows[-1]) - 1))[:count]

    @cached_property
    def kernel(self) -> StepMatrix | None:
        """A path's first two points make a triple with the state, on one side of it or on both."""
        rows = self._sampled
        state = self.state[self._sampled]
        onward = np.array([state, rows, rows + 1])
        back = np.array([rows, state, rows + 1])
        triples = np.hstack([[rows - 1, rows, rows + 1], onward[:, state < rows - 1], back])
        triples = self.rng.permutation(triples, axis=1)
        kernel = fit_kernel(second_differences(self.calls, triples, self.record.precision.roundoff))
        return kernel if kernel and kernel.error < _LARGEST_MASS_ERROR else None

    @cached_property
    def fours(self) -> Fours:
        """In order of time. Each holds a draw, and so cannot be of some other chain."""
        near = np.intersect1d(np.r_[self.rows - 2, self.rows], np.arange(1, self.rows[-1] - 1))
        rows = np.r_[near, self._sampled]
        before = np.r_[near - 1, self.state[self._sampled]]
        rows, before = np.unique([rows, before], axis=1)
        return fours(self.calls, before, rows, self.record.precision.roundoff)

    @cached_property
    def strides(self) -> Floats:
        """How far one step typically moves each coordinate: in proportion to √W, read or not."""
        q = self.calls.q
        rows = self._sampled
        return np.asarray(np.median(np.abs(q[rows + 1] - q[rows]), axis=0))

    @cached_property
    def tuning(self) -> Tuning | None:
        """A trace shows only W. A scalar mass is taken for 1, and any other for 1/variance."""
        if not (kernel := self.kernel):
            return None
        variances = 1 if kernel.is_scalar else self.draws.var(axis=0)
        square = np.median(kernel.diagonal / variances)
        if kernel.matrix.ndim == 1:
            return Tuning(square**0.5, square / kernel.matrix)
        scales = np.sqrt(np.outer(kernel.diagonal, kernel.diagonal))
        inverse = np.linalg.inv(kernel.matrix / scales) / scales
        return Tuning(square**0.5, square * (inverse + inverse.T) / 2)

    @cached_property
    def audit(self) -> Audit | Unreadable | None:
        """None if there is nothing to audit."""
        if self.session.settings.claimed.trajectory is None:
            return None
        if not (self.kernel and self.tuning):
            return Unreadable(
                "no one mass explains its gradient calls as leapfrog paths: it may use another "
                "integrator or paths of one step, or its steps may be far too small or too large. "
                'If it computes in float32, declare `dtype = "float32"`'
            )
        try:
            problem = self.tuning.applied_to(self.session.problem(self.record.problem, 1))
        except InputError:
            return Unreadable("its mass is too near to singular")
        roundoff = self.record.precision.roundoff + self.kernel.error / _ROUNDOFF_MULTIPLIER
        points = Whitening(problem).points(
            self.calls.q, roundoff, self.calls.gradient, energy=False
        )
        cuts: list[_Cut] = []
        for jitter in (False, True)[: problem.dimension]:
            continues = (at_any_step if jitter else at_step)(points, problem.step_size)
            if cut := self._cut(continues, jitter):
                cuts.append(cut)
            if cuts and not cuts[-1].stray_calls:
                break
        if not cuts:
            return Unreadable(_ONE_PATH_EACH)
        return self._audit(min(cuts, key=lambda cut: cut.stray_calls), roundoff)

    def _cut(self, continues: Continues, jitter: bool) -> _Cut | None:
        """None unless there is one path for each draw after the opening moves."""
        count = len(self.state)
        found = find_paths(continues, self.state, np.full(count, count))
        transitions = np.zeros(count, dtype=int)
        transitions[self.rows] = np.diff(self.moves, append=len(self.draws) - 1)
        paths = one_path_each(found, self.state, transitions, self.rows, np.zeros(count))
        starts = paths.first[paths.first > self.rows[OPENING_MOVES - 1]]
        moves = self.moves[OPENING_MOVES:] - self.moves[OPENING_MOVES - 1]
        if not np.array_equal(np.searchsorted(starts, self.rows[OPENING_MOVES:], "right"), moves):
            return None
        expected = len(self.draws) - 1 - self.moves[OPENING_MOVES - 1]
        if len(starts) < expected:
            return None
        if not expected:
            return _Cut(self.rows[-1:], 0, jitter)
        # What follows the last path may be another chain's.
        starts = starts[:expected]
        end = max(starts[-1], found.last[found.first <= starts[-1]].max(initial=0)) + 1
        rows = np.arange(count)
        paths = paths._replace(stray=paths.stray & (rows > starts[0]) & (rows < end))
        stray_calls = int(paths.stray.sum())
        if stray_calls and hides_paths(found, paths, 0 * rows):
            return None
        return _Cut(np.append(starts, end), stray_calls, jitter)

    def _audit(self, cut: _Cut, roundoff: float) -> Audit | Unreadable | None:
        starts, stray_calls, jitter = cut
        state = self.moves[OPENING_MOVES - 1]
        edges = starts[::_PIECE_LENGTH]
        edges = edges[: np.searchsorted(edges, edges[0] + self.most_rows) + 1]
        pieces = len(edges) - 1
        if not pieces:
            return None
        rows = slice(edges[0], edges[-1])
        claimed = self.session.settings.claimed.trajectory
        piece = np.repeat(np.arange(pieces), np.diff(edges))
        first_draws = state + _PIECE_LENGTH * np.arange(pieces)
        record = self.record._replace(
            states=self.draws[first_draws[:, None] + np.arange(_PIECE_LENGTH + 1)],
            precision=Precision(roundoff),
            calls=GradientCalls(piece, self.calls.q[rows], self.calls.gradient[rows]),
            driven=None,
            tuning=self.tuning and self.tuning._replace(trajectory=_TRAJECTORIES[claimed][jitter]),
        )
        estimate = self.estimate + KernelEstimate(stray_calls=stray_calls)
        observation = Observation.of(record, self.session, self.rng, estimate=estimate)
        if advice := _another_claim(observation, self.session.sampler.declares_claim):
            return Unreadable(advice)
        if isinstance(observation.trace, Unreadable):
            return observation.trace
        return Audit(
            record, observation, slice(state + 1, state + 1 + pieces * _PIECE_LENGTH), jitter
        )


def _another_claim(observation: Observation, declared: bool) -> str | None:
    """What to declare, if the paths are plainly of another kind than the claim's."""
    if observation.trajectory == "any" or (observation.readable and declared):
        return None
    if observation.readable:
        return None if _has_trees(observation) else _NOT_TREES
    if observation.trajectory in _TRAJECTORIES["fixed"] and _has_trees(
        replace(observation, trajectory="jittered tree")
    ):
        return 'its paths are trees, so declare `claim = "nuts"`'
    return 'its paths are not those of its claim. Try `claim = "hmc-family"`'


def _has_trees(observation: Observation) -> bool:
    table = observation.trace
    if isinstance(table, Unreadable):
        return False
    return bool(keeps_direction(table).all() and (table.trajectories.step < 0).any())
