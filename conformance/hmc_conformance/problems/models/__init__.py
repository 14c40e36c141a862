"""A user's own model as a problem: in the unconstrained space, in float64, with no step size."""

import sys
from typing import Any

import numpy as np

from hmc_conformance.errors import InputError
from hmc_conformance.problems.models.target import ModelTarget
from hmc_conformance.problems.problem import Problem
from hmc_conformance.settings import Dtype

# A prior is used only if its density is finite at this many of its draws.
_TRIALS = 4096
FORMS = (
    "give a Problem, a PyMC model, a NumPyro model that takes no arguments, "
    "(numpyro_model, args, kwargs), or (jax_log_density, start)"
)


def model_problem(model: Any, name: str, dtype: Dtype) -> Problem:
    try:
        target = _target(model, dtype)
        potential = target.evaluate(target.start)[0]
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise InputError(f"{name} could not be run ({cause}); {FORMS}") from error
    if not np.isfinite(potential):
        raise InputError(f"{name}: its log density is {-potential} at its start")
    problem = Problem(target, name=name, start=target.start)
    problem.initial_point = target.initial_point
    return problem


def with_prior(problem: Problem) -> list[Problem]:
    """The model and its prior, which has exact draws. A model with no data is its own prior."""
    target = problem.target
    assert isinstance(target, ModelTarget)
    assert target.prior
    try:
        prior = target.prior()
        potentials, _ = prior.target.evaluate(prior.draw(_TRIALS, np.random.default_rng(0)))
    except Exception:
        # A variable may be simulated alone, and yet fail where the draws of its parents put it.
        return [problem]
    if not np.isfinite(potentials).all():
        return [problem]
    if prior.target is target:
        return [Problem(target, name=problem.name, start=problem.start, draw=prior.draw)]
    name = f"the prior of {problem.name}"
    return [problem, Problem(prior.target, name=name, start=problem.start, draw=prior.draw)]


def is_one_model(given: Any) -> bool:
    """Whether a tuple is a function with its start or its arguments, and not several problems."""
    if not (isinstance(given, tuple) and len(given) in (2, 3) and callable(given[0])):
        return False
    return not (callable(given[1]) or isinstance(given[1], str | Problem) or _is_pymc(given[1]))


def _is_pymc(model: Any) -> bool:
    return "pymc" in sys.modules and isinstance(model, sys.modules["pymc"].Model)


def _target(model: Any, dtype: Dtype) -> ModelTarget:
    """A library is imported only if the user's code has imported it."""
    if _is_pymc(model):
        from hmc_conformance.problems.models.pymc import from_pymc

        return from_pymc(model, dtype)
    if is_one_model(model) and len(model) == 2:
        from hmc_conformance.problems.models.jax import from_jax

        return from_jax(model[0], model[1], dtype)
    if (callable(model) or is_one_model(model)) and "numpyro" in sys.modules:
        from hmc_conformance.problems.models.numpyro import from_numpyro

        function, args, kwargs = (model, (), {}) if callable(model) else model
        return from_numpyro(function, args, kwargs, dtype)
    raise InputError(f"it is a {type(model).__name__}; {FORMS}")
