"""The fitter for random parts: the clearly likeliest hypothesis, if it leaves no pattern."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy  # which loads `optimize` only when it is used

from hmc_conformance.diagnosis.hypotheses import HYPOTHESES
from hmc_conformance.diagnosis.kernel import REFERENCE, Hypothesis, HypotheticalKernel
from hmc_conformance.schema import Cause

# A sum that should be 0 is a pattern when it is this many standard errors from 0.
PATTERN_ERRORS = 5
# An outcome that a kernel forbids is given this probability, so that one cannot decide a fit.
LEAST_PROBABILITY = 1e-5
# A hypothesis must beat the reference by this much, in natural logarithms of a likelihood ratio.
DECISIVE = 12
# It must beat every other cause by this much.
_MARGIN = 6
# A fitted number costs a hypothesis this much, so that a fixed one which is as good wins.
NUMBER_PENALTY = 7
# A number is fitted and shown to this many decimals.
_DECIMALS = 2


class Likelihood(NamedTuple):
    """Observations that show those fields of `HypotheticalKernel`.

    A view that estimates numbers of its own subtracts 1 for each, as Akaike's criterion does.
    """

    shows: Collection[str]
    log_likelihood: Callable[[HypotheticalKernel], float]
    leaves_pattern: Callable[[HypotheticalKernel], bool]


class Fit(NamedTuple):
    """Whether the observations depart from the reference, and the cause if one explains that."""

    departs: bool = False
    cause: Cause | None = None

    @property
    def causes(self) -> list[Cause]:
        return [self.cause] if self.cause else []


class _Score(NamedTuple):
    score: float
    row: Hypothesis
    value: float


def is_pattern(sums: Any, variances: Any) -> bool:
    """For sums whose mean should be 0. The 1 keeps a few rare events from counting as many."""
    return bool((np.abs(sums) > PATTERN_ERRORS * np.sqrt(variances + 1)).any())


def log_probability(probabilities: Any) -> float:
    return float(np.log(np.fmax(probabilities, LEAST_PROBABILITY)).sum())


def coin_tosses(
    field: str, heads: Any, probability: Callable[[HypotheticalKernel], float]
) -> Likelihood:
    """The view of independent outcomes that all have one probability."""

    def log_likelihood(kernel: HypotheticalKernel) -> float:
        return log_probability(np.where(heads, probability(kernel), 1 - probability(kernel)))

    def leaves_pattern(kernel: HypotheticalKernel) -> bool:
        chance = probability(kernel)
        return is_pattern(np.sum(heads - chance), len(heads) * chance * (1 - chance))

    return Likelihood([field], log_likelihood, leaves_pattern)


def jointly(views: Sequence[Likelihood], shows: Collection[str]) -> Likelihood:
    return Likelihood(
        shows,
        lambda kernel: sum(view.log_likelihood(kernel) for view in views),
        lambda kernel: any(view.leaves_pattern(kernel) for view in views),
    )


def fit_likeliest(
    view: Likelihood, base: HypotheticalKernel = REFERENCE, addition: str = ""
) -> Fit:
    if not view.leaves_pattern(base):
        return Fit()
    scores = [_score(view, base, row) for row in HYPOTHESES if row.shows_in(view.shows)]
    score, row, value = max(scores, key=lambda scored: scored.score)
    # An alternative with a number to fit often holds the winner as a special case, so it may tie.
    bars = [
        other.score + (_MARGIN if other.row.is_fitted <= row.is_fitted else NUMBER_PENALTY / 2)
        for other in scores
        if other.row.cause != row.cause
    ]
    is_clear = score >= max([view.log_likelihood(base) + DECISIVE, *bars])
    if not is_clear or view.leaves_pattern(row.kernel(base, value)):
        return Fit(departs=True)
    return Fit(departs=True, cause=row.named(f"about {round(value, _DECIMALS) + 0:g}", addition))


def fit_by_problem[Data](
    data: Mapping[str, list[Data]], view: Callable[[list[Data]], Likelihood]
) -> Fit:
    """One hypothesis for all the problems or, failing that, for those where the reference fails."""

    def view_of(names: Collection[str]) -> Likelihood:
        return view([part for name in names for part in data[name]])

    fit = fit_likeliest(view_of(data)) if data else Fit()
    if fit.cause or not fit.departs:
        return fit
    departing = [name for name in data if view_of([name]).leaves_pattern(REFERENCE)]
    if not 0 < len(departing) < len(data):
        return fit
    addition = f"That is only on: {'; '.join(departing)}."
    return fit._replace(cause=fit_likeliest(view_of(departing), addition=addition).cause)


def _score(view: Likelihood, base: HypotheticalKernel, row: Hypothesis) -> _Score:
    def cost(value: float) -> float:
        return float(np.fmin(-view.log_likelihood(row.kernel(base, value)), np.inf))

    if not row.is_fitted:
        return _Score(-cost(1), row, 1)
    costs = list(map(cost, row.grid))
    best = int(np.argmin(costs))
    bounds = row.grid[max(best - 1, 0)], row.grid[min(best + 1, len(costs) - 1)]
    tolerance = 10**-_DECIMALS / 4
    found = scipy.optimize.minimize_scalar(cost, bounds=bounds, options={"xatol": tolerance})
    least, value = min((costs[best], row.grid[best]), (found.fun, found.x))
    return _Score(-least - NUMBER_PENALTY, row, float(value))
