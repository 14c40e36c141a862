"""Arrays, data frames and ArviZ data as tables."""

from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from hmc_conformance.draws import statistics
from hmc_conformance.draws.table import Table, shown
from hmc_conformance.errors import InputError
from hmc_reference.arithmetic import Floats


def read_npy(path: Path) -> Table:
    # The file is mapped, so that a header cannot ask for more memory than the file has bytes.
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception as error:
        raise InputError(f"it is not a readable .npy file of numbers: {error}") from None
    return from_array(array)


def read_netcdf(path: Path) -> Table:
    try:
        # xarray would not say that this is missing.
        import h5netcdf  # noqa: F401
        import xarray

        with xarray.open_datatree(path, engine="h5netcdf") as tree:
            return from_groups(tree)
    except ImportError:
        raise InputError('netCDF needs an extra: pip install ".[netcdf]"') from None
    except InputError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"it is not a readable netCDF file: {cause}") from None


def from_array(draws: Any) -> Table:
    """Shape (draws,), (draws, d) or (chains, draws, d)."""
    array = numbers(draws)
    if not 1 <= array.ndim <= 3 or 0 in array.shape[2:]:
        raise InputError(f"the shape is {array.shape}, not (draws, d) or (chains, draws, d)")
    if array.ndim < 3:
        return Table(array[:, None] if array.ndim == 1 else array)
    # Only rejections make neighbouring states equal, so they show along which axis chains run.
    along, across = (np.all(np.diff(array, axis=axis) == 0, axis=2).sum() for axis in (1, 0))
    if len(array) > array.shape[1] and along <= across:
        raise InputError(
            f"the shape {array.shape} does not look like (chains, draws, d): "
            "put the axes in that order, or give the chains one by one"
        )
    return stacked(list(array), [""] * array.shape[2])


def from_frame(frame: Any) -> Table:
    """A pandas DataFrame. Its index counts the rows or names the chains, as it would in a file."""
    index = frame.index.to_frame(index=False)
    names = [*frame.columns, *(name or "" for name in frame.index.names)]
    columns = [column for part in (frame, index) for _, column in part.items()]
    table = Table(np.empty((len(frame), len(names))), [str(name) for name in names])
    for j, column in enumerate(columns):
        try:
            table.values[:, j] = column.to_numpy(dtype=float)
        except TypeError, ValueError:
            table.values[:, j] = column.factorize()[0]
            table.labels.add(j)
            row = next((i for i, cell in enumerate(column) if not isinstance(cell, Real)), 0)
            cell = shown(str(column.iloc[row]))
            table.flaws[j] = f"{table.place(row)}, {table.title(j)}: {cell} is not a number"
    return table


def from_groups(groups: Any) -> Table:
    """ArviZ's InferenceData, or an xarray DataTree, Dataset or DataArray."""
    data = getattr(groups, "posterior", groups)
    variables = getattr(data, "data_vars", {getattr(data, "name", None) or "q": data})
    if not variables:
        raise InputError("it has no posterior group")
    parts = {}
    for name, variable in variables.items():
        if "draw" not in variable.dims:
            raise InputError(f"the variable {name!r} has no dimension named draw")
        variable = variable if "chain" in variable.dims else variable.expand_dims("chain")
        parts[name] = numbers(variable.transpose("chain", "draw", ...))
    table = from_variables(parts, numbers(data["draw"]))
    # ArviZ may sort several variables by name.
    table.in_order = len(variables) == 1
    saved = getattr(groups, "sample_stats", {})
    table.statistics = {name: numbers(saved[name], "fiub") for name in statistics.NAMES & {*saved}}
    return table


def from_variables(variables: dict[str, Floats], draws: Floats | None = None) -> Table:
    """Each has the shape (chains, draws, ...)."""
    names = []
    parts = []
    for name, part in variables.items():
        elements = [f"{name}{list(index) or ''}" for index in np.ndindex(part.shape[2:])]
        parts.append(part.reshape(*part.shape[:2], len(elements)))
        names += elements
    return stacked(list(np.concatenate(parts, axis=2)), names, draws)


def stacked(chains: list[Floats], names: list[str], draws: Floats | None = None) -> Table:
    """The chain and the draw go last, so that the other columns keep their numbers."""
    columns = np.empty((sum(map(len, chains)), len(names) + 2))
    row = 0
    for number, chain in enumerate(chains):
        rows = columns[row : row + len(chain)]
        row += len(chain)
        rows[:, :-2] = chain
        rows[:, -2] = number
        rows[:, -1] = np.arange(len(chain)) if draws is None else draws
    return Table(columns, [*names, "chain", "draw"])


def numbers(values: Any, kinds: str = "fiu") -> Floats:
    if np.ma.is_masked(values):
        raise InputError("some of its entries are masked")
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"it is not an array: {error}") from None
    if array.dtype.kind not in kinds or array.dtype == np.float16:
        raise InputError(f"it holds {array.dtype}, not float32 or float64")
    return array.astype(float, copy=False)
