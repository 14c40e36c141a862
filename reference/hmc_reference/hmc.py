"""The reference kernel for one target, step size, number of steps and mass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import mpmath
import numpy as np

from hmc_reference import kernel, leapfrog
from hmc_reference.arithmetic import FLOAT64, MPMATH, Arithmetic, Map, Scalar, Vector, exact
from hmc_reference.kernel import Transition
from hmc_reference.leapfrog import System
from hmc_reference.mass import PositiveDefinite
from hmc_reference.targets import Target

if TYPE_CHECKING:
    from hmc_reference.certified import Trajectory


def _count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"the {name} must be a whole number from {least}, not {value}")
    return int(value)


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
        self.target, self.step_size = target, exact(step_size)
        if self.step_size <= 0:
            raise ValueError(f"the step size must be positive, not {step_size}")
        self.num_steps: int = _count(num_steps, "number of steps")
        self.digits = None if digits is None else _count(digits, "number of digits")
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
    def _root(self) -> Map:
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
            uniform = self.arithmetic.array(uniform)
            if not np.all((uniform >= 0) & (uniform <= 1)):
                raise ValueError("the uniform draw must be between 0 and 1")
            return kernel.transition(self.system, q, p, uniform)

    def certify(self, q: Any, p: Any, digits: int | None = None) -> "Trajectory":
        """Φ(q, p), ΔH and α with guaranteed digits, by default as many as this kernel runs at."""
        from hmc_reference.certified import certify  # only this needs python-flint

        digits = (self.digits or 17) if digits is None else _count(digits, "number of digits")
        return certify(self, q, p, digits)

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
        lengths = [self.num_steps] if lengths is None else [_count(n, "length") for n in lengths]
        if not lengths:
            raise ValueError("the list of lengths is empty")
        with self._working(start) as (q,):
            draws = np.empty((_count(num_draws, "number of draws", 0), *q.shape), dtype=q.dtype)
            for i in range(num_draws):
                draws[i] = q = self._move(q, rng, jitter, lengths)
            return draws

    def _move(
        self, q: Vector, rng: np.random.Generator, jitter: float, lengths: Sequence[int]
    ) -> Vector:
        """One transition. Each chain of a batch has its own p, u, ε and L."""
        chains = q.shape[:-1]
        p = self.momentum(rng.standard_normal(q.shape))
        uniform = self.arithmetic.array(rng.random(chains))
        step_size = rng.uniform(1 - jitter, 1 + jitter, (*chains, 1)) * self.system.step_size
        chosen, moved = rng.choice(lengths, (*chains, 1)), q
        for length in np.unique(chosen):
            system = replace(self.system, step_size=step_size, num_steps=length)
            position = kernel.transition(system, q, p, uniform).position
            moved = np.where(chosen == length, position, moved)
        return moved
