"""How much the draws were rounded, judged from the digits that they have.

A column is written to so many significant digits, or to so many decimal places. Both are counted.
The true format is one of the two, so the sum of their errors bounds its error.
"""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from hmc_reference.arithmetic import Floats

_BLOCKS, _BLOCK_ROWS = 8, 100


class Rounding(NamedTuple):
    """Each entry x is within relative × |x| + absolute of the number that the sampler had."""

    relative: float
    absolute: Floats


def find_rounding(chains: list[Floats]) -> Rounding:
    """For the chains of one file."""
    blocks = _blocks(chains)
    columns = range(blocks.shape[2])
    counts = np.array([_count_digits(blocks[..., j]) for j in columns])
    if np.isnan(counts).all():  # nothing moves, so all that is known is one state
        counts[:] = _count_digits(np.append(blocks[0, 0], 0)[None])
    # A coordinate that stays at 0 has few digits, whatever the format. Go by the others.
    counts = np.where(np.isnan(counts), np.nan_to_num(np.fmin.reduce(counts)), counts)
    digits, places = counts.T
    relative, absolute = 5 * 10**-digits, 0.5 * 10.0**-places
    # The finest column sets the common relative error. Coarser ones make it up in absolute terms.
    largest = np.max([np.maximum(chain.max(axis=0), -chain.min(axis=0)) for chain in chains], 0)
    absolute += (relative - relative.min()) * largest
    rounding = Rounding(max(relative.min(), 2.0**-53), absolute)
    with np.errstate(over="ignore"):
        off_grid = np.abs(blocks.astype(np.float32) - blocks)
    if np.all(off_grid <= 10 * (rounding.relative * np.abs(blocks) + absolute)):
        return Rounding(rounding.relative + 2.0**-24, absolute)  # they may have been float32
    return rounding


def _blocks(chains: list[Floats]) -> Floats:
    """Rows from all through the file, in case its format changes: (blocks, rows, d)."""
    ends = np.cumsum([len(chain) for chain in chains])
    rows = np.linspace(0, ends[-1] - 1, min(ends[-1], _BLOCKS * _BLOCK_ROWS)).astype(int)
    owners = np.searchsorted(ends, rows, side="right")
    sample = np.array([chains[k][row - ends[k]] for k, row in zip(owners, rows, strict=True)])
    count = max(1, len(sample) // _BLOCK_ROWS)
    return sample[: len(sample) // count * count].reshape(count, -1, sample.shape[1])


def _count_digits(blocks: Floats) -> tuple[float, float]:
    """The significant digits and the decimal places of one column, where it has the fewest."""
    counts = []
    for block in blocks:
        values = np.unique(block)
        if len(values) > 1:
            with np.errstate(over="ignore"):
                single = values.astype(np.float32)
            shortest = single if np.array_equal(single, values) else values
            numbers = [Decimal(str(x)).normalize().as_tuple() for x in shortest if x]
            each = [(len(number.digits), -int(number.exponent)) for number in numbers]
            # Not the most: a start may be written in full, and a spreadsheet gives small numbers
            # more places. Not the median either, which would be needlessly coarse.
            counts.append(np.quantile(each, 0.9, axis=0, method="higher"))
    digits, places = np.min(counts, axis=0) if counts else (np.nan, np.nan)
    return float(digits), float(places)
