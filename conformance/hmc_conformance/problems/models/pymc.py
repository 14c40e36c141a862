"""A PyMC model, through the function that PyMC's own samplers call."""

from typing import Any

import numpy as np

from hmc_conformance.errors import InputError
from hmc_conformance.problems.models.target import ModelTarget, refuse_discrete
from hmc_reference.arithmetic import Floats


def from_pymc(model: Any) -> ModelTarget:
    values = model.value_vars
    refuse_discrete([model.values_to_rvs[value].name for value in model.discrete_value_vars])
    if not values:
        raise InputError("it has no variable left to sample")
    if any(value.dtype != "float64" for value in values):
        raise InputError("it is in float32: build it with PyTensor's floatX set to float64")
    point = model.initial_point(random_seed=0)
    function = model.logp_dlogp_function(values, ravel_inputs=True, initial_point=point)
    function.set_extra_values({})

    def compiled(rows: Floats) -> tuple[Floats, Floats]:
        potential = np.full(len(rows), np.nan)
        gradient = np.full(rows.shape, np.nan)
        for k in np.flatnonzero(np.isfinite(rows).all(axis=1)):
            try:
                potential[k], gradient[k] = function(rows[k].copy())
            except np.linalg.LinAlgError:
                # PyMC counts this as a divergence too.
                continue
        return -potential, -gradient

    shapes = [(model.values_to_rvs[value].name, point[value.name].shape) for value in values]
    start = np.concatenate([point[value.name].ravel() for value in values])
    return ModelTarget(shapes, start, compiled)
