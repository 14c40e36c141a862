"""Arrays that have names, as in an .npz file or a dict of draws."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hmc_conformance.draws import statistics
from hmc_conformance.draws.arrays import from_array, from_variables, numbers, stacked
from hmc_conformance.draws.table import Table, shown
from hmc_conformance.errors import InputError

_CHAIN = re.compile(r"chain[\W_]*\d+", re.IGNORECASE)


def from_named(arrays: Mapping[Any, Any], dimension: int, wanted: Sequence[str] | None) -> Table:
    """The arrays that `wanted` names, or else the one that can be the draws."""
    arrays = {str(name): array for name, array in arrays.items()}
    if wanted and set(wanted) <= arrays.keys():
        table = _from_wanted({name: arrays.pop(name) for name in wanted}, dimension)
    else:
        others = {name: array for name, array in arrays.items() if name not in statistics.NAMES}
        table = _from_likely(others, dimension)
    table.statistics = {
        name: numbers(arrays[name], "fiub") for name in statistics.NAMES & {*arrays}
    }
    return table


def _from_wanted(arrays: dict[str, Any], dimension: int) -> Table:
    """Each has the draws along its first axis, or the chains and then the draws."""
    parts = {name: numbers(array) for name, array in arrays.items()}
    for axes in (1, 2):
        lengths = {part.shape[:axes] for part in parts.values()}
        width = sum(math.prod(part.shape[axes:]) for part in parts.values())
        if width == dimension and [len(each) for each in lengths] == [axes]:
            return from_variables(
                {name: array[None] if axes == 1 else array for name, array in parts.items()}
            )
    raise InputError(f"{_listed(arrays)} do not make up draws of dimension {dimension}")


def _from_likely(arrays: dict[str, Any], dimension: int) -> Table:
    def holds_draws(shape: tuple[int, ...]) -> bool:
        if len(shape) == 1:
            return dimension == 1 and shape[0] > 1
        return len(shape) > 1 and shape[-1] == dimension and shape != (dimension, dimension)

    likely = {
        name: array
        for name, array in arrays.items()
        if holds_draws(np.shape(array)) or len(arrays) == 1
    }
    if len(likely) == 1:
        return from_array(*likely.values())
    are_chains = (_CHAIN.fullmatch(name) and np.ndim(array) < 3 for name, array in likely.items())
    if likely and all(are_chains):
        chains = [numbers(chain).reshape(-1, dimension) for chain in likely.values()]
        return stacked(chains, [""] * dimension)
    if not arrays:
        raise InputError("it has no arrays of draws")
    raise InputError(f"it has the arrays {_listed(arrays)}: name the state's with --columns")


def _listed(arrays: dict[str, Any]) -> str:
    listed = [f"{shown(name)} {np.shape(array)}" for name, array in list(arrays.items())[:8]]
    return ", ".join(listed) + (", ..." if len(arrays) > len(listed) else "")
