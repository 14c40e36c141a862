"""Find the paths in a run of gradient calls, given the chain's state at each call.

A path is grown from every call that could be its first, at either end, all at once. It passes over
calls that do not continue it, so stray calls may come anywhere.
"""

from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.numerics import Flags, Integers
from hmc_conformance.trace.links import HOPELESS_ENERGY
from hmc_conformance.trace.recurrence import Continues

# A path may be interrupted by up to this many stray calls in a row.
_LONGEST_INTERRUPTION = 4


class FoundPaths(NamedTuple):
    """The first and last rows of the paths of two points or more, and the rows that are on one.

    Three calls `in_line` are part of some path, even if it does not leave from the state.
    """

    first: Integers
    last: Integers
    on_path: Flags
    in_line: Flags


class OnePathEach(NamedTuple):
    """The first row of each transition's path, and the rows that are on none."""

    first: Integers
    stray: Flags


def find_paths(continues: Continues, state: Integers, stop: Integers) -> FoundPaths:
    """For each row, `state` is the row of the chain's state, and `stop` is where its chain ends."""
    count = len(state)
    straight = np.zeros(count + 1, dtype=bool)
    straight[2:count] = continues(np.s_[: count - 2], np.s_[1 : count - 1], np.s_[2:count])
    straight[2:count] &= stop[2:] == stop[:-2]
    breaks = np.flatnonzero(~straight)

    first = breaks[:-1]
    ends = np.array([first, state[first]])
    inner = np.array([state[first], first])
    last = first.copy()
    tried = first + 1
    # Each run of rows that joins a path adds 1 where it begins, and takes 1 away after its end.
    joins = np.zeros(count + 1, dtype=int)
    growing = np.flatnonzero(tried < stop[first])
    while len(growing):
        unmatched = growing
        for side in (0, 1):
            fits = continues(inner[side, unmatched], ends[side, unmatched], tried[unmatched])
            grown = unmatched[fits]
            unmatched = unmatched[~fits]
            new = tried[grown]
            run_end = breaks[np.searchsorted(breaks, new + 1)] - 1
            inner[side, grown] = np.where(run_end > new, run_end - 1, ends[side, grown])
            ends[side, grown] = last[grown] = tried[grown] = run_end
            np.add.at(joins, new, 1)
            np.add.at(joins, run_end + 1, -1)
        tried[growing] += 1
        is_near = tried[growing] - last[growing] <= _LONGEST_INTERRUPTION + 1
        growing = growing[is_near & (tried[growing] < stop[first[growing]])]

    on_path = np.cumsum(joins[:count]) > 0
    opens = (last > first) & ~on_path[first]
    on_path[first[opens]] = True
    in_line = straight[:count] | straight[1:] | np.append(straight[2:], False)
    return FoundPaths(first[opens], last[opens], on_path, in_line)


def one_path_each(
    found: FoundPaths, state: Integers, transitions: Any, drawn: Integers, potential_rise: Any
) -> OnePathEach:
    """Each transition with no longer path is given a lone call, if there is one, as its path.

    `transitions[row]` counts those that left from the state at that row, `drawn` are the rows that
    became draws, and `potential_rise` is the rise in U at each row. A draw is taken first, and then
    a call that would have been reason enough to give up.
    """
    within = np.zeros(len(state) + 1, dtype=int)
    np.add.at(within, found.first, 1)
    np.add.at(within, found.last + 1, -1)
    lone = np.flatnonzero(~found.on_path & (np.cumsum(within[:-1]) == 0))
    missing = transitions - np.bincount(state[found.first], minlength=len(transitions))
    is_hopeful = potential_rise[lone] < HOPELESS_ENERGY
    lone = lone[np.lexsort([is_hopeful, ~np.isin(lone, drawn), state[lone]])]
    place = np.arange(len(lone)) - np.searchsorted(state[lone], state[lone])
    chosen = lone[place < missing[state[lone]]]
    stray = ~(found.on_path | found.in_line)
    stray[chosen] = False
    return OnePathEach(np.sort(np.concatenate([found.first, chosen])), stray)


def has_plain_strays(found: FoundPaths, paths: OnePathEach) -> bool:
    """Whether some stray call lies between two longer paths, with no transition there to own it."""
    gap = np.searchsorted(found.first, np.arange(len(paths.stray)), side="right")
    short = np.setdiff1d(paths.first, found.first)
    return not np.isin(gap[paths.stray], gap[short]).all()


def hides_paths(found: FoundPaths, paths: OnePathEach, chain: Integers) -> bool:
    """Whether the calls that were set aside may be the rest of paths that fit no model.

    Such a path leaves one call that is taken for it, among more stray calls than are usual there:
    between two longer paths, or before a chain's first.
    """
    rows = np.arange(len(chain))
    gap = np.searchsorted(found.first, rows, side="right")
    is_leading = np.append(-1, chain[found.first])[gap] != chain
    is_short = np.isin(rows, np.setdiff1d(paths.first, found.first))

    def counted(place: Integers, chosen: Flags) -> tuple[Integers, Integers]:
        size = place.max() + 1
        strays = np.bincount(place[chosen & paths.stray], minlength=size)
        return strays, np.bincount(place[chosen & is_short], minlength=size)

    strays, short = counted(gap, ~is_leading)
    usual = strays[short == 0].max(initial=1)
    leading_strays, leading_short = counted(chain, is_leading)
    usual_leading = max(leading_strays[leading_short == 0], default=len(chain))
    is_crowded = leading_strays > usual_leading + usual * (leading_short + 1)
    return bool((strays > usual * (short + 1)).any() or is_crowded.any())
