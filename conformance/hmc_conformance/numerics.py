"""Rounding units, sums along the last axis, and numbers for a report."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hmc_reference.arithmetic import Floats

type Flags = NDArray[np.bool_]
type Integers = NDArray[np.integer[Any]]

UNIT_ROUNDOFF = {"float32": 2.0**-24, "float64": 2.0**-53}
# Up to this length of the last axis, `total` is quicker than `np.vecdot`.
_SHORT_AXIS = 50
_ones = lru_cache(256)(np.ones)


@dataclass(frozen=True)
class Sums:
    """Fields that add up from round to round, in any order. Each defaults to nothing."""

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(one + another for one, another in pairs))


def total(vectors: Floats) -> Floats:
    """The sum along the last axis. NumPy's own is several times slower when that axis is short."""
    sums = vectors.reshape(-1, vectors.shape[-1]).dot(_ones(vectors.shape[-1], vectors.dtype))
    return np.asarray(sums.reshape(vectors.shape[:-1]))


def mean_along(values: Floats) -> Floats:
    return np.asarray(total(values) / values.shape[-1])


def norm(vectors: Floats) -> Floats:
    is_long = vectors.shape[-1] > _SHORT_AXIS
    return np.sqrt(np.vecdot(vectors, vectors) if is_long else total(vectors * vectors))


def plain(value: Any) -> Any:
    """As JSON can hold it: arrays become lists, and a number that is not finite becomes text."""
    if np.ndim(value):
        return [plain(entry) for entry in value]
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value
