"""A PyMC model, through the function that PyMC's own samplers call."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pymc
from pymc.distributions.shape_utils import change_dist_size
from pytensor import config, tensor
from pytensor.graph import clone_replace, rewrite_graph, vectorize_graph

from hmc_conformance.errors import InputError
from hmc_conformance.problems.models.target import ModelTarget, Prior, refuse_discrete
from hmc_conformance.problems.variable import Conditional, Variable
from hmc_conformance.settings import Dtype
from hmc_reference.arithmetic import Floats

# A variable's own functions are called a few times on large arrays, so a compile would not pay.
_uncompiled = config.change_flags(mode="FAST_COMPILE", cxx="")


def from_pymc(model: Any, dtype: Dtype) -> ModelTarget:
    """The model runs in the precision that it was built in."""
    refuse_discrete([model.values_to_rvs[value].name for value in model.discrete_value_vars])
    if not model.value_vars:
        raise InputError("it has no variable left to sample")
    if dtype != "float32" and any(value.dtype != "float64" for value in model.value_vars):
        raise InputError("it is in float32: give --dtype float32, or build it in float64")
    point = model.initial_point(random_seed=0)
    function = model.logp_dlogp_function(model.value_vars, ravel_inputs=True, initial_point=point)
    function.set_extra_values({})
    target = _target(model, point, function)
    target.variables = [_variable(model, rv, point) for rv in model.basic_RVs]
    is_prior = not (model.observed_RVs or model.potentials)
    target.prior = partial(_prior, model, point, target if is_prior else None)
    return target


def _target(model: Any, point: dict[str, Floats], function: Callable[..., Any]) -> ModelTarget:
    """`function` gives the log density and its gradient at one point."""
    values = model.value_vars
    start = np.concatenate([point[value.name].ravel() for value in values])

    def compiled(rows: Floats) -> tuple[Floats, Floats]:
        potential = np.full(len(rows), np.nan)
        gradient = np.full(rows.shape, np.nan)
        for k in np.flatnonzero(np.isfinite(rows).all(axis=1)):
            try:
                potential[k], gradient[k] = function(rows[k].astype(start.dtype))
            except np.linalg.LinAlgError:
                # PyMC counts this as a divergence too.
                continue
        return -potential, -gradient

    shapes = [(model.values_to_rvs[value].name, point[value.name].shape) for value in values]
    return ModelTarget(shapes, start, compiled)


def _split(model: Any, like: dict[str, Floats], q: Floats) -> list[Floats]:
    parts = [like[value.name] for value in model.value_vars]
    pieces = np.split(q, np.cumsum([part.size for part in parts])[:-1])
    return [x.reshape(part.shape).astype(part.dtype) for x, part in zip(pieces, parts, strict=True)]


def _reseeded(function: Any, rng: np.random.Generator) -> Any:
    for shared in function.get_shared():
        if isinstance(shared.get_value(borrow=True), np.random.Generator):
            shared.set_value(np.random.default_rng(rng.integers(2**63)))
    return function


def _variable(model: Any, rv: Any, like: dict[str, Floats]) -> Variable:
    is_observed = rv in model.observed_RVs
    value = rv.type() if is_observed else model.rvs_to_values[rv]
    transform = model.rvs_to_transforms[rv]
    batch = tensor.tensor(dtype=value.dtype, shape=(None, *value.type.shape))
    count = tensor.lscalar()

    def compiled(output: Any, first: Any) -> Any:
        inputs = [first, *model.value_vars]
        if first is batch:
            # Composite operations are opened first, or each would be called once for every row.
            opened = rewrite_graph(clone_replace(output), include=["specialize"])
            output = vectorize_graph(opened, {value: batch})
        return pymc.compile(inputs, output, on_unused_input="ignore")

    @cache
    def functions() -> list[Any]:
        # This copy of the variable has its parents' values in the place of their draws.
        (own,) = model.replace_rvs_by_values([rv.owner.clone().outputs[rv.index]])
        draws = change_dist_size(own, count, expand=True)
        log_density = pymc.logp(own, value).sum() if is_observed else model.logp([rv])
        again = value + 0
        if transform:
            draws = transform.forward(draws, *own.owner.inputs)
            again = transform.forward(
                transform.backward(value, *own.owner.inputs), *own.owner.inputs
            )
        return [compiled(draws, count), compiled(log_density, batch), compiled(again, batch)]

    def given(point: Floats) -> Conditional:
        simulate, log_density, round_trip = _uncompiled(functions)()
        others = _split(model, like, point)
        parts = (
            lambda size, rng: _reseeded(simulate, rng)(size, *others).astype(float),
            lambda values: log_density(values.astype(value.dtype), *others),
            lambda values: round_trip(values.astype(value.dtype), *others),
        )
        return Conditional(*map(_uncompiled, parts))

    return Variable(rv.name, is_observed, min(rv.owner.op.ndim_supp, value.ndim), given)


def _prior(model: Any, like: dict[str, Floats], whole: ModelTarget | None) -> Prior:
    """The `whole` model is given if it is its own prior."""
    rvs = [model.values_to_rvs[value] for value in model.value_vars]
    transforms = [model.rvs_to_transforms[rv] for rv in rvs]
    parts = [
        transform.forward(rv, *rv.owner.inputs) if transform else rv
        for rv, transform in zip(rvs, transforms, strict=True)
    ]
    flat = tensor.concatenate([part.ravel() for part in parts])
    simulate = pymc.compile([], flat)

    def draw(count: int, rng: np.random.Generator) -> Floats:
        _reseeded(simulate, rng)
        return np.array([simulate() for _ in range(count)], dtype=float)

    if whole:
        return Prior(whole, draw)
    log_density = model.logp(rvs)
    gradient = pymc.pytensorf.gradient(log_density, model.value_vars)
    both = pymc.compile(model.value_vars, [log_density, gradient])
    return Prior(_target(model, like, lambda q: both(*_split(model, like, q))), draw)
