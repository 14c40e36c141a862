"""What an adapter's functions return, as arrays of the right shapes, or else a clear error."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from hmc_conformance.errors import SamplerError
from hmc_reference.arithmetic import Floats

# These are ArviZ's names. The last is what PyMC and nutpie call the step that follows warm-up.
STATISTICS = (
    *("lp", "energy", "n_steps", "tree_depth", "diverging", "acceptance_rate"),
    *("step_size", "step_size_bar"),
)


def arrays(function: str, result: Any, shapes: list[tuple[int, ...]]) -> list[Floats]:
    if len(shapes) == 2 and (not isinstance(result, Sized) or len(result) != 2):
        raise SamplerError(f"{function} must return a pair (q, p)")
    found = []
    for value, shape in zip(result if len(shapes) == 2 else [result], shapes, strict=True):
        array = _numbers(function, value, shape)
        found.append(array)
        if array.shape != shape:
            raise SamplerError(f"{function} returned shape {array.shape}, not {shape}")
    return found


def draws_and_statistics(
    result: Any, num_draws: int, dimension: int
) -> tuple[Floats, dict[str, Floats]]:
    """Of `sample_adapted`. One chain may come without its axis."""
    paired = isinstance(result, tuple | list) and len(result) == 2
    value, reported = result if paired and isinstance(result[1], Mapping | None) else (result, None)
    wanted = f"(chains, {num_draws}, {dimension})"
    draws = _numbers("sample_adapted", value, wanted)
    if draws.shape[-2:] != (num_draws, dimension) or draws.ndim > 3 or not draws.size:
        raise SamplerError(
            f"sample_adapted returned shape {draws.shape}, not {wanted}: the draws after warm-up"
        )
    draws = draws.reshape(-1, num_draws, dimension)
    given = {name: reported.get(name) for name in STATISTICS} if reported else {}
    return draws, {
        name: _statistic(name, values, draws.shape[:2])
        for name, values in given.items()
        if values is not None
    }


def _numbers(function: str, value: Any, shape: object) -> Floats:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        found = f"a {type(value).__name__} that is not one array of shape {shape}"
        raise SamplerError(f"{function} returned {found}", detail=str(error)) from None
    if array.dtype.kind not in "fiu" or array.dtype == np.float16:
        found = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        found = "None" if value is None else found
        raise SamplerError(f"{function} returned {found}, not float32 or float64")
    return array


def _statistic(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    try:
        array = np.atleast_2d(np.asarray(values).astype(float))
    except (TypeError, ValueError) as error:
        raise SamplerError(
            f"the statistic {name} is not one array of numbers", detail=str(error)
        ) from None
    if array.shape != shape:
        raise SamplerError(f"the statistic {name} has shape {np.shape(values)}, not {shape}")
    return array
