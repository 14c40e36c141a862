"""A JAX log density of a pytree."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from hmc_conformance.problems.models.target import ModelTarget
from hmc_conformance.settings import Dtype
from hmc_reference.arithmetic import Floats

# Points are padded to batches of this size, since each size is compiled anew.
_BATCH = 32


def from_jax(log_density: Callable[[Any], Any], start: Any, dtype: Dtype) -> ModelTarget:
    precise = _target(log_density, start, x64=True)
    if dtype == "float64":
        return precise
    target = _target(log_density, start, x64=False)
    target.precise = precise
    return target


def _target(log_density: Callable[[Any], Any], start: Any, x64: bool) -> ModelTarget:
    if isinstance(start, list) and all(map(np.isscalar, start)):
        start = np.array(start)
    with jax.enable_x64(x64):
        start = jax.tree.map(lambda leaf: np.array(leaf, dtype=float), start)
        flat, unravel = ravel_pytree(start)
        both = jax.value_and_grad(lambda q: -log_density(unravel(q)))
        one = jax.jit(lambda rows: both(rows[0]))
        many = jax.jit(_mapped(both, len(flat)))

    def compiled(rows: Floats) -> tuple[Floats, Floats]:
        with jax.enable_x64(x64), jax.default_device("cpu"):
            if len(rows) == 1:
                potential, gradient = one(rows)
                return np.asarray(potential, float), np.asarray(gradient, float)
            if not x64:
                # A batch would round differently from the calls that the sampler made.
                singles = [compiled(row[None]) for row in rows]
                potentials = np.array([each[0] for each in singles])
                return potentials, np.reshape([each[1] for each in singles], rows.shape)
            batches = max(math.ceil(len(rows) / _BATCH), 1)
            padded = np.resize(rows, (batches * _BATCH, rows.shape[1]))
            parts = [many(batch) for batch in padded.reshape(-1, _BATCH, rows.shape[1])]
            potential, gradient = (np.concatenate(each) for each in zip(*parts, strict=True))
        return potential[: len(rows)].astype(float), gradient[: len(rows)]

    leaves = jax.tree_util.tree_leaves_with_path(start)
    shapes = [(_name(path), leaf.shape) for path, leaf in leaves]
    return ModelTarget(shapes, flat, compiled)


def _mapped(function: Callable[[Any], Any], dimension: int) -> Callable[[Any], Any]:
    """A custom operation may have no rule for vmap, and then the points take turns."""
    try:
        jax.eval_shape(jax.vmap(function), np.zeros((_BATCH, dimension)))
    except NotImplementedError:
        return lambda rows: jax.lax.map(function, rows)
    mapped: Callable[[Any], Any] = jax.vmap(function)
    return mapped


def _name(path: Any) -> str:
    name = str(jax.tree_util.keystr(path, simple=True, separator="."))
    return name if name[:1].isidentifier() else f"q.{name}".removesuffix(".")
