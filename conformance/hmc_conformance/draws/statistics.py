"""What a sampler's own statistics, saved beside its draws, say about how they were made.

Where `step_size_bar` is saved and `step_size` is constant, as in PyMC, the former is the step. A
`tree_depth` counts only without `n_steps`, because ArviZ derives one for NumPyro's static HMC too.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from hmc_conformance.draws.table import Table
from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import Floats

# This relative error is allowed, since a setting is printed to six digits, and the problem may be
# copied from that.
TOLERANCE = 2e-5

_STEPS = ("n_steps", "num_steps", "n_step", "n_leapfrog", "num_integration_steps")
_STEP_SIZES = ("step_size", "stepsize", "adapt_state.step_size")
# After warm-up PyMC uses this step size, and saves both.
_AVERAGED_STEP_SIZES = ("step_size_bar",)
_DEPTHS = ("tree_depth", "treedepth")
_ONLY_IN_TREES = ("index_in_trajectory", "reached_max_treedepth", "maxdepth_reached")
_DIVERGED = ("diverging", "divergent", "is_divergent")
_WARMING_UP = ("tune", "tuning")
_TIMES = ("int_time", "int_time__")
NAMES = frozenset(
    _STEPS + _STEP_SIZES + _AVERAGED_STEP_SIZES + _DEPTHS + _ONLY_IN_TREES + _DIVERGED + _WARMING_UP
) | frozenset(_TIMES)


def obstacles(table: Table, problem: Problem) -> Iterator[str]:
    """Reasons why the rows are not consecutive states of the problem's kernel."""
    steps = path_lengths(table)
    if len(steps) > 1:
        yield f"its paths have {steps[0]:g} to {steps[-1]:g} steps, as under NUTS or with jitter"
    # ArviZ works out a depth from any number of steps, so a depth counts only by itself.
    elif _values(table, _ONLY_IN_TREES) or (_values(table, _DEPTHS) and not steps):
        yield "its statistics show NUTS, whose paths vary in length"
    if any(_values(table, _WARMING_UP)):
        yield "its statistics show that it includes warm-up"
    yield from step_size_obstacles(_step_sizes(table), problem)


def step_size_obstacles(sizes: Sequence[float], problem: Problem) -> Iterator[str]:
    if len(sizes) > 1:
        yield "its step size varies, through jitter or warm-up"
    elif sizes and not math.isclose(sizes[0], problem.step_size, rel_tol=TOLERANCE):
        yield f"its step size is {sizes[0]:g}, and the problem's is {problem.step_size:g}"


def path_lengths(table: Table) -> list[float]:
    """The numbers of steps that occur. A path that diverges may be cut short, so it is left out."""
    steps = _statistic(table, _STEPS)
    diverged = _statistic(table, _DIVERGED)
    return distinct(steps[diverged != 1] if steps.shape == diverged.shape else steps)


def integration_times(table: Table) -> list[float]:
    """Stan's static HMC saves these, and not its number of steps."""
    return _values(table, _TIMES)


def distinct(values: Floats) -> list[float]:
    return [float(value) for value in np.unique(values[np.isfinite(values)])]


def _step_sizes(table: Table) -> list[float]:
    """Those in use. Beside an average, a step size that never changes is warm-up's last trial."""
    sizes = _values(table, _STEP_SIZES)
    averaged = _values(table, _AVERAGED_STEP_SIZES)
    return averaged if averaged and len(sizes) <= 1 else sizes


def _values(table: Table, names: Sequence[str]) -> list[float]:
    return distinct(_statistic(table, names))


def _statistic(table: Table, names: Sequence[str]) -> Floats:
    """The first of these that was saved, apart from the draws or as a column of numbers."""
    found = (table.statistics.get(name, table.column(name)) for name in names)
    return next((values.ravel() for values in found if values is not None), np.empty(0))
