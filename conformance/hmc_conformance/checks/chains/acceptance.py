"""Each decision, against the α of the very path that the sampler took."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.registry import (
    Errors,
    EValues,
    Events,
    History,
    Passed,
    SufficientStatistics,
    chainwise,
)
from hmc_conformance.evalues.likelihood_ratio import bernoulli, rare_event, tilted_chance
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import Flags, mean_along, norm
from hmc_conformance.trace.links import HOPELESS_ENERGY
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.transitions import ENERGY_ROUNDING
from hmc_conformance.trace.trees import DIVERGENT
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import AcceptRule, accept_probability, barker, metropolis

# The alternative rules are min(1, exp(shift - slope × ΔH)). These are their slopes.
_SLOPES = np.array([-1, 0, 1 / 3, 3 / 4, 4 / 3, 3, 1, 1, 1])
# These are their shifts. Each rule differs from the usual one in its slope or in its shift.
_SHIFTS = np.array([0, 0, 0, 0, 0, 0, -1 / 4, 1 / 8, 1 / 2])
# Other alternatives accept nothing beyond one of these energy errors.
_CUT_OFFS = np.geomspace(1, 4, 5)[:, None]
# Others again decide differently once the run of rejections has reached one of these lengths.
_RUN_LENGTHS = np.arange(2, 11)[:, None]
# An alternative's log odds of accepting differ from the rule's by at most this much.
_LARGEST_TILT = 3
# As an alternative to Barker's rule, Metropolis's gives the kinetic energy one of these weights.
_KINETIC_WEIGHTS = np.array([[1], [-1], [0], [0.8], [1.2], [2]])
# It is also kept this far from certainty.
_LEAST_DOUBT = 0.02
# The report plots the acceptance rate in this many bins of α.
_BINS = 10
# A proposal that is within this many rounding errors of the state looks like a rejection.
_ROUNDINGS_IN_A_MOVE = 3
# In the odds between the two rules, no decision counts as less likely than this.
_LEAST_CHANCE = 1e-3
# At these log odds the rule that is behind has long been refuted, so it is tested no further.
_DECISIVE_LOG_ODDS = 1000

BY_PAST = "Whether a proposal is accepted depends on what became of earlier ones."
_BY_RUN = "Whether a proposal is accepted depends on how many were rejected just before it."
_IMPOSSIBLE = "A proposal with no chance of acceptance was accepted."
METROPOLIS = "Metropolis's rule"
DRIFTING = "Neal's non-reversible accept rule"
BARKER = "Barker's rule"


@dataclass(frozen=True)
class RuleOdds(SufficientStatistics):
    """Of Metropolis's rule against Barker's."""

    shared = True
    log_odds: float = 0


@dataclass(frozen=True)
class Decisions(SufficientStatistics):
    """By bins of α: the sum of α, the moves and the count."""

    shared = True
    bins: Any = 0


def judged(observation: Observation) -> Flags:
    """A path that met a wall may be given up. This depends on the path, and not on the decision."""
    table = observation.transitions
    starts = observation.starts
    clear = norm(table.end.position - starts.position) > _ROUNDINGS_IN_A_MOVE * starts.error
    # A limit on |ΔH| is valid, and may reject a large fall in energy.
    if observation.trajectory == "any":
        clear &= np.minimum.reduceat(table.trajectories.energy_error, table.first) > -DIVERGENT
    return np.asarray(~table.divergent & clear & table.known)


@chainwise("acceptance", needs="paths")
def acceptance(observation: Observation, history: History) -> Events:
    table = observation.transitions
    if table.ending != "proposal":
        return
    counted = judged(observation)
    if observation.trajectory == "any":
        yield from _by_any_rule(observation, counted, history.of(RuleOdds).log_odds)
    else:
        yield from _certain_moves(observation, counted)
        yield EValues(_likelihood_ratios(observation, counted, metropolis) | _rare(observation))
    rule = barker if history.of(RuleOdds).log_odds < 0 else metropolis
    alpha = accept_probability(table.energy_error[counted], FLOAT64, rule)
    moved = observation.moved[counted]
    # The bound assumes that the decisions are independent.
    if observation.trajectory != "any":
        yield Errors("error in the acceptance rate", moved - alpha, 1)
    bins = np.minimum(alpha * _BINS, _BINS - 1).astype(int)
    yield Decisions(np.array([np.bincount(bins, column, _BINS) for column in (alpha, moved, None)]))
    if observation.trajectory != "any" or observation.estimate.surely_proposes:
        yield Passed(len(alpha))


def _certain_moves(observation: Observation, counted: Flags) -> Events:
    table = observation.transitions
    certain = counted & ~observation.moved & (table.energy_error < -table.tolerance)
    if not observation.precision.coarse and certain.any():
        i = certain.argmax()
        momentum = observation.problem.root @ table.start_momentum[i]
        yield Finding(
            "A proposal that lowers the energy was rejected.",
            observation.witness(i, momentum=momentum, energy_error=table.energy_error[i]),
        )


def _by_any_rule(observation: Observation, counted: Flags, log_odds: float) -> Events:
    """Each rule has the other among its alternatives."""
    energy_error = observation.transitions.energy_error
    alphas = np.array([rule(energy_error, FLOAT64) for rule in (metropolis, barker)])
    rare = _rare(observation)
    if log_odds > -_DECISIVE_LOG_ODDS:
        ratios = _likelihood_ratios(observation, counted, metropolis, alphas[1])
        by_past = {label: ratios.pop(label) for label in (BY_PAST, _BY_RUN)}
        by_chain = {label: _by_chain(observation, counted, rows) for label, rows in ratios.items()}
        yield EValues(by_chain | rare, (DRIFTING,))
        # A fresh uniform is one that drifts at random, so `by_past` only tells the two apart.
        yield EValues(by_chain | by_past | rare, (METROPOLIS,))
    if log_odds < _DECISIVE_LOG_ODDS:
        ratios = _likelihood_ratios(observation, counted, barker, *_metropolis_rules(observation))
        yield EValues(ratios | rare, (BARKER,))
    chances = np.where(observation.moved, alphas, 1 - alphas).compress(counted, axis=1)
    logs = np.log(chances.clip(_LEAST_CHANCE)).sum(axis=1)
    yield RuleOdds(logs[0] - logs[1])


def _metropolis_rules(observation: Observation) -> Floats:
    """Barker's α is never near 1, so only an alternative that is nearly certain refutes it quickly.

    These are Metropolis's rule on ΔU + w ΔK, for some weights w.
    """
    table = observation.transitions
    potential_rise = table.end.potential - observation.starts.potential
    kinetic_rise = table.energy_error - potential_rise
    alphas = accept_probability(potential_rise + _KINETIC_WEIGHTS * kinetic_rise, FLOAT64)
    return np.asarray(alphas.clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT))


def _by_chain(observation: Observation, counted: Flags, e_values: Floats) -> Floats:
    """A uniform that drifts is independent of the path at any one time, but not of its own past.

    So a chain's e-values may be averaged, and not multiplied. That needs equilibrium. Without an
    exact start only the first decision is valid, and those that do not depend on the uniform.
    """
    each = np.ones((len(e_values), len(counted)))
    each[:, counted] = e_values
    chains = each.reshape(len(each), *observation.shape)
    if observation.problem.draw is not None:
        return mean_along(chains)
    table = observation.transitions
    valid = (table.energy_error < -table.tolerance).reshape(observation.shape)
    valid[:, 0] = True
    return np.asarray(np.where(valid, chains, 1).prod(axis=-1))


def _likelihood_ratios(
    observation: Observation, counted: Flags, rule: AcceptRule, *others: Floats
) -> dict[str, Floats]:
    """For the counted decisions, against that rule. The `others` are the α of more alternatives."""
    table = observation.transitions
    moved = observation.moved
    energy_error = table.energy_error
    z = table.start_momentum
    alpha = accept_probability(energy_error, FLOAT64, rule)
    # Rounding leaves α anywhere between these two. A float32 uniform can even be 0 or 1.
    rounding = ENERGY_ROUNDING * observation.precision.roundoff
    low = accept_probability(energy_error + table.tolerance, FLOAT64, rule) - rounding
    high = accept_probability(energy_error - table.tolerance, FLOAT64, rule) + rounding

    def ratios(alternatives: Floats, rows: Flags) -> Floats:
        return bernoulli(moved[rows], alternatives, low[rows], high[rows])

    def tilted(features: Floats, rows: Flags = counted) -> Floats:
        """The alternatives whose log odds are moved up or down by each feature."""
        tilts = features.compress(rows, axis=1).clip(-_LARGEST_TILT, _LARGEST_TILT)
        tilts[np.isnan(tilts)] = 0
        return ratios(tilted_chance(alpha[rows], np.vstack([tilts, -tilts])), rows)

    surprise = np.where(counted, moved - alpha, 0)
    potential_rise = table.end.potential - observation.starts.potential
    rules = accept_probability(np.outer(_SLOPES, energy_error) - _SHIFTS[:, None], FLOAT64, rule)
    rules = np.vstack([rules, alpha * (energy_error < _CUT_OFFS), *others])
    by_energy = np.vstack([np.ones(len(z)), 4 * alpha - 2, 2 * (1 - alpha) ** 4])
    of_momentum = [normal.three(z), z[:, 0] ** 2 - 1, normal.rough_radius(z)]
    by_path = np.vstack([*of_momentum, np.sign(potential_rise)])
    by_past = observation.previous(np.column_stack([~moved, 3 * surprise, np.tanh(energy_error)])).T
    run = observation.previous(observation.rejections_in_a_row)
    by_run = np.where(run >= _RUN_LENGTHS, float(_LARGEST_TILT), 0)
    return {
        "The chance of accepting is the wrong function of the energy error ΔH.": ratios(
            rules.compress(counted, axis=1), counted
        ),
        "Proposals are accepted too often or too seldom.": tilted(by_energy),
        "Whether a proposal is accepted depends on more than its energy error ΔH.": tilted(by_path),
        BY_PAST: tilted(by_past),
        _BY_RUN: tilted(by_run, counted & (run >= _RUN_LENGTHS.min())),
    }


def _rare(observation: Observation) -> dict[str, Floats]:
    """A float32 uniform is 0 once in 2²³ or 2²⁴ draws, and its logarithm then accepts anything."""
    coarse = observation.precision.coarse
    accepted = _accepted(observation)[_hopeless(observation)] if coarse else np.empty(0, bool)
    return {_IMPOSSIBLE: rare_event(accepted, ENERGY_ROUNDING * observation.precision.roundoff)}


@chainwise("acceptance", needs="trace", is_statistical=False)
def hopeless_proposals(observation: Observation, history: History) -> Events:
    """A path that ends where α is below the rounding error of a float64 uniform is rejected."""
    if observation.precision.coarse or not observation.readable:
        return
    table = observation.transitions
    if table.ending != "proposal":
        return
    for i in np.flatnonzero(_hopeless(observation) & _accepted(observation))[:1]:
        yield Finding(_IMPOSSIBLE, observation.witness(i, energy_error=table.energy_error[i]))


def _accepted(observation: Observation) -> Flags:
    table = observation.transitions
    return np.asarray(observation.moved & (table.selected == table.proposal))


def _hopeless(observation: Observation) -> Flags:
    """A uniform that drifts shrinks as the energy falls, and may let the chain climb back.

    From an exact start that is as unlikely as any other climb. From any other start it is not, so
    the falls so far are taken off.
    """
    table = observation.transitions
    energy_rise = table.energy_error - table.tolerance
    if observation.trajectory == "any" and observation.problem.draw is None:
        falls = np.fmax(-table.energy_error, 0) * observation.moved
        energy_rise -= np.cumsum(falls.reshape(observation.shape), axis=1).ravel() - falls
    return np.asarray(energy_rise > HOPELESS_ENERGY)
