"""The user's own problems: from a name to a `Problem`, and the plan for running each."""

import os
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from hmc_conformance.errors import InputError
from hmc_conformance.numerics import norm
from hmc_conformance.problem_file import read_problem
from hmc_conformance.problems.adapted_problems import FULL_WARMUP, warmed
from hmc_conformance.problems.models import is_one_model, model_problem
from hmc_conformance.problems.plan import Plan
from hmc_conformance.problems.problem import Problem
from hmc_conformance.problems.standard_problems import KINDS
from hmc_conformance.problems.starts import starts
from hmc_conformance.samplers.loading import load_object
from hmc_conformance.settings import Dtype, MassKind
from hmc_reference.leapfrog import steps
from hmc_reference.targets import ExactTarget

# This many trial paths show whether a problem's paths are periodic.
_TRIAL_PATHS = 64
# Each has at least this many steps.
_FEWEST_TRIAL_STEPS = 32
# Each has at most this many.
_MOST_TRIAL_STEPS = 1000
# A path that comes this near its start, in whitened coordinates, has returned to it.
_RETURN_GAP = 1e-4
# More than this fraction of the trial paths must return, since one or two may do so by chance.
_RETURN_SHARE = 0.04


def load_problem(source: Any, dtype: Dtype = "float64") -> Problem:
    if isinstance(source, Problem):
        return source
    if not isinstance(source, str | os.PathLike):
        return model_problem(source, "your model", dtype)
    name = os.fspath(source)
    names_object = name.rpartition(":")[2].replace(".", "").isidentifier() and ":" in name
    if not name.endswith(".py") and (os.path.isfile(name) or not names_object):
        return read_problem(name)
    try:
        found = load_object(name)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"loading {source} raised {type(error).__name__}: {error}") from error
    if isinstance(found, ModuleType):
        usual = [each for each in ("problem", "model") if hasattr(found, each)]
        if not usual:
            raise InputError(f"{source} has nothing called `problem` or `model`: add :NAME to it")
        found = getattr(found, usual[0])
    return (
        found if isinstance(found, Problem) else model_problem(found, os.path.basename(name), dtype)
    )


def listed(problems: Any) -> list[Any]:
    """One problem may be given without a list round it."""
    if isinstance(problems, list | tuple) and not is_one_model(problems):
        return list(problems)
    return [] if problems is None else [problems]


def plans(problems: list[Problem], richest: MassKind, traced: bool) -> list[Plan]:
    for problem in problems:
        entries = problem.reference.mass.entries
        kind = "dense" if entries.ndim == 2 else "identity" if all(entries == 1) else "diagonal"
        if KINDS.index(kind) > KINDS.index(richest):
            raise InputError(f"{problem.name} has a {kind} mass, and the sampler's is {richest}")
    return [
        Plan(
            name,
            dimension=problem.dimension,
            step_size=problem.step_size,
            num_steps=problem.num_steps,
            wall=bool(problem.wall),
            exact=problem.draw is not None,
            normal=isinstance(problem.target, ExactTarget),
            own=True,
            generative=bool(problem.variables),
            periodic=traced and _is_periodic(problem),
        )
        for name, problem in zip(_names(problems), problems, strict=True)
    ]


def driver_plans(problems: list[Problem]) -> list[Plan]:
    """A user's own problem gets the warm-up that users give it."""
    return [
        warmed(
            Plan(
                name,
                warmup=FULL_WARMUP,
                wall=bool(problem.wall),
                own=True,
                generative=bool(problem.variables),
            ),
            problem.dimension,
        )
        for name, problem in zip(_names(problems), problems, strict=True)
    ]


def _names(problems: list[Problem]) -> list[str]:
    names = [problem.name for problem in problems]
    return [
        name if names.count(name) == 1 else f"{name} {number}"
        for number, name in enumerate(names, start=1)
    ]


def _is_periodic(problem: Problem) -> bool:
    """Whether paths return to their own points, as they do on N(0, 1) at ε = 1."""
    rng = np.random.default_rng(0)
    q = starts(problem, _TRIAL_PATHS, rng)
    p = problem.reference.momentum(rng.standard_normal(q.shape))
    num_steps = int(np.clip(problem.num_steps, _FEWEST_TRIAL_STEPS, _MOST_TRIAL_STEPS))
    system = replace(problem.reference.system, num_steps=num_steps)
    gaps = [
        norm((q_k - q) @ problem.root) + norm((p_k - p) @ problem.inverse_root.T)
        for q_k, p_k in steps(system, q, p)
    ]
    return bool((np.array(gaps) < _RETURN_GAP).any(axis=0).mean() > _RETURN_SHARE)
