"""JAX keys whose variates come from a scripted generator, by callbacks from compiled code."""

import inspect
import math
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.random import define_prng_impl, threefry_prng_impl
from scipy import special

from hmc_conformance.balance.generator import ScriptedGenerator
from hmc_conformance.balance.script import calling_line

Array = Any


class KeyedVariates:
    """In JAX a key fixes its variates. So a key that is used twice must give the same ones here.

    A `place` names one entry of one key's stream. Its normal is the normal score of its uniform.
    """

    def __init__(self, rng: ScriptedGenerator) -> None:
        self.rng = rng
        self._normals: dict[Hashable, float] = {}
        self._uniforms: dict[Hashable, Any] = {}
        self._integers: dict[Hashable, int] = {}

    def normal(self, place: Hashable) -> float:
        if place in self._uniforms:
            return float(special.ndtri(self.uniform(place)))
        if place not in self._normals:
            self._normals[place] = self.rng.standard_normal()
        return self._normals[place]

    def uniform(self, place: Hashable) -> float:
        return float(self._scripted_uniform(place))

    def bernoulli(self, place: Hashable, chance: float) -> bool:
        return bool(self._scripted_uniform(place) < chance)

    def bits(self, place: Hashable, width: int) -> int:
        return int(math.ldexp(self.uniform(place), int(width)))

    def integer(self, place: Hashable, low: int, high: int) -> int:
        if (place, low, high) not in self._integers:
            self._integers[place, low, high] = self.rng.integers(low, max(high, low + 1))
        return self._integers[place, low, high]

    def _scripted_uniform(self, place: Hashable) -> Any:
        if place in self._normals:
            return special.ndtr(self._normals[place])
        if place not in self._uniforms:
            self._uniforms[place] = self.rng.random()
        return self._uniforms[place]


_current: list[KeyedVariates] = []


def key_from(rng: ScriptedGenerator) -> Array:
    """The data of a scripted key. Until the next call, its variates come from that generator."""
    _current[:] = [KeyedVariates(rng)]
    # Variates that evade the script, as those of a raw key do, then differ from call to call.
    return rng.bit_generator.seed_seq.generate_state(2)


def _draw(
    law: Callable[..., Any], key_data: Array, shape: Any, dtype: Any, width: int, *parameters: Any
) -> Array:
    """An array of that law. Streams of different `width` in bits are unrelated, as in JAX."""
    line = calling_line(skipping=("jax", __name__))

    def answer(_context: Any, result: Any, key_data: Any, *parameters: Any) -> None:
        variates = _current[0]
        variates.rng.script.line = line
        stream = np.asarray(key_data).tobytes(), width
        columns = [np.asarray(each).ravel().tolist() for each in parameters]
        values = np.asarray(result).reshape(-1)
        with np.errstate(all="ignore"):
            for index, *row in zip(range(values.size), *columns, strict=True):
                values[index] = law(variates, (stream, index), *row)

    if shape is None:
        shape = jnp.broadcast_shapes(*map(jnp.shape, parameters))
    result = jax.ShapeDtypeStruct(np.atleast_1d(shape).astype(int).tolist(), dtype)
    spread = [jnp.broadcast_to(jax.lax.stop_gradient(each), result.shape) for each in parameters]
    return buffer_callback(answer, result, vmap_method="sequential")(key_data, *spread)


def _real(law: Callable[..., Any], key: Array, shape: Any, dtype: Any) -> Array:
    dtype = jnp.result_type(dtype or float)
    return _draw(law, jax.random.key_data(key), shape, dtype, dtype.itemsize * 8)


def _normal(key: Array, shape: Any, dtype: Any, **_: Any) -> Array:
    return _real(KeyedVariates.normal, key, shape, dtype)


def _uniform(key: Array, shape: Any, dtype: Any, minval: Array, maxval: Array, **_: Any) -> Array:
    unit = _real(KeyedVariates.uniform, key, shape, dtype)
    return (minval + (maxval - minval) * unit).astype(unit.dtype)


def _bernoulli(key: Array, p: Array, shape: Any, **_: Any) -> Array:
    width = jnp.result_type(p).itemsize * 8
    return _draw(KeyedVariates.bernoulli, jax.random.key_data(key), shape, bool, width, p)


def _randint(key: Array, shape: Any, minval: Array, maxval: Array, dtype: Any, **_: Any) -> Array:
    dtype = jnp.result_type(dtype or int)
    return _draw(KeyedVariates.integer, jax.random.key_data(key), shape, dtype, 0, minval, maxval)


def _categorical(key: Array, logits: Array, axis: int, shape: Any, **_: Any) -> Array:
    """By inversion, since the Gumbel-max trick compares variates, which cannot be enumerated."""
    weights = jax.nn.softmax(jnp.moveaxis(jnp.asarray(logits), axis, -1))
    shape = weights.shape[:-1] if shape is None else shape
    totals = jnp.broadcast_to(weights.cumsum(-1), (*shape, weights.shape[-1]))
    # Every comparison for one draw uses the same key, and so the same uniform.
    passed = jax.vmap(lambda total: ~_bernoulli(key, total, shape), -1, -1)(totals[..., :-1])
    return passed.sum(-1)


def _bits(key_data: Array, width: int, shape: tuple[int, ...]) -> Array:
    """Any other law gets a uniform's leading bits, which is how JAX makes its own uniforms."""
    return _draw(KeyedVariates.bits, key_data, shape, jnp.dtype(f"uint{width}"), width, width)


SCRIPTED = define_prng_impl(
    key_shape=threefry_prng_impl.key_shape,
    seed=threefry_prng_impl.seed,
    split=threefry_prng_impl.split,
    fold_in=threefry_prng_impl.fold_in,
    random_bits=_bits,
    name="scripted",
    tag="scripted",
)
_LAWS: dict[str, Callable[..., Array]] = {
    "normal": _normal,
    "uniform": _uniform,
    "bernoulli": _bernoulli,
    "randint": _randint,
    "categorical": _categorical,
}


@contextmanager
def scripted_laws() -> Iterator[None]:
    """While a kernel is traced, those laws say what they are, and which line asks for them.

    Libraries import them by name, so each is replaced in every module that has it.
    """
    with ExitStack() as stack:
        for name, scripted in _LAWS.items():
            original = getattr(jax.random, name)
            replacement = wraps(original)(partial(_either, original, scripted))
            for module in list(sys.modules.values()):
                if inspect.ismodule(module) and vars(module).get(name) is original:
                    stack.enter_context(patch.object(module, name, replacement))
        yield


def _either(
    original: Callable[..., Array], scripted: Callable[..., Array], *arguments: Any, **named: Any
) -> Array:
    call = inspect.signature(original).bind(*arguments, **named)
    call.apply_defaults()
    is_scripted = jax.random.key_impl(call.arguments["key"]) == SCRIPTED
    if is_scripted and call.arguments.get("replace", True):
        return scripted(**call.arguments)
    return original(*arguments, **named)
