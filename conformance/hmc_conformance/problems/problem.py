"""A problem: a target, with the step size, the number of steps and the mass to run it at."""

import copy
import pickle
from collections.abc import Callable, MutableSequence, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from hmc_conformance.errors import InputError
from hmc_conformance.numerics import Flags
from hmc_conformance.problems.support import Guarded, origin_within, parse_bounds, restricted
from hmc_conformance.problems.variable import Variable
from hmc_reference import HMC, Target
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.targets import Field

Draw = Callable[[int, np.random.Generator], Floats]


class Problem:
    """`draw(count, rng)` gives exact draws of the target, with shape (count, d). Where there are
    none, chains begin around `start`.

    `bounds` is (lower, upper), with None where there is no bound. Outside them U is +inf.
    `description` is the problem as a problem file gives it, for samplers that compile their own
    target. It is None for a target that is a Python object.
    """

    def __init__(
        self,
        target: Target,
        step_size: Any = None,
        num_steps: int = 1,
        mass: Any = None,
        *,
        name: str = "your problem",
        start: Any = None,
        draw: Draw | None = None,
        bounds: Any = None,
        description: dict[str, Any] | None = None,
    ) -> None:
        # Without a step size, the sampler is to find its own.
        self.tuned = step_size is not None
        if bounds is not None:
            target = restricted(target, parse_bounds(bounds, target.dimension))
        try:
            self.reference = _reference(target, step_size if self.tuned else 1, num_steps, mass)
        except ValueError as error:
            raise InputError(str(error)) from None
        self.target = target
        self.name = name
        self.description = description
        self.dimension = target.dimension
        self.num_steps = self.reference.num_steps
        self.step_size = float(self.reference.step_size)
        self.mass = self.reference.mass.matrix
        self.inverse_mass = self._of_mass(FLOAT64.inverse, -1)
        self.draw: Draw | None = draw or getattr(target, "draw", None)
        self.bounds = target.bounds
        self.start = origin_within(self.bounds) if start is None else self._checked_start(start)
        # Tuning moves the start to a typical point, and a driver must begin where its user would.
        self.initial_point = None if start is None else self.start

    def _checked_start(self, values: Any) -> Floats:
        start = np.array(values, dtype=float)
        if start.shape != (self.dimension,):
            raise InputError(
                f"the start has shape {start.shape}, but the dimension is {self.dimension}"
            )
        if not self.within_bounds(start):
            raise InputError("the start is not within the bounds")
        return start

    def within_bounds(self, q: Floats) -> Flags:
        lower, upper = self.bounds
        return np.asarray(((lower <= q) & (q <= upper)).all(axis=-1))

    def _of_mass(self, function: Callable[[Floats], Floats], power: float) -> Floats:
        """A function of M, which for a diagonal M is a power of each entry."""
        if self.reference.mass.entries.ndim == 1:
            return np.diag(np.diag(self.mass) ** power)
        return np.asarray(function(self.mass))

    @property
    def wall(self) -> str | None:
        """How the target signals its wall, if it has one."""
        return self.target.wall

    @property
    def coordinates(self) -> list[str]:
        """Their names: a model's variables, or else q[0], q[1] and so on."""
        return getattr(self.target, "coordinates", [f"q[{j}]" for j in range(self.dimension)])

    @property
    def variables(self) -> Sequence[Variable]:
        """Those of a generative model."""
        return getattr(self.target, "variables", ())

    def potential(self, q: Any) -> Any:
        return self.reference.system.potential(np.asarray(q, dtype=float))

    def gradient(self, q: Any) -> Any:
        return self.reference.system.gradient(np.asarray(q, dtype=float))

    def oracle(self, digits: int) -> HMC:
        """The same kernel in mpmath."""
        exact = self.reference
        return HMC(self.target, exact.step_size, exact.num_steps, exact.mass.entries, digits)

    def with_step_size(self, step_size: float) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), step_size=float(step_size), tuned=True)
        vars(other).pop("handout", None)
        mass = self.reference.mass.entries
        other.reference = _reference(self.target, step_size, self.num_steps, mass)
        other.description = self.description and self.description | {"step_size": step_size}
        return other

    @cached_property
    def field(self) -> Field:
        """U and ∇U as the sampler gets them. Unlike the suite's own, they may raise."""
        return self.target.field(FLOAT64)

    @cached_property
    def root(self) -> Floats:
        """C, with M = CCᵀ. In the coordinates Cᵀq and C⁻¹p the mass is the identity."""
        return self._of_mass(FLOAT64.cholesky, 1 / 2)

    @cached_property
    def inverse_root(self) -> Floats:
        return self._of_mass(lambda _: np.linalg.inv(self.root), -1 / 2)

    @cached_property
    def handout(self) -> AdapterProblem:
        return AdapterProblem(self)

    def __getstate__(self) -> dict[str, Any]:
        """The reference's compiled functions cannot be pickled, so it is made again."""
        exact = self.reference
        state = {name: value for name, value in vars(self).items() if name != "field"}
        return state | {"reference": (exact.step_size, exact.num_steps, exact.mass.entries)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, reference=_reference(state["target"], *state["reference"]))


def _reference(target: Target, step_size: Any, num_steps: int, mass: Any) -> HMC:
    return HMC(Guarded(target), step_size, num_steps, mass, None)


class AdapterProblem:
    """The problem as a sampler gets it. Each problem has one, so an adapter can cache by it.

    While `trace` is a list, `gradient` appends the bytes of each argument and of each result.
    While `visited` is one, both functions append their argument. `evaluations`
    counts the calls of both.
    """

    dimension: int
    step_size: float
    num_steps: int
    name: str
    potential: Callable[[Any], Any]
    gradient: Callable[[Any], Any]

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.evaluations = 0
        self.trace: MutableSequence[bytes] | None = None
        self.visited: list[bytes] | None = None
        self.potential = self._potential
        self.gradient = self._gradient
        for name in ("dimension", "step_size", "num_steps", "name"):
            setattr(self, name, getattr(problem, name))
        self._pristine = dict(vars(self))

    def restored(
        self, trace: MutableSequence[bytes] | None = None, visited: list[bytes] | None = None
    ) -> Self:
        """Undo whatever the last call to the sampler overwrote."""
        vars(self).update(self._pristine, trace=trace, visited=visited)
        for name in ("mass", "inverse_mass", "bounds", "description", "initial_point"):
            vars(self).pop(name, None)
        return self

    # These can be large, so a call gets its own copy only if it asks.

    @cached_property
    def mass(self) -> Floats:
        return self._problem.mass.copy()

    @cached_property
    def inverse_mass(self) -> Floats:
        return self._problem.inverse_mass.copy()

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        return copy.deepcopy(self._problem.bounds)

    @cached_property
    def initial_point(self) -> Floats | None:
        return copy.copy(self._problem.initial_point)

    @cached_property
    def description(self) -> Any:
        # This is far quicker than `copy.deepcopy`.
        return pickle.loads(pickle.dumps(self._problem.description))

    def _potential(self, q: Any) -> Any:
        point = np.asarray(q, float)
        self.evaluations += 1
        if self.visited is not None:
            self.visited.append(point.tobytes())
        potential = self._problem.field.potential(point)
        return potential if point is q else _like(q, potential)

    def _gradient(self, q: Any) -> Any:
        point = np.asarray(q, float)
        self.evaluations += 1
        if self.visited is not None:
            self.visited.append(point.tobytes())
        gradient = self._problem.field.gradient(point)
        if self.trace is not None:
            self.trace += point.tobytes(), gradient.tobytes()
        return gradient if point is q else _like(q, gradient)


def _like(q: Any, result: Any) -> Any:
    """float32 in gives float32 out, as with any NumPy function."""
    return np.float32(result) if getattr(q, "dtype", None) == np.dtype(np.float32) else result
