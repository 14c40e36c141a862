"""Data for the report's figures."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from hmc_conformance.balance.comparison import Gap
from hmc_conformance.checks.chains.acceptance import Decisions
from hmc_conformance.evidence.of_run import RunEvidence
from hmc_conformance.experiments.record import Record
from hmc_conformance.experiments.session import Session
from hmc_conformance.findings import Finding
from hmc_conformance.schema import Plots
from hmc_conformance.trace.estimate import KernelEstimate
from hmc_conformance.trace.integrator_fit import beside_oracle, counted_paths
from hmc_conformance.trace.observation import Observation

_LEVELS = special.ndtr(np.linspace(-3, 3, 41))


def plots(evidence: RunEvidence, gaps: list[Gap]) -> Plots:
    """The evidence as it grew, the decisions against α, and the imbalance of each move."""
    decades = np.log(10)
    histories = [] if "acceptance" in evidence.misread() else evidence.histories()
    decisions = np.zeros((3, 1)) + sum(history.of(Decisions).bins for history in histories)
    return Plots(
        evidence={
            obligation: [(spent, round(value / decades, 2)) for spent, value in curve]
            for obligation, curve in evidence.curves.items()
        },
        imbalances=[(gap.relative, gap.relative_tolerance) for gap in gaps],
        threshold=round(evidence.threshold / decades, 2),
        acceptance=[(alpha / n, moved / n, int(n)) for alpha, moved, n in decisions.T if n],
    )


def figures(
    session: Session, task: tuple[list[Record], Finding | None, KernelEstimate]
) -> dict[str, Any]:
    """The recovered momenta against their law, and one path: the one that departs, if any does."""
    records, departure, estimate = task
    with np.errstate(all="ignore"):
        rounds = [
            Observation.of(record, session, session.rng("figures"), estimate=estimate)
            for record in records
        ]
        traced = [observed for observed in rounds if observed.traced]
        known = departure and "oracle_path" in departure.witness
        paths = departure.witness if departure and known else next(_paths(traced), {})
        tables = [observed.transitions for observed in traced if observed.readable]
    read = [table.start_momentum[table.known] for table in tables if table.known.any()]
    data: dict[str, Any] = {}
    if read and not departure:
        z = np.concatenate(read, axis=None)
        levels = _LEVELS[np.minimum(_LEVELS, 1 - _LEVELS) > 1 / len(z)]
        data["momenta"] = list(
            zip(special.ndtri(levels).tolist(), np.quantile(z, levels).tolist(), strict=True)
        )
    for key, name in [("sampler_path", "path"), ("oracle_path", "oracle_path")] if paths else ():
        points = np.array(paths[name], dtype=float)
        plane = (
            points[:, :2] if points.shape[1] > 1 else np.column_stack([range(len(points)), points])
        )
        data[key] = list(map(tuple, plane[np.isfinite(plane).all(axis=1)].tolist()))
    if paths and not departure:
        data["path_coordinates"] = ["step", *traced[0].problem.coordinates[:2]][-2:]
    return data


def _paths(rounds: list[Observation]) -> Iterator[dict[str, Any]]:
    for observation in rounds:
        if observation.trajectory == "any":
            return  # No one path is claimed.
        if observation.paths:
            paths = observation.paths.trajectories
            forward = paths.points.position[(paths.transition == 0) & (paths.step > 0)]
            path = np.vstack([observation.starts.position[0], forward])
            yield beside_oracle(observation, path, observation.starts.gradient[0])
        elif counted := counted_paths(observation):
            yield beside_oracle(
                observation, counted.points.position[0], counted.points.gradient[0, 0]
            )
