"""A target, a mass and an integrator in one number type: what `HMC` and `NUTS` share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from numbers import Integral
from typing import Any

import mpmath
import numpy as np

from hmc_reference import leapfrog
from hmc_reference.arithmetic import (
    FLOAT64,
    MPMATH,
    PRECISION_LOCK,
    Arithmetic,
    Map,
    Scalar,
    Vector,
    exact,
)
from hmc_reference.leapfrog import System
from hmc_reference.mass import PositiveDefinite
from hmc_reference.splitting import Splitting
from hmc_reference.targets import Target


def count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"the {name} must be a whole number from {least}, not {value}")
    return int(value)


class Dynamics:
    """Numbers given as text, Decimal or Fraction are taken exactly.

    `mass` is None for the identity, a diagonal, or a full matrix. The caller's mpmath precision is
    left alone.
    """

    def __init__(
        self,
        target: Target,
        step_size: Any,
        num_steps: int,
        mass: Any,
        digits: int | None,
        splitting: Any,
    ) -> None:
        self.target = target
        self.step_size = exact(step_size)
        if self.step_size <= 0:
            raise ValueError(f"the step size must be positive, not {step_size}")
        self.num_steps: int = count(num_steps, "number of steps")
        self.digits = None if digits is None else count(digits, "number of digits")
        self.mass: PositiveDefinite = PositiveDefinite(mass, target.dimension)
        self.arithmetic: Arithmetic = FLOAT64 if digits is None else MPMATH
        self.splitting = splitting if isinstance(splitting, Splitting) else Splitting(splitting)
        if not self.splitting.is_palindrome:
            raise ValueError("the splitting is not a palindrome, so its step is not reversible")

    def system_in(self, arithmetic: Arithmetic) -> System:
        """This problem in any number type, for the functions of `leapfrog` and `kernel`."""
        return System(
            arithmetic,
            *self.target.field(arithmetic),
            self.mass.solver(arithmetic),
            arithmetic.number(self.step_size),
            self.num_steps,
            self.splitting,
        )

    @cached_property
    def system(self) -> System:
        with self._working():
            return self.system_in(self.arithmetic)

    @cached_property
    def _root(self) -> Map:
        with self._working():
            return self.mass.root(self.arithmetic)

    @contextmanager
    def _working(self, *vectors: Any) -> Iterator[list[Vector]]:
        """Set the precision, and only then convert the inputs. A path may overflow."""
        with ExitStack() as precision, np.errstate(all="ignore"):
            if self.digits:
                precision.enter_context(PRECISION_LOCK)
                precision.enter_context(mpmath.workdps(self.digits))
            arrays = [np.asarray(self.arithmetic.array(vector)) for vector in vectors]
            for array in arrays:
                shape = array.shape if self.digits else array.shape[-1:]
                if shape != (self.target.dimension,):
                    raise ValueError(
                        f"a vector has shape {array.shape}, "
                        f"but the dimension is {self.target.dimension}"
                    )
            yield arrays

    def path(self, q: Any, p: Any) -> list[tuple[Vector, Vector]]:
        """The L + 1 phase points from (q, p) to Φ(q, p)."""
        with self._working(q, p) as (q, p):
            return [(q, p), *leapfrog.steps(self.system, q, p)]

    def integrate(self, q: Any, p: Any) -> tuple[Vector, Vector]:
        """Φ(q, p)."""
        with self._working(q, p) as point:
            return leapfrog.integrate(self.system, *point)

    def flip(self, q: Any, p: Any) -> tuple[Vector, Vector]:
        """R(q, p). A plain -p would round to the caller's precision."""
        with self._working(q, p) as point:
            return leapfrog.flip(*point)

    def energy(self, q: Any, p: Any) -> Scalar:
        """H(q, p)."""
        with self._working(q, p) as point:
            return leapfrog.energy(self.system, *point)

    def momentum(self, normal: Any) -> Vector:
        """The draw from N(0, M) that corresponds to a draw from N(0, I)."""
        with self._working(normal) as (normal,):
            return self._root(normal)

    def _uniform(self, value: Any) -> Scalar:
        uniform = self.arithmetic.array(value)
        if not np.all((uniform >= 0) & (uniform <= 1)):
            raise ValueError("the uniform draw must be between 0 and 1")
        return uniform
