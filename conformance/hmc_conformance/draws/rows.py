"""Which rows of a table follow one another.

To cut a chain in two only loses a transition, so long as the place does not depend on the draws. To
join two chains invents one, which could fail a correct sampler. So if in doubt, the chain is cut.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.draws.columns import Columns
from hmc_conformance.draws.gaps import chain_ends
from hmc_conformance.draws.table import Table
from hmc_conformance.errors import InputError
from hmc_reference.arithmetic import Floats


class Rows(NamedTuple):
    chains: list[Floats]
    obstacles: list[str]
    notes: list[str]


def find_chains(table: Table, columns: Columns) -> Rows:
    order, states, cuts = _group(table, columns)
    obstacles = []
    notes = []
    counter = columns.counter
    if counter is not None:
        counts = table.values[order, counter]
        steps = np.diff(counts)
        restarts = (steps < 0) & (counts[1:] <= counts.min() + 1)
        back = np.flatnonzero((steps <= 0) & ~restarts & ~cuts)
        if len(back):
            raise InputError(
                f"{table.place(order[back[0] + 1])}, {table.title(counter)}: "
                f"{counts[back[0] + 1]:.0f} follows {counts[back[0]]:.0f}, "
                "but the rows must be in the order in which they were drawn"
            )
        runs = np.count_nonzero(restarts) + 1
        if not columns.counts_draws and runs > len(counts) / runs:
            raise InputError(
                f"{table.title(counter)} starts again {runs - 1} times, so it may number the draws "
                "or chains that take turns: name it `draw` or `chain` in a header"
            )
        cuts |= restarts
        steps = steps[~cuts]
        least = steps.min() if len(steps) else 1
        if least > 1:
            obstacles.append(f"the chain is thinned: {table.title(counter)} rises by {least:.0f}")
        elif skips := np.count_nonzero(steps > 1):
            notes.append(f"{table.title(counter)} skips {skips} times, as if rows were removed")
    return Rows(np.split(states, np.flatnonzero(cuts) + 1), obstacles, notes)


def _group(table: Table, columns: Columns) -> tuple[NDArray[np.intp], Floats, NDArray[np.bool_]]:
    """The rows chain by chain, their states, and whether a chain ends after each but the last."""
    if columns.chain is not None:
        order = np.argsort(table.values[:, columns.chain], kind="stable")
        states = table.values[order[:, None], columns.state]
        return order, states, np.diff(table.values[order, columns.chain]) != 0
    # If every column is part of the state, then nothing need be copied.
    is_all = columns.state == list(range(table.values.shape[1]))
    states = table.values if is_all else table.values[:, columns.state]
    return np.arange(len(states)), states, chain_ends(table, states)
