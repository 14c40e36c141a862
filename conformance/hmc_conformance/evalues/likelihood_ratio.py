"""Where the null law is known, any other law's likelihood over it is an e-value."""

from typing import Any

import numpy as np
from scipy import special

from hmc_conformance.numerics import Flags, Integers, total
from hmc_reference.arithmetic import Floats

# Scores are clipped here. Further out, float32's rounding is no longer rare beside the tail itself.
LARGEST_SCORE = 5
# An e-value's logarithm is capped here, so that it cannot overflow.
_LARGEST_LOG = 60
# The alternatives to a rare event's being rare move its chance this far toward 1.
_EXCESSES_OF_A_RARE_EVENT = np.array([[0.9], [0.3], [0.03], [0.001]])


def normal_mean(scores: Floats, means: Floats) -> Floats:
    """Of N(mean, 1) to N(0, 1). The arguments broadcast, and a NaN in either gives 1."""
    return _exp_or_one(means * np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE) - means**2 / 2)


def normal_variance(scores: Floats, variances: Floats) -> Floats:
    """Of N(0, variance) to N(0, 1). The arguments broadcast, and a NaN in either gives 1."""
    squares = np.minimum(scores**2, LARGEST_SCORE**2)
    return _exp_or_one((1 - 1 / variances) / 2 * squares - np.log(variances) / 2)


def _exp_or_one(logs: Floats) -> Floats:
    logs[np.isnan(logs)] = 0
    return np.asarray(np.exp(logs, out=logs))


def bernoulli(occurred: Flags, alternative: Any, low: Any, high: Any) -> Floats:
    """Of the `alternative` chance of an event, to a null chance that is from `low` to `high`."""
    return np.asarray(np.where(occurred, alternative / high, (1 - alternative) / (1 - low)))


def rare_event(occurred: Flags, most: Floats | float) -> Floats:
    """Against an event's chance being at `most` that, which must be positive.

    Each alternative moves that chance some way toward 1, so a smaller one only lowers the mean.
    """
    excess = _EXCESSES_OF_A_RARE_EVENT
    return np.asarray(1 - excess + occurred * excess / np.minimum(most, 1))


def long_runs(occurred: Flags) -> float:
    """Against independent events that have any one chance, for their coming in long runs.

    The alternative is a Markov chain that switches about once. It is held against the null chance
    that fits best, which the true one cannot beat (Wasserman, Ramdas and Balakrishnan, 2020).
    """
    if not (count := len(occurred)):
        return 1
    switches = np.count_nonzero(occurred[1:] != occurred[:-1])
    chance = 1 / (count + 1)
    alternative = switches * np.log(chance) + (count - 1 - switches) * np.log1p(-chance) - np.log(2)
    best_null = -count * (special.entr(occurred.mean()) + special.entr(1 - occurred.mean()))
    return capped_exp(alternative - best_null).item()


def capped_exp(logs: Floats) -> Floats:
    """E-values from their logarithms. To cap an e-value only lowers its mean."""
    return np.asarray(np.exp(np.fmin(logs, _LARGEST_LOG)))


def tilted_chance(chance: Floats, log_odds: Floats) -> Floats:
    """The chance whose log odds are that much higher. It serves as an alternative."""
    lifted = chance * np.exp(log_odds)
    return np.asarray(lifted / (lifted + (1 - chance)))


def categorical(drawn: Integers, alternative: Floats, null: Floats | float) -> Floats:
    """`alternative` is (..., observations, categories), in proportion to the chances.

    `null` is the null chance of each category that was `drawn`, or an upper bound on it.
    """
    chosen = alternative[..., np.arange(len(drawn)), drawn]
    return np.asarray(chosen / total(alternative) / null)
