"""After warm-up the mass is constant, and the step is constant or takes no notice of the chain."""

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.acceptance import judged
from hmc_conformance.checks.chains.innovations import innovations
from hmc_conformance.checks.chains.tuning import SETTINGS, HiddenSteps, dependence
from hmc_conformance.checks.registry import (
    EValues,
    Events,
    History,
    Passed,
    chainwise,
    either_sign,
)
from hmc_conformance.findings import Finding
from hmc_conformance.trace.driven import DrivenChain
from hmc_conformance.trace.driver import DriverRun
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.second_differences import ratios
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import accept_probability

STEP_ADAPTS = "The step size or the length goes on adapting after warm-up."
MASS_CHANGES = "The mass goes on changing after warm-up."
_FEWEST_CLASHES, _TIMES_CHANCE = 4, 20
_CLEAR = 10  # tolerances, by which two paths must disagree
_HELD = 24  # transitions at one step size; two values in fair turns do that twice with chance 1e-14
_HORIZONS = (1, 16)  # transitions, within which an adapting step answers to a momentum


@chainwise("fixed-kernel", needs="driver", bets=False)
def constant_mass(run: DriverRun, history: History) -> Events:
    for number, chain in run.chains.items():
        if number not in run.audits:
            yield from _two_masses(number, chain)
    if audits := run.audits.values():
        jitter = any(audit.jitter for audit in audits)
        yield Passed(
            sum(len(audit.observation.moved) for audit in audits),
            "The mass is constant, and the step " + ("varies." if jitter else "is too."),
        )


def _two_masses(number: int, chain: DrivenChain) -> Events:
    """Both triples of four points in a row have one step. Under one mass, any other path agrees."""
    first, second, by_chance = chain.fours
    early = np.arange(len(first.row) // 2)
    late = early + len(early)
    one, other = (ratios(triples.at(early), first.at(late)) for triples in (first, second))
    gap, tolerance = np.abs(one.log - other.log), one.error + other.error
    clashes = np.flatnonzero(np.isfinite(tolerance) & ~(gap <= _CLEAR * tolerance))
    if len(clashes) >= _FEWEST_CLASHES + _TIMES_CHANCE * by_chance:
        rows = first.row[[early[clashes[0]], late[clashes[0]]]]
        draws = 1 + chain.moves[np.searchsorted(chain.rows, rows).clip(max=len(chain.rows) - 1)]
        yield Finding(
            f"{MASS_CHANGES} Of {len(early)} pairs of leapfrog paths, {len(clashes)} fit no one "
            "mass at any two step sizes.",
            {"chain": number + 1, "near draws": draws.tolist()},
            hint="mass-keeps-adapting",
        )


@chainwise("fixed-kernel", needs="driver", bets=False)
def held_steps(run: DriverRun, history: History) -> Events:
    """Jitter is drawn for each transition. A step that holds one value, then another, is tuned."""
    for number, audit in run.audits.items():
        table = audit.observation.transitions
        shown = np.flatnonzero(table.known)
        steps = table.step_size[shown]
        changes = np.flatnonzero(_change(steps, table.trajectories.step_error[shown], 1)) + 1
        lengths = np.diff(changes, prepend=0, append=len(steps))
        for i in changes[(lengths[:-1] >= _HELD) & (lengths[1:] >= _HELD)][:1]:
            yield Finding(
                f"{STEP_ADAPTS} It holds one value, and then another.",
                {
                    "chain": number + 1,
                    "draw": int(audit.draws.start + shown[i] + 1),
                    "factor": float(steps[i] / steps[i - 1]),
                },
                hint="endless-adaptation",
            )


@chainwise("fixed-kernel", needs="paths")
def step_free_of_the_chain(observation: Observation, history: History) -> Events:
    """The family's own check, where the claim does not already make it."""
    if observation.trajectory != "any":
        yield HiddenSteps.of(observation.transitions.censored)
        yield from dependence(SETTINGS.index("step size"), observation, history)


@chainwise("fixed-kernel", needs="paths")
def length_free_of_the_chain(observation: Observation, history: History) -> Events:
    if observation.trajectory != "any":
        yield from dependence(SETTINGS.index("length"), observation, history)


@chainwise("fixed-kernel", needs="paths")
def later_steps(observation: Observation, history: History) -> Events:
    """If the steps ignore the chain, each transition is as claimed even given the steps after it.

    Adaptation may have all but died away, so these bets are on which way the step turns, and not
    on how far. A large momentum brings a large energy error, which it answers by shrinking.
    """
    table = observation.transitions
    turns = [_change(table.step_size, table.trajectories.step_error, lag) for lag in _HORIZONS]
    lengths = np.where(table.divergent | (table.ending != "proposal"), np.nan, table.length)
    turns.append(_change(lengths, np.zeros(len(lengths)), 1))
    if not np.any(turns):
        return
    z, fresh, penalty = innovations(observation, history)
    signs = np.where(np.multiply(turns, fresh), turns, np.nan)
    directions = np.vstack([normal.axes(z), normal.along(z, observation.starts.gradient)])
    surprise = np.zeros(len(z))
    if observation.trajectory in ("path", "jittered path"):
        alpha = accept_probability(table.energy_error, FLOAT64)
        surprise = np.where(judged(observation), observation.moved - alpha, 0)
    yield EValues(
        {
            f"{STEP_ADAPTS} It follows the energy.": normal.shifted(normal.radius(z) * signs, 1),
            f"{STEP_ADAPTS} It follows the decisions.": either_sign(surprise * turns),
            "After warm-up, the step size or the length depends on where the chain is.": (
                normal.shifted(np.vstack([directions * signs[0], directions * signs[-1]]), 1)
            ),
        },
        forfeits=int((table.censored | (table.divergent & turns[-1].any())).sum()),
        penalty=penalty,
        hints={
            f"{STEP_ADAPTS} It follows the {what}.": "endless-adaptation"
            for what in ("energy", "decisions")
        },
    )


def _change(values: Floats, errors: Floats, lag: int) -> Floats:
    """Whether the value that many transitions later is larger (1), smaller (-1) or neither (0)."""
    change = np.log(values[lag:] / values[:-lag])
    clear = np.abs(change) > 2 * (errors[lag:] + errors[:-lag])
    return np.append(np.where(clear, np.sign(change), 0), np.zeros(min(lag, len(values))))
