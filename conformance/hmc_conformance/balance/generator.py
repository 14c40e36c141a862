"""A NumPy generator that reads its variates from a script."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from hmc_conformance.balance.script import Script
from hmc_conformance.balance.uniform import Uniform

# An integer from a wider range than this is taken to be a seed.
_MOST_OPTIONS = 4096


class _Retired(np.random.Generator):
    """What a scripted generator becomes after its call, in case the sampler has kept it."""


class ScriptedGenerator(np.random.Generator):
    """A method that is not written here draws from the bit generator, which `retire` detects."""

    def __init__(self, script: Script, seed: int) -> None:
        super().__init__(np.random.PCG64(seed))
        self.script = script
        self._state = self.bit_generator.state

    def retire(self) -> bool:
        """Make it an ordinary generator, and say whether all its variates came from the script."""
        self.__class__ = _Retired  # type: ignore[assignment]
        return self.bit_generator.state == self._state

    def spawn(self, n_children: int) -> list[Any]:
        """Children that take turns on one stream are independent too."""
        return [self] * n_children

    # Continuous laws are functions of the script's normals.

    def standard_normal(self, size: Any = None, dtype: Any = float, out: Any = None) -> Any:
        shape = _shape(size) if out is None else out.shape
        values = self.script.normals(math.prod(shape)).reshape(shape).astype(dtype)[()]
        if out is None:
            return values
        out[...] = values
        return out

    def normal(self, loc: Any = 0, scale: Any = 1, size: Any = None) -> Any:
        return self.standard_normal(_shape(size, loc, scale)) * scale + loc

    def lognormal(self, mean: Any = 0, sigma: Any = 1, size: Any = None) -> Any:
        return np.exp(self.normal(mean, sigma, size))

    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None, *_: Any, **__: Any) -> Any:
        return self.standard_normal((*_shape(size), len(mean))) @ np.linalg.cholesky(cov).T + mean

    def logistic(self, loc: Any = 0, scale: Any = 1, size: Any = None) -> Any:
        return special.logit(self._quantiles(size, loc, scale)) * scale + loc

    def laplace(self, loc: Any = 0, scale: Any = 1, size: Any = None) -> Any:
        centred = 2 * self._quantiles(size, loc, scale) - 1
        return -np.sign(centred) * np.log1p(-abs(centred)) * scale + loc

    def gumbel(self, loc: Any = 0, scale: Any = 1, size: Any = None) -> Any:
        return -np.log(-np.log(self._quantiles(size, loc, scale))) * scale + loc

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return special.stdtrit(df, self._quantiles(size, df))

    def standard_cauchy(self, size: Any = None) -> Any:
        return self.standard_t(1, size)

    def gamma(self, shape: Any, scale: Any = 1, size: Any = None) -> Any:
        return special.gammaincinv(shape, self._quantiles(size, shape, scale)) * scale

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return self.gamma(np.divide(df, 2), 2, size)

    # Uniforms and exponentials are as often thresholds as they are noise.

    def random(self, size: Any = None, dtype: Any = float, out: Any = None) -> Any:
        shape = _shape(size) if out is None else out.shape
        values = self._each(self._uniform, shape, float if self.script.plain else object)
        if out is None:
            return values
        out[...] = values
        return out

    def uniform(self, low: Any = 0, high: Any = 1, size: Any = None) -> Any:
        return self.random(_shape(size, low, high)) * np.subtract(high, low) + low

    def standard_exponential(self, size: Any = None, *_: Any, **__: Any) -> Any:
        return -np.log(self.random(size))

    def exponential(self, scale: Any = 1, size: Any = None) -> Any:
        return self.standard_exponential(_shape(size, scale)) * scale

    # Discrete laws state their probabilities.

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False
    ) -> Any:
        first = 0 if high is None else low
        last = low if high is None else high
        if np.ndim(first) or np.ndim(last) or int(last) - int(first) > _MOST_OPTIONS:
            return super().integers(low, high, size, dtype, endpoint)
        weights = np.ones(int(last) - int(first) + endpoint)
        return self._each(lambda: first + self._pick(weights), _shape(size), dtype)

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, *more: Any, **rest: Any
    ) -> Any:
        count = len(a) if np.ndim(a) else int(a)
        if more or rest or count > _MOST_OPTIONS:
            return super().choice(a, size, replace, p, *more, **rest)
        weights = np.ones(count) if p is None else np.array(p, dtype=float)

        def pick() -> int:
            index = self._pick(weights)
            weights[index] *= replace
            return index

        picks = self._each(pick, _shape(size), int)
        return np.asarray(a)[picks] if np.ndim(a) else picks

    def permutation(self, x: Any, axis: int = 0) -> Any:
        options = np.asarray(x) if np.ndim(x) else np.arange(x)
        count = options.shape[axis]
        return options.take(self.choice(count, count, replace=False), axis)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        if np.any(np.not_equal(n, 1)):
            return super().binomial(n, p, size)
        return np.asarray(self.random(_shape(size, n, p)) < p, dtype=int)[()]

    def _quantiles(self, size: Any, *parameters: Any) -> Any:
        return special.ndtr(self.standard_normal(_shape(size, *parameters)))

    def _uniform(self) -> Uniform | float:
        index = self.script.new_uniform()
        return self.script.as_float(index) if self.script.plain else Uniform(self.script, index)

    def _pick(self, weights: Any) -> int:
        totals = np.cumsum(weights)
        if not (np.min(weights) >= 0 and 0 < totals[-1] < np.inf):
            raise ValueError("the probabilities of a choice are not valid")
        return self.script.cut(self.script.new_uniform(), totals[:-1] / totals[-1])

    def _each(self, draw: Callable[[], Any], shape: tuple[int, ...], dtype: Any) -> Any:
        count = math.prod(shape)
        return np.fromiter((draw() for _ in range(count)), dtype, count).reshape(shape)[()]


def _shape(size: Any, *parameters: Any) -> tuple[int, ...]:
    if size is None:
        return np.broadcast_shapes(*map(np.shape, parameters))
    return tuple(np.atleast_1d(size).astype(int).tolist())
