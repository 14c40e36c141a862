"""Hypothesis strategies for problems and phase points, as the deterministic checks use them.

Numbers are short decimals, which read well in a witness and which float32 cannot represent.
Examples shrink towards a standard target with unit mass, at q = p = 1.

Every choice is made from booleans. When Hypothesis draws a number it mixes in constants from the
user's own source files, and caches them in `.hypothesis`: a seed would no longer fix the cases.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from hmc_conformance.errors import InputError
from hmc_conformance.problem_file import build_problem
from hmc_conformance.problems.problem import Problem
from hmc_conformance.settings import MassKind
from hmc_reference.arithmetic import Floats
from hmc_reference.targets import ExactTarget

__all__ = ["PhasePoint", "descriptions", "phase_points", "problems"]


# These are high values of U'' over the bulk of each standard target. They set the step size.
_CURVATURES = {
    "gaussian": 1,
    "half-gaussian": 1,
    "quadratic": 1,
    "quartic": 8,
    "logistic": 0.5,
    "student": 1.2,
    "huber": 1,
    "banana": 8,
    "funnel": 10,
}
_ONE_DIMENSIONAL = ("gaussian", "quartic", "logistic", "student", "huber")
_SIZES = (1, 0.5, 2, 1.5, 0.3, 0.7, 1.2, 0.1, 0.9, 1.7, 2.4, 0.2, 0.6, 1.3, 0.4, 3)


class PhasePoint(NamedTuple):
    q: Floats
    p: Floats


def problems(dimension: int = 3, **options: Any) -> st.SearchStrategy[Problem]:
    """Problems that can be handed to an adapter. The options are those of `descriptions`."""
    return descriptions(dimension, **options).map(partial(build_problem, name="generated"))


@st.composite
def descriptions(
    draw: st.DrawFn,
    /,
    dimension: int = 3,
    *,
    targets: Sequence[str] = _ONE_DIMENSIONAL,
    mass: MassKind = "dense",
    num_steps: Sequence[int] = range(1, 9),
    stiffness: Sequence[float] = (0.7, 0.3, 0.9, 0.55),
    scale: float = 1,
    mass_scale: float = 1,
    **parameters: Any,
) -> dict[str, Any]:
    """Problems as a problem file gives them. Each sequence shrinks towards its first entry.

    `stiffness` is the step size times the highest frequency: leapfrog is stable below 2. `scale`
    multiplies the target's lengths (a banana and a funnel have their own) and `mass_scale` the
    mass. `parameters` go to the target, such as `wall="nan"` or `constant=1000`.
    """
    if not targets or not set(targets) <= set(_CURVATURES):
        raise InputError(f"the targets must be among {', '.join(_CURVATURES)}")
    if mass not in ("dense", "diagonal", "identity"):
        raise InputError(f"the mass is {mass!r}, and not dense, diagonal or identity")
    name = draw(_one_of(targets))
    target, precision = draw(_targets(name, dimension, scale))
    root = draw(_factors(dimension, mass))
    matrix = root @ root.T * (1 if mass == "identity" else mass_scale)
    squares = np.linalg.eigvals(np.linalg.solve(matrix, precision)).real * _CURVATURES[name]
    return {
        "target": {"name": name, **target, **parameters},
        "step_size": _short(draw(_one_of(stiffness)) / np.sqrt(squares.max()), digits=2),
        "num_steps": draw(_one_of(num_steps)),
        "mass": _short(matrix),
    }


def phase_points(problem: Problem) -> st.SearchStrategy[PhasePoint]:
    """Points (q, p) of finite energy, from the bulk of exp(-H) out to three deviations."""
    return scores(problem.dimension).map(partial(phase_point, problem))


def scores(dimension: int) -> st.SearchStrategy[tuple[float, ...]]:
    """A phase point as 2d normal scores. None is zero, since a point at rest tests nothing."""
    parts = _one_of((1, -1)), _one_of(_SIZES), _one_of((0, 0.03, 0.05, 0.08))
    score = st.tuples(*parts).map(lambda drawn: drawn[0] * (drawn[1] + drawn[2]))
    return st.tuples(*[score] * (2 * dimension))


def phase_point(problem: Problem, normal_scores: Sequence[float]) -> PhasePoint:
    """The point of this problem that has these scores, rounded to a hundredth of its spread."""
    position, momentum = np.reshape(np.array(normal_scores, dtype=float), (2, -1))
    q = _position(problem, position)
    p = problem.root @ momentum
    q_digits, p_digits = (2 - round(np.log10(spread)) for spread in spreads(problem))
    rounded = q.round(q_digits)
    inside = np.isfinite(problem.potential(rounded))
    return PhasePoint(rounded if inside else q, p.round(p_digits))


def spreads(problem: Problem) -> tuple[float, float]:
    """Roughly the standard deviation of one coordinate of q, and of p."""
    normal = np.random.default_rng(0).standard_normal((16, problem.dimension))
    variances = _position(problem, normal).var(axis=0), problem.mass.diagonal()
    return float(np.sqrt(variances[0].mean())), float(np.sqrt(variances[1].mean()))


def _position(problem: Problem, normal: Floats) -> Floats:
    target = problem.target
    return target.from_normal(normal) if isinstance(target, ExactTarget) else problem.start + normal


@st.composite
def _targets(
    draw: st.DrawFn, name: str, dimension: int, scale: float
) -> tuple[dict[str, Any], Floats]:
    """A target's parameters, and the precision matrix of its linear part."""
    if name in ("banana", "funnel"):
        shape = {"curvature": 0.5} if name == "banana" else {"scale": 1}
        return {"dimension": dimension, **shape}, np.eye(dimension)
    offsets = _one_of((0, 1, -1, 0.3, -0.7, 1.9, -2.3, 3.1))
    mean = _short(np.array(draw(st.tuples(*[offsets] * dimension))) * scale)
    factor = draw(_factors(dimension, "dense"))
    if name.endswith("gaussian"):
        covariance = factor @ factor.T * scale**2
        return {"mean": mean, "covariance": _short(covariance)}, np.linalg.inv(covariance)
    return {"mean": mean, "transform": _short(factor / scale)}, factor.T @ factor / scale**2


@st.composite
def _factors(draw: st.DrawFn, dimension: int, kind: MassKind) -> Floats:
    """A well-conditioned Cholesky factor: ill conditioning would only widen the tolerances."""
    factor = np.eye(dimension)
    for i in range(dimension if kind != "identity" else 0):
        factor[i, i] = draw(_one_of((1, 1.3, 0.7, 1.1, 0.8, 1.2, 0.9, 1.4)))
        for j in range(i if kind == "dense" else 0):
            entry = draw(_one_of((0, 0.3, -0.3, 0.5, -0.5, 0.2, -0.4, 0.1)))
            factor[i, j] = entry / max(1, dimension // 2)
    return factor


def _one_of[T](options: Sequence[T]) -> st.SearchStrategy[T]:
    """As `sampled_from`, with the index drawn bit by bit."""
    bits = st.tuples(*[st.booleans()] * (len(options) - 1).bit_length())
    return bits.map(
        lambda drawn: options[sum(bit << k for k, bit in enumerate(drawn[::-1])) % len(options)]
    )


def _short(values: Any, digits: int = 10) -> Any:
    """Plain floats and lists, without the last bits that arithmetic on decimals leaves."""
    if np.ndim(values):
        return [_short(value, digits) for value in values]
    return float(f"{values:.{digits}g}")
