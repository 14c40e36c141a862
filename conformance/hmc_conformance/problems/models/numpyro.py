"""A NumPyro model, with the transforms and the Jacobians that NumPyro's own samplers use."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from numpyro import handlers
from numpyro.infer import init_to_uniform
from numpyro.infer.util import initialize_model

from hmc_conformance.errors import InputError
from hmc_conformance.problems.models.jax import from_jax
from hmc_conformance.problems.models.target import ModelTarget, refuse_discrete


def from_numpyro(
    model: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> ModelTarget:
    with jax.enable_x64(True):
        # An improper prior cannot be drawn from, so each site is given a value instead.
        started = handlers.substitute(handlers.seed(model, 0), substitute_fn=_continuous_start)
        sites = handlers.trace(started).get_trace(*args, **kwargs).values()
        free = [site for site in sites if site["type"] == "sample" and not site["is_observed"]]
        refuse_discrete([site["name"] for site in free if site["fn"].support.is_discrete])
        if not free:
            raise InputError("it is no NumPyro model, or has no variable left to sample")
        found = initialize_model(
            jax.random.key(0),
            model,
            model_args=tuple(args),
            model_kwargs=dict(kwargs),
            # A gradient that is not finite is left for the `gradient` check to report.
            validate_grad=False,
        )
    return from_jax(lambda point: -found.potential_fn(point), found.param_info.z)


def _continuous_start(site: Any) -> Any:
    is_discrete = site["type"] == "sample" and site["fn"].support.is_discrete
    return None if is_discrete else init_to_uniform(site)
