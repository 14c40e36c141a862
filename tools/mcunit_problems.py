"""The problems that mcunit's method may choose from for a fault, each at a tuned step size."""

import copy
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from hmc_conformance import Problem
from hmc_conformance.catalogue import ENTRIES, Entry
from hmc_conformance.problem_file import build_problem
from hmc_reference.arithmetic import Floats

# For each dimension, an L with which the leapfrog's path is not near a half or a whole swing.
NUM_STEPS = {3: 3, 12: 2, 200: 4}
# The peer may choose either acceptance rate. The suite too tries a step at which most are rejected.
ACCEPTANCES = (0.75, 0.4)
PILOTS = 400  # which give the acceptance rate to about ±2%
DIVERGENT = 1000  # as a rise in U


class Tuned(NamedTuple):
    """The step size is apart because a large problem is slow to build."""

    problem: Problem
    step_size: float

    @property
    def handout(self) -> Any:
        handout = copy.copy(self.problem.handout)
        handout.step_size = self.step_size
        return handout


def mass_matrix(dimension: int, kind: str) -> Floats:
    index = np.arange(dimension)
    scales = np.ones(dimension) if kind == "identity" else 1.8 ** np.cos(2.4 * index)
    correlation = 0.75 if kind.endswith("dense") else 0.0
    mass = correlation ** abs(index[:, None] - index) * np.outer(scales, scales)
    return (mass + np.eye(dimension)) / 2 if kind == "mildly dense" else mass


def described(name: str, target: dict[str, Any], mass: Floats) -> Problem:
    num_steps = NUM_STEPS.get(len(mass), 3)
    description = {"target": target, "step_size": 1, "num_steps": num_steps, "mass": mass.tolist()}
    return build_problem(description, f"{name}, d={len(mass)}")


@cache
def gaussian(dimension: int, mass_kind: str, constant: float = 0, scale: float = 1) -> Problem:
    """Correlated. The mass leaves it with frequencies from 1 to 1/2, so that chains mix well."""
    mass = mass_matrix(dimension, mass_kind) / scale**2
    frequencies = 1 - np.linspace(0, 1, dimension) ** 2 / 2
    axes = fft.dct(np.diag(frequencies), type=4, norm="ortho")
    whiten = axes @ np.linalg.cholesky(mass).T
    covariance = np.linalg.inv(whiten.T @ whiten)
    target = {
        "name": "gaussian",
        "mean": np.resize([1, -1, 0.5], dimension).tolist(),
        "covariance": ((covariance + covariance.T) / 2).tolist(),
        "constant": constant,
    }
    return described("Gaussian", target, mass)


@cache
def box(dimension: int, mass_kind: str) -> Problem:
    """A Gaussian, cut at one deviation below its mean and one and a half above."""
    mass = mass_matrix(dimension, mass_kind)
    deviations = mass.diagonal() ** -0.5
    parts = {"mean": 0, "covariance": deviations, "lower": -1, "upper": 1.5}
    target = {key: (factor * deviations).tolist() for key, factor in parts.items()}
    return described("box", {"name": "boxed-gaussian"} | target, mass)


@cache
def funnel(dimension: int) -> Problem:
    return described("funnel", {"name": "funnel", "dimension": dimension}, np.eye(dimension))


@cache
def half_normal(wall: str) -> Problem:
    target = {"name": "half-gaussian", "mean": [1], "wall": wall}
    return described(f"{wall} wall", target, np.eye(1))


def moves(adapter: type, tuned: Tuned) -> float:
    """The share of first transitions that move q[0]; 0 if one of them ends in a divergence."""
    rng, sampler, handout = np.random.default_rng(0), adapter(), tuned.handout
    starts = tuned.problem.target.draw(PILOTS, rng)
    ends = np.concatenate([sampler.sample(handout, q, 1, rng) for q in starts.copy()])
    rises = tuned.problem.potential(ends) - tuned.problem.potential(starts)
    return float(np.mean(ends[:, 0] != starts[:, 0])) if (rises < DIVERGENT).all() else 0.0


@cache
def tune(adapter: type, problem: Problem, acceptance: float) -> Tuned:
    """The first step, going up, at which it moves that fraction as often as at a tiny one.

    That is the acceptance rate under Metropolis's rule, and its like under Barker's or in a window.
    A sampler that hardly ever rejects gets the largest step at which it does not diverge.
    """
    with np.errstate(all="ignore"):
        wanted, step = acceptance * moves(adapter, Tuned(problem, 1e-3)), 0.05
        for factor in (1.5, 1.1, 1.02):
            while step < 1e3 and moves(adapter, Tuned(problem, factor * step)) > wanted:
                step *= factor
    return Tuned(problem, step)


def candidates(entry: Entry) -> list[Problem]:
    kind = getattr(entry.adapter, "mass", "dense")
    if entry.needs == "bounds":
        return [box(dimension, kind) for dimension in NUM_STEPS]
    if entry.needs == "divergence":
        return [funnel(3), funnel(12)]  # a problem file allows no funnel of 200
    constant = 2000 if entry.needs == "large constant" else 0
    scale = 1000 if entry.needs == "large scale" else 1
    # A wrong mass can hide by freezing the chain, so the peer may also choose one nearer to I.
    wrong_mass = kind == "dense" and {"momentum-covariance", "drift-mass"} & {*entry.causes}
    kinds = [kind, "mildly dense"] if wrong_mass else [kind]
    return [gaussian(dimension, k, constant, scale) for dimension in NUM_STEPS for k in kinds]


def pilot(entry: Entry) -> type:
    """A sampler with the fault's integrator, and an acceptance rate that means something."""
    if entry.family == "hmc":
        return ENTRIES["Plain"].adapter
    wrong_rule = {"tilted-accept", "hastings-term"} & {*entry.causes}
    return entry.adapter.__mro__[1] if wrong_rule else entry.adapter


def problems_for(entry: Entry) -> list[Tuned]:
    if entry.needs == "wall":
        return [Tuned(half_normal(wall), 1.2) for wall in ("nan", "nan-gradient", "inf")]
    return [
        tune(pilot(entry), problem, acceptance)
        for acceptance in ACCEPTANCES[::-1]
        for problem in candidates(entry)
    ]
