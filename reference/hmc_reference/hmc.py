"""The reference kernel for one target, step size, number of steps and mass."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import mpmath
import numpy as np

from hmc_reference import kernel, leapfrog
from hmc_reference.arithmetic import FLOAT64, MPMATH, Arithmetic, Scalar, Vector, exact
from hmc_reference.kernel import Transition
from hmc_reference.leapfrog import System
from hmc_reference.mass import PositiveDefinite
from hmc_reference.targets import Target


class HMC:
    """Runs in mpmath at `digits` digits, or with `digits=None` on float64 batches (..., d).

    Numbers given as text, Decimal or Fraction are taken exactly. `mass` is None for the identity,
    a diagonal, or a full matrix. The caller's mpmath precision is left alone.
    """

    def __init__(
        self,
        target: Target,
        step_size: Any,
        num_steps: int,
        mass: Any = None,
        digits: int | None = 50,
    ) -> None:
        self.target, self.step_size, self.digits = target, exact(step_size), digits
        if self.step_size <= 0:
            raise ValueError(f"the step size must be positive, not {step_size}")
        if not isinstance(num_steps, Integral) or num_steps < 1:
            raise ValueError(f"the number of steps must be a whole number from 1, not {num_steps}")
        if digits is not None and digits < 1:
            raise ValueError(f"the number of digits must be positive, not {digits}")
        self.num_steps: int = int(num_steps)
        self.mass: PositiveDefinite = PositiveDefinite(mass, target.dimension)
        self.arithmetic: Arithmetic = FLOAT64 if digits is None else MPMATH

    def system_in(self, arithmetic: Arithmetic) -> System:
        """This problem in any number type, for the functions of `leapfrog` and `kernel`."""
        return System(
            arithmetic,
            *self.target.field(arithmetic),
            self.mass.solver(arithmetic),
            arithmetic.number(self.step_size),
            self.num_steps,
        )

    @cached_property
    def system(self) -> System:
        with self._working():
            return self.system_in(self.arithmetic)

    @cached_property
    def _root(self) -> Callable[[Vector], Vector]:
        with self._working():
            return self.mass.root(self.arithmetic)

    @contextmanager
    def _working(self, *vectors: Any) -> Iterator[list[Vector]]:
        """Set the precision, and only then convert the inputs. A path may overflow."""
        with mpmath.workdps(self.digits or 15), np.errstate(all="ignore"):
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

    def propose(self, q: Any, p: Any) -> tuple[Vector, Vector]:
        """F(q, p) = R(Φ(q, p))."""
        with self._working(q, p) as point:
            return leapfrog.propose(self.system, *point)

    def energy(self, q: Any, p: Any) -> Scalar:
        """H(q, p)."""
        with self._working(q, p) as point:
            return leapfrog.energy(self.system, *point)

    def energy_error(self, q: Any, p: Any) -> Scalar:
        """ΔH = H(F(q, p)) - H(q, p)."""
        with self._working(q, p) as point:
            return kernel.attempt(self.system, *point)[1]

    def accept_probability(self, q: Any, p: Any) -> Scalar:
        """α(q, p)."""
        with self._working():
            return kernel.accept_probability(self.energy_error(q, p), self.arithmetic)

    def momentum(self, normal: Any) -> Vector:
        """The draw from N(0, M) that corresponds to a draw from N(0, I)."""
        with self._working(normal) as (normal,):
            return self._root(normal)

    def transition(self, q: Any, p: Any, uniform: Any) -> Transition:
        """One transition from q, given its momentum and its uniform draw."""
        with self._working(q, p) as (q, p):
            return kernel.transition(self.system, q, p, self.arithmetic.array(uniform))

    def chain(
        self,
        start: Any,
        num_draws: int,
        rng: np.random.Generator,
        *,
        jitter: float = 0,
        lengths: Sequence[int] | None = None,
    ) -> Vector:
        """The `num_draws` states that follow `start`, along a new first axis.

        Each transition scales ε by a uniform draw from 1 ± `jitter`, and takes L from `lengths`.
        Both are drawn without looking at the state, so π stays stationary.
        """
        if not 0 <= jitter < 1:
            raise ValueError(f"the jitter must be at least 0 and below 1, not {jitter}")
        if lengths is not None and min(lengths, default=0) < 1:
            raise ValueError("the lengths must be one or more whole numbers from 1")
        with self._working(start) as (q,):
            draws = np.empty((num_draws, *q.shape), dtype=q.dtype)
            for i in range(num_draws):
                system = replace(
                    self.system,
                    step_size=self.system.step_size * rng.uniform(1 - jitter, 1 + jitter),
                    num_steps=self.num_steps if lengths is None else int(rng.choice(lengths)),
                )
                p = self.momentum(rng.standard_normal(q.shape))
                uniform = self.arithmetic.array(rng.random(q.shape[:-1]))
                draws[i] = q = kernel.transition(system, q, p, uniform).position
            return draws
