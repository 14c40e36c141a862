"""A window of L steps has the start at each of its L + 1 places equally often."""

import numpy as np

from hmc_conformance.checks.chains.innovations import Censored
from hmc_conformance.checks.registry import EValues, Events, History, Passed, chainwise
from hmc_conformance.evalues.likelihood_ratio import categorical
from hmc_conformance.trace.observation import Observation

# The alternatives weigh each place by exp(tilt × feature).
_TILTS = np.array([4, 1, -1, -4])[:, None, None]


class HiddenWindows(Censored):
    pass


@chainwise("window", needs="paths")
def window(observation: Observation, history: History) -> Events:
    """A trace does not show which way is forwards, so only the shorter side counts."""
    table = observation.transitions
    if table.ending != "window" or observation.problem.wall:
        return
    yield HiddenWindows.of(observation, table.divergent)
    if history.of(HiddenWindows).is_frequent(observation):
        return
    behind = np.add.reduceat(table.trajectories.step < 0, table.first, dtype=int)
    # A divergent window may have been cut short, so its e-values are 0.
    e_values = np.zeros((3 * len(_TILTS), len(behind)))
    for length in np.unique(table.length):
        shorter = np.minimum(np.arange(length + 1), np.arange(length, -1, -1))
        features = np.array([shorter == 0, shorter == length // 2, 2 * shorter / length])
        weights = np.exp(_TILTS * features).reshape(-1, length + 1)
        chosen = (table.length == length) & ~table.divergent
        places = np.arange(length + 1)
        by_place = categorical(places, weights[:, None].repeat(len(places), 1), 1 / len(places))
        e_values[:, chosen] = by_place[:, behind[chosen]]
    yield EValues({"The start is not equally often at each place in the window.": e_values})
    yield Passed(len(behind))
