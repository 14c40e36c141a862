"""Which rows of a table follow one another.

To cut a chain in two only loses a transition. To join two chains invents one, which could fail a
correct sampler. So wherever there is doubt, the chain is cut.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.draws.columns import Columns
from hmc_conformance.draws.table import Table
from hmc_conformance.errors import InputError
from hmc_reference.arithmetic import Floats


class Rows(NamedTuple):
    chains: list[Floats]
    obstacles: list[str]
    notes: list[str]


def find_chains(table: Table, columns: Columns) -> Rows:
    order, cuts = _group(table, columns.chain)
    obstacles, notes = [], []
    if (counter := columns.counter) is not None:
        counts = table.values[order, counter]
        steps = np.diff(counts)
        restarts = (steps < 0) & (counts[1:] <= counts.min() + 1)
        if len(back := np.flatnonzero((steps <= 0) & ~restarts & ~cuts)):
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
        if len(steps) and (least := steps.min()) > 1:
            obstacles.append(f"the chain is thinned: {table.title(counter)} rises by {least:.0f}")
        elif skips := np.count_nonzero(steps > 1):
            notes.append(f"{table.title(counter)} skips {skips} times, as if rows were removed")
    states = _take(table.values, order, columns.state)
    return Rows(np.split(states, np.flatnonzero(cuts) + 1), obstacles, notes)


def _group(table: Table, chain: int | None) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The rows chain by chain, and whether a chain ends after each but the last."""
    if chain is not None:
        order = np.argsort(table.values[:, chain], kind="stable")
        return order, np.diff(table.values[order, chain]) != 0
    order = np.arange(len(table.values))
    # A blank line, a comment or a repeated header may end a chain, unless every row has one.
    gaps = np.diff(order if table.lines is None else table.lines)
    return order, gaps > (gaps.min() if len(gaps) else 1)


def _take(values: Floats, rows: NDArray[np.intp], columns: list[int]) -> Floats:
    is_all = columns == list(range(values.shape[1]))  # so there is no chain column to sort by
    return values if is_all else values[rows[:, None], columns]
