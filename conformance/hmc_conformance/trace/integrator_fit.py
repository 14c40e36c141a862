"""What can still be made of a trace that is not the reference's leapfrog."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.numerics import norm
from hmc_conformance.problems.problem import Problem
from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.locating import NOWHERE, locate
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats
from hmc_reference.leapfrog import predict
from hmc_reference.leapfrog import steps as leapfrog_steps

# This many moves of a round are examined one by one.
_MOST_MOVES = 64
# A move is examined only if there are at most this many calls near it, since every pair is tried.
_MOST_PAIRED_CALLS = 128
# A fit is no accident if its chance of occurring by luck is below this.
_NEGLIGIBLE_CHANCE = 1e-13
# That chance is a volume, which is measured in at most this many directions.
_MOST_DIRECTIONS = 6
# A draw that misses by this many rounding errors has surely missed.
_CLEAR_MISS = 100


def beside_oracle(chains: Chains, position: Floats, gradient: Floats) -> dict[str, Floats]:
    """A whitened path, and the oracle's for the momentum that its first point implies."""
    problem = chains.problem
    z = (position[1] - position[0]) / problem.step_size + gradient * problem.step_size / 2
    path = position @ problem.inverse_root
    p = problem.root @ z
    system = replace(problem.reference.system, num_steps=len(path) - 1)
    oracle = [path[0], *(q for q, _ in leapfrog_steps(system, path[0], p))]
    return {"momentum": p, "path": path, "oracle_path": np.array(oracle)}


class Triple(NamedTuple):
    """Three points in a row, and whether the draw lies half a drift beyond the last."""

    transition: int
    points: Points
    half_drift: bool = False


class Counted(NamedTuple):
    """Paths cut from the trace by counting L points for each. Each begins with its state."""

    transition: NDArray[Any]
    points: Points
    # This is the distance from the leapfrog's prediction, at steps 2 to L.
    gap: Floats
    tolerance: Floats


def counted_paths(chains: Chains) -> Counted | None:
    """From the chains that have L points for each draw, and whose moves end at the L-th."""
    chain, points = chains.visited
    count, draws = chains.shape
    steps = chains.problem.num_steps
    whole = np.bincount(chain, minlength=count) == draws * steps
    rows = np.flatnonzero(whole[chain]).reshape(-1, steps)
    transition = np.flatnonzero(np.repeat(whole, draws))
    last = points.at(rows[:, -1])
    ends = chains.ends.at(transition)
    ends_elsewhere = chains.moved[transition] & ~(norm(last.position - ends.position) <= last.error)
    if not len(transition) or ends_elsewhere.any():
        return None
    parts = zip(chains.starts.at(transition), points.at(rows), strict=True)
    path = Points(*(np.concatenate([start[:, None], rest], axis=1) for start, rest in parts))
    position, gradient, _, error = path
    expected = predict(
        position[:, :-2], position[:, 1:-1], gradient[:, 1:-1], chains.problem.step_size
    )
    tolerance = error[:, :-2] + error[:, 1:-1] + error[:, 2:]
    return Counted(transition, path, norm(position[:, 2:] - expected), tolerance)


def last_triples(chains: Chains) -> Iterator[Triple]:
    """For each move, the three points that lead up to the draw."""
    chain, points = chains.visited
    for transition in np.flatnonzero(chains.moved)[:_MOST_MOVES]:
        own_chain = transition // chains.shape[1]
        own = points.at(slice(*np.searchsorted(chain, [own_chain, own_chain + 1])))
        draw = chains.ends.position[transition]
        last = own.at(slice(2, None))
        ahead = predict(own.position[1:-1], last.position, last.gradient, chains.problem.step_size)
        for half_drift, ends in enumerate([last.position, (last.position + ahead) / 2]):
            for row in np.flatnonzero(norm(ends - draw) <= (1 + half_drift) * last.error)[:1]:
                yield Triple(int(transition), own.at(slice(row, row + 3)), bool(half_drift))


class NearMiss(NamedTuple):
    """How far a draw is from where the leapfrog would have put it, and how far rounding allows."""

    transition: int
    gap: float
    tolerance: float


def near_misses(chains: Chains) -> Iterator[NearMiss]:
    """The draws that follow from two nearby calls too closely for chance, but not exactly.

    Every pair of calls since the last move and until the next is tried, whatever lies between them.
    """
    chain, points = chains.visited
    moves = np.flatnonzero(chains.moved)[:_MOST_MOVES]
    if not len(chain):
        return
    drawn = locate(points.position, chains.ends.position[moves], chains.precision.roundoff)
    for place in np.flatnonzero(drawn != NOWHERE):
        row = drawn[place]
        rows = np.flatnonzero(chain == chain[row])
        neighbours = np.intersect1d(rows, drawn)
        after = neighbours[neighbours < row].max(initial=-1)
        before = neighbours[neighbours > row].min(initial=len(chain))
        rows = rows[(rows > after) & (rows < before) & (rows != row)]
        if not 0 < len(rows) <= _MOST_PAIRED_CALLS:
            continue
        state = chains.starts.at(moves[place : place + 1])
        near = Points(*map(np.concatenate, zip(state, points.at(rows), strict=True)))
        draw = points.at(row)
        # By reversibility, each call with the draw predicts the point before both.
        earlier = predict(draw.position, near.position, near.gradient, chains.problem.step_size)
        gaps = np.nan_to_num(norm(earlier[:, None] - near.position), nan=np.inf)
        tolerances = draw.error + near.error[:, None] + near.error
        here, last = np.unravel_index(gaps.argmin(), gaps.shape)
        step = min(norm(draw.position - near.position[here]), chains.problem.step_size)
        # A chance fit would have to be this close in each direction.
        chance = gaps.size * (gaps[here, last] / step) ** min(
            chains.problem.dimension, _MOST_DIRECTIONS
        )
        if chance < _NEGLIGIBLE_CHANCE and (gaps > _CLEAR_MISS * tolerances).all():
            yield NearMiss(int(moves[place]), gaps[here, last], tolerances[here, last])


class FittedStep(NamedTuple):
    """A draw that ends a path whose second difference is -factor × ε² × matrix × ∇U."""

    transition: int
    matrix: str
    factor: float
    factor_error: float
    half_drift: bool

    @property
    def usual_factor(self) -> bool:
        return abs(self.factor - 1) <= self.factor_error

    @property
    def is_reference(self) -> bool:
        return self.matrix == "M⁻¹" and self.usual_factor and not self.half_drift

    @property
    def description(self) -> str:
        if self.half_drift:
            return "finishes with half a position update"
        # There are enough digits to tell the factor from 1.
        digits = 3 - int(np.log10(np.clip(abs(self.factor - 1), 1e-9, 1)))
        change = f"{self.factor:.{digits}g} ε² {self.matrix} ∇U"
        return f"is pushed by {change} at each step, where the leapfrog's push is ε² M⁻¹ ∇U"


def _drift_matrices(problem: Problem) -> dict[str, Floats]:
    """What might stand in the place of M⁻¹, as it acts on whitened gradients."""
    mass = problem.mass
    inverse = problem.inverse_mass
    matrices = {
        "M⁻¹": inverse,
        "I": np.eye(len(mass)),
        "M": mass,
        "diag(M⁻¹)": np.diag(np.diag(inverse)),
        "diag(M)⁻¹": np.diag(1 / np.diag(mass)),
    }
    return {name: problem.root.T @ matrix @ problem.root for name, matrix in matrices.items()}


def exact_steps(problem: Problem, triples: list[Triple]) -> Iterator[FittedStep]:
    """The triples that some leapfrog fits exactly, in enough dimensions for that to be no luck."""
    matrices = _drift_matrices(problem) if triples else {}
    for transition, (position, gradient, _, error), half_drift in triples:
        difference = -np.diff(position, 2, axis=0)[0]
        tolerance = error.sum()
        # A chance fit would have to be this close in each of the other d - 1 directions.
        if (tolerance / norm(difference)) ** min(
            len(difference) - 1, _MOST_DIRECTIONS
        ) > _NEGLIGIBLE_CHANCE:
            continue
        for name, matrix in matrices.items():
            force = matrix @ gradient[1] * problem.step_size**2
            factor = difference @ force / (force @ force)
            factor_error = 2 * tolerance / norm(force)
            if norm(difference - factor * force) <= tolerance:
                yield FittedStep(transition, name, float(factor), float(factor_error), half_drift)
                break
