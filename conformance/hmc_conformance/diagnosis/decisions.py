"""What the decisions on traced paths show of the accept step."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hmc_conformance.causes import named
from hmc_conformance.checks.chains.acceptance import judged
from hmc_conformance.diagnosis.hypotheses import MATRICES
from hmc_conformance.diagnosis.kernel import Kernel, Terms
from hmc_conformance.diagnosis.likelihood import FLOOR, SURE, Likelihood, fit_by_problem, is_pattern
from hmc_conformance.numerics import norm, total
from hmc_conformance.problems.problem import Problem
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.whitening import Points
from hmc_reference.arithmetic import Floats

ACCEPT_STEP = ("rule", "energy_error", "last")
# The terms that only a trace shows: the error of all the steps but the last; what K gains if the
# last kick ignores a jitter; and what the last transition left behind, less this one's start.
_TRACED = ("earlier_steps", "unjittered_kick", "old_K", "old_U")
_DECISIONS = 20_000  # that are fitted, in all
_FORBIDDEN = 1 / 2000  # the share of decisions that rounding may put on the wrong side of a rule


def terms(
    problem: Problem, start: Points, z: Floats, end: Points, last: Floats, kick: Any = None
) -> Terms:
    """What an accept step's ΔH may be made of. `z` and `last` are the path's whitened momenta.

    `kick` is the time of its outer kicks, if that is not half of the problem's step.
    """
    kick = problem.step_size / 2 if kick is None else kick
    opening, closing = start.gradient * kick, end.gradient * kick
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
        **dict.fromkeys(_TRACED, np.zeros(len(z))),
    }


def accept_step(groups: list[list[Observation]]) -> Iterator[Cause]:
    tables = {group[0].problem.name: _joined(list(map(_decided, group))) for group in groups}
    share = _DECISIONS / max(sum(len(table["U"]) for table in tables.values()), _DECISIONS)
    tables = {
        name: {key: column[: int(share * len(column))] for key, column in table.items()}
        for name, table in tables.items()
    }
    yield from fit_by_problem(tables, _view)


def unequal_totals(rounds: list[Observation]) -> Iterator[Cause]:
    """Points show only the product of the kicks' and the drifts' totals. Where those differ, each
    momentum is read at a wrong scale, and the decisions follow K at the true one.
    """
    momenta = [it.transitions.start_momentum[it.transitions.known] for it in rounds]
    if any(map(len, momenta)):
        squares = np.square(np.concatenate(momenta, axis=None))
        ratio, view = squares.mean(), _view(list(map(_decided, rounds)))
        is_off = (ratio - 1) ** 2 * len(squares) / 2 > SURE**2
        rescaled = Kernel(energy_error=lambda terms: terms["U"] + terms["K"] / ratio)
        if is_off and view.leaves_pattern(Kernel()) and not view.leaves_pattern(rescaled):
            text = f"Its drifts add up to about {ratio:.2g} times its kicks."
            yield named("step-size", text, valid=True)


def _decided(observation: Observation) -> Terms:
    table, moved, previous = observation.transitions, observation.moved, observation.previous
    z, last = table.start_momentum, table.end_momentum
    kick = table.step_size[:, None] * table.trajectories.splitting.opening.kick
    found = terms(observation.problem, observation.starts, z, table.end, last, kick)
    earlier = table.trajectories.energy_error[table.first + table.proposal - 2]
    rest = (
        table.end.gradient * kick * (1 - observation.problem.step_size / table.step_size)[:, None]
    )
    found = {
        **found,
        "K": table.energy_error - found["U"],  # without what refreshes within the path changed
        "earlier_steps": np.where(table.proposal > 1, earlier, 0),
        "unjittered_kick": total(rest * (last + rest / 2)),
    }
    # The K that a state carries is that of the move which led to it, if there has been one.
    index = np.arange(len(z))
    arrival = np.maximum.accumulate(np.where(previous(moved), index, 0))
    carried = (norm(last[arrival - 1]) ** 2 - norm(z) ** 2) / 2
    past = {
        "old_K": np.where(arrival > index - index % observation.shape[1], carried, np.nan),
        "old_U": previous(np.where(moved, 0, found["U"])),
        "first normal": z[:, 0],
        "accepted": 1.0 * moved,
    }
    usable = judged(observation) & np.isfinite(past["old_U"])
    return {name: column[usable] for name, column in {**found, **past}.items()}


def _joined(tables: Sequence[Terms]) -> Terms:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _view(tables: Sequence[Terms]) -> Likelihood:
    whole = _joined(tables)

    def log_likelihood(kernel: Kernel) -> float:
        """A kernel that cannot say, which is a chance of NaN, scores as a coin does."""
        chances = np.nan_to_num(_of_outcomes(whole, kernel.chance(whole)), nan=1 / 2)
        return float(np.log(np.maximum(chances, FLOOR)).sum())

    def leaves_pattern(kernel: Kernel) -> bool:
        return any(_leaves_pattern(table, kernel.chance(table)) for table in [whole, *tables])

    return Likelihood(ACCEPT_STEP, log_likelihood, leaves_pattern)


def _of_outcomes(table: Terms, chance: Floats) -> Floats:
    return np.where(table["accepted"], chance, 1 - chance)


def _leaves_pattern(table: Terms, chance: Floats) -> bool:
    """Whether the decisions break the rule, or still follow anything that was measured."""
    if (_of_outcomes(table, chance) <= FLOOR).sum() > _FORBIDDEN * len(chance):
        return True
    columns = [column for name, column in table.items() if name != "accepted"]
    measured = np.nan_to_num(np.tanh([*columns, table["U"] + table["K"], 4 * chance - 2]))
    features = np.vstack([np.ones(len(chance)), measured, measured**2 - 1 / 2])
    surprise, variance = np.nan_to_num([table["accepted"] - chance, chance * (1 - chance)])
    return is_pattern(features @ surprise, features**2 @ variance)
