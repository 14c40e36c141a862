"""Draws that no transition of a correct sampler can give."""

from dataclasses import dataclass

import numpy as np

from hmc_conformance.checks.registry import Events, History, SufficientStatistics, chainwise
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import norm
from hmc_conformance.trace.observation import Observation

# A draw is off its path if it is this many rounding errors away.
_ROUNDINGS_OFF_PATH = 1000
# The traced paths are taken for the real ones once this many draws have been found on them.
_FEWEST_DRAWS_ON_PATHS = 8


@dataclass(frozen=True)
class DrawsOnPaths(SufficientStatistics):
    count: int = 0


def _outside(observation: Observation, summary: str) -> Finding:
    i = observation.outside[:, 1:].argmax()
    return Finding(summary, observation.witness(i, potential=observation.ends.potential[i]))


@chainwise("acceptance", needs="strays", is_statistical=False)
def infinite_energy(observation: Observation, history: History) -> Events:
    yield _outside(observation, "The chain moved to a point whose energy is not finite.")


@chainwise("stationarity", needs="strays", is_statistical=False)
def outside_the_support(observation: Observation, history: History) -> Events:
    yield _outside(observation, "A draw is not finite, or lies where the target's density is 0.")


@chainwise("acceptance", needs="trace", is_statistical=False)
@chainwise("selection", needs="trace", is_statistical=False)
def jumps(observation: Observation, history: History) -> Events:
    """Where the draws come from the traced paths, one that is far from its path is a jump."""
    if (paths := observation.paths) is None:
        return
    starts = observation.starts
    ends = observation.ends
    verified = observation.moved & (paths.length > 1)
    on_paths = DrawsOnPaths((verified & (paths.selected != 0)).sum())
    yield on_paths
    distance = np.minimum(paths.miss, norm(ends.position - starts.position))
    whole = observation.trajectory != "fixed" or paths.length >= observation.problem.num_steps
    jumped = verified & whole & (distance > _ROUNDINGS_OFF_PATH * (starts.error + ends.error))
    # A jump may ask for its own gradient. Had a trial path been taken for the real one, all the
    # real one's points would be left over.
    accounted_for = len(observation.visited[0]) - paths.length.sum() <= jumped.sum()
    if (
        (on_paths + history.of(DrawsOnPaths)).count >= _FEWEST_DRAWS_ON_PATHS
        and jumped.any()
        and accounted_for
    ):
        summary = "A draw is neither the state nor a point of the path that led from it."
        yield Finding(summary, observation.witness(jumped.argmax()))
