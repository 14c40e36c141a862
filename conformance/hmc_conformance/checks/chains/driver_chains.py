"""A driver's chains must stay in the support."""

import numpy as np

from hmc_conformance.checks.registry import Events, History, chainwise
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import plain
from hmc_conformance.trace.driver import DriverRun


@chainwise("stationarity", needs="driver", is_statistical=False)
def finite_draws(run: DriverRun, history: History) -> Events:
    """At a wall, rounding alone can carry a draw outside, so that is left to the audit."""
    stray = (
        ~np.isfinite(run.draws).all(axis=2) if run.problem.wall else ~np.isfinite(run.potentials)
    )
    for chain, draw in np.argwhere(stray & run.moved)[:1].tolist():
        witness = {"chain": chain + 1, "draw": draw + 1, "to": plain(run.draws[chain, draw])}
        yield Finding("A draw lies where the target has no density.", witness)
