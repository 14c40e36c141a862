"""A user's own target."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import sympy

from hmc_reference.arithmetic import Arithmetic, Map, Scalar, Vector
from hmc_reference.expressions import compiled
from hmc_reference.targets.base import Field, Target


class Expression(Target):
    """U as a sympy expression in `symbols`. The gradient is derived from it.

    A float in it stands for its binary value: write Rational(1, 10) for a tenth.
    """

    def __init__(self, potential: Any, symbols: Sequence[Any]) -> None:
        if not isinstance(potential, sympy.Expr):
            raise ValueError("the potential must be a sympy expression")
        if not 0 < len(set(symbols)) == len(symbols):
            raise ValueError("the coordinates must be one or more different symbols")
        if unknown := potential.free_symbols - set(symbols):
            raise ValueError(f"the potential has symbols that are not coordinates: {unknown}")
        self.dimension = len(symbols)
        self.symbols = [sympy.Dummy(real=True) for _ in symbols]
        # Before differentiating, or sympy would round 3 × 0.1 and U would not match its gradient.
        rationals = {number: sympy.Rational(number) for number in potential.atoms(sympy.Float)}
        coordinates = dict(zip(symbols, self.symbols, strict=True))
        self.potential = potential.xreplace(rationals | coordinates)
        self.slopes = [self.potential.diff(symbol) for symbol in self.symbols]

    def field(self, arithmetic: Arithmetic) -> Field:
        readers: dict[Any, Map] = {symbol: itemgetter(i) for i, symbol in enumerate(self.symbols)}
        u, *slopes = (
            compiled(part, readers, arithmetic) for part in [self.potential, *self.slopes]
        )

        def potential(q: Vector) -> Scalar:
            point = arithmetic.unpack(q)
            return u(point) if point.ndim == 1 else np.transpose(u(point.T))

        def gradient(q: Vector) -> Vector:
            coordinates = arithmetic.unpack(q).T
            result = np.empty_like(coordinates)
            for i, slope in enumerate(slopes):
                result[i] = slope(coordinates)
            return arithmetic.pack(result.T)

        return Field(potential, gradient)


class Functions(Target):
    """U and ∇U as Python functions of one point. They get an array of the number type in use."""

    def __init__(
        self,
        dimension: int,
        potential: Callable[[Vector], Scalar],
        gradient: Callable[[Vector], Vector],
    ) -> None:
        if dimension < 1:
            raise ValueError(f"the dimension must be at least 1, not {dimension}")
        self.dimension = dimension
        self.potential = potential
        self.gradient = gradient

    def field(self, arithmetic: Arithmetic) -> Field:
        return Field(
            _batched(self.potential, "potential", (), arithmetic),
            _batched(self.gradient, "gradient", (self.dimension,), arithmetic),
        )


def _batched(function: Map, name: str, shape: tuple[int, ...], arithmetic: Arithmetic) -> Map:
    def evaluate(q: Vector) -> Any:
        if q.ndim > 1:
            return np.array([evaluate(row) for row in q]).reshape(q.shape[:-1] + shape)
        # Both are copied, since the function may overwrite its argument and reuse its result.
        value = np.array(arithmetic.array(function(q.copy())))
        if value.shape != shape:
            raise ValueError(f"the {name} returned shape {value.shape}, and not {shape}")
        return value[()]

    return evaluate
