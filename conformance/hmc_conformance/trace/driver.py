"""The chains of a call to a sampler's own driver, as the checks see them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hmc_conformance.experiments.calls import GradientCalls
from hmc_conformance.experiments.record import Driven, Record
from hmc_conformance.experiments.session import Session
from hmc_conformance.numerics import Flags, Integers, total
from hmc_conformance.problems.plan import Plan
from hmc_conformance.problems.problem import Problem
from hmc_conformance.trace.driven import OPENING_MOVES, Audit, DrivenChain
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_conformance.trace.locating import NOWHERE, locate
from hmc_conformance.trace.second_differences import fours
from hmc_conformance.trace.transitions import Unreadable
from hmc_reference.arithmetic import Floats

# The audited points of a round hold at most this many numbers, since the checks copy them ten
# times.
_MOST_NUMBERS = 2_000_000
# At most this many points are kept for each path that follows a chain's last move.
_LONGEST_PATH = 2**15
_NO_CALLS = Unreadable(
    "its draws are not among the points that it gave to `problem.gradient`, as a leapfrog's are. "
    "Take every gradient from there, run the chains in this process, as with `cores=1`, and return "
    "the draws in the problem's coordinates, with all their digits"
)
_OUT_OF_ORDER = Unreadable(
    "its draws are not in the order of its gradient calls. Return each chain's in the order in "
    "which they were made: to put the chains' axis first, transpose, and do not reshape"
)
_SIDE_BY_SIDE = Unreadable(
    "the gradient calls of its chains are mixed together, as when chains run in parallel or "
    "vectorised. Run them one after another, or return only one"
)


@dataclass(eq=False)
class DriverRun:
    session: Session
    record: Record
    rng: np.random.Generator
    # This is what earlier rounds showed of the kernel.
    estimate: KernelEstimate = field(default_factory=KernelEstimate)

    @property
    def problem(self) -> Problem:
        return self.session.problem(self.record.problem, 1)

    @property
    def plan(self) -> Plan:
        return self.session.plans[self.record.problem]

    @property
    def driven(self) -> Driven:
        assert self.record.driven
        return self.record.driven

    @property
    def draws(self) -> Floats:
        """(chains, draws, d)."""
        return self.record.states

    @cached_property
    def moved(self) -> Flags:
        """(chains, draws). The first draw has none before it, and is not counted as a move."""
        return np.asarray((np.diff(self.draws, axis=1, prepend=self.draws[:, :1]) != 0).any(axis=2))

    @cached_property
    def potentials(self) -> Floats:
        return np.asarray(self.problem.potential(self.draws) + 0 * total(self.draws))

    @cached_property
    def chains(self) -> dict[int, DrivenChain]:
        """Those that move, and have been found in the trace."""
        if isinstance(found := self._found, Unreadable) or not found:
            return {}
        assert self.record.calls
        firsts = np.sort([rows[0] for _, rows in found.values()] + [len(self.record.calls.q)])
        most_rows = _MOST_NUMBERS // (len(found) * self.problem.dimension)
        chains = {}
        for number, (moves, rows) in found.items():
            stays = self.draws.shape[1] - moves[-1]
            end = min(firsts[firsts > rows[0]][0], rows[-1] + _LONGEST_PATH * stays)
            calls = GradientCalls(*(part[rows[0] : end] for part in self.record.calls))
            chains[number] = DrivenChain(
                self.session,
                self.record,
                self.rng,
                self.estimate,
                self.draws[number],
                moves,
                rows - rows[0],
                calls,
                most_rows,
            )
        return chains

    @cached_property
    def audits(self) -> dict[int, Audit]:
        every = {number: chain.audit for number, chain in self.chains.items()}
        return {number: audit for number, audit in every.items() if isinstance(audit, Audit)}

    @cached_property
    def unread(self) -> list[str]:
        """For each chain that moved and could not be audited, the reason."""
        if not self.session.is_traced:
            return []
        if isinstance(self._found, Unreadable):
            return [self._found.reason] * len(self.draws)
        audits = [chain.audit for chain in self.chains.values()]
        return [audit.reason for audit in audits if isinstance(audit, Unreadable)]

    def warm_up_steps(self, count: int, last: int | None = None) -> tuple[Integers, Floats]:
        """The step at up to that many rows before the first draw, or among the `last` of them.

        It is measured against the mass that warm-up ended with.
        """
        found = self._found
        calls = self.record.calls
        if isinstance(found, Unreadable) or not (found and calls):
            return np.empty(0, dtype=int), np.empty(0)
        first_rows = {number: rows[0] for number, (_, rows) in found.items()}
        number = min(first_rows, key=first_rows.__getitem__)
        chain = self.chains[number]
        end = first_rows[number] - 2
        begin = max(1, end - (last or end))
        if not (chain.kernel and chain.tuning and self.driven.whole_trace and begin < end):
            return np.empty(0, dtype=int), np.empty(0)
        rows = begin + np.sort(self.rng.permutation(end - begin)[:count])
        roundoff = self.record.precision.roundoff
        row, difference, gradient, _ = fours(calls, rows - 1, rows, roundoff).first
        square = total(difference * gradient) / total(chain.kernel.times(gradient) * gradient)
        return row[square > 0], chain.tuning.step_size * np.sqrt(square[square > 0])

    @cached_property
    def _found(self) -> dict[int, tuple[Integers, Integers]] | Unreadable:
        """By chain, the draws that are moves and their rows in the trace."""
        moving = np.flatnonzero(self.moved.sum(axis=1) >= OPENING_MOVES)
        if not len(moving):
            return {}
        if self.record.calls is None or not len(self.record.calls.q):
            return _NO_CALLS
        every = locate(self.record.calls.q, self.draws, self.record.precision.roundoff)
        found: dict[int, tuple[Integers, Integers]] = {}
        for number in moving.tolist():
            moves = np.flatnonzero(self.moved[number])
            if not self.driven.whole_trace:
                last_missing = moves[every[number, moves] == NOWHERE].max(initial=0)
                moves = moves[moves > last_missing][1:]
            if len(moves) >= OPENING_MOVES:
                found[number] = moves, every[number, moves]
        rows = sorted((rows for _, rows in found.values()), key=lambda rows: rows[0])
        if not rows or (np.concatenate(rows) == NOWHERE).any():
            return _NO_CALLS
        if any((np.diff(each) <= 0).any() for each in rows):
            return _OUT_OF_ORDER
        return found if (np.diff(np.concatenate(rows)) > 0).all() else _SIDE_BY_SIDE
