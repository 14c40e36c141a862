"""After warm-up the mass is constant, and the step is constant or is drawn for each transition.

That the step and the length take no notice of the chain is tested in `randomisation`.
"""

import numpy as np

from hmc_conformance.checks.registry import EValues, Events, History, Passed, chainwise
from hmc_conformance.evalues.likelihood_ratio import long_runs
from hmc_conformance.findings import Finding
from hmc_conformance.trace.driven import DrivenChain
from hmc_conformance.trace.driver import DriverRun
from hmc_conformance.trace.second_differences import ratios

# Two paths clash if their masses differ by this many times the bound on their rounding error.
_TOLERANCES_IN_A_CLASH = 10
# Four points of different paths can look like one path by accident. So a failure needs this many
# clashes.
_FEWEST_CLASHES = 4
# It needs this many more for each such accident that the trace suggests.
_CLASHES_PER_ACCIDENT = 20


@chainwise("fixed-kernel", needs="driver", is_statistical=False)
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
    gap = np.abs(one.log - other.log)
    tolerance = one.error + other.error
    clashes = np.flatnonzero(np.isfinite(tolerance) & ~(gap <= _TOLERANCES_IN_A_CLASH * tolerance))
    if len(clashes) >= _FEWEST_CLASHES + _CLASHES_PER_ACCIDENT * by_chance:
        rows = first.row[[early[clashes[0]], late[clashes[0]]]]
        draws = 1 + chain.moves[np.searchsorted(chain.rows, rows).clip(max=len(chain.rows) - 1)]
        yield Finding(
            f"The mass goes on changing after warm-up. Of {len(early)} pairs of leapfrog paths, "
            f"{len(clashes)} fit no one mass at any two step sizes.",
            {"chain": number + 1, "near draws": draws.tolist()},
            hint="mass-keeps-adapting",
        )


@chainwise("fixed-kernel", needs="driver")
def held_steps(run: DriverRun, history: History) -> Events:
    """Jitter is drawn for each transition. A step that holds one value, then another, is tuned."""
    e_values: list[float] = []
    witness = {}
    for number, audit in run.audits.items():
        table = audit.observation.transitions
        shown = np.flatnonzero(table.known)
        steps = table.step_size[shown]
        errors = table.trajectories.step_error[shown]
        held = np.abs(np.log(steps[1:] / steps[:1])) <= 2 * (errors[1:] + errors[:1])
        e_values.append(long_runs(held))
        if e_values[-1] > max([1, *e_values[:-1]]):
            changed = held.argmin() + 1
            witness = {
                "chain": number + 1,
                "draw": int(audit.draws.start + shown[changed] + 1),
                "factor": float(steps[changed] / steps[0]),
            }
    label = "The step size goes on adapting after warm-up. It holds one value, and then another."
    yield EValues(
        {label: np.array([e_values])}, hints={label: "endless-adaptation"}, witness=witness
    )
