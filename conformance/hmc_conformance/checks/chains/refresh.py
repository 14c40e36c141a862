"""The momentum that is kept is the right one, and the fresh part makes up the rest.

The persistence c is unknown, so a round gives one likelihood ratio, which is the least over c.
"""

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.innovations import Censored, Kept, of_partial
from hmc_conformance.checks.registry import (
    EValues,
    Events,
    History,
    Passed,
    chainwise,
)
from hmc_conformance.evalues import normality
from hmc_conformance.evalues.likelihood_ratio import capped_exp
from hmc_conformance.numerics import Flags
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.refreshes import Products
from hmc_reference.arithmetic import Floats

# This grid of c is as fine near ±1 as data can resolve.
_PERSISTENCES = np.tanh(np.linspace(-4, 4, 320))
# An alternative's c has this prior: on what earlier rounds showed, on 0, and on the grid.
_PRIOR = np.append([3 / 4, 1 / 8], np.full(len(_PERSISTENCES), 1 / 8 / len(_PERSISTENCES)))
# The alternatives have this many times the right fresh variance.
_EXCESSES = np.exp(np.outer([1, -1], 0.01 * 2.0 ** np.arange(9))).ravel()
# The alternatives to one sign of c have these correlations with the kept momentum.
_CORRELATIONS = np.array([0.1, 0.3, 0.6, 0.9])
# Not knowing c costs about this much log evidence in each round.
_COST_OF_A_ROUND = 1


class HiddenRefreshes(Censored):
    pass


@chainwise("refresh", needs="paths")
def refresh(observation: Observation, history: History) -> Events:
    table = observation.transitions
    if not table.refreshes:
        yield Passed(int(table.known.sum()) if table.ending else 0, "No momentum is kept.")
        return
    yield HiddenRefreshes.of(observation, table.censored)
    products = table.refreshes.products
    if history.of(HiddenRefreshes).is_frequent(observation) or not products.count.any():
        return
    earlier = history.of(Kept)
    guess = float(np.nan_to_num(np.divide(earlier.pk, earlier.kk)).clip(*_PERSISTENCES[[0, -1]]))
    # In a large round, no point of a grid is near enough to the true excess.
    learned = earlier.residual(guess) / (earlier.count * (1 - guess**2)) if earlier.count else 1
    excesses = np.append(_EXCESSES, np.clip(learned, _EXCESSES.min(), _EXCESSES.max()))
    within = table.trajectories.inner.products.summed() if table.trajectories.inner else Products()
    by_sign = [
        against_one_sign(products, observation.previous(event))
        for event in (~observation.moved, table.divergent)
    ]
    by_scale = [_against_scale(pairs, guess, excesses) for pairs in (products.summed(), within)]
    logs = {
        "The momentum that is kept is not the end's after a move, and the start's, flipped, "
        "after a rejection.": np.concatenate(by_sign),
        "The fresh part of the momentum is too large or too small.": np.concatenate(by_scale),
    }
    complete = not table.censored.any()
    yield EValues({label: complete * capped_exp(rows)[:, None] for label, rows in logs.items()})
    yield Passed(int((products.count > 0).sum()))


@chainwise("refresh", needs="paths")
def noise_within_paths(observation: Observation, history: History) -> Events:
    """`momentum` sees only the first of a path's refreshes."""
    inner = observation.transitions.trajectories.inner
    if not (inner and inner.known.all() and len(inner.kept) > 1):
        return
    z, judged, penalty = of_partial(inner)
    axes = normal.axes(z[judged])
    rows = [normality.shifted(axes), normality.stretched(axes), normality.misshapen(z[judged])]
    label = "The noise that is added within a path is not N(0, M)."
    yield EValues({label: np.vstack(rows)}, penalties={label: penalty})


def against_one_sign(products: Products, chosen: Flags) -> Floats:
    """Log e-values for c's having one sign in the chosen rows, and the other sign in the rest.

    Under any c ≥ 0, even one that varies, p is less likely to point away from k than a uniform
    direction is. So a density of directions that rises away from k is an e-value, and likewise for
    c ≤ 0. These are spherical Cauchy densities. The smaller of the two is valid for any sign.
    """
    paired = products.count > 0
    rho = np.append(_CORRELATIONS, -_CORRELATIONS)[:, None]
    cosines = (products.pk / np.sqrt(products.pp * products.kk))[paired]
    logs = (products.count.max() - 1) * np.log(np.sqrt(1 - rho**2) / (1 - rho * cosines))
    of_chosen = logs @ chosen[paired]
    of_others = np.roll(logs, len(_CORRELATIONS), axis=0) @ ~chosen[paired]
    return np.asarray(np.nan_to_num(np.minimum(of_chosen, of_others)))


def _against_scale(products: Products, guess: float, excesses: Floats) -> Floats:
    """The log likelihood of each excess, less the greatest that a valid refresh has for any c.

    An excess that a round of this size could not show is left out, since it would only lose
    evidence. Where much is kept, a slightly smaller c explains most of an excess away.
    """
    unexplained = (1 - guess**2) / (1 + guess**2)
    visible = products.count * np.log(excesses) ** 2 / 4 * unexplained > _COST_OF_A_ROUND
    log_ratios = np.zeros(len(excesses))
    if visible.any():
        grid = np.append([guess, 0], _PERSISTENCES)
        logs = products.log_likelihood(grid, excesses[visible, None])
        best = logs.max(axis=-1)
        marginal = best + np.log(np.exp(logs - best[:, None]) @ _PRIOR)
        log_ratios[visible] = marginal - products.best_log_likelihood()
    return log_ratios
