"""Which columns of a table are the state, and which only say where a row belongs.

A name alone never makes a column a counter: its values must be whole numbers too.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmc_conformance.draws import statistics
from hmc_conformance.draws.table import Table, shown
from hmc_conformance.errors import InputError
from hmc_reference.arithmetic import Floats

_CHAIN = re.compile(r"[\W_]*(chains?|walker)[\W_]*(id|index|no|number)?", re.IGNORECASE)
_DRAW = re.compile(r"[\W_]*(draw|iter|iteration|sample|step)[\W_]*(id|no)?", re.IGNORECASE)
_INDEX = re.compile(r"index|unnamed: \d+", re.IGNORECASE)
_NOTE = re.compile(r"(note|remark|comment)s?|accepted|status", re.IGNORECASE)
_ELEMENT = re.compile(r"(\D*)(\d+)([\])]?)")


class Columns(NamedTuple):
    state: list[int]
    chain: int | None
    # This column numbers the draws of a chain.
    counter: int | None
    # This says whether the counter's name shows that it counts draws.
    counts_draws: bool


def find_columns(table: Table, dimension: int, wanted: Sequence[str] | None) -> Columns:
    width = table.values.shape[1]
    # With so many columns, it is not worth a look at each.
    if wanted is None and width > 10 * (dimension + 10):
        raise _miscount(table, list(range(width)), dimension)
    names = table.names or [""] * width
    chosen = [j for word in wanted or () for j in _named(table, word)]
    whole = [j for j in range(width) if j not in chosen and _is_whole(table.values[:, j])]
    chain = next((j for j in whole if _CHAIN.fullmatch(names[j])), None)
    whole = [j for j in whole if j != chain and not names[j].endswith("__")]
    counters = [j for j in whole if _DRAW.fullmatch(names[j]) and j not in table.flaws]
    indices = [j for j in whole if j not in counters and _counts(table, j, names[j])]
    # A running total under some other name is no guide to the order of the rows. Nor is a plain
    # index beside a chain column, where it may count the rows of all chains together.
    plain = [j for j in indices if j == 0 or _INDEX.fullmatch(names[j] or "index")]
    counter = next(iter(counters or (plain if chain is None else ())), None)
    if wanted is None:
        rest = (j for j in range(width) if j not in (chain, *counters, *indices))
        chosen = [j for j in rest if not names[j].endswith("__")]
        others = [j for j in chosen if not _is_about_the_draws(table, j, names[j])]
        chosen = _by_number(names, others if len(others) == dimension else chosen)
    for j in chosen:
        _refuse_bad_cells(table, j, hint=len(chosen) > dimension)
    if len(chosen) != dimension:
        raise _miscount(table, chosen, dimension)
    if wanted is None and not table.in_order:
        raise InputError("it has several variables: give their order with --columns")
    if len(set(chosen)) < dimension:
        raise InputError("--columns names a column twice")
    return Columns(chosen, chain, counter, bool(counters))


def _named(table: Table, word: str) -> list[int]:
    """The column of that name, or the elements of that variable, or the column of that number."""
    names = table.names or []
    elements = re.compile(re.escape(word) + r"[.\[(_]?\d[\d., ]*[\])]?")
    found = [j for j, name in enumerate(names) if name == word]
    found = found or [j for j, name in enumerate(names) if elements.fullmatch(name)]
    if word.isdecimal() and word not in names:
        found = [j for j in range(table.values.shape[1]) if str(j + 1) == word]
    if not found:
        raise InputError(f"it has no column {shown(word)}")
    return _by_number(names, found) if names else found


def _by_number(names: list[str], columns: list[int]) -> list[int]:
    """The elements of one vector go by their numbers, even if q.10 was sorted before q.2."""
    parts = [match for j in columns if (match := _ELEMENT.fullmatch(names[j][:100]))]
    if len(parts) < len(columns) or len({part[1] for part in parts}) > 1:
        return columns
    return [j for _, j in sorted(zip((int(part[2]) for part in parts), columns, strict=True))]


def _is_about_the_draws(table: Table, column: int, name: str) -> bool:
    """A sampler's statistic, or text that cannot be there to tell chains apart."""
    if name in statistics.NAMES:
        return True
    return column in table.labels and bool(
        _NOTE.fullmatch(name) or not table.values[:, column].any()
    )


def _is_whole(values: Floats) -> bool:
    return bool(np.isfinite(values).all() and np.all(values == np.floor(values)))


def _counts(table: Table, column: int, name: str) -> bool:
    """Whether whole numbers count rows: they rise too often, or repeat too seldom, for draws."""
    values = table.values[:, column]
    rises = int(np.count_nonzero(np.diff(values) > 0))
    # The column holds labels, which are numbered as they first appear.
    if column in table.flaws:
        return rises == len(values) - 1
    if _INDEX.fullmatch(name) or rises >= 0.75 * (len(values) - 1):
        return True
    return bool(np.all(np.diff(np.sort(values)) == 1))


def _refuse_bad_cells(table: Table, column: int, hint: bool) -> None:
    flaw = table.flaws.get(column)
    values = table.values[:, column]
    if flaw is None and not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        flaw = f"{table.place(row)}, {table.title(column)}: {values[row]} is not a finite number"
    if flaw is not None:
        raise InputError(flaw + ("; choose the state's columns with --columns" if hint else ""))


def _miscount(table: Table, columns: list[int], dimension: int) -> InputError:
    names = [shown(table.names[j]) for j in columns[:8] if table.names and table.names[j]]
    listed = f" ({', '.join(names)}{', ...' * (len(columns) > 8)})" if names else ""
    found = f"{len(columns)} column{'s' * (len(columns) != 1)} of draws{listed}"
    advice = ""
    if len(columns) > dimension:
        advice = ": choose the state's with --columns"
        if len(table.values) <= dimension + 1:
            advice = ": transpose it, so that each row is one draw"
    place = f"{table.place(0)} has" if table.lines is not None and len(table.lines) else "it has"
    return InputError(f"{place} {found}, but the problem's dimension is {dimension}{advice}")
