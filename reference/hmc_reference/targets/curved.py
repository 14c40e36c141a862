"""Two targets whose curvature changes from place to place."""

from typing import Any

import numpy as np
import sympy

from hmc_reference.arithmetic import Floats, exact
from hmc_reference.targets.base import ExactTarget
from hmc_reference.targets.custom import Expression


def _coordinates(dimension: int, name: str) -> Any:
    if dimension < 2:
        raise ValueError(f"a {name} needs two or more dimensions")
    return sympy.symbols(f"q:{dimension}")


class Banana(Expression, ExactTarget):
    """Standard normal, with q[1] bent by curvature × (q[0]² - 1)."""

    def __init__(self, dimension: int = 2, curvature: Any = "0.5") -> None:
        x, y, *rest = q = _coordinates(dimension, "banana")
        self.curvature = exact(curvature)
        bent = y - sympy.Rational(self.curvature) * (x**2 - 1)
        super().__init__(sympy.Add(*[score**2 for score in [x, bent, *rest]]) / 2, q)

    def _sheared(self, points: Floats, sign: int) -> Floats:
        bent = np.array(points, dtype=float)
        bent[..., 1] += sign * float(self.curvature) * (points[..., 0] ** 2 - 1)
        return bent

    def from_normal(self, scores: Floats) -> Floats:
        return self._sheared(scores, 1)

    def to_normal(self, q: Floats) -> Floats:
        return self._sheared(q, -1)


class Funnel(Expression, ExactTarget):
    """Neal's funnel: q[0] ~ N(0, scale²), and the others are N(0, exp(q[0])) given it."""

    def __init__(self, dimension: int = 2, scale: Any = 3) -> None:
        v, *rest = q = _coordinates(dimension, "funnel")
        self.scale = exact(scale)
        if self.scale <= 0:
            raise ValueError("the funnel's scale must be positive")
        neck = sympy.Add(*[x**2 for x in rest]) * sympy.exp(-v) + len(rest) * v
        super().__init__(((v / sympy.Rational(self.scale)) ** 2 + neck) / 2, q)

    def from_normal(self, scores: Floats) -> Floats:
        v = scores[..., :1] * float(self.scale)
        return np.concatenate([v, scores[..., 1:] * np.exp(v / 2)], axis=-1)

    def to_normal(self, q: Floats) -> Floats:
        v = q[..., :1]
        return np.concatenate([v / float(self.scale), q[..., 1:] * np.exp(-v / 2)], axis=-1)
