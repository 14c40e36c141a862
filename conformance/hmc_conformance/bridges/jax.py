"""Problems for JAX samplers. Compiled code calls back, so any target works and is traced."""

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import jax
import numpy as np

# Ten times cheaper than `pure_callback`, which also drops to float32 on JAX's worker threads.
from jax.experimental.buffer_callback import buffer_callback

Array = Any
Step = Callable[[Any, Array], tuple[Any, Array]]

_problems: WeakValueDictionary[bytes, Any] = WeakValueDictionary()
_raised: list[BaseException] = []  # JAX keeps only the text of an exception in a callback


class Traceable(NamedTuple):
    """A problem as a pytree. A jitted function of it compiles once for each dimension."""

    handle: Array
    step_size: Array
    num_steps: Array
    mass: Array
    inverse_mass: Array

    def potential(self, q: Array) -> Array:
        return _potential(self.handle, q)

    def log_density(self, q: Array) -> Array:
        return -self.potential(q)

    def gradient(self, q: Array) -> Array:
        return _ask(self.handle, q, gradient=q.shape)[0]


def traceable(problem: Any) -> Traceable:
    handle = np.array([id(problem)], np.uint64).view(np.uint32)  # x64 may be off
    _problems[handle.tobytes()] = problem
    return Traceable(
        handle, problem.step_size, problem.num_steps, problem.mass, problem.inverse_mass
    )


def compiled(function: Callable[..., Any], dtype: str | None = None) -> Callable[..., Any]:
    """Jit `function(traceable, *arrays)`. The result takes a problem, and returns NumPy arrays."""
    jitted = jax.jit(function)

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
    kernel: Callable[[Traceable, Array], tuple[Any, Step]], dtype: str | None = None
) -> Callable[..., Any]:
    """One function that serves as both `sample` and `sample_batch`.

    `kernel(problem, start)` returns the first state, and `step(state, key) -> (state, position)`.
    """
    draws: list[Array] = []
    # Draws leave by a callback, since an array of them would need a compile for each length.
    record = buffer_callback(
        lambda _context, _results, q: draws.append(np.asarray(q).copy()),
        (),
        has_side_effect=True,
        vmap_method="expand_dims",
    )

    def chain(problem: Traceable, start: Array, seed: Array, num_draws: Array) -> Any:
        first, step = kernel(problem, start)
        key = jax.random.wrap_key_data(seed, impl="threefry2x32")

        def advance(i: Array, last: tuple[Any, Array]) -> tuple[Any, Array]:
            state, position = step(last[0], jax.random.fold_in(key, i))
            record(position)
            return state, position

        return jax.lax.fori_loop(0, num_draws, advance, (first, start))[1]  # to wait for

    one, batch = compiled(chain, dtype), compiled(jax.vmap(chain, (None, 0, 0, None)), dtype)

    def sample(problem: Any, start: Array, num_draws: int, rng: np.random.Generator) -> Array:
        draws.clear()
        seed = rng.integers(2**32, size=(*start.shape[:-1], 2), dtype=np.uint32)
        (one if start.ndim == 1 else batch)(problem, start, seed, int(num_draws))
        return np.stack(draws, axis=-2)

    return sample


def _ask(handle: Array, q: Array, **shapes: tuple[int, ...]) -> Any:
    """The named functions of the problem at q, in one callback. Under vmap q is the whole batch."""

    def answer(_context: Any, results: Any, handle: Any, q: Any) -> None:
        try:
            problem, point = _problems[np.asarray(handle).tobytes()], np.asarray(q).copy()
            with np.errstate(all="ignore"):  # this may be another thread
                for name, result in zip(shapes, results, strict=True):
                    np.asarray(result)[...] = getattr(problem, name)(point)
        except BaseException as error:
            _raised[:] = [error]
            raise

    q = jax.numpy.asarray(q)
    results = [jax.ShapeDtypeStruct(shape, q.dtype) for shape in shapes.values()]
    return buffer_callback(answer, results, vmap_method="expand_dims")(handle, q)


def _value(handle: Array, q: Array) -> Array:
    return _ask(handle, q, potential=q.shape[:-1])[0]


def _value_and_slope(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (handle, q), (_, direction) = primals, tangents
    value, gradient = _ask(handle, q, potential=q.shape[:-1], gradient=q.shape)
    return value, (gradient * direction).sum(axis=-1)


_potential = jax.custom_jvp(_value)
_potential.defjvp(_value_and_slope)
