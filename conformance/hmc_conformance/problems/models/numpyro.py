"""A NumPyro model, with the transforms and the Jacobians that NumPyro's own samplers use."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import jax
import numpy as np
import numpyro
from jax.flatten_util import ravel_pytree
from numpyro import distributions, handlers
from numpyro.infer import init_to_uniform
from numpyro.infer.util import constrain_fn, initialize_model

from hmc_conformance.errors import InputError
from hmc_conformance.problems.models.jax import from_jax
from hmc_conformance.problems.models.target import ModelTarget, Prior, refuse_discrete
from hmc_conformance.problems.variable import Conditional, Variable
from hmc_conformance.settings import Dtype
from hmc_reference.arithmetic import Floats

Model = Callable[[], Any]
# Draws are made in batches, since each size is compiled anew. One has so many, or so many numbers.
_BATCH = 1024
_NUMBERS_IN_A_BATCH = 100_000
# These functions are called seldom, so most of their time would go to optimising them.
_quick_jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def from_numpyro(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], dtype: Dtype
) -> ModelTarget:
    model = _with_promoted_scans(partial(function, *args, **kwargs))
    with jax.enable_x64(True):
        # An improper prior cannot be drawn from, so each site is given a value instead.
        started = handlers.substitute(handlers.seed(model, 0), substitute_fn=_continuous_start)
        sites = _sample_sites(started)
        free = [name for name, site in sites.items() if not site["is_observed"]]
        refuse_discrete([name for name in free if _support(sites[name]["fn"]).is_discrete])
        if not free:
            raise InputError("it is no NumPyro model, or has no variable left to sample")
        target, unravel = _target(model, dtype)
    # NumPyro's own starts are uniform round the origin, as every library's are by default.
    target.initial_point = None
    target.variables = [
        _variable(site, partial(_law_at, model, unravel, name))
        for name, site in sites.items()
        if not isinstance(site["fn"], distributions.Unit | distributions.MaskedDistribution)
    ]
    latent = handlers.block(model, hide=[name for name in sites if name not in free])
    target.prior = partial(_prior, latent, target if len(free) == len(sites) else None, dtype)
    return target


def _target(model: Model, dtype: Dtype) -> tuple[ModelTarget, Callable[[Floats], Any]]:
    # A gradient that is not finite is left for the `gradient` check to report.
    found = initialize_model(jax.random.key(0), model, validate_grad=False)
    start = found.param_info.z
    return from_jax(lambda point: -found.potential_fn(point), start, dtype), ravel_pytree(start)[1]


def _with_promoted_scans(model: Model) -> Model:
    """Data in float32 would give a scan one type going in, and another coming out."""
    scan = jax.lax.scan

    def promoted(tree: Any) -> Any:
        return jax.tree.map(
            lambda leaf: leaf.astype(float) if getattr(leaf, "dtype", 0) == "float32" else leaf,
            tree,
        )

    def promoting_scan(f: Callable[..., Any], init: Any, *arguments: Any, **named: Any) -> Any:
        return scan(lambda *step: promoted(f(*step)), promoted(init), *arguments, **named)

    def run() -> Any:
        with patch.object(jax.lax, "scan", promoting_scan if jax.enable_x64.value else scan):
            return model()

    return run


def _sample_sites(model: Model) -> dict[str, Any]:
    sites = handlers.trace(model).get_trace()
    return {name: site for name, site in sites.items() if site["type"] == "sample"}


def _support(law: Any) -> Any:
    return law.support or distributions.constraints.real


def _continuous_start(site: Any) -> Any:
    is_free = site["type"] == "sample" and not site["is_observed"]
    return init_to_uniform(site) if is_free and not _support(site["fn"]).is_discrete else None


@contextmanager
def _in_float64() -> Iterator[None]:
    with jax.enable_x64(True), jax.default_device("cpu"), numpyro.validation_enabled(False):
        yield


def _law_at(model: Model, unravel: Callable[[Any], Any], name: str, point: Any) -> Any:
    values = constrain_fn(handlers.seed(model, 0), (), {}, unravel(point))
    return _sample_sites(handlers.substitute(handlers.seed(model, 0), values))[name]["fn"]


def _variable(site: Any, law_at: Callable[[Any], Any]) -> Variable:
    is_observed = site["is_observed"]
    dtype = int if _support(site["fn"]).is_discrete else float
    batch = int(np.clip(_NUMBERS_IN_A_BATCH // max(np.size(site["value"]), 1), 1, _BATCH))

    def transform_of(law: Any) -> Any:
        identity = distributions.transforms.IdentityTransform()
        return identity if is_observed else distributions.biject_to(_support(law))

    @_quick_jit
    def draws(point: Any, key: Any) -> Any:
        law = law_at(point)
        return transform_of(law).inv(law.sample(key, (batch,)))

    @_quick_jit
    def log_density_and_round_trip(point: Any, values: Any) -> tuple[Any, Any]:
        law = law_at(point)
        transform = transform_of(law)
        constrained = transform(values)
        terms = (
            law.log_prob(constrained.astype(dtype)),
            transform.log_abs_det_jacobian(values, constrained),
        )
        return sum(term.reshape(batch, -1).sum(axis=1) for term in terms), transform.inv(
            constrained
        )

    @_in_float64()
    def evaluated(part: int, point: Floats, values: Floats) -> Floats:
        padded = np.resize(values, (math.ceil(len(values) / batch), batch, *values.shape[1:]))
        parts = [log_density_and_round_trip(point, each)[part] for each in padded]
        return np.concatenate(parts)[: len(values)]

    def given(point: Floats) -> Conditional:
        simulate = partial(_in_batches, partial(draws, point), batch)
        return Conditional(simulate, partial(evaluated, 0, point), partial(evaluated, 1, point))

    law = site["fn"]
    events = law.event_dim if is_observed else transform_of(law).domain.event_dim
    return Variable(site["name"], is_observed, int(events), given)


@_in_float64()
def _in_batches(
    draws: Callable[[Any], Any], batch: int, count: int, rng: np.random.Generator
) -> Floats:
    seeds = rng.integers(2**32, size=(math.ceil(count / batch), 2), dtype=np.uint32)
    keys = (jax.random.wrap_key_data(seed, impl="threefry2x32") for seed in seeds)
    return np.concatenate([draws(key) for key in keys], dtype=float)[:count]


@_in_float64()
def _prior(latent: Model, whole: ModelTarget | None, dtype: Dtype) -> Prior:
    """The `whole` model is given if it is its own prior."""

    def unconstrained_draw(key: Any) -> Any:
        sites = _sample_sites(handlers.seed(latent, key))
        inverses = {
            name: distributions.biject_to(_support(sites[name]["fn"])).inv for name in sites
        }
        return ravel_pytree({name: inverses[name](sites[name]["value"]) for name in sites})[0]

    draws = _quick_jit(lambda key: jax.vmap(unconstrained_draw)(jax.random.split(key, _BATCH)))
    return Prior(whole or _target(latent, dtype)[0], partial(_in_batches, draws, _BATCH))
