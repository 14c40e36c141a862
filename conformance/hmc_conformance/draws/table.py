"""What every reader gives: rows of numbers, before anyone knows which columns are the state."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hmc_reference.arithmetic import Floats


@dataclass
class Table:
    """A column of text holds a number for each distinct label. Any other bad cell holds NaN.

    A bad cell is an error only if its column is used, so `flaws` keeps the first of each column.
    """

    values: Floats
    names: list[str] | None = None
    flaws: dict[int, str] = field(default_factory=dict)
    lines: NDArray[np.int64] | None = None  # where each row is, in a text file
    comments: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)  # why the twin test does not apply
    in_order: bool = True  # whether the order of the columns is the user's

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def title(self, column: int) -> str:
        name = self.names[column] if self.names else ""
        return f"column {column + 1}" + (f" ({shown(name)})" if name else "")

    def column(self, name: str) -> Floats | None:
        names = self.names or []
        return self.values[:, names.index(name)] if name in names else None


def shown(text: str) -> str:
    return repr(text if len(text) <= 30 else text[:30] + "...")
