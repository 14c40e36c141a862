"""The standard problems, the most revealing first.

Most are stated in the coordinates in which the mass is the identity, and then mapped to the
richest mass that the sampler supports. So their acceptance rates do not depend on that mass.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.problems.plan import Behaviour, Plan
from hmc_conformance.settings import MassKind
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import Claim

KINDS = ("identity", "diagonal", "dense")
# Above this dimension, a description gives only the diagonals.
_FULL_MATRICES = 200


class Recipe(NamedTuple):
    of_mass: Callable[[Floats], dict[str, Any]]
    wall: bool = False


def _rotation(dimension: int) -> Floats:
    """A fixed orthogonal matrix that mixes all the coordinates: the DCT-IV."""
    index = np.arange(dimension) + 1 / 2
    return np.asarray(np.sqrt(2 / dimension) * np.cos(np.pi * np.outer(index, index) / dimension))


def _mass(dimension: int, kind: str, size: Any) -> Floats:
    if kind == "identity":
        return np.eye(dimension)
    index = np.arange(dimension)
    scales = np.sqrt(size) * 1.9 ** np.cos(2.4 * index + 0.6)
    if kind == "diagonal":
        return np.diag(scales**2)
    return np.asarray(0.75 ** np.abs(index[:, None] - index) * np.outer(scales, scales))


def _centre(mass: Floats) -> Floats:
    """Off the origin, by about the target's own scale."""
    return np.asarray(1.5 * np.cos(1.7 * np.arange(len(mass)) + 0.8) / np.sqrt(np.diag(mass)))


def _transform(mass: Floats, frequencies: Any) -> Floats:
    """A, such that U = |A(q - μ)|²/2 swings at these frequencies."""
    return np.asarray(np.diag(frequencies) @ _rotation(len(mass)) @ np.linalg.cholesky(mass).T)


def _gaussian(frequencies: Any, offset: float = 1, **extra: Any) -> Recipe:
    def target(mass: Floats) -> dict[str, Any]:
        inverse = np.linalg.inv(_transform(mass, frequencies))
        mean = offset * _centre(mass)
        covariance = inverse @ inverse.T
        return {"name": "gaussian", "mean": mean, "covariance": covariance, **extra}

    return Recipe(target)


def _independent(frequencies: Any, **extra: Any) -> Recipe:
    """A Gaussian whose axes are the coordinates, for a diagonal mass."""

    def target(mass: Floats) -> dict[str, Any]:
        variances = 1 / (np.square(frequencies) * np.diag(mass))
        return {
            "name": "gaussian",
            "mean": _centre(mass),
            "covariance": np.diag(variances),
            **extra,
        }

    return Recipe(target)


def _wall(frequencies: Any, wall: str, shape: Callable[..., Recipe] = _gaussian) -> Recipe:
    """The wall is at q[0] = 1, which float32 holds exactly, and the origin is inside it."""
    inner = shape(frequencies, name="half-gaussian", wall=wall).of_mass
    return Recipe(lambda mass: inner(mass) | {"mean": np.eye(len(mass))[0]}, wall=True)


def _box(mass: Floats) -> dict[str, Any]:
    """Each side is about two standard deviations long, and the origin is inside."""
    scales = np.sqrt(np.diag(np.linalg.inv(mass)))
    lower, upper = (np.float32(end * scales).astype(float) for end in (-0.7, 1.3))
    shape = {"mean": 0.1 * scales, "covariance": scales**2, "lower": lower, "upper": upper}
    return {"name": "boxed-gaussian", **shape}


def _ridge(correlation: float) -> Recipe:
    """Each two coordinates have that correlation, which the mass knows nothing of."""

    def target(mass: Floats) -> dict[str, Any]:
        covariance = correlation + (1 - correlation) * np.eye(len(mass))
        return {"name": "gaussian", "mean": _centre(mass), "covariance": covariance}

    return Recipe(target)


def _product(law: str, frequencies: Any) -> Recipe:
    return Recipe(
        lambda mass: {
            "name": law,
            "mean": _centre(mass),
            "transform": _transform(mass, frequencies),
        }
    )


def _fixed(name: str, **parameters: Any) -> Recipe:
    return Recipe(lambda mass: {"name": name, "dimension": len(mass), **parameters})


class Row(NamedTuple):
    plan: Plan
    target: Recipe
    dimension: int
    step_size: float
    num_steps: int
    mass: MassKind
    mass_size: Any = 1

    def description(self) -> dict[str, Any]:
        """As a problem file would give it, but with arrays for lists."""
        mass = _mass(self.dimension, self.mass, self.mass_size)
        target = self.target.of_mass(mass)
        if self.dimension > _FULL_MATRICES:
            mass = np.diag(mass)
            target["covariance"] = np.diag(target["covariance"])
        tuning = {"step_size": self.step_size, "num_steps": self.num_steps, "mass": mass}
        return {"target": target, **tuning}


# Frequencies keep each swing's phase after L steps away from a multiple of π.
_THREE = np.array([1, 0.75, 0.45])
_TWELVE = [1.55, 1.48, 1.4, *np.linspace(0.9, 0.35, 9)]


def _many(count: int) -> Floats:
    return np.linspace(0.55, 1, count)


def _alike(count: int) -> Floats:
    return np.linspace(0.9, 1, count)


def _beats(count: int, steps: int) -> Recipe:
    """A long subtree's halves usually weigh the same, which hides a wrong choice between them.

    Here `count` stiff coordinates go in and out of phase, so the weights differ. Five times as many
    slow ones keep the tree from turning in much fewer than that many steps.
    """
    stiff = np.linspace(1 - 1 / np.sqrt(8 * steps), 1, count)
    return _independent([*stiff, *_many(5 * count) * 2.5 / steps])


# fmt: off
_ROWS = [
    Row(Plan("correlated Gaussian", for_efficiency=True),
        _gaussian(_TWELVE), 12, 0.96, 3, "dense"),
    Row(Plan("wide Gaussian"), _independent(_many(200)), 200, 0.63, 4, "diagonal", 3000),
    Row(Plan("NaN-gradient wall"), _wall(_THREE, "nan-gradient"), 3, 0.37, 4, "dense"),
    Row(Plan("NaN wall"), _wall([1], "nan"), 1, 1.2, 3, "identity"),
    Row(Plan("small Gaussian"), _gaussian([1.55, 1, 0.6]), 3, 1.04, 2, "dense", 0.1),
    # Long chains meet what a sampler does only after 100 or 1,000 draws, such as adapting.
    Row(Plan("long chains", chain_length=1200), _gaussian(_TWELVE), 12, 0.8, 2, "diagonal"),
    Row(Plan("one-step Gaussian"), _gaussian([1]), 1, 1.63, 1, "diagonal", 0.3),
    Row(Plan("diverging quartic", extreme=True),
        _product("quartic", _THREE), 3, 0.95, 3, "diagonal"),
    Row(Plan("raised Gaussian"), _gaussian(_THREE, constant=2000), 3, 1.52, 3, "identity"),
    Row(Plan("infinite wall"), _wall(_THREE, "inf"), 3, 0.9, 5, "diagonal"),
    Row(Plan("quartic"), _product("quartic", _THREE), 3, 0.71, 2, "dense"),
    Row(Plan("far raised Gaussian", fits_float32=False),
        _gaussian(_THREE, offset=1e5, constant=-1e6), 3, 1.21, 2, "diagonal"),
    Row(Plan("small-step Gaussian"), _gaussian(_THREE), 3, 0.27, 8, "diagonal", 10),
    Row(Plan("logistic"), _product("logistic", _THREE), 3, 1.9, 3, "dense"),
    Row(Plan("Student"), _product("student", np.linspace(1, 0.5, 12)), 12, 0.83, 4, "dense"),
    Row(Plan("Huber"), _product("huber", _THREE), 3, 1.3, 1, "diagonal"),
    Row(Plan("banana"), _fixed("banana", curvature=0.3), 3, 0.62, 3, "identity"),
    Row(Plan("funnel"), _fixed("funnel", scale=1), 3, 0.53, 3, "identity"),
    Row(Plan("box", when=Behaviour.READS_BOUNDS), Recipe(_box, wall=True), 3, 0.35, 2, "dense"),
    Row(Plan("long-path Gaussian"), _gaussian(_THREE), 3, 0.29, 37, "dense"),
    # These have scales that users bring, and that a constant in a sampler's code does not expect.
    Row(Plan("light Gaussian", extreme=True), _gaussian(_THREE), 3, 1.21, 2, "dense", 1e-12),
    Row(Plan("heavy Gaussian", extreme=True), _gaussian(_THREE), 3, 1.21, 2, "dense", 1e12),
    Row(Plan("Gaussian of mixed scales", extreme=True),
        _independent(_THREE), 3, 1.21, 2, "diagonal", np.array([1e-12, 1, 1e12])),
    Row(Plan("tiny Gaussian", extreme=True),
        _gaussian(_THREE * 1e6, offset=1e-6), 3, 1.21e-6, 2, "identity"),
    Row(Plan("huge Gaussian", extreme=True),
        _gaussian(_THREE / 1e6, offset=1e6), 3, 1.21e6, 2, "identity"),
    Row(Plan("large dense Gaussian"), _gaussian(_many(100)), 100, 0.72, 3, "dense"),
    Row(Plan("very wide Gaussian"), _independent(_many(1000)), 1000, 0.42, 4, "diagonal"),
]

# A wrong stopping rule shows where scales are unequal, in shallow trees and in deep ones.
# The shallow ones come first, since they cost the least.
_SHALLOW_TREE_ROWS = [
    Row(Plan("shallow trees"), _gaussian([1, 0.33, 0.4]), 3, 1.7, 2, "identity"),
    Row(Plan("lopsided trees"), _independent([1, 1, 1, 0.2]), 4, 1.87, 2, "identity"),
]
_TREE_ROWS = [
    Row(Plan("deep trees", for_efficiency=True), _gaussian([1, 0.3, 0.11]), 3, 0.8, 3, "dense"),
    Row(Plan("diverging trees", extreme=True),
        _gaussian(_THREE), 3, 5.5, 1, "identity"),
    # One stiff direction makes the weights unequal, and the slow ones keep a tree from turning.
    Row(Plan("depth limit"),
        _independent([1, *_many(11) / 2000]), 12, 1.7, 1023, "identity"),
    Row(Plan("uneven trees"), _beats(8, 63), 48, 1.92, 63, "identity"),
    Row(Plan("deep uneven trees"), _beats(16, 2047), 96, 1.92, 1023, "identity"),
]
_TREE_STRESS_ROWS = [
    # A wrong pick from a tree shows most in the draws with one frequency, or beside a wall.
    Row(Plan("even trees"), _gaussian([1]), 1, 0.9, 3, "identity"),
    Row(Plan("walled trees"), _wall(_THREE, "inf"), 3, 0.4, 3, "dense"),
]

# Where there is no trace to audit, only the draws can show a fault, and they show it best under
# stress. Many alike coordinates add up a small error in each. In one or two, the shape of an error
# can be learned. A target that is wider than the mass expects stresses the sampler's own geometry.
_STRESS_ROWS = [
    Row(Plan("round Gaussian"), _independent(_alike(200)), 200, 0.52, 3, "diagonal"),
    Row(Plan("one-step round Gaussian"), _independent(_alike(200)), 200, 0.76, 1, "diagonal"),
    Row(Plan("broad quartic"), _product("quartic", [0.5]), 1, 3.2, 2, "identity"),
    Row(Plan("long-path Gaussian"), _gaussian([1]), 1, 1.15, 6, "identity"),
    Row(Plan("ridge"), _ridge(0.9), 2, 0.38, 2, "identity"),
    # An error in what a sampler keeps between draws builds up along a chain.
    Row(Plan("long round chains", chain_length=60),
        _independent(_alike(200)), 200, 0.58, 2, "diagonal"),
    Row(Plan("unstable Gaussian"), _gaussian([1]), 1, 2.03, 7, "identity"),
    Row(Plan("long-step wall"), _wall([1], "nan-gradient"), 1, 0.8, 2, "identity"),
    Row(Plan("long-step Gaussian"), _gaussian(_alike(30)), 30, 1.02, 2, "dense"),
    Row(Plan("quartic"), _product("quartic", _alike(30)), 30, 0.6, 3, "dense"),
    Row(Plan("long-step ridge"), _ridge(0.9), 2, 0.63, 1, "identity"),
    Row(Plan("broad Gaussian"), _gaussian([0.25]), 1, 7.2, 3, "identity"),
    Row(Plan("long-path round Gaussian"), _independent(_alike(30)), 30, 0.72, 7, "diagonal"),
    Row(Plan("long ridge"), _ridge(0.9), 12, 0.25, 3, "identity"),
    Row(Plan("narrow ridge", when=Behaviour.UPDATES_IN_BLOCKS),
        _ridge(0.99), 2, 0.23, 2, "identity"),
    Row(Plan("box", when=Behaviour.READS_BOUNDS), Recipe(_box, wall=True), 3, 0.35, 2, "dense"),
    Row(Plan("box", when=Behaviour.READS_BOUNDS),
        Recipe(_box, wall=True), 100, 0.35, 2, "diagonal"),
]

# Two samplers are compared on these. They have few shapes, since each is compiled anew.
_COMPARED = ("correlated Gaussian", "small Gaussian", "Huber", "small-step Gaussian", "funnel",
             "Student", "quartic", "logistic")
_COMPARED_TREES = ("deep trees", "diverging trees", "depth limit")
# fmt: on


def standard_problems(claim: Claim, richest: MassKind) -> list[Row]:
    if claim.trajectory == "tree":
        rows = _ranked([*_SHALLOW_TREE_ROWS, _ROWS[0], *_TREE_ROWS, *_ROWS[1:]]) + _in_reserve(
            _TREE_STRESS_ROWS
        )
    elif claim.trajectory:
        reserve = _in_reserve([row for row in _STRESS_ROWS if not row.target.wall])
        rows = _ranked(_ROWS) + reserve
    else:
        rows = _ranked(_STRESS_ROWS + [row for row in _ROWS if not row.plan.when])
    return [_planned(row, richest) for row in rows]


def comparison_problems(richest: MassKind) -> list[Row]:
    """Those in reserve are for trees. None has a wall, where correct ports often part ways."""
    named = {row.plan.name: row for row in [*_ROWS, *_SHALLOW_TREE_ROWS, *_TREE_ROWS]}
    rows = _ranked([named[name] for name in _COMPARED])
    rows += _in_reserve([named[name] for name in _COMPARED_TREES])
    return [_planned(row, richest) for row in rows]


def _ranked(rows: list[Row]) -> list[Row]:
    return [row._replace(plan=row.plan._replace(rank=rank)) for rank, row in enumerate(rows, 1)]


def _in_reserve(rows: list[Row]) -> list[Row]:
    return [row._replace(plan=row.plan._replace(reserve=True)) for row in _ranked(rows)]


def _planned(row: Row, richest: MassKind) -> Row:
    row = row._replace(mass=min(row.mass, richest, key=KINDS.index))
    plan = row.plan._replace(
        name=f"{row.plan.name}, d={row.dimension}, {row.mass} mass",
        dimension=row.dimension,
        step_size=row.step_size,
        num_steps=row.num_steps,
        wall=row.target.wall,
    )
    return row._replace(plan=plan)
