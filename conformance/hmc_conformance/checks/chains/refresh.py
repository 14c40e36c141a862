"""The momentum that is kept is the right one, and the fresh part makes up the rest.

The share c that is kept is unknown, so a round gives one payoff, which is the least over c.
"""

from dataclasses import dataclass

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.innovations import Censored, Kept, of_partial
from hmc_conformance.checks.registry import (
    EValues,
    Events,
    History,
    Passed,
    SufficientStatistics,
    chainwise,
)
from hmc_conformance.numerics import Flags
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.refreshes import Products
from hmc_reference.arithmetic import Floats

_SHARES = np.tanh(np.linspace(-4, 4, 320))  # as close together near ±1 as data can tell them
# Of a rival's c: what earlier rounds showed, 0, and each of those.
_WEIGHTS = np.append([3 / 4, 1 / 8], np.full(len(_SHARES), 1 / 8 / len(_SHARES)))
_EXCESSES = np.exp(np.outer([1, -1], 0.01 * 2.0 ** np.arange(9))).ravel()
_LEANS = np.array([0.1, 0.3, 0.6, 0.9])
_LARGEST_LOG, _WORTH_A_BET = 60, 1  # log payoffs; not knowing c costs about that in a round


class HiddenRefreshes(Censored):
    pass


@dataclass(frozen=True)
class KeptHere(SufficientStatistics, Products):
    """Of this problem's pairs."""


@chainwise("refresh", needs="paths")
def refresh(observation: Observation, history: History) -> Events:
    table, earlier = observation.transitions, history.of(Kept)
    if not table.refreshes:
        yield Passed(int(table.known.sum()) if table.ending else 0, "No momentum is kept.")
        return
    yield HiddenRefreshes.of(table.censored)
    products, stayed = table.refreshes.products, observation.previous(~observation.moved)
    if history.of(HiddenRefreshes).often or not products.count.any():
        return
    guess = float(np.nan_to_num(np.divide(earlier.pk, earlier.kk)).clip(*_SHARES[[0, -1]]))
    # In a large round, no point of a grid is near enough to the true excess.
    learned = earlier.residual(guess) / (earlier.count * (1 - guess**2)) if earlier.count else 1
    excesses = np.append(_EXCESSES, np.clip(learned, _EXCESSES.min(), _EXCESSES.max()))
    own = history.of(KeptHere)
    size = own.kk / own.count if own.count else 1
    within = table.trajectories.inner.products.summed() if table.trajectories.inner else Products()
    logs = {
        "The momentum that is kept is not the end's after a move, and the start's, flipped, "
        "after a rejection.": np.concatenate(
            [
                against_one_sign(products, it)
                for it in (stayed, observation.previous(table.divergent))
            ]
        ),
        "The fresh part of the momentum is too large or too small.": np.concatenate(
            [_against_scale(it, guess, size, excesses) for it in (products.summed(), within)]
        ),
    }
    fair = not table.censored.any()
    yield EValues(
        {label: fair * np.exp(np.fmin(it, _LARGEST_LOG))[:, None] for label, it in logs.items()}
    )
    yield KeptHere(**vars(products.summed()))
    yield Passed(int((products.count > 0).sum()))


@chainwise("refresh", needs="paths")
def noise_within_paths(observation: Observation, history: History) -> Events:
    """`momentum` sees only the first of a path's refreshes."""
    inner = observation.transitions.trajectories.inner
    if not (inner and inner.known.all() and len(inner.kept) > 1):
        return
    z, judged, penalty = of_partial(inner)
    axes = normal.axes(z[judged])
    rows = [normal.shifted(axes, 1), normal.stretched(axes), normal.misshapen(z[judged])]
    yield EValues(
        {"The noise that is added within a path is not N(0, M).": np.vstack(rows)}, penalty=penalty
    )


def against_one_sign(products: Products, chosen: Flags) -> Floats:
    """Bets that the chosen momenta lean one way on those that were kept, and the others do not.

    Under any c ≥ 0, even one that varies, p is less likely to point away from k than a uniform
    direction is. So a density of directions that rises away from k is a fair payoff, and likewise
    for c ≤ 0. These are spherical Cauchy densities. The less of the two is fair for either sign.
    """
    paired, shares = products.count > 0, np.append(_LEANS, -_LEANS)[:, None]
    cosines = (products.pk / np.sqrt(products.pp * products.kk))[paired]
    logs = (products.count.max() - 1) * np.log(np.sqrt(1 - shares**2) / (1 - shares * cosines))
    one, others = logs @ chosen[paired], np.roll(logs, len(_LEANS), axis=0) @ ~chosen[paired]
    return np.asarray(np.nan_to_num(np.minimum(one, others)))


def _against_scale(products: Products, guess: float, size: float, excesses: Floats) -> Floats:
    """The likelihood of each excess, over the greatest that a valid refresh has for any c.

    No bet is made on an excess that a round of this size could not show: it would only lose.
    Where much is kept, a slightly smaller c explains most of an excess away, unless the kept
    momenta are large. `size` is their mean square.
    """
    unexplained = 1 / (1 + 2 * guess**2 / (1 - guess**2) / size)
    worth = products.count * np.log(excesses) ** 2 / 4 * unexplained > _WORTH_A_BET
    payoffs = np.zeros(len(excesses))
    if worth.any():
        logs = products.log_likelihood(np.append([guess, 0], _SHARES), excesses[worth, None])
        best = logs.max(axis=-1)
        rivals = best + np.log(np.exp(logs - best[:, None]) @ _WEIGHTS)
        payoffs[worth] = rivals - products.best_log_likelihood()
    return payoffs
