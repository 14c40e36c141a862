"""`gradient`: on a user's target, the gradient is the potential's. No sampler is called.

Along a segment through a typical point, the gradient is fitted at 16 points by a polynomial of
degree 7, and integrated. The error is in units of the slope's usual size, so that each coordinate
counts alike. The tolerance is 30 times what the fits miss, plus U's own rounding, plus 32 roundings
of float32 for constants. A failure must show in one coordinate, and again at a nearby point. Above
32 dimensions, coordinates are tried in 32 blocks first.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from hmc_conformance.checks.pointwise.points import typical_points
from hmc_conformance.checks.pointwise.slopes import Slopes, compare_slopes
from hmc_conformance.checks.registry import pointwise
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import Integers, plain
from hmc_conformance.problems.problem import Problem
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.schema import Status
from hmc_reference.arithmetic import Floats

# Coordinates are tried in at most this many blocks, and singly if their block fails.
_MOST_BLOCKS = 32
# The blocks share this many segments, so with few blocks each gets many.
_SEGMENTS = 256
# A message names at most this many coordinates.
_MOST_NAMED = 4
_UNIT = "error in the slope, as a share of its usual size"


class _Audit:
    def __init__(self, problem: Problem, seed: int) -> None:
        self.rng = np.random.default_rng([seed, 2])
        points = typical_points(problem, self.rng)
        precise = getattr(problem.target, "precise", None)
        self.problem = Problem(precise, name=problem.name) if precise else problem
        self.names = problem.coordinates
        self.q = points.q[np.isfinite(self.problem.potential(points.q))]
        self.coordinates = np.flatnonzero(~points.discrete)
        self.gradients = self.problem.gradient(self.q) if len(self.q) else self.q
        # Along each axis, the target's length is the inverse of the slope's usual size.
        sizes = np.sqrt(np.nan_to_num(self.gradients**2).sum(axis=0) / max(len(self.q), 1))
        self.lengths = np.fmin(points.spread, 1 / sizes).clip(np.finfo(float).tiny)
        self.passed: list[Slopes] = []
        self.judged: set[int] = set()

    def failures(self) -> Iterator[tuple[int, Floats, Slopes | None]]:
        """Each wrong coordinate, with a point. There are no slopes if it is not finite there."""
        undefined = ~np.isfinite(self.gradients)
        not_finite = self.coordinates[undefined[:, self.coordinates].sum(axis=0) > 1]
        for j in not_finite:
            yield j, self.q[undefined[:, j].argmax()], None
        rest = np.setdiff1d(self.coordinates, not_finite)
        blocks = np.array_split(rest, min(len(rest), _MOST_BLOCKS)) if len(rest) else []
        for block in blocks:
            yield from self._in_block(block, self.q[: _SEGMENTS // len(blocks)])

    def _in_block(self, block: Integers, points: Floats) -> Iterator[tuple[int, Floats, Slopes]]:
        for q in points:
            slopes = self._along(block, q)
            if slopes and slopes.fails:
                found = False
                for j in block:
                    if confirmed := self._confirmed(j, q):
                        found = True
                        yield j, q, confirmed
                if found:
                    return
            elif slopes:
                self.passed.append(slopes)
                self.judged.update(block.tolist())

    def _confirmed(self, coordinate: int, q: Floats) -> Slopes | None:
        """A failure must recur at a nearby point."""
        block = np.array([coordinate])
        slopes = self._along(block, q)
        if not (slopes and slopes.fails):
            return None
        beside = self._along(block, q + 1e-3 * self.lengths * (np.arange(len(q)) == coordinate))
        return slopes if beside and beside.fails else None

    def _along(self, block: Integers, q: Floats) -> Slopes | None:
        direction = np.zeros(len(q))
        direction[block] = self.lengths[block] * np.r_[1, self.rng.choice([-1, 1], len(block) - 1)]
        return compare_slopes(self.problem, q, direction)


@pointwise("gradient", needs=())
def gradient(sampler: Sampler) -> Finding:
    if not sampler.own_problems:
        return _finding("skip", "This is checked only on your own problems.")
    with np.errstate(all="ignore"):
        audits = [_Audit(problem, sampler.settings.seed) for problem in sampler.own_problems]
        for audit in audits:
            if failures := list(islice(audit.failures(), _MOST_NAMED + 1)):
                return _failure(audit, failures)
    return _no_failure(audits)


def _failure(audit: _Audit, failures: list[tuple[int, Floats, Slopes | None]]) -> Finding:
    first, q, slopes = failures[0]
    names = [audit.names[j] for j, _, _ in failures]
    listed = ", ".join(names[:_MOST_NAMED]) + (" and more" if names[_MOST_NAMED:] else "")
    summary = f"The gradient is not the potential's, in {listed}."
    witness = {"coordinate": int(first), "name": names[0], "q": plain(q)}
    figures: dict[str, Any] = {}
    if slopes is None:
        summary += f" In {names[0]} it is not finite at points where the potential is."
    else:
        given, true = np.array([slopes.by_gradient, slopes.by_differences]) / audit.lengths[first]
        summary += f" It has {given:.7g} for {names[0]} where the potential's slope is {true:.7g}."
        witness |= {"gradient": plain(given), "slope_of_potential": plain(true)}
        figures = {"measured": slopes.error, "allowed": slopes.allowed, "unit": _UNIT}
    return _finding("fail", summary, problem=audit.problem.name, witness=witness, **figures)


def _no_failure(audits: list[_Audit]) -> Finding:
    unjudged = [
        audit.names[j] for audit in audits for j in audit.coordinates if j not in audit.judged
    ]
    passed = [slopes for audit in audits for slopes in audit.passed]
    if unjudged or not passed:
        where = f" in {', '.join(unjudged[:_MOST_NAMED])}" if unjudged else ""
        return _finding(
            "skip", f"The potential is too rough or too noisy to take its slope{where}."
        )
    worst = max(passed, key=lambda slopes: slopes.error / slopes.allowed)
    usual = np.median([slopes.allowed for slopes in passed])
    summary = (
        f"The gradient was the potential's on {len(passed)} segments, "
        f"on most to within {usual:.0e} of its usual size."
    )
    return _finding("pass", summary, measured=worst.error, allowed=worst.allowed, unit=_UNIT)


def _finding(status: Status, summary: str, **details: Any) -> Finding:
    return Finding(
        obligation="gradient", method="oracle", status=status, summary=summary, **details
    )
