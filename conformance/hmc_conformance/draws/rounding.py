"""How much the draws were rounded, judged from the digits that they have.

A column is written to so many significant digits, or to so many decimal places. Both are counted.
The true format is one of the two, so the sum of their errors bounds its error.
"""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from hmc_reference.arithmetic import Floats

# Digits are counted in this many blocks of rows, from all through a file.
_BLOCKS = 8
# Each block has this many rows.
_BLOCK_ROWS = 100
# Every double keeps this many significant digits, so more are not counted.
_ALL_DIGITS = 15
# This many decimal places stand for no limit on the places.
_ALL_PLACES = 320
# This is the default of printf, and is assumed where every row is the same.
_USUAL_DIGITS = 6


class Rounding(NamedTuple):
    """Each entry x is within relative × |x| + absolute of the number that the sampler had."""

    relative: float
    absolute: Floats


def find_rounding(chains: list[Floats]) -> Rounding:
    """For the chains of one file."""
    blocks = _blocks(chains)
    largest = np.max([np.maximum(chain.max(axis=0), -chain.min(axis=0)) for chain in chains], 0)
    counts = np.array([_count_column(blocks[..., j], top) for j, top in enumerate(largest)])
    # A coordinate that stays at 0 has few digits, whatever the format. Go by the others.
    others = np.nan_to_num(np.fmin.reduce(counts), nan=_USUAL_DIGITS)
    digits, places = np.where(np.isnan(counts), others, counts).T
    relative = 5 * 10.0**-digits
    absolute = 0.5 * 10.0 ** -np.maximum(places, -300)
    # One relative error serves all: that of the finest column which needs one. Coarser columns
    # make up the difference in absolute terms.
    common = min(relative[digits < _ALL_DIGITS], default=relative.max())
    absolute += np.maximum(relative - common, 0) * largest
    if np.all(np.abs(_single(blocks) - blocks) <= 10 * (common * np.abs(blocks) + absolute)):
        # The numbers may have been float32 before they were printed.
        common += 2.0**-24
    return Rounding(float(common), absolute)


def _blocks(chains: list[Floats]) -> Floats:
    """Rows from all through the file, in case its format changes: (blocks, rows, d)."""
    ends = np.cumsum([len(chain) for chain in chains])
    rows = np.linspace(0, ends[-1] - 1, min(ends[-1], _BLOCKS * _BLOCK_ROWS)).astype(int)
    owners = np.searchsorted(ends, rows, side="right")
    sample = np.array([chains[k][row - ends[k]] for k, row in zip(owners, rows, strict=True)])
    count = max(1, len(sample) // _BLOCK_ROWS)
    return sample[: len(sample) // count * count].reshape(count, -1, sample.shape[1])


def _count_column(blocks: Floats, largest: float) -> Floats:
    """The significant digits and the decimal places, in the blocks that have the fewest."""
    counts = [_count(values, largest) for values in map(np.unique, blocks) if len(values) > 1]
    return np.min(counts, axis=0) if counts else np.full(2, np.nan)


def _count(values: Floats, largest: float) -> tuple[float, float]:
    shortest = _single(values) if np.array_equal(_single(values), values) else values
    numbers = [Decimal(str(x)).normalize().as_tuple() for x in shortest if x]
    digits = np.array([len(number.digits) for number in numbers])
    places = np.array([-int(number.exponent) for number in numbers])
    is_largest = digits - places > Decimal(str(largest)).adjusted()
    # A high quantile is used. The maximum would mislead, since a start may be written in full, and
    # a spreadsheet gives small numbers more places. The median would be needlessly coarse.
    usual_digits, usual_places = np.quantile([digits, places], 0.9, axis=1, method="higher")
    usual_digits = min(usual_digits, _ALL_DIGITS)
    # One count is enough where the numbers rule out the other format: the largest have all the
    # places, or most have all the digits and few have all the places.
    if np.count_nonzero(is_largest & (places == usual_places)) > 2 and usual_digits < _ALL_DIGITS:
        return _ALL_DIGITS, usual_places
    if np.mean(digits >= usual_digits) > 0.7 and np.mean(places >= usual_places) < 0.3:
        return usual_digits, _ALL_PLACES
    return usual_digits, usual_places


def _single(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
