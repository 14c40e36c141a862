"""Whether a sampler may have another kinetic energy than pᵀM⁻¹p/2. Only the draws can judge one."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.checks.pointwise.cases import COARSEST, Case, Setup, halves
from hmc_conformance.checks.pointwise.judge import Measurement, doubt
from hmc_conformance.checks.pointwise.moves import alpha_floor, goes_both_ways, move_from, rounding
from hmc_conformance.checks.pointwise.probe import Probe
from hmc_conformance.findings import Finding
from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import Floats

_UNSEEN = "That is right if the momenta are drawn to match, which only the draws can show."
OTHER_MASS = doubt(f"The accept step is balanced for another mass than M. {_UNSEEN}")
OTHER_KINETIC = doubt(
    "The velocity is not one linear function of the momentum, so the kinetic energy may not be "
    f"quadratic, or may depend on the position. {_UNSEEN}"
)
# A path of this fraction of one step is straight to about 1e-4.
_SHORT_PATH = 0.01
# A velocity counts as linear in the momentum if its relative nonlinearity is below this.
_NEGLIGIBLE_NONLINEARITY = 1e-3
# Linearity is tried on this many momenta.
_MOMENTA_TRIED = 4
# Up to this dimension every mass matrix is tried, and beyond it only the likely ones.
_MOST_DIMENSIONS_FOR_ANY_MASS = 6


class Velocity(NamedTuple):
    # This is its distance from one linear function of p, as a fraction of its size.
    nonlinearity: float
    # This says whether that function is a multiple of M⁻¹p.
    by_mass: bool


def other_kinetic(probe: Probe, case: Case, measurement: Measurement) -> Finding | None:
    """A metric may be flat on most of one problem, so if it varies on any, it excuses them all.

    One that varies only slightly can shift the log odds by that much for each coordinate.
    """
    if probe.is_curved is None:
        firsts = (group[0] for group in probe.search.to_stress() if probe.is_fair(group[0]))
        probe.is_curved = any(
            _velocity(probe, first).nonlinearity > _NEGLIGIBLE_NONLINEARITY for first in firsts
        )
    if probe.is_curved:
        return OTHER_KINETIC
    negligible = min(_NEGLIGIBLE_NONLINEARITY, measurement.measured / (10 * len(case.start)))
    return None if _velocity(probe, case).nonlinearity < negligible else OTHER_KINETIC


def excuse(probe: Probe, case: Case, measurement: Measurement) -> Finding | None:
    """Why a move that is out of balance under H may be in balance under another energy."""
    if doubt := other_kinetic(probe, case, measurement):
        return doubt
    velocity = _velocity(probe, case)
    if case.setup not in probe.other_masses:
        fits = _another_mass_fits(probe, case, measurement.allowed)
        untried = case.problem.dimension > _MOST_DIMENSIONS_FOR_ANY_MASS and not velocity.by_mass
        # No mass makes moves one-way, but under a very different one they can seem so.
        benefit_of_doubt = not velocity.by_mass or any(probe.other_masses.values())
        probe.other_masses[case.setup] = untried or (benefit_of_doubt if fits is None else fits)
    return OTHER_MASS if probe.other_masses[case.setup] else None


def _velocity(probe: Probe, case: Case) -> Velocity:
    """From very short paths. The part of a move that is odd in p is the velocity times the time."""
    if probe.is_leapfrog:
        return Velocity(0, True)
    setup = case.setup
    guide = case.setup.guide
    spread = halves(case.scale)[0]
    short = _shortened(probe, case)

    def move(q: Floats, p: Floats) -> Floats:
        there, back = (halves(probe.integrate(short, np.append(q, r)))[0] for r in (p, -p))
        return (there - back) / spread

    # The velocity is compared at both ends of every move that a mass is fitted to.
    others = probe.search.others(setup, _moves_to_fit(guide))
    places = [
        halves(z)[0]
        for other in (case, *others)
        for z in (other.start, probe.integrate(setup, other.start))
        if other.inside and other.is_near(z)
    ]
    q, _ = halves(case.start)
    p = halves(others[0].start)[1]
    own = move(q, p)
    usual = p @ guide.inverse_mass / spread
    departures = [move(place, p) - own for place in places]
    momenta = [halves(other.start)[1] for other in (case, *others[1:_MOMENTA_TRIED])]
    departures += [move(q, p + r) - move(q, r) - own for r in momenta]
    size = max(abs(move(q, r)).max() for r in (p, *momenta))
    across = own - usual * (own @ usual) / (usual @ usual)
    by_mass = np.linalg.norm(across) < COARSEST * np.linalg.norm(own)
    return Velocity(float(np.max(np.abs(departures)) / size), bool(by_mass))


def _shortened(probe: Probe, case: Case) -> Setup:
    """A sampler with a much lighter mass than M needs its path cut more than once."""
    guide = case.setup.guide
    for cuts in (1, 2, 3, 4):
        short = case.setup.at_step(_SHORT_PATH**cuts * guide.step_size / guide.num_steps)
        moved = halves((probe.integrate(short, case.start) - case.start) / case.scale)[0]
        if abs(moved).max() < 10 * _SHORT_PATH:
            break
    return short


def _another_mass_fits(probe: Probe, case: Case, allowed: float) -> bool | None:
    """Whether log α(Fz) - log α(z) = ΔU + Δ(pᵀWp)/2 for some W > 0. It is linear in W.

    None means that too few moves go both ways to say.
    """
    problem = case.setup.guide
    basis = _candidates(case.problem)
    moves = []
    errors = []
    for other in (case, *probe.search.others(case.setup, _moves_to_fit(problem))):
        if probe.is_fair(other):
            move = move_from(probe, other, other.start)
            if goes_both_ways(probe, move) and np.isfinite(move.energy_error):
                moves.append(move)
                coarseness = alpha_floor(probe) / min(move.forward, move.backward)
                errors.append(allowed + rounding(probe, other) + coarseness)
    if len(moves) < len(basis) + 3 or not np.isfinite(errors).all():
        return None
    q, p = halves(np.array([(move.start, move.end) for move in moves]))
    energies = np.array([(p @ matrix * p).sum(axis=-1) / 2 for matrix in basis])
    design = np.diff(energies)[..., 0].T / np.c_[errors]
    kinetic = -(np.diff(problem.potential(q))[:, 0] + [move.log_odds for move in moves]) / errors
    sizes = np.linalg.norm(design, axis=0).clip(np.finfo(float).tiny)
    weights = np.linalg.lstsq(design / sizes, kinetic)[0] / sizes
    # A lighter mass than M magnifies the rounding errors in K, which were bounded for M.
    lightness = np.linalg.eigvalsh(problem.root.T @ np.tensordot(weights, basis, 1) @ problem.root)
    misfit = abs(design @ weights - kinetic).max()
    return bool(lightness.min() > 0 and misfit < 10 * max(1, lightness.max()))


def _moves_to_fit(problem: Problem) -> int:
    """Twice the number of unknowns, and some for those that do not go both ways."""
    d = problem.dimension
    return 10 + (d * (d + 1) if d <= _MOST_DIMENSIONS_FOR_ANY_MASS else 10)


def _candidates(problem: Problem) -> Floats:
    """Matrices that span the inverse masses to try: all, or in many dimensions the likely ones."""
    eye = np.eye(problem.dimension)
    mass = problem.mass
    inverse = problem.inverse_mass
    if problem.dimension > _MOST_DIMENSIONS_FOR_ANY_MASS:
        return np.array([inverse, mass, eye, eye * inverse, eye / mass.diagonal()])
    pairs = np.array([np.outer(eye[i], eye[j]) for i in range(len(eye)) for j in range(i + 1)])
    return np.asarray(pairs + pairs.mT)
