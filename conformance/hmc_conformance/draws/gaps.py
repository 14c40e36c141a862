"""Which blank lines, comments and repeated headers of a text file end a chain.

Some are remarks, such as `# rejected`. To cut the chain at those would leave out transitions
according to how they turned out, and what is left of a correct chain would fail.

Remarks are known by their uneven spacing, and by coming between equal rows or within ten rows of
each other.
"""

import re
from collections import defaultdict
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.draws.table import Table
from hmc_reference.arithmetic import Floats

# This stands in `Table.asides` for a repeated header.
HEADER = "chain header"
_LABEL = re.compile(r"(?:chain|walker|seed)[\W_]*(?:id|no|number)?[\W_]*(\d+)", re.IGNORECASE)
_ONLY_A_LABEL = re.compile(r"((new|next|start|end)(of)?|chain|walker|seed|id|no|number)*")
_NOT_LETTERS = re.compile(r"[\W\d_]+")
# Comments that come unevenly, and fewer than this many rows apart, follow chance events.
_SHORTEST_CHAIN = 10


def chain_ends(table: Table, states: Floats) -> NDArray[np.bool_]:
    """Whether a chain ends after each row but the last. Gaps with the same words count alike."""
    ends = np.zeros(len(states) - 1, dtype=bool)
    if table.lines is None:
        return ends
    kinds: dict[tuple[str, ...], dict[int, list[str]]] = defaultdict(dict)
    for row in np.flatnonzero(np.diff(table.lines) > 1).tolist():
        between = range(table.lines[row] + 1, table.lines[row + 1])
        gap = [table.asides.get(line, "") for line in between]
        kinds[tuple(map(_letters, gap))][row] = gap
    for gaps in kinds.values():
        rows = np.array(list(gaps))
        ends[rows] = _end_chains(list(gaps.values()), rows, states)
    return ends


def _end_chains(gaps: list[list[str]], rows: NDArray[np.intp], states: Floats) -> bool:
    lengths = np.diff(np.r_[-1, rows, len(states) - 1])
    # Gaps that are this frequent are only layout, as in a double-spaced file.
    if 2 * len(rows) >= len(states):
        return False
    # Gaps that are evenly spaced cannot depend on the draws.
    if np.ptp(lengths) == 0:
        return True
    # A state that repeats across a gap is a rejection, within one chain.
    if (states[rows] == states[rows + 1]).all(axis=1).any():
        return False
    return lengths.min() >= _SHORTEST_CHAIN or _announce_chains(gaps)


def _announce_chains(gaps: list[list[str]]) -> bool:
    """Whether they say nothing but that a chain begins, or each names another than the last.

    A remark may name its chain too, as `# chain 1: big jump` does, but then the name repeats.
    """
    if HEADER in gaps[0] or _ONLY_A_LABEL.fullmatch(_letters("".join(gaps[0]))):
        return True
    labels = [_LABEL.findall("\n".join(gap)) for gap in gaps]
    return all(labels) and all(one != other for one, other in pairwise(labels))


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).lower()
