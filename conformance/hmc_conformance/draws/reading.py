"""All that is read from the user's draws, before any statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hmc_conformance.draws import statistics
from hmc_conformance.draws.cmdstan import Header
from hmc_conformance.draws.columns import find_columns
from hmc_conformance.draws.rounding import Rounding, find_rounding
from hmc_conformance.draws.rows import find_chains
from hmc_conformance.draws.sources import list_sources, read_table
from hmc_conformance.draws.table import Table, shown
from hmc_conformance.errors import InputError
from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import Floats

# A path may have fewer than this many steps, as in a problem file.
_LONGEST_SOUGHT = 100_000


@dataclass
class Draws:
    name: str
    rounding: Rounding
    chains: list[Floats] = field(default_factory=list)
    # These say why the test among replicates does not apply.
    obstacles: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # These are the state's columns, if they have names.
    columns: list[str] = field(default_factory=list)
    # This says whether every file is CmdStan's, with comments that rule out thinning and warm-up.
    from_cmdstan: bool = True
    # These are the numbers of steps that the files state.
    steps: set[int] = field(default_factory=set)
    # This is Stan's int_time / ε, where that need not give the number of steps.
    rough_steps: float | None = None


def read_draws(draws: Any, problem: Problem, columns: Sequence[str] | None = None) -> Draws:
    sources = list_sources(draws)
    name = sources[0][0] + (f" and {len(sources) - 1} more" if sources[1:] else "")
    result = Draws(name, Rounding(0, np.zeros(problem.dimension)))
    for label, source in sources:
        try:
            _add(result, label, read_table(source, problem.dimension, columns), problem, columns)
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
    return result


def _add(
    draws: Draws, label: str, table: Table, problem: Problem, wanted: Sequence[str] | None
) -> None:
    header = Header(table)
    draws.from_cmdstan &= bool(header.settings["thin"])
    obstacles = [*header.obstacles(problem), *statistics.obstacles(table, problem)]
    if not obstacles and len(table.values) > 0:
        columns = find_columns(table, problem.dimension, wanted)
        chains, obstacles, notes = find_chains(table, columns)
        draws.notes += [f"{label}: {note}." for note in [*notes, *header.notes(problem)]]
        _add_lengths(draws, table, header, problem)
        _agree_on_names(draws, [table.names[j] for j in columns.state] if table.names else [])
        if chains := [chain for chain in chains if len(chain) > 1]:
            draws.chains += chains
            relative, absolute = find_rounding(chains)
            before = draws.rounding
            draws.rounding = Rounding(
                max(relative, before.relative), np.maximum(absolute, before.absolute)
            )
    draws.obstacles += [f"{label}: {obstacle}" for obstacle in obstacles]


def _add_lengths(draws: Draws, table: Table, header: Header, problem: Problem) -> None:
    stated = header.path_lengths() | {int(steps) for steps in statistics.path_lengths(table)}
    draws.steps |= stated
    ratios = [time / problem.step_size for time in statistics.integration_times(table)]
    if not stated and ratios and 0 < ratios[0] < _LONGEST_SOUGHT:
        draws.rough_steps = ratios[0]


def _agree_on_names(draws: Draws, names: list[str]) -> None:
    if names != draws.columns and sorted(names) == sorted(draws.columns):
        raise InputError(
            f"its columns start {', '.join(map(shown, names[:4]))}, in another order than an "
            "earlier chain's: give the order with --columns"
        )
    draws.columns = draws.columns or (names if any(names) else [])
