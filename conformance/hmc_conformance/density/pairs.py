"""Whether the density of each variable of a model is the law of its own simulator.

Each test hides which of two things was simulated. If the density is right, it gives the exact odds
between them, as in Barker's accept step. So the chance of the one that was not simulated, times any
antisymmetric function of the two, has mean 0.

- The two may be values of the variable, which tests the shape of its density and its Jacobian.
- Or they may be values of its parents, which tests how its normalising constant depends on them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from hmc_conformance.evalues.bounded_mean import either_sign
from hmc_conformance.problems.variable import Conditional, Variable
from hmc_reference.arithmetic import Floats

# A variable is simulated so many times at each point, but for no more than so many numbers.
_MOST_DRAWS = 32_768
_FEWEST_DRAWS = 256
_MOST_NUMBERS = 500_000
# An error in a normalising constant shows in fewer.
_DRAWS_FOR_PARENTS = 4096
# This many other draws give the proposals and the ranks.
_POOL = 128
# A rank is shown by this many cosines.
_COSINES = 3
# A round trip through the transform must come back to within this fraction.
_ROUND_TRIP = 1e-4
# The second point of the parents is brought closer until the median log odds are under this size.
_LARGEST_LOG_ODDS = 2
_MOST_HALVINGS = 6

SHAPE = "Its density has another shape than the law of its simulator, or its Jacobian is wrong."
NORMALISER = "Its density has a normalising constant that is wrong, and depends on its parents."


class NotComparableError(Exception):
    """The density may rightly differ from the simulator, for the reason in the message."""


class _Simulated(NamedTuple):
    law: Conditional
    pool: Floats
    values: Floats


def e_values(
    variable: Variable, one: Floats, other: Floats, rng: np.random.Generator
) -> dict[str, Floats]:
    """`one` and `other` are typical points of the model."""
    here = _simulated(variable, one, rng)
    return {
        SHAPE: either_sign(_against_other_values(variable, here, rng)),
        NORMALISER: either_sign(_against_other_parents(variable, here, one, other, rng)),
    }


def _simulated(variable: Variable, point: Floats, rng: np.random.Generator) -> _Simulated:
    law = variable.given(point)
    pool = law.simulate(_POOL, rng)
    count = np.clip(_MOST_NUMBERS // max(pool[0].size, 1), _FEWEST_DRAWS, _MOST_DRAWS)
    values = law.simulate(int(count), rng)
    if not (np.isfinite(values).all() and np.isfinite(pool).all()):
        raise NotComparableError("its transform excludes some of its draws")
    return _Simulated(law, pool, values)


def _against_other_values(variable: Variable, here: _Simulated, rng: np.random.Generator) -> Floats:
    """One event is moved by the difference of two other draws, which is a symmetric proposal."""
    law, pool, values = here
    size = int(np.prod(values.shape[values.ndim - variable.event_dimensions :]))
    events = values.reshape(len(values), -1, size)
    rows = np.arange(len(values))
    chosen = rng.integers(events.shape[1], size=len(values))
    others = pool.reshape(_POOL, -1, size)[:, chosen]
    is_discrete = variable.is_observed and bool((values == values.round()).all())
    if not is_discrete and _has_atoms(values):
        # A probability at an atom cannot be held against a density beside it.
        return np.zeros((2 * _COSINES + 1, 0))
    first, second = (others[rng.integers(_POOL, size=len(rows)), rows] for _ in range(2))
    before = events[rows, chosen]
    after = before + (first - second) * (1 if is_discrete else min(1, 1.2 / np.sqrt(size)))
    moved: Floats = events.copy()
    moved[rows, chosen] = after
    moved = moved.reshape(values.shape)
    if not variable.is_observed:
        _require_bijection(law, values, moved)
    log_odds = law.log_density(moved) - law.log_density(values)
    chance = np.nan_to_num(special.expit(log_odds))
    if variable.is_observed:
        # A likelihood need not be 0 where no data can be.
        ends = np.array([before, after])
        chance *= ((others.min(axis=0) <= ends) & (ends <= others.max(axis=0))).all(axis=(0, 2))
    changes = np.subtract(*(_rank_features(each, others) for each in (before, after)))
    return np.asarray(
        chance * np.vstack([changes.clip(-1, 1), np.nan_to_num(log_odds.clip(-1, 1))])
    )


def _has_atoms(values: Floats) -> bool:
    ordered = np.sort(values.reshape(len(values), -1), axis=0)
    repeats = (np.diff(ordered, axis=0) == 0).mean(axis=0)
    # An entry that never varies, as above the diagonal of a Cholesky factor, is no atom.
    return bool(((repeats > 0) & (repeats < 1)).any())


def _require_bijection(law: Conditional, *samples: Floats) -> None:
    for values in samples:
        back = law.round_trip(values)
        if np.mean(~np.isclose(back, values, rtol=_ROUND_TRIP, atol=_ROUND_TRIP)) > 0.01:
            raise NotComparableError("its transform is not one to one")


def _rank_features(events: Floats, others: Floats) -> Floats:
    """Cosines of each entry's rank: summed over the event, and for its last entry alone."""
    ranks = (others < events).mean(axis=0)
    cosines = np.cos(np.pi * np.arange(1, _COSINES + 1)[:, None, None] * ranks)
    return np.vstack([cosines.sum(axis=-1) / np.sqrt(ranks.shape[-1]), cosines[..., -1]])


def _against_other_parents(
    variable: Variable, here: _Simulated, one: Floats, other: Floats, rng: np.random.Generator
) -> Floats:
    """Draws under the two points are paired. Each is taken for the other's equally often."""
    for nearer in _approaching(one, other):
        law = variable.given(nearer)
        log_odds = law.log_density(here.pool) - here.law.log_density(here.pool)
        if np.median(np.abs(log_odds)) < _LARGEST_LOG_ODDS:
            break
    if not log_odds.any():
        return np.zeros((1, 0))
    ours = here.values[:_DRAWS_FOR_PARENTS]
    there = law.simulate(len(ours), rng)
    confusions = [
        special.expit(wrong.log_density(values) - right.log_density(values))
        for values, right, wrong in ((ours, here.law, law), (there, law, here.law))
    ]
    return np.nan_to_num(np.subtract(*confusions))[None]


def _approaching(one: Floats, other: Floats) -> Iterator[Floats]:
    return (one + (other - one) / 2**halvings for halvings in range(_MOST_HALVINGS + 1))
