"""What can still be made of a trace that is not the reference's leapfrog."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.observation import Observation
from hmc_conformance.problem import Problem
from hmc_conformance.trace.frame import Points, norm
from hmc_conformance.trace.walk import predict
from hmc_reference.arithmetic import Floats

_ENOUGH = 64  # transitions of a round that are looked at one by one


class Counted(NamedTuple):
    """Paths cut from the trace by counting L points for each. Each begins with its state."""

    transition: NDArray[Any]
    points: Points
    gap: Floats  # from the leapfrog's prediction, at steps 2 to L
    tolerance: Floats

    def beside_oracle(self, seen: Observation, i: int) -> dict[str, Floats]:
        """The path, and the oracle's for the momentum that its first point implies."""
        problem, (position, gradient, *_) = seen.problem, self.points.at(i)
        z = (position[1] - position[0]) / problem.step_size + gradient[0] * problem.step_size / 2
        path, p = position @ problem.inverse_root, problem.root @ z
        oracle = np.array([q for q, _ in problem.reference.path(path[0], p)])
        return {"momentum": p, "path": path, "oracle_path": oracle}


def counted_paths(seen: Observation) -> Counted | None:
    """From the chains that have L points for each draw, and whose moves end at the L-th."""
    (chain, points), (chains, draws), steps = seen.visited, seen.shape, seen.problem.num_steps
    whole = np.bincount(chain, minlength=chains) == draws * steps
    whole[chain[~np.isfinite(points.potential)]] = False  # paths at a wall may be cut short
    rows = np.flatnonzero(whole[chain]).reshape(-1, steps)
    transition = np.flatnonzero(np.repeat(whole, draws))
    last, ends = points.at(rows[:, -1]), seen.ends.at(transition)
    astray = seen.moved[transition] & ~(norm(last.position - ends.position) <= last.error)
    if not len(transition) or astray.any():
        return None
    parts = zip(seen.starts.at(transition), points.at(rows), strict=True)
    path = Points(*(np.concatenate([start[:, None], rest], axis=1) for start, rest in parts))
    position, gradient, _, error = path
    expected = predict(
        position[:, :-2], position[:, 1:-1], gradient[:, 1:-1], seen.problem.step_size
    )
    tolerance = error[:, :-2] + error[:, 1:-1] + error[:, 2:]
    return Counted(transition, path, norm(position[:, 2:] - expected), tolerance)


class Step(NamedTuple):
    """A draw that ends a path whose second differences are -(factor × ε²) × matrix × ∇U."""

    transition: int
    matrix: str
    factor: float
    precision: float  # of the factor
    half_drift: bool  # the draw is half a drift beyond the last point

    @property
    def usual_factor(self) -> bool:
        return abs(self.factor - 1) <= self.precision

    @property
    def is_reference(self) -> bool:
        return self.matrix == "M⁻¹" and self.usual_factor and not self.half_drift

    @property
    def description(self) -> str:
        if self.half_drift:
            return "finishes with half a drift"
        return f"bends by {self.factor:.12g} × ε² × {self.matrix} × ∇U, not by ε² × M⁻¹ × ∇U"


def drift_matrices(problem: Problem) -> dict[str, Floats]:
    """What might stand in the place of M⁻¹, as it acts on whitened gradients."""
    mass, inverse = problem.mass, problem.inverse_mass
    matrices = {
        "M⁻¹": inverse,
        "I": np.eye(len(mass)),
        "M": mass,
        "diag(M⁻¹)": np.diag(np.diag(inverse)),
        "diag(M)⁻¹": np.diag(1 / np.diag(mass)),
    }
    return {name: problem.root.T @ matrix @ problem.root for name, matrix in matrices.items()}


def last_steps(seen: Observation) -> Iterator[Step]:
    """The exact fits to the last step of each move. They need three dimensions to mean anything."""
    if seen.problem.dimension < 3:
        return
    (chain, points), matrices = seen.visited, drift_matrices(seen.problem)
    for transition in np.flatnonzero(seen.moved)[:_ENOUGH]:
        own = points.at(slice(*np.searchsorted(chain, transition // seen.shape[1] + np.arange(2))))
        draw, position = seen.ends.position[transition], own.position
        beyond = position + np.diff(position, axis=0, prepend=np.nan) / 2
        for half_drift, ends in enumerate([position, beyond]):
            for row in np.flatnonzero(norm(ends - draw) <= (1 + half_drift) * own.error)[:1]:
                if row >= 2:
                    triple = own.at(slice(row - 2, row + 1))
                    for fit in _bends(triple, matrices, seen.problem.step_size):
                        yield Step(int(transition), *fit, bool(half_drift))


def _bends(
    triple: Points, matrices: dict[str, Floats], step_size: float
) -> Iterator[tuple[str, float, float]]:
    bend, tolerance = -np.diff(triple.position, 2, axis=0)[0] / step_size**2, triple.error.sum()
    tolerance /= step_size**2
    for name, matrix in matrices.items():
        force = matrix @ triple.gradient[1]
        factor = bend @ force / (force @ force)
        # Two coincidences of 1 in 10,000 or more would be needed for a chance fit.
        if norm(bend - factor * force) <= tolerance < 1e-4 * norm(bend):
            yield name, float(factor), float(2 * tolerance / norm(force))
            return
