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
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import Flags, mean_along, norm, total
from hmc_conformance.trace.links import HOPELESS_ENERGY
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.transitions import ENERGY_ROUNDING
from hmc_conformance.trace.trees import DIVERGENT
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import AcceptRule, accept_probability, barker, metropolis

# Rival rules min(1, exp(shift - slope × ΔH)): each number on a grid, with the other left alone.
_SLOPES, _SHIFTS = np.array(
    [(slope, 0) for slope in (-1, 0, 1 / 3, 3 / 4, 4 / 3, 3)]
    + [(1, shift) for shift in (-1 / 4, 1 / 8, 1 / 2)]
).T
_MISWEIGHTS, _DOUBT = np.array([-2, -1, -0.2, 0.2, 1]), 0.02  # of a term of ΔH, and of such a rival
_CUT_OFFS = np.geomspace(1, 4, 5)[:, None]  # of ΔH, beyond which a rival accepts nothing
_BINS = 10
_CLEAR_MOVE = 3  # rounding errors; a shorter proposal cannot be told from a rejection
# A float32 uniform is 0 once in 2²⁴ draws, and its logarithm then accepts anything.
_FLOAT32_MIRACLES = 2
_LEAST_CHANCE, _SETTLED = 1e-3, 1000  # of a decision, and the log odds between rules

BY_PAST = "Whether a proposal is accepted depends on what became of earlier ones."
METROPOLIS, DRIFTING, BARKER = "Metropolis's rule", "a uniform that drifts", "Barker's rule"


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


@dataclass(frozen=True)
class ImpossibleAccepts(SufficientStatistics):
    count: int = 0


def judged(observation: Observation) -> Flags:
    """A path that met a wall may be given up. This depends on the path, and not on the decision."""
    table, starts = observation.transitions, observation.starts
    clear = norm(table.end.position - starts.position) > _CLEAR_MOVE * starts.error
    if observation.trajectory == "any":  # a limit on |ΔH| is valid, and may reject a deep fall
        clear &= np.minimum.reduceat(table.trajectories.energy_error, table.first) > -DIVERGENT
    return np.asarray(~table.divergent & clear & table.known)


@chainwise("acceptance", needs="paths")
def acceptance(observation: Observation, history: History) -> Events:
    table, moved, counted = observation.transitions, observation.moved, judged(observation)
    if table.ending != "proposal":
        return
    if observation.trajectory == "any":
        yield from _by_any_rule(observation, counted, history.of(RuleOdds).log_odds)
    else:
        yield from _certain_moves(observation, counted)
        yield EValues(_payoffs(observation, counted, metropolis))
    rule = barker if history.of(RuleOdds).log_odds < 0 else metropolis
    alpha, moved = accept_probability(table.energy_error[counted], FLOAT64, rule), moved[counted]
    if observation.trajectory != "any":  # the bound takes the decisions to be independent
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
    """Once one rule is far behind the other its bets have been lost, and need not go on."""
    table = observation.transitions
    if log_odds > -_SETTLED:
        payoffs = _payoffs(observation, counted, metropolis, barker(table.energy_error, FLOAT64))
        by_past = {BY_PAST: payoffs.pop(BY_PAST)}
        by_chain = {label: _by_chain(observation, counted, it) for label, it in payoffs.items()}
        yield EValues(by_chain, (DRIFTING,))
        # A fresh uniform is one that drifts at random, so its own bets only tell the two apart.
        yield EValues(by_chain | by_past, (METROPOLIS,))
    if log_odds < _SETTLED:
        yield EValues(
            _payoffs(observation, counted, barker, *_metropolis_rivals(observation)), (BARKER,)
        )
    energy_error, moved = table.energy_error[counted], observation.moved[counted]
    alphas = np.array([rule(energy_error, FLOAT64) for rule in (metropolis, barker)])
    logs = np.log(np.where(moved, alphas, 1 - alphas).clip(_LEAST_CHANCE)).sum(axis=1)
    yield RuleOdds(logs[0] - logs[1])


def _metropolis_rivals(observation: Observation) -> Floats:
    """Barker's α is never near 1, so only a rival that foretells the decisions refutes it quickly.

    These are Metropolis's rule, on ΔH and with each of the terms that it is made of misweighted.
    """
    table, starts = observation.transitions, observation.starts
    climb, end = table.end.potential - starts.potential, table.end_momentum
    kinetic = (norm(end) ** 2 - norm(table.start_momentum) ** 2) / 2
    time = table.step_size[:, None] * table.trajectories.splitting.closing.kick
    # What K at the end would gain by more of the last kick, and by its using the start's gradient
    kicks = time * np.array([table.end.gradient, table.end.gradient - starts.gradient])
    gains = total(kicks * (end + kicks / 2))
    terms = np.array([kinetic, climb + kinetic - table.energy_error, *gains])
    errors = table.energy_error + np.multiply.outer(_MISWEIGHTS, terms).reshape(-1, len(climb))
    alphas = accept_probability(np.vstack([table.energy_error, errors]), FLOAT64)
    return np.asarray(alphas.clip(_DOUBT, 1 - _DOUBT))


def _by_chain(observation: Observation, counted: Flags, payoffs: Floats) -> Floats:
    """A uniform that drifts is independent of the path at any one time, but not of its own past.

    So a chain's payoffs may be averaged, and not multiplied. That needs equilibrium. Without
    an exact start only the first decision is fair, and those that no uniform has a say in.
    """
    each = np.ones((len(payoffs), len(counted)))
    each[:, counted] = payoffs
    chains = each.reshape(len(each), *observation.shape)
    if observation.problem.draw is not None:
        return mean_along(chains)
    table = observation.transitions
    fair = (table.energy_error < -table.tolerance).reshape(observation.shape)
    fair[:, 0] = True
    return np.asarray(np.where(fair, chains, 1).prod(axis=-1))


def _payoffs(
    observation: Observation, counted: Flags, rule: AcceptRule, *others: Floats
) -> dict[str, Floats]:
    """For the counted decisions, against that rule. The `others` are more rivals' α."""
    table, moved = observation.transitions, observation.moved
    z, energy_error, tolerance = table.start_momentum, table.energy_error, table.tolerance
    alpha = accept_probability(energy_error, FLOAT64, rule)
    # Rounding leaves α anywhere between these two. A float32 uniform can even be 0 or 1.
    rounding = ENERGY_ROUNDING * observation.precision.roundoff
    low = accept_probability(energy_error + tolerance, FLOAT64, rule) - rounding
    high = accept_probability(energy_error - tolerance, FLOAT64, rule) + rounding

    def payoffs(rival: Floats) -> Floats:
        odds = np.where(moved, rival / high, (1 - rival) / (1 - low))
        return np.asarray(odds.compress(counted, axis=1))

    def tilted(context: Floats) -> Floats:
        """Rivals whose log odds are moved up or down by each row of the context."""
        weight = np.exp(np.clip(np.nan_to_num(context), -3, 3))
        lifted = alpha * np.vstack([weight, 1 / weight])
        return payoffs(lifted / (lifted + (1 - alpha)))

    surprise = np.where(counted, moved - alpha, 0)
    climb = table.end.potential - observation.starts.potential
    rules = accept_probability(np.outer(_SLOPES, energy_error) - _SHIFTS[:, None], FLOAT64, rule)
    rules = np.vstack([rules, alpha * (energy_error < _CUT_OFFS), *others])
    by_energy = np.vstack([np.ones(len(z)), 4 * alpha - 2, 2 * (1 - alpha) ** 4])
    by_path = np.vstack([normal.three(z), z[:, 0] ** 2 - 1, normal.rough_radius(z), np.sign(climb)])
    stuck = (observation.rejections_in_a_row / 3) ** 3  # next to nothing, until a run is long
    by_past = observation.previous(
        np.column_stack([~moved, stuck, 3 * surprise, np.tanh(energy_error)])
    ).T
    return {
        "The chance of accepting is the wrong function of the energy error ΔH.": payoffs(rules),
        "Proposals are accepted too often or too seldom.": tilted(by_energy),
        "Whether a proposal is accepted depends on more than its energy error ΔH.": tilted(by_path),
        BY_PAST: tilted(by_past),
    }


@chainwise("acceptance", needs="trace", bets=False)
def hopeless_proposals(observation: Observation, history: History) -> Events:
    """What `acceptance` leaves unjudged: a path that ends where α is 0 must be rejected."""
    if not observation.readable or observation.transitions.ending != "proposal":
        return
    table = observation.transitions
    hopeless = observation.moved & (table.selected == table.proposal)
    hopeless &= table.energy_error - table.tolerance > HOPELESS_ENERGY + _credit(observation)
    yield (miracles := ImpossibleAccepts(hopeless.sum()))
    allowed = _FLOAT32_MIRACLES if observation.precision.coarse else 0
    if hopeless.any() and (miracles + history.of(ImpossibleAccepts)).count > allowed:
        i = hopeless.argmax()
        yield Finding(
            "A proposal with no chance of acceptance was accepted.",
            observation.witness(i, energy_error=table.energy_error[i]),
        )


def _credit(observation: Observation) -> Floats | float:
    """A uniform that drifts shrinks as the energy falls, and may let the chain climb back."""
    if observation.trajectory != "any" or observation.problem.draw is not None:
        return 0
    falls = np.fmax(-observation.transitions.energy_error, 0) * observation.moved
    return np.asarray(np.cumsum(falls.reshape(observation.shape), axis=1).ravel() - falls)
