"""A target whose potential and gradient come from one compiled function."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hmc_conformance.errors import InputError
from hmc_conformance.problems.variable import Variable
from hmc_reference.arithmetic import FLOAT64, Arithmetic, Floats
from hmc_reference.targets.base import Field, Target

# The dimension is limited because a problem holds its mass as a full matrix.
MAX_DIMENSION = 2000

Evaluate = Callable[[Floats], tuple[Floats, Floats]]


class Prior(NamedTuple):
    target: ModelTarget
    draw: Callable[[int, np.random.Generator], Floats]


class ModelTarget(Target):
    """`shapes` has each variable's name and shape, in the order of the coordinates.

    `compiled` gives U and ∇U for points of shape (n, d). A generative model also has `variables`
    and a `prior`. One that runs in float32 has a `precise` twin, on which its gradient is checked.
    """

    variables: Sequence[Variable] = ()
    prior: Callable[[], Prior] | None = None
    precise: ModelTarget | None = None

    def __init__(
        self, shapes: Iterable[tuple[str, Sequence[int]]], start: Floats, compiled: Evaluate
    ) -> None:
        self.start = np.array(start, float)
        self.initial_point: Floats | None = self.start
        self.dimension = len(start)
        self._compiled = compiled
        if not 0 < self.dimension <= MAX_DIMENSION:
            raise InputError(
                f"it has {self.dimension:,} free coordinates, and may have 1 to {MAX_DIMENSION:,}"
            )
        self.coordinates = [
            f"{name}{list(index) or ''}" for name, shape in shapes for index in np.ndindex(*shape)
        ]
        self._last: tuple[bytes, tuple[Floats, Floats]] | None = None

    def field(self, arithmetic: Arithmetic) -> Field:
        if arithmetic is not FLOAT64:
            raise ValueError("a model runs only in float64")
        return Field(lambda q: self.evaluate(q)[0], lambda q: self.evaluate(q)[1])

    def evaluate(self, q: Floats) -> tuple[Floats, Floats]:
        """Samplers ask for U and ∇U at one point in turn, so the last answer is kept."""
        rows = np.asarray(q, float).reshape(-1, self.dimension)
        last = self._last
        if last is None or last[0] != rows.tobytes():
            last = self._last = rows.tobytes(), self._compiled(rows)
        potential, gradient = last[1]
        return potential.reshape(q.shape[:-1]).copy()[()], gradient.reshape(q.shape).copy()


def refuse_discrete(names: Sequence[str]) -> None:
    if names:
        raise InputError(
            f"it has discrete variables ({', '.join(names)}), which HMC cannot move: "
            "sum them out, or fix them as data"
        )
