"""Data for the report's figures, from the raw records."""

from typing import Any

import numpy as np
from scipy import special

from hmc_conformance.bench import Bench
from hmc_conformance.report import Finding
from hmc_conformance.rounds import Record
from hmc_conformance.trace.shapes import beside_oracle

_LEVELS = special.ndtr(np.linspace(-3, 3, 41))


def figures(bench: Bench, task: tuple[list[Record], Finding | None]) -> dict[str, Any]:
    """The recovered momenta against their law, and one path: the one that departs, if any does."""
    records, departure = task
    with np.errstate(all="ignore"):
        rounds = [record.observed(bench, bench.rng("figures")) for record in records]
        walks = [(seen, seen.paths.walk) for seen in rounds if seen.paths and seen.readable]
    data: dict[str, Any] = {}
    paths = departure.witness if departure and "oracle_path" in departure.witness else {}
    if walks:
        z = np.concatenate([walk.start_momentum.ravel() for _, walk in walks])
        levels = _LEVELS[np.minimum(_LEVELS, 1 - _LEVELS) > 1 / len(z)]
        data["momenta"] = np.column_stack([special.ndtri(levels), np.quantile(z, levels)]).tolist()
        seen, walk = walks[0]
        forward = walk.points.position[(walk.transition == 0) & (walk.step > 0)]
        paths = paths or beside_oracle(
            seen, np.vstack([seen.starts.position[0], forward]), seen.starts.gradient[0]
        )
    for key, name in [("sampler_path", "path"), ("oracle_path", "oracle_path")]:
        if paths:
            points = np.array(paths[name], dtype=float)
            plane = (
                points[:, :2]
                if points.shape[1] > 1
                else np.column_stack([range(len(points)), points])
            )
            data[key] = plane[np.isfinite(plane).all(axis=1)].tolist()
    return data
