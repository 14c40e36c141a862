"""What warm-up reached, chain by chain, for the report."""

import numpy as np

from hmc_conformance.numerics import Flags
from hmc_conformance.schema import Warmed
from hmc_conformance.trace.driven import Audit, DrivenChain
from hmc_conformance.trace.driver import DriverRun
from hmc_conformance.trace.trajectories import DIVERGENCE
from hmc_conformance.trace.transitions import Unreadable
from hmc_reference.arithmetic import FLOAT64
from hmc_reference.kernel import accept_probability

# The step is read at this many of the warm-up's gradient calls, and plotted at this many.
_SAMPLED_ROWS = 1500
_PLOTTED_POINTS = 80


def warmed(run: DriverRun) -> list[Warmed]:
    common = {"problem": run.plan.name, "warmup": run.driven.warmup, "draws": run.draws.shape[1]}
    common |= {"warmup_gradients": _warm_up_cost(run)}
    chains = []
    for number, moved in enumerate(run.moved):
        found: dict[str, object] = {"moves": int(moved.sum())}
        if chain := run.chains.get(number):
            found |= _of_kernel(chain)
        elif run.unread and not run.chains:
            found["unread"] = run.unread[0]
        if number == 0 and run.driven.warmup:
            found["steps"] = _plotted_steps(run)
        chains.append(Warmed.model_validate(common | found))
    return chains


def _plotted_steps(run: DriverRun) -> list[tuple[int, float]]:
    rows, steps = run.warm_up_steps(_SAMPLED_ROWS)
    groups = np.array_split(np.arange(len(rows)), min(len(rows), _PLOTTED_POINTS) or 1)
    middles = [group[np.argsort(steps[group])[len(group) // 2]] for group in groups if len(group)]
    return [(int(rows[i]), float(f"{steps[i]:.3g}")) for i in middles]


def _warm_up_cost(run: DriverRun) -> int | None:
    """For each chain: all the gradient calls, less what the draws took."""
    if len(run.chains) < len(run.draws) or not (run.record.calls and run.driven.whole_trace):
        return None
    each = [chain.rows[-1] / (chain.moves[-1] - chain.moves[0]) for chain in run.chains.values()]
    total = len(run.record.calls.q) / len(each) - np.mean(each) * run.draws.shape[1]
    return max(round(total), 0) if run.driven.warmup else 0


def _of_kernel(chain: DrivenChain) -> dict[str, object]:
    found: dict[str, object] = {}
    if chain.kernel and chain.tuning:
        kernel = chain.kernel
        step_size = chain.tuning.step_size
        kind = "identity" if kernel.is_scalar else ("diagonal", "dense")[kernel.matrix.ndim - 1]
        inverse_mass = (kernel.diagonal / step_size**2).tolist()
        found = {"step_size": step_size, "mass": kind, "inverse_mass": inverse_mass}
    if isinstance(chain.audit, Unreadable):
        return found | {"unread": chain.audit.reason}
    return found | (_of_paths(chain.audit) if chain.audit else {})


def diverged(audit: Audit) -> Flags:
    """For each transition whose step size is known."""
    table = audit.observation.transitions
    is_divergent = ~(table.trajectories.energy_error < DIVERGENCE)
    return np.asarray(np.logical_or.reduceat(is_divergent, table.first)[table.known])


def _of_paths(audit: Audit) -> dict[str, object]:
    table = audit.observation.transitions
    paths = table.trajectories
    known = table.known
    alpha = accept_probability(table.energy_error, FLOAT64)
    if table.ending != "proposal":
        alpha = np.add.reduceat(accept_probability(paths.energy_error, FLOAT64), table.first)
        alpha /= table.length
    steps = table.step_size[known]
    return {
        "audited": len(known),
        "jitter": float(np.ptp(steps) / (steps.max() + steps.min())) if audit.jitter else 0,
        "acceptance": float(alpha[known].mean()),
        "steps_per_draw": float(table.length.mean()),
        "divergences": int(diverged(audit).sum()),
    }
