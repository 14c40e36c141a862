"""Problems for JAX samplers. Compiled code calls back, so any target works and is traced."""

import inspect
import json
from annotationlib import Format
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn
from weakref import WeakValueDictionary

import jax
import numpy as np

# This is ten times cheaper than `pure_callback`, which also drops to float32 on JAX's threads.
from jax.experimental.buffer_callback import buffer_callback

from hmc_conformance.balance.generator import ScriptedGenerator
from hmc_conformance.bridges._jax_keys import SCRIPTED, key_from, scripted_laws
from hmc_conformance.bridges.mass import compact

Array = Any
Step = Callable[[Any, Array], tuple[Any, Array]]

# Most of a run goes to compiling, and most of the rest to callbacks, which no optimiser helps.
_QUICK_COMPILE = {"xla_backend_optimization_level": 1}

_ORDINARY = "threefry2x32"

_problems: WeakValueDictionary[bytes, Any] = WeakValueDictionary()
# An exception in a callback is kept here, since JAX keeps only its text.
_raised: list[BaseException] = []


class Traceable(NamedTuple):
    """A problem as a pytree.

    A jitted function of it compiles twice for each dimension at most: `compact_inverse_mass` is a
    vector where the mass is diagonal, and a matrix elsewhere.
    """

    handle: Array
    step_size: Array
    num_steps: Array
    mass: Array
    inverse_mass: Array
    compact_inverse_mass: Array

    @property
    def dimension(self) -> int:
        return len(self.mass)

    def potential(self, q: Array) -> Array:
        return _potential(self.handle, q)

    def log_density(self, q: Array) -> Array:
        return -self.potential(q)

    def gradient(self, q: Array) -> Array:
        return _ask(self.handle, q, gradient=q.shape)[0]


def traceable(problem: Any) -> Traceable:
    # The ID is split into 32-bit halves, since JAX's 64-bit mode may be off.
    handle = np.array([id(problem)], np.uint64).view(np.uint32)
    _problems[handle.tobytes()] = problem
    masses = problem.mass, problem.inverse_mass, compact(problem.inverse_mass)
    return Traceable(handle, problem.step_size, problem.num_steps, *masses)


def compiled(
    function: Callable[..., Any], dtype: str | None = None, **options: Any
) -> Callable[..., Any]:
    """Jit `function(traceable, *arrays)`. The result takes a problem, and returns NumPy arrays."""
    jitted = jax.jit(function, compiler_options=_QUICK_COMPILE, **options)

    def run(problem: Any, *arrays: Any) -> Any:
        _raised.clear()
        try:
            with jax.enable_x64(dtype != "float32"), jax.default_device("cpu"):
                return jax.device_get(jitted(traceable(problem), *arrays))
        except Exception:
            if _raised:
                raise _raised.pop() from None
            raise

    return run


def sampler(
    kernel: Callable[..., tuple[Any, Step]], dtype: str | None = None
) -> Callable[..., Any]:
    """One function that serves as both `sample` and `sample_batch`.

    `kernel(problem, start)` returns the first state, and `step(state, key) -> (state, position)`.
    If it requires a third argument, that is a key for the first state.
    """
    keyed = _requires_third_argument(kernel)
    draws: list[Array] = []
    # Draws leave by a callback, since an array of them would need a compile for each length.
    record = buffer_callback(
        lambda _context, _results, q: draws.append(np.asarray(q).copy()),
        (),
        has_side_effect=True,
        vmap_method="expand_dims",
    )

    def chain(
        problem: Traceable, start: Array, seed: Array, num_draws: Array, impl: Any = _ORDINARY
    ) -> Any:
        first_key, key = jax.random.split(jax.random.wrap_key_data(seed, impl=impl))
        first, step = kernel(problem, start, first_key) if keyed else kernel(problem, start)

        def advance(i: Array, last: tuple[Any, Array]) -> tuple[Any, Array]:
            state, position = step(last[0], jax.random.fold_in(key, i))
            record(position)
            return state, position

        # The last position is returned only so that there is a result to wait for.
        return jax.lax.fori_loop(0, num_draws, advance, (first, start))[1]

    one = compiled(chain, dtype)
    batch = compiled(jax.vmap(chain, (None, 0, 0, None)), dtype)
    scripted = compiled(scripted_laws()(partial(chain, impl=SCRIPTED)), dtype)

    def sample(problem: Any, start: Array, num_draws: int, rng: np.random.Generator) -> Array:
        draws.clear()
        if isinstance(rng, ScriptedGenerator):
            scripted(problem, start, key_from(rng), int(num_draws))
        else:
            seed = _seeds(rng, *start.shape[:-1])
            (one if start.ndim == 1 else batch)(problem, start, seed, int(num_draws))
        return np.stack(draws, axis=-2)

    return sample


def driver(run: Callable[..., Any], dtype: str | None = None) -> Callable[..., Any]:
    """`sample_adapted`, from `run(problem, num_warmup, num_draws, key, *arrays, **options)`.

    The two counts and the options are Python's own values, so each set of them is compiled anew.
    """

    def seeded(problem: Traceable, fixed: str, seed: Array, *arrays: Array) -> Any:
        counts, options = json.loads(fixed)
        key = jax.random.wrap_key_data(seed, impl=_ORDINARY)
        return run(problem, *counts, key, *arrays, **options)

    jitted = compiled(seeded, dtype, static_argnames="fixed")

    def sample_adapted(
        problem: Any,
        num_warmup: int,
        num_draws: int,
        rng: np.random.Generator,
        *arrays: Array,
        **options: Any,
    ) -> Any:
        fixed = json.dumps([[int(num_warmup), int(num_draws)], options])
        return jitted(problem, fixed, _seeds(rng), *arrays)

    return sample_adapted


def _requires_third_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function, annotation_format=Format.STRING).bind(None, None)
    except TypeError:
        return True
    return False


def _seeds(rng: np.random.Generator, *shape: int) -> Array:
    return rng.integers(2**32, size=(*shape, 2), dtype=np.uint32)


def _problem(handle: Array) -> Any:
    """Under vmap, a `cond` gives each chain a copy of the handle."""
    copies = handle.tobytes()
    first = copies[: np.dtype(np.uint64).itemsize]
    if copies != first * (len(copies) // len(first)):
        raise ValueError("a batch cannot mix problems")
    return _problems[first]


def _ask(handle: Array, q: Array, **shapes: tuple[int, ...]) -> Any:
    """The named functions of the problem at q, in one callback. Under vmap q is the whole batch."""

    def answer(_context: Any, results: Any, handle: Any, q: Any) -> None:
        try:
            problem = _problem(np.asarray(handle))
            point = np.asarray(q).copy()
            # This may be another thread, which has NumPy's default error settings.
            with np.errstate(all="ignore"):
                for name, result in zip(shapes, results, strict=True):
                    np.asarray(result)[...] = getattr(problem, name)(point)
        except BaseException as error:
            _raised[:] = [error]
            raise

    q = jax.numpy.asarray(q)
    results = [jax.ShapeDtypeStruct(shape, q.dtype) for shape in shapes.values()]
    callback = jax.custom_jvp(buffer_callback(answer, results, vmap_method="expand_dims"))
    callback.defjvp(_no_second_derivative)
    return callback(handle, q)


def _no_second_derivative(_primals: Any, _tangents: Any) -> NoReturn:
    raise NotImplementedError("a problem has a gradient, but no second derivatives")


def _value(handle: Array, q: Array) -> Array:
    return _ask(handle, q, potential=q.shape[:-1])[0]


def _value_and_slope(primals: Any, tangents: Any) -> tuple[Array, Array]:
    handle, q = primals
    _, direction = tangents
    value, gradient = _ask(handle, q, potential=q.shape[:-1], gradient=q.shape)
    return value, (gradient * direction).sum(axis=-1)


_potential = jax.custom_jvp(_value)
_potential.defjvp(_value_and_slope)
