"""A NumPyro model, with the transforms and the Jacobians that NumPyro's own samplers use."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any
from unittest.mock import patch

import jax
import numpy as np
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
# The prior is simulated in batches of this size, since each size is compiled anew.
_BATCH = 1024


def from_numpyro(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], dtype: Dtype
) -> ModelTarget:
    model = _with_promoted_scans(partial(function, *args, **kwargs))
    with jax.enable_x64(True):
        # An improper prior cannot be drawn from, so each site is given a value instead.
        started = handlers.substitute(handlers.seed(model, 0), substitute_fn=_continuous_start)
        sites = _sample_sites(started)
        free = [name for name, site in sites.items() if not site["is_observed"]]
        refuse_discrete([name for name in free if _support(sites[name]).is_discrete])
        if not free:
            raise InputError("it is no NumPyro model, or has no variable left to sample")
        target, unravel = _target(model, dtype)
    # NumPyro's own starts are uniform round the origin, as every library's are by default.
    target.initial_point = None
    at = lru_cache(4)(lambda point: _sites_at(model, unravel(np.frombuffer(point))))
    target.variables = [
        Variable(name, site["is_observed"], _event_dimensions(site), partial(_given, at, name))
        for name, site in sites.items()
        if not isinstance(site["fn"], distributions.Unit | distributions.MaskedDistribution)
    ]
    target.prior = partial(_prior, model, target if len(free) == len(sites) else None, dtype)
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


def _support(site: Any) -> Any:
    return site["fn"].support or distributions.constraints.real


def _continuous_start(site: Any) -> Any:
    is_free = site["type"] == "sample" and not site["is_observed"]
    return init_to_uniform(site) if is_free and not _support(site).is_discrete else None


def _event_dimensions(site: Any) -> int:
    if site["is_observed"]:
        return int(site["fn"].event_dim)
    return int(distributions.biject_to(_support(site)).domain.event_dim)


@contextmanager
def _in_float64() -> Iterator[None]:
    with jax.enable_x64(True), jax.default_device("cpu"), distributions.validation_enabled(False):
        yield


@_in_float64()
def _sites_at(model: Model, point: Any) -> dict[str, Any]:
    values = constrain_fn(handlers.seed(model, 0), (), {}, point)
    return _sample_sites(handlers.substitute(handlers.seed(model, 0), values))


@_in_float64()
def _given(at: Callable[[bytes], Any], name: str, point: Floats) -> Conditional:
    site = at(point.tobytes())[name]
    law = site["fn"]
    transform = distributions.transforms.IdentityTransform()
    if not site["is_observed"]:
        transform = distributions.biject_to(_support(site))

    @_in_float64()
    def simulate(count: int, rng: np.random.Generator) -> Floats:
        key = jax.random.key(rng.integers(2**32))
        return np.asarray(transform.inv(law.sample(key, (count,))), dtype=float)

    @_in_float64()
    def log_density(values: Floats) -> Floats:
        constrained = transform(values.astype(np.result_type(site["value"], np.int8)))
        terms = law.log_prob(constrained), transform.log_abs_det_jacobian(values, constrained)
        return np.sum([np.reshape(term, (len(values), -1)).sum(axis=1) for term in terms], axis=0)

    @_in_float64()
    def round_trip(values: Floats) -> Floats:
        return np.asarray(transform.inv(transform(values)))

    return Conditional(simulate, log_density, round_trip)


@_in_float64()
def _prior(model: Model, whole: ModelTarget | None, dtype: Dtype) -> Prior:
    """The `whole` model is given if it is its own prior."""
    latent = handlers.block(model, hide_fn=lambda site: site.get("is_observed", False))

    def unconstrained_draw(key: Any) -> Any:
        sites = _sample_sites(handlers.seed(latent, key))
        inverses = {name: distributions.biject_to(_support(sites[name])).inv for name in sites}
        return ravel_pytree({name: inverses[name](sites[name]["value"]) for name in sites})[0]

    batch = jax.jit(lambda key: jax.vmap(unconstrained_draw)(jax.random.split(key, _BATCH)))

    @_in_float64()
    def draw(count: int, rng: np.random.Generator) -> Floats:
        seeds = rng.integers(2**32, size=count // _BATCH + 1)
        return np.concatenate([batch(jax.random.key(seed)) for seed in seeds])[:count]

    return Prior(whole or _target(latent, dtype)[0], draw)
