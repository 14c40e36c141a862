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
    # These columns hold text.
    labels: set[int] = field(default_factory=set)
    # For a text file, this gives the line of each row.
    lines: NDArray[np.int64] | None = None
    # These are the comments and the repeated headers, by line.
    asides: dict[int, str] = field(default_factory=dict)
    # These were saved apart from the draws.
    statistics: dict[str, Floats] = field(default_factory=dict)
    # This says whether the order of the columns is the user's.
    in_order: bool = True

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def title(self, column: int) -> str:
        name = self.names[column] if self.names else ""
        return f"column {column + 1}" + (f" ({shown(name)})" if name else "")

    def column(self, name: str) -> Floats | None:
        """Unless it holds labels."""
        names = self.names or []
        if name not in names or names.index(name) in self.labels:
            return None
        return self.values[:, names.index(name)]


def shown(text: str) -> str:
    return repr(text if len(text) <= 30 else text[:30] + "...")
