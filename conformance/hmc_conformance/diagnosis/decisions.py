"""What the decisions on traced paths show of the accept step."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from hmc_conformance.checks.chains.acceptance import judged
from hmc_conformance.diagnosis.hypotheses import MATRICES
from hmc_conformance.diagnosis.kernel import HypotheticalKernel, Terms
from hmc_conformance.diagnosis.likelihood import (
    LEAST_PROBABILITY,
    Fit,
    Likelihood,
    fit_by_problem,
    is_pattern,
    log_probability,
)
from hmc_conformance.diagnosis.rounds import by_problem, grouped, num_transitions
from hmc_conformance.numerics import norm, total
from hmc_conformance.problems.problem import Problem
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.refreshes import Products
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats

# These are the fields that any accept probability shows.
ACCEPT_STEP = ("rule", "energy_error", "last", "kinetic_change")
# This many decisions are fitted, in all.
_MOST_DECISIONS = 20_000
# Rounding may put this share of the decisions on the wrong side of a rule.
_SHARE_FORBIDDEN = 1 / 2000
# A refresh that the trace does not show is averaged over this many draws of it.
_REFRESH_DRAWS = 32


def terms(
    problem: Problem, start: Points, z: Floats, end: Points, last: Floats, kick: Any = None
) -> Terms:
    """What an accept step's ΔH may be made of. `z` and `last` are the path's whitened momenta.

    `kick` is the time of its outer kicks, if that is not half of the problem's step. The terms
    that only a trace shows are 0.
    """
    kick = problem.step_size / 2 if kick is None else kick
    opening = start.gradient * kick
    closing = end.gradient * kick
    momenta = np.array([z, last]) @ problem.root.T
    positions = np.array([start.position, end.position]) @ problem.inverse_root

    def change(ends: Floats, matrix: Floats) -> Floats:
        return np.asarray(np.diff(total(ends @ matrix * ends), axis=0)[0] / 2)

    return {name: change(momenta, matrix(problem)) for name, (_, matrix) in MATRICES.items()} | {
        "U": end.potential - start.potential,
        "K": (norm(last) ** 2 - norm(z) ** 2) / 2,
        "K_of_q": change(positions, problem.inverse_mass),
        "first_kick": (norm(z - opening) ** 2 - norm(z) ** 2) / 2,
        "last kick": total(last * closing),
        "last kick²": norm(closing) ** 2 / 2,
        "stale_kick": (norm(last + closing - opening) ** 2 - norm(last) ** 2) / 2,
        **dict.fromkeys(("earlier_steps", "unjittered_kick", "old_K", "old_U"), np.zeros(len(z))),
    }


def fit_decisions(rounds: list[Observation]) -> Fit:
    shows = list(ACCEPT_STEP)
    tables = [observed.transitions for observed in rounds]
    if any(table.trajectories.inner for table in tables):
        shows.append("refresh_energy")
    # MALA is written with no momentum, so its author knows ΔK as the Hastings term.
    if all(observed.trajectory == "any" for observed in rounds) and all(
        (table.length == 1).all() for table in tables
    ):
        shows[shows.index("kinetic_change")] = "hastings_term"
    return fit_by_problem(decisions_of(rounds), lambda parts: view(parts, shows))


def decisions_of(rounds: list[Observation]) -> dict[str, list[Terms]]:
    """One table for each name of a problem."""
    share = _MOST_DECISIONS / max(num_transitions(rounds), _MOST_DECISIONS)
    persistence = {group[0].problem: _inner_persistence(group) for group in by_problem(rounds)}

    def of_round(observed: Observation) -> Terms:
        return _of_round(observed, share, persistence[observed.problem])

    return {
        name: [_joined(list(map(of_round, group)))]
        for name, group in grouped(rounds, lambda observed: observed.problem.name).items()
    }


def _of_round(observed: Observation, share: float, persistence: float) -> Terms:
    table = observed.transitions
    z = table.start_momentum
    last = table.end_momentum
    kick = table.step_size[:, None] * table.trajectories.splitting.opening.kick
    found = dict(terms(observed.problem, observed.starts, z, table.end, last, kick))
    found["inner_refreshes"] = found["U"] + found["K"] - table.energy_error
    found["K"] = table.energy_error - found["U"]
    earlier = table.trajectories.energy_error[table.first + table.proposal - 2]
    found["earlier_steps"] = np.where(table.proposal > 1, earlier, 0)
    lost = table.end.gradient * kick * (1 - observed.problem.step_size / table.step_size)[:, None]
    found["unjittered_kick"] = total(lost * (last + lost / 2))
    # The K that a state carries is that of the move which led to it, if there has been one.
    index = np.arange(len(z))
    arrival = np.maximum.accumulate(np.where(observed.previous(observed.moved), index, 0))
    carried = (norm(last[arrival - 1]) ** 2 - norm(z) ** 2) / 2
    found["old_K"] = np.where(arrival > index - index % observed.shape[1], carried, np.nan)
    found["old_U"] = observed.previous(np.where(observed.moved, 0, found["U"]))
    found["first_refresh"] = _first_refresh(z, persistence, observed.rng)
    found["first normal"] = z[:, 0]
    found["accepted"] = 1.0 * observed.moved
    rows = np.flatnonzero(judged(observed) & np.isfinite(found["old_U"]))
    rows = rows[: int(share * len(rows))]
    return {name: column[..., rows] for name, column in found.items()}


def _inner_persistence(rounds: list[Observation]) -> float:
    """Of the refreshes between the steps of a path, or NaN if none is seen."""
    refreshes = [observed.transitions.trajectories.inner for observed in rounds]
    products = sum((inner.products.summed() for inner in refreshes if inner), Products())
    return float(products.persistence()) if products.count else np.nan


def _first_refresh(z: Floats, persistence: float, rng: np.random.Generator) -> Floats:
    """Draws of what K would gain in a refresh before the first step, like those between steps.

    A refresh is reversible, so the momentum before it is a refresh of the one after it.
    """
    shape = _REFRESH_DRAWS, len(z)
    fresh = np.sqrt(1 - persistence**2)
    along = persistence * norm(z) + fresh * rng.standard_normal(shape)
    across = fresh**2 * rng.gamma((z.shape[1] - 1) / 2, 2, shape)
    return np.asarray((norm(z) ** 2 - along**2 - across) / 2)


def _joined(tables: Sequence[Terms]) -> Terms:
    return {name: np.hstack([table[name] for table in tables]) for name in tables[0]}


def view(tables: Sequence[Terms], shows: Collection[str]) -> Likelihood:
    whole = _joined(tables)

    def log_likelihood(kernel: HypotheticalKernel) -> float:
        """A kernel that cannot say, which is a probability of NaN, scores as a coin does."""
        return log_probability(np.nan_to_num(_of_outcomes(whole, _alpha(whole, kernel)), nan=1 / 2))

    def leaves_pattern(kernel: HypotheticalKernel) -> bool:
        return any(_leaves_pattern(table, _alpha(table, kernel)) for table in [whole, *tables])

    return Likelihood(shows, log_likelihood, leaves_pattern)


def _alpha(table: Terms, kernel: HypotheticalKernel) -> Floats:
    """A mean over a few draws cannot show that an outcome is impossible."""
    alpha = kernel.accept_probability(table)
    if alpha.ndim == 1:
        return alpha
    return np.asarray(alpha.mean(axis=0).clip(_SHARE_FORBIDDEN, 1 - _SHARE_FORBIDDEN))


def _of_outcomes(table: Terms, alpha: Floats) -> Floats:
    return np.where(table["accepted"], alpha, 1 - alpha)


def _leaves_pattern(table: Terms, alpha: Floats) -> bool:
    """Whether the decisions break the rule, or still follow anything that was measured."""
    if (_of_outcomes(table, alpha) <= LEAST_PROBABILITY).sum() > _SHARE_FORBIDDEN * len(alpha):
        return True
    columns = [table[name] for name in table if name not in ("accepted", "first_refresh")]
    measured = np.nan_to_num(np.tanh([*columns, table["U"] + table["K"], 4 * alpha - 2]))
    features = np.vstack([np.ones(len(alpha)), measured, measured**2 - 1 / 2])
    surprise = np.nan_to_num(table["accepted"] - alpha)
    return is_pattern(features @ surprise, features**2 @ np.nan_to_num(alpha * (1 - alpha)))
