"""The exact fitter: a hypothesis reproduces what was observed to rounding error, or is false."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.diagnosis.hypotheses import HYPOTHESES
from hmc_conformance.diagnosis.kernel import REFERENCE, Hypothesis, HypotheticalKernel
from hmc_conformance.numerics import UNIT_ROUNDOFF, Flags
from hmc_conformance.problems.problem import Problem
from hmc_conformance.schema import Cause
from hmc_reference.arithmetic import Floats

# A hypothesis is named only if it explains this many rows that the reference does not.
FEWEST_ROWS = 3
# Gauss-Newton converges within this many steps where an exact fit exists.
_NEWTON_STEPS = 7
# Slopes are taken by finite differences over this change in the fitted number.
_DIFFERENCE_STEP = 1e-7
# The numbers that were fitted on several problems are given as one if they agree this closely.
_RELATIVE_AGREEMENT = 0.05
# A factor whose distance from 1 is in this range is shown as that distance.
_NEAR_ONE = (1e-13, 1e-3)
# Typical rounding errors come to at least this fraction of their bound.
_FAINTEST_ROUNDING = 1e-5
# These causes are also tried together with another, since a wrong setting hides any other change.
_SETTINGS = ("step-size", "num-steps")


class Exact(NamedTuple):
    """Observations that show those fields of `HypotheticalKernel`.

    `errors` is (..., rows, columns), in tolerances. A hypothesis must fit `share` of the rows, and
    the others may be no observation of the kernel at all. A view to which a number is fitted is of
    one `problem`. `addition` is what the view itself can add to the text of a cause.
    """

    shows: Collection[str]
    errors: Callable[[HypotheticalKernel], Floats]
    share: float = 1
    problem: Problem | None = None
    addition: str = ""

    def misfit(self, kernel: HypotheticalKernel) -> Floats:
        return np.asarray(np.abs(self.errors(kernel)).max(axis=-1))


class _Explanation(NamedTuple):
    """Hypotheses that hold together. Only the last has a number, which is given in words."""

    rows: tuple[Hypothesis, ...]
    value: str


def unless(holds: Any) -> Floats:
    """Errors for rows that are simply right or wrong."""
    return np.where(holds, 0, np.inf)[..., None]


def categorical(field: str, possible: Sequence[Collection[Any]], share: float = 1) -> list[Exact]:
    """The view of a discrete field. Each row has the values that could have given it, if any."""

    def errors(kernel: HypotheticalKernel) -> Floats:
        return unless([getattr(kernel, field) in values for values in possible])

    return [Exact([field], errors, share)] if len(possible) else []


def as_rounding(views: Sequence[Exact]) -> list[Exact]:
    """The same errors as a view of the arithmetic, unless they are too faint to be float32's."""
    coarsening = UNIT_ROUNDOFF["float32"] / UNIT_ROUNDOFF["float64"]
    misfits = np.concatenate([[], *(view.misfit(REFERENCE) for view in views)])
    misfits = misfits[(misfits > 1) & (misfits <= coarsening)]
    if not len(misfits) or np.median(misfits) < _FAINTEST_ROUNDING * coarsening:
        return []

    def rounded(view: Exact) -> Exact:
        errors = view.errors(REFERENCE) * UNIT_ROUNDOFF["float64"]
        return Exact(
            ["arithmetic"], lambda kernel: errors / UNIT_ROUNDOFF[kernel.arithmetic], view.share
        )

    return [rounded(view) for view in views]


def fit_exactly(views: Sequence[Exact], fewest_rows: int = FEWEST_ROWS) -> list[Cause]:
    """The simplest explanation, unless another cause gives one that is as simple."""
    missed = [~(view.misfit(REFERENCE) <= 1) for view in views]
    if sum(map(np.sum, missed)) < fewest_rows:
        return []
    rows = [row for row in HYPOTHESES if row.shows_in(views[0].shows)]
    fixed = [row for row in rows if not row.is_fitted]
    fitted = [row for row in rows if row.is_fitted and not row.varies]
    # Two changes at once are tried only if the reference is wrong throughout.
    paired = fixed if 1 - missed[0].mean() < views[0].share else []
    for alternatives in (
        [(row,) for row in fixed],
        [(row,) for row in fitted],
        [(row,) for row in rows if row.varies],
        [(row, setting) for row in paired for setting in fitted if setting.cause in _SETTINGS],
    ):
        tried = (_explain(views, missed, together, fewest_rows) for together in alternatives)
        if found := [explanation for explanation in tried if explanation]:
            distinct = {tuple(row.cause for row in explanation.rows) for explanation in found}
            return _named(found, views[0].addition) if len(distinct) == 1 else []
    return []


def _named(explanations: list[_Explanation], addition: str) -> list[Cause]:
    """Some observations cannot tell a short drift from a weak kick, so each reading is given."""
    (*others, row), value = explanations[0]
    for (*companions, alternative), its_value in explanations[1:]:
        if row.cause == "step-size" and companions == others:
            text = alternative.text.format(its_value)
            addition += f" Or {text[0].lower()}{text[1:]}"
    return [*(other.named() for other in others), row.named(value, addition.strip())]


def _explain(
    views: Sequence[Exact], missed: list[Flags], rows: tuple[Hypothesis, ...], fewest_rows: int
) -> _Explanation | None:
    *others, row = rows
    base = others[0].kernel() if others else REFERENCE
    values: dict[Problem, Floats] = {}
    gained = 0
    for view, open_rows in zip(views, missed, strict=True):
        value, fits = _fit(view, base, row)
        if fits.mean() < view.share:
            return None
        if view.problem and (fits & open_rows).any():
            values[view.problem] = value
        gained += int((fits & open_rows).sum())
    if gained < fewest_rows:
        return None
    return _Explanation(rows, _in_words(row, values) if row.is_fitted else "")


def _fit(view: Exact, base: HypotheticalKernel, row: Hypothesis) -> tuple[Floats, Flags]:
    """The fitted values and the rows that fit. Each row is solved first, from each grid value."""
    if not row.is_fitted:
        return np.ones(1), view.misfit(row.kernel(base)) <= 1
    values, errors, slopes = _newton(lambda value: view.errors(row.kernel(base, value)), row.grid)
    solved = np.abs(errors).max(axis=-1) <= 1
    solvable = solved.any(axis=0)
    if row.varies:
        return np.take_along_axis(values, solved.argmax(axis=0)[None], 0)[0, solvable], solvable
    sharpest = np.where(solved, np.nan_to_num(slopes), -1).argmax(axis=1)
    candidates = values[np.arange(len(values)), sharpest]
    fits = view.misfit(row.kernel(base, candidates[:, None, None])) <= 1
    best = fits.sum(axis=1).argmax()
    is_constant = (solvable & ~fits[best]).sum() < FEWEST_ROWS
    return candidates[best, None], fits[best] & is_constant


def _newton(
    errors: Callable[[Floats], Floats], grid: Sequence[float]
) -> tuple[Floats, Floats, Floats]:
    """The last iterate's values (grid, rows), with their errors and the squared slopes of those."""
    values = np.array(grid, dtype=float)[:, None]
    change = np.zeros(1)
    for _ in range(_NEWTON_STEPS):
        values = values - change
        here = errors(values[..., None])
        slope = (errors(values[..., None] + _DIFFERENCE_STEP) - here) / _DIFFERENCE_STEP
        squares = (slope**2).sum(axis=-1)
        change = np.nan_to_num((slope * here).sum(axis=-1) / squares, posinf=0, neginf=0)
        if not change.any():
            break
    return np.broadcast_to(values, squares.shape), here, squares


def _in_words(row: Hypothesis, values: dict[Problem, Floats]) -> str:
    """On the problem where the change is largest, unless it is the same on all."""
    is_count = row.shows_in(["num_steps"])
    changes = {
        problem: abs(value - (problem.num_steps if is_count else 1)).max()
        for problem, value in values.items()
    }
    problem = max(changes, key=changes.__getitem__)
    shown = np.concatenate([*values.values()]) if row.varies and not is_count else values[problem]
    text = " to ".join(dict.fromkeys(map(_factor_text, (float(shown.min()), float(shown.max())))))
    if is_count:
        return f"{text}, where L = {problem.num_steps}"
    if row.varies or min(changes.values()) >= (1 - _RELATIVE_AGREEMENT) * changes[problem]:
        return text
    return f"{text} (where ε = {problem.step_size:g} and L = {problem.num_steps})"


def _factor_text(factor: float) -> str:
    if _NEAR_ONE[0] < abs(factor - 1) < _NEAR_ONE[1]:
        return f"1 {'+' if factor > 1 else '-'} {abs(factor - 1):.2g}"
    return f"{round(factor, 5) + 0:.4g}"
