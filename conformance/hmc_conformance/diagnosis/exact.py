"""The exact fitter: a hypothesis reproduces what was observed to rounding error, or is false."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.causes import named
from hmc_conformance.diagnosis.hypotheses import HYPOTHESES
from hmc_conformance.diagnosis.kernel import Hypothesis, Kernel, factor_text
from hmc_conformance.numerics import UNIT_ROUNDOFF
from hmc_conformance.problems.problem import Problem
from hmc_conformance.schema import Cause
from hmc_reference.arithmetic import Floats

FEWEST = 3  # rows that the reference misses and a hypothesis explains, for it to be named
_NEWTON_STEPS, _NUDGE = 7, 1e-7  # Gauss-Newton is quick where an exact fit exists
_ALIKE = 0.05  # the relative spread within which the problems' numbers are given as one
_FLOAT32 = UNIT_ROUNDOFF["float32"] / UNIT_ROUNDOFF["float64"]
_FAINTEST_ROUNDING = 1e-5  # of its bound, the least that a typical rounding error comes to
_COMBINED = ("step-size", "num-steps")  # the causes that are also tried together with another


class Exact(NamedTuple):
    """Observations on one problem, which show those fields of `Kernel`.

    `errors` is (..., rows, columns), in tolerances. A hypothesis must fit `share` of the rows, and
    the others may be no observation of the kernel at all.
    """

    shows: Collection[str]
    problem: Problem
    errors: Callable[[Kernel], Floats]
    share: float = 1

    def misfit(self, kernel: Kernel) -> Floats:
        return np.asarray(np.abs(self.errors(kernel)).max(axis=-1))


def unless(holds: Any) -> Floats:
    """Errors for rows that are simply right or wrong."""
    return np.where(holds, 0, np.inf)[..., None]


def fit_exactly(
    views: Sequence[Exact], base: Kernel | None = None, rows: Sequence[Hypothesis] = HYPOTHESES
) -> list[Cause]:
    """The simplest explanation, unless another cause gives one that is as simple."""
    usual = base or Kernel()
    missed = [~(view.misfit(usual) <= 1) for view in views]
    if sum(map(np.sum, missed)) < FEWEST:
        return []
    rows = [row for row in rows if row.shows_in(views[0].shows)]
    fixed = [row for row in rows if not row.is_fitted]
    fitted = [row for row in rows if row.is_fitted and not row.varies]
    # Two changes at once are tried only if the reference is wrong throughout.
    paired = fixed if 1 - missed[0].mean() < views[0].share else []
    for rivals in (
        [(row,) for row in fixed],
        [(row,) for row in fitted],
        [(row,) for row in rows if row.varies],
        [(one, other) for one in paired for other in fitted if other.cause in _COMBINED],
    ):
        if fits := list(filter(None, (_explain(views, missed, usual, *it) for it in rivals))):
            agreed = len({tuple(cause.id for cause in causes) for causes in fits}) == 1
            return _any_of(fits) if agreed else []
    return []


def float32_rounding(views: Sequence[Exact]) -> list[Cause]:
    """Errors of the size of float32's rounding, where float64's were allowed for."""
    misfits = [view.misfit(Kernel()) for view in views]
    if not views or any(np.mean(m <= _FLOAT32) < v.share for m, v in zip(misfits, views)):  # noqa: B905
        return []
    errors = np.concatenate(misfits)
    errors = errors[(errors > 1) & (errors <= _FLOAT32)]
    typical = len(errors) >= FEWEST and np.median(errors) > _FAINTEST_ROUNDING * _FLOAT32
    return [named("float32", "Look for a cast in the gradient or the energy.")] if typical else []


def _any_of(fits: list[list[Cause]]) -> list[Cause]:
    """Some observations cannot tell a short drift from a weak kick."""
    *others, first = fits[0]
    rest = [it[-1].text.partition(". ")[2] for it in fits[1:] if it[:-1] == others]
    also = "".join(f" Or {text[0].lower()}{text[1:]}" for text in rest if first.id == "step-size")
    return [*others, first.model_copy(update={"text": first.text + also})]


def _explain(
    views: Sequence[Exact], missed: list[Any], base: Kernel, *rows: Hypothesis
) -> list[Cause]:
    *others, row = rows
    for other in others:
        base = other.kernel(base)
    values: dict[Problem, Floats] = {}
    gained = 0
    for view, open_rows in zip(views, missed, strict=True):
        value, fits = _fit(view, base, row)
        if fits.mean() < view.share:
            return []
        values |= {view.problem: value} if (fits & open_rows).any() else {}
        gained += (fits & open_rows).sum()
    if gained < FEWEST:
        return []
    return [*(other.named() for other in others), row.named(_in_words(row, values))]


def _fit(view: Exact, base: Kernel, row: Hypothesis) -> tuple[Floats, Any]:
    """The fitted values and the rows that fit. Each row is solved first, from each grid value."""
    if not row.is_fitted:
        return np.ones(1), view.misfit(row.kernel(base)) <= 1
    *_, (values, errors, slopes) = _newton(lambda x: view.errors(row.kernel(base, x)), row.grid)
    solved = np.abs(errors).max(axis=-1) <= 1
    each, alone = np.take_along_axis(values, solved.argmax(axis=0)[None], 0)[0], solved.any(axis=0)
    if row.varies:
        return each[alone], alone
    sharpest = np.where(solved, np.nan_to_num(slopes), -1).argmax(axis=1)
    candidates = values[np.arange(len(values)), sharpest]
    fits = view.misfit(row.kernel(base, candidates[:, None, None])) <= 1
    best = fits.sum(axis=1).argmax()
    shared = (alone & ~fits[best]).sum() < FEWEST  # or else the number varies
    return candidates[best, None], fits[best] & shared


def _newton(
    errors: Callable[[Floats], Floats], grid: Sequence[float]
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Each iterate's values (grid, rows), with their errors and the squared slopes of those."""
    values = np.array(grid, dtype=float)[:, None]
    for _ in range(_NEWTON_STEPS):
        here = errors(values[..., None])
        slope = (errors(values[..., None] + _NUDGE) - here) / _NUDGE
        squares = (slope**2).sum(axis=-1)
        yield np.broadcast_to(values, squares.shape), here, squares
        change = np.nan_to_num((slope * here).sum(axis=-1) / squares, posinf=0, neginf=0)
        if not change.any():
            return
        values = values - change


def _in_words(row: Hypothesis, values: dict[Problem, Floats]) -> str:
    """On the problem where the change is largest, unless it is the same on all."""
    counts = row.shows_in(["num_steps"])
    changes = {it: abs(x - (it.num_steps if counts else 1)).max() for it, x in values.items()}
    problem = max(changes, key=changes.__getitem__)
    shown = np.concatenate([*values.values()]) if row.varies and not counts else values[problem]
    text = " to ".join(dict.fromkeys(factor_text(float(it)) for it in (shown.min(), shown.max())))
    if counts:
        return f"{text}, where L = {problem.num_steps}"
    if row.varies or min(changes.values()) >= (1 - _ALIKE) * changes[problem]:
        return text
    return f"{text} (where ε = {problem.step_size:g} and L = {problem.num_steps})"
