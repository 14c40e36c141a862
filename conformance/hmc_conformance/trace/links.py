"""Sort a trace's points into paths, one for each transition.

Any first point follows from the state, for the right momentum. Each later point is predicted from
the two before it, so errors do not build up and the tolerance is a local one.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from hmc_conformance.numerics import Flags, Integers, total
from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.whitening import Points

# A path whose energy rises by this much may be cut short, since exp(-50) is no chance at all.
HOPELESS_ENERGY = 50
# Up to this many points of a stretch are as quickly taken one by one as in runs.
_SHORT = 40


class Stretches(NamedTuple):
    """The points of each chain in turn, and then the states, so that any of them is a row."""

    rows: Points
    # The next three have an entry for each stretch that is linked by itself: a whole chain, or one
    # path. They give its number of points, its first draw, and the row of its chain's start.
    counts: Integers
    first_draw: Integers
    first_state: Integers
    # Each chain has this many draws.
    draws: int
    # This gives the chain of each point.
    chain: Integers

    @classmethod
    def of(cls, chains: Chains) -> Stretches:
        chain, points = chains.visited
        count, draws = chains.shape
        parts = zip(points, chains.points, strict=True)
        rows = Points(*(np.concatenate([a, b.reshape(-1, *a.shape[1:])]) for a, b in parts))
        counts = np.bincount(chain, minlength=count)
        first_state = len(chain) + np.arange(count) * (draws + 1)
        return cls(rows, counts, 0 * counts, first_state, draws, chain)

    def without(self, dropped: Flags) -> Stretches:
        """Whole chains, less those of their points."""
        chain = self.chain[~dropped]
        kept = np.delete(np.arange(len(self.rows.error)), np.flatnonzero(dropped))
        return self._replace(
            rows=self.rows.at(kept),
            counts=np.bincount(chain, minlength=len(self.counts)),
            first_state=self.first_state - dropped.sum(),
            chain=chain,
        )

    def cuts(self, *, at_moves: bool) -> Iterator[Stretches]:
        """Short stretches are tried first, since they all advance together.

        All paths may be equally long. Or `at_moves`, each move may end a path.
        """
        length, rest = divmod(int(self.counts[0]), self.draws)
        if not rest and (self.counts == self.counts[0]).all() and self.draws > 1:
            draw = np.tile(np.arange(self.draws), len(self.counts))
            states = self.first_state.repeat(self.draws)
            counts = np.full(len(draw), length)
            yield self._replace(counts=counts, first_draw=draw, first_state=states)
        if at_moves and self.counts.max() > _SHORT:
            yield from self._cut_at_moves()
        yield self

    def _cut_at_moves(self) -> Iterator[Stretches]:
        """A wrong cut does no harm: it does not give one path for each draw."""
        count = self.counts.sum()
        chains = np.arange(len(self.counts))
        keys, states = np.split(total(self.rows.position), [count])
        draws = states.reshape(len(chains), -1)
        chain, draw = np.nonzero(np.diff(draws[:, :-1]))
        order = np.argsort(keys)
        middles = (keys[order[1:]] + keys[order[:-1]]) / 2
        drawn = order[np.searchsorted(middles, draws[chain, draw + 1])]
        firsts = np.r_[np.cumsum(self.counts) - self.counts, drawn + 1]
        chain = np.r_[chains, chain]
        draw = np.r_[0 * chains, draw + 1]
        in_time_order = np.lexsort([draw, chain])
        counts = np.diff(firsts[in_time_order], append=count)
        if (counts > 0).all():
            states = self.first_state[chain[in_time_order]]
            yield self._replace(counts=counts, first_draw=draw[in_time_order], first_state=states)


class Links(NamedTuple):
    """For each row: its draw, its predecessor, and its place on its path.

    A place counts points from the state. Its sign is the direction, relative to the first point's.
    It is 0 for a state.
    """

    draw: Integers
    place: Integers
    parent: Integers


class Follows(Protocol):
    def __call__(
        self, row: Integers, end: Integers, before: Integers, place: Integers, fresh: Flags, /
    ) -> Flags:
        """Which of the `fresh` rows carry on from `before` and `end`. `place` is as in `Links`."""


class Onward(Protocol):
    def __call__(self, row: Integers, place: Integers, final: Integers, /) -> Integers:
        """How far each path runs straight on from that row, which has that place."""


def link(
    table: Stretches,
    follows: Follows,
    onward: Onward | None = None,
    *,
    both_ways: bool,
) -> Links:
    """All chains advance together.

    With `onward`, a long stretch takes a whole run of points in a row at once.
    """
    draws = table.draws
    every = np.arange(len(table.rows.error))
    onward = onward if table.counts.max() > _SHORT else None
    draw, place, parent = np.zeros((3, len(every)), dtype=int)
    stops = np.cumsum(table.counts)
    reached = every >= stops[-1]
    # Each chain has a column. It holds the chain's next row, its last row, its start, its current
    # draw, and the last two points at each end of its path.
    cursors = np.zeros((8, len(stops)), dtype=int)
    cursors[:4] = stops - table.counts, stops - 1, table.first_state, table.first_draw - 1
    cursors = cursors[:, table.counts > 0]
    # A first row always opens a path, so there is no end to extend yet.
    sides: tuple[int, ...] = ()
    while cursors.size:
        row, final, first_state, current = cursors[:4]
        ends = cursors[4:6]
        inner = cursors[6:]
        fresh = np.ones(len(row), dtype=bool)
        for side, sign in enumerate(sides):
            end = ends[side]
            before = inner[side]
            (fits,) = follows(row, end, before, place, fresh).nonzero()
            new = row[fits]
            old = end[fits]
            # A run is of rows in a row, so it cannot begin where a path has changed ends.
            reach = np.where(old == new - 1, final[fits], new)
            last = onward(new, place[old] + sign, reach) if onward else new
            parent[last] = np.where(last > new, last - 1, old)
            place[last] = place[old] + sign * (last - new + 1)
            fresh[fits] = False
            before[fits] = parent[last]
            end[fits] = last
            row[fits] = last
        (opens,) = fresh.nonzero()
        current[opens] += 1
        new = row[opens]
        state = first_state[opens] + np.minimum(current[opens], draws)
        parent[new] = state
        place[new] = 1
        ends[:, opens] = (new, state)
        inner[:, opens] = (state, new)
        draw[row] = current
        reached[row] = True
        # With this many paths there cannot be one for each draw.
        if current.max() > draws + _SHORT:
            return Links(draw, place, parent)
        row += 1
        done = row > final
        if done.any():
            cursors = cursors[:, ~done]
        sides = (1, -1) if both_ways else (1,)
    return _with_runs_filled(Links(draw, place, parent), reached)


def _with_runs_filled(links: Links, reached: Flags) -> Links:
    """A row that was skipped takes after the next that was `reached`, which ends its run."""
    draw, place, parent = links
    skipped = np.flatnonzero(~reached)
    ends = np.flatnonzero(reached)
    last = ends[np.cumsum(reached)[skipped]]
    draw[skipped] = draw[last]
    parent[skipped] = skipped - 1
    place[skipped] = place[last] - np.sign(place[last]) * (last - skipped)
    return links
