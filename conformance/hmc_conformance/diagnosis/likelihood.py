"""The fitter for random parts: the clearly likeliest hypothesis, if it leaves no pattern."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy  # which loads `optimize` only when it is used

from hmc_conformance.diagnosis.hypotheses import HYPOTHESES
from hmc_conformance.diagnosis.kernel import Hypothesis, Kernel
from hmc_conformance.schema import Cause

SURE = 5  # standard errors, for a pattern
FLOOR = 1e-5  # the chance allowed to an outcome that a kernel forbids
# In natural logarithms of a likelihood ratio: the lead that is needed over the reference, and over
# another cause; and what a fitted number must gain.
DECISIVE, _MARGIN, _PARAMETER = 12, 6, 7
_DIGITS = 2  # decimals, to which a number is fitted and shown

Data = TypeVar("Data")


class Likelihood(NamedTuple):
    """Observations that show those fields of `Kernel`, on one problem or on several."""

    shows: Collection[str]
    log_likelihood: Callable[[Kernel], float]
    leaves_pattern: Callable[[Kernel], bool]


class _Fit(NamedTuple):
    score: float
    row: Hypothesis
    value: float


def is_pattern(sums: Any, variances: Any) -> bool:
    """For sums whose mean should be 0. The 1 keeps a few rare events from counting as many."""
    return bool((np.abs(sums) > SURE * np.sqrt(variances + 1)).any())


def fit_likeliest(view: Likelihood) -> list[Cause]:
    if not view.leaves_pattern(Kernel()):
        return []
    fits = [_fit(view, row) for row in HYPOTHESES if row.shows_in(view.shows)]
    score, row, value = max(fits, key=lambda fit: fit.score)
    # A rival with a number to fit often holds the winner as a special case, so it may tie.
    rivals = [
        fit.score + (_MARGIN if fit.row.is_fitted <= row.is_fitted else _PARAMETER / 2)
        for fit in fits
        if fit.row.cause != row.cause
    ]
    if score < max([view.log_likelihood(Kernel()) + DECISIVE, *rivals]):
        return []
    if view.leaves_pattern(row.kernel(Kernel(), value)):
        return []
    return [row.named(f"about {round(value, _DIGITS) + 0:g}")]


def fit_by_problem(
    data: Mapping[str, Data], view: Callable[[Sequence[Data]], Likelihood]
) -> list[Cause]:
    """One hypothesis for all the problems or, failing that, for those where the reference fails."""
    if not data or (causes := fit_likeliest(view(list(data.values())))):
        return causes if data else []
    odd = {name: each for name, each in data.items() if view([each]).leaves_pattern(Kernel())}
    causes = fit_likeliest(view(list(odd.values()))) if 0 < len(odd) < len(data) else []
    where = f" That is only on: {'; '.join(odd)}."
    return [cause.model_copy(update={"text": cause.text + where}) for cause in causes]


def _fit(view: Likelihood, row: Hypothesis) -> _Fit:
    def cost(value: float) -> float:
        return float(np.fmin(-view.log_likelihood(row.kernel(Kernel(), value)), np.inf))

    if not row.is_fitted:
        return _Fit(-cost(1), row, 1)
    costs = list(map(cost, row.grid))
    i = int(np.argmin(costs))
    bounds = row.grid[max(i - 1, 0)], row.grid[min(i + 1, len(costs) - 1)]
    found = scipy.optimize.minimize_scalar(cost, bounds=bounds, options={"xatol": 10**-_DIGITS / 4})
    least, value = min((costs[i], row.grid[i]), (found.fun, found.x))
    return _Fit(-least - _PARAMETER, row, float(value))
