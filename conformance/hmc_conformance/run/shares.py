"""How a wave is shared among the arms: by their plans, by the sampler's traits, and by evidence."""

from collections.abc import Collection

import numpy as np

from hmc_conformance.problems.plan import Trait
from hmc_conformance.run.arm import Arm
from hmc_reference.arithmetic import Floats

SINGLE_SHARE = 0.1  # where batches can do the work: enough for `sample` to show a fault of its own
_SINGLE_BUDGET = 250_000  # beyond this, more budget goes to batches alone
# These parts of the plans' shares go besides to the problems that have shown a fault or
# whose walls spoil a trace, and to those that suit a trait of the sampler.
_FOLLOW_UP, _SUITED = 0.25, 0.7
# Transitions, for which a trait favours a problem. Evidence on a length comes soon or not at all.
_TRIAL, _TRIALS = 10_000, {"varying length": 60}
_PLANNED = 0.2  # of each wave goes by all that alone, and the rest follows the evidence
_GREED = 2  # an arm's share of the rest grows as this power of its evidence
_COLDEST, _HOTTEST = -2, 6  # log evidence, beyond which an arm's share changes no further
_GLARING = 60  # transitions, within which unsettled chains show most of what they can
_PATIENCE = 20_000  # transitions
_DEAR = 4  # times the usual evaluations for a transition, beyond which an arm gets fewer


def shares(arms: list[Arm], early: bool, traits: Collection[Trait], spent: int) -> Floats:
    planned = np.array([_planned(arm, early) for arm in arms], dtype=float)
    suited = planned * [_is_suited(arm, traits) for arm in arms]
    unread = [arm.plan.wall and bool(arm.unreadable) and arms[0].audit for arm in arms]
    doubtful = np.logical_or([arm.faulty for arm in arms], unread)
    planned = _whole(planned) + _SUITED * _whole(suited) + _FOLLOW_UP * _whole(1.0 * doubtful)
    planned *= [1 if early else _beside_batches(arm, arms) for arm in arms]
    planned = _whole(planned / _dearness(arms))
    # Evidence that has been slow to come may be the faint trace of what another arm shows well.
    own = np.array([arm.lead * min(1, _PATIENCE / max(arm.spent, 1)) ** 2 for arm in arms])
    # What `sample` shows is sought in that problem's batches too, which are far quicker.
    problems = np.array([arm.index for arm in arms])
    heat = np.where(np.equal.outer(problems, problems), own, -np.inf).max(axis=1)
    coldest = _COLDEST if spent < _PATIENCE else 0  # a long run gives up on no arm
    drawn = _whole(planned * np.exp(_GREED * np.clip(heat, coldest, _HOTTEST)))
    return _PLANNED * planned + (1 - _PLANNED) * drawn


def _planned(arm: Arm, early: bool) -> float:
    return arm.plan.early if early else arm.plan.late


def _is_suited(arm: Arm, traits: Collection[Trait]) -> bool:
    return any(it in traits and arm.spent < _TRIALS.get(it, _TRIAL) for it in arm.plan.suits)


def _dearness(arms: list[Arm]) -> Floats:
    """At least 1. Where a sampler chooses its own lengths, one problem could take all the time."""
    costs = np.array([arm.search.cost / arm.plan.num_steps for arm in arms])
    usual = np.median(costs[costs > 0]) if costs.any() else 1
    return np.asarray(np.fmax(costs / (_DEAR * usual), 1))


def _beside_batches(arm: Arm, arms: list[Arm]) -> float:
    """Trees are audited through `sample` alone, so there it keeps its share."""
    batched = {other.index for other in arms if other.batch_size}
    if arm.batch_size or arm.trees or not batched:
        return 1
    return min(1, _SINGLE_BUDGET / arm.budget) * (SINGLE_SHARE if arm.index in batched else 1)


def _whole(parts: Floats) -> Floats:
    return np.asarray(parts / (parts.sum() or 1))
