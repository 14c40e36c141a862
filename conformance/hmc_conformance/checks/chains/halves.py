"""A draw from a tree, as one choice between two halves at each level from the root down.

At level k the block of 2^k points that holds the draw is split. Its new half is the one that was
built later. If the block holds the start, then the choice is a doubling's, and otherwise it is made
within a subtree. Given the choices above it, each is a Bernoulli variable whose chance the scheme
fixes. So their likelihood ratios may be multiplied, over all the levels or over only some.
"""

from typing import NamedTuple

import numpy as np

from hmc_conformance.evalues.likelihood_ratio import bernoulli, capped_exp
from hmc_conformance.numerics import Flags, Integers
from hmc_reference.arithmetic import Floats

# A fault may begin at any of these levels, and hold at all the deeper ones.
_FIRST_LEVELS = np.arange(1, 11)[:, None]
# An alternative is a mixture of the scheme and another rule, which has one of these shares.
_SHARES_OF_OTHER_RULE = np.array([0.9, 0.25])[:, None, None, None]
# A choice may follow a feature of the tree's directions with one of these strengths.
_STRENGTHS = np.array([0.9, 0.4, -0.4, -0.9])[:, None, None, None]
# A choice is left out if rounding could change its chance by more than this.
_LARGEST_CHANCE_ERROR = 0.05


class Choices(NamedTuple):
    """The last axis of each array has an entry for each choice."""

    took_new: Flags
    # This is the chance of taking the new half, or NaN where the scheme cannot say.
    chance: Floats  # (schemes, choices)
    # This bounds the rounding error in that chance.
    chance_error: Floats  # (schemes, choices)
    # This is the new half's weight over the old half's.
    weight_ratio: Floats
    level: Integers
    of_doubling: Flags
    in_last_doubling: Flags
    # This says whether a U-turn stopped the tree, and not the depth limit.
    turned: Flags
    # See `_agreements`.
    agreements: Floats  # (features, schemes, choices)


def choices(
    step: Integers,
    doubling: Integers,
    turned: Flags,
    drawn: Integers,
    weights: Floats,
    odds: Floats,
    slack: Floats,
) -> Choices:
    """From trees of one depth. A choice for which one half has no weight is left out."""
    trees = np.arange(len(drawn))
    slots = np.arange(step.shape[1])
    depth = len(slots).bit_length() - 1
    levels = np.arange(1, depth + 1)
    # A slot parts from the draw at the highest bit in which their numbers differ.
    parting = np.frexp(slots ^ drawn[:, None])[1]
    values = np.concatenate([weights[None], odds]).swapaxes(0, 1)
    sums = (values @ (1.0 * (parting[..., None] == np.arange(depth + 1)))).swapaxes(0, 1)
    taken = np.cumsum(sums, axis=-1)[..., :-1]
    declined = sums[..., 1:]

    source = doubling[trees, drawn][:, None]
    in_later_half = (drawn[:, None] >> (levels - 1)) % 2 == 1
    in_outer_half = in_later_half == (step[trees, drawn] > 0)[:, None]
    took_new = np.where(levels < source, in_outer_half, levels == source)
    new = np.where(took_new, taken, declined)
    old = np.where(took_new, declined, taken)
    tree, column = np.nonzero((new[0] > 0) & (old[0] > 0))
    block = new[1:] + old[1:]
    chance = new[1:] / block
    chance_error = 2 * slack[tree] / block[:, tree, column]
    own = np.maximum(levels, source)[tree, column]
    # The start's slot has a 1 in the bit of each doubling that went backwards.
    directions = 1.0 - 2 * ((-step[:, :1] >> (levels - 1)) % 2)
    return Choices(
        took_new=took_new[tree, column],
        chance=np.where(chance_error < _LARGEST_CHANCE_ERROR, chance[:, tree, column], np.nan),
        chance_error=chance_error,
        weight_ratio=new[0, tree, column] / old[0, tree, column],
        level=levels[column],
        of_doubling=levels[column] == own,
        in_last_doubling=own == depth,
        turned=turned[tree],
        agreements=_agreements(directions, chance)[..., tree, own - 1],
    )


def _agreements(directions: Floats, chance: Floats) -> Floats:
    """Of each doubling's direction with the one before it, and with the later ones, within ±1.

    A trace does not show which way is forwards, so only such products can be features. A later
    doubling has been declined by then, and counts by how surprising that was.
    """
    earlier = np.zeros_like(chance)
    earlier[..., 1:] = directions[:, :-1]
    surprises = directions * np.fmin(np.fmax(chance / (1 - chance), 0), 1)
    later = np.zeros_like(chance)
    later[..., :-1] = np.cumsum(surprises[..., :0:-1], axis=-1)[..., ::-1]
    return np.asarray(directions * np.array([earlier, later.clip(-1, 1)]))


def no_choices(schemes: int) -> Choices:
    """Those of a window, which has no halves."""
    flags = np.empty(0, dtype=bool)
    chances = np.empty((schemes, 0))
    levels = np.empty(0, dtype=int)
    agreements = _agreements(np.empty((0, 1)), chances[..., None])[..., 0]
    return Choices(flags, chances, chances, np.empty(0), levels, flags, flags, flags, agreements)


def against_halves(groups: list[Choices]) -> dict[str, Floats]:
    """Arrays (alternatives, schemes, 1). Each e-value is the product over a round's choices."""
    made = Choices(*(np.concatenate(field, axis=-1) for field in zip(*groups, strict=True)))
    chance = made.chance
    ratio = made.weight_ratio

    def products(alternatives: Floats, subsets: Flags) -> Floats:
        """For each alternative and each subset of the choices."""
        low = chance - made.chance_error
        high = chance + made.chance_error
        ratios = bernoulli(made.took_new, alternatives, low, high)
        logs = np.log(np.where(np.isnan(chance), 1, ratios).clip(np.finfo(float).tiny))
        return capped_exp(logs @ subsets.T).swapaxes(-1, -2).reshape(-1, len(chance), 1)

    # The other rules take the new half always, never, on a coin, in proportion to its weight, with
    # its weight over the old half's, and when it is the heavier.
    constants = np.outer([1, 0, 1 / 2], np.ones(len(ratio)))
    rules = np.vstack([constants, 1 / (1 + 1 / ratio), np.minimum(ratio, 1), ratio > 1])
    mixtures = chance + _SHARES_OF_OTHER_RULE * (rules[:, None] - chance)
    last = made.in_last_doubling
    places = np.vstack([made.level >= _FIRST_LEVELS, last & made.turned, last & ~made.turned])
    kinds = np.array([made.of_doubling, ~made.of_doubling])
    by_place = (kinds[:, None] & places).reshape(len(kinds) * len(places), len(ratio))
    by_direction = chance + _STRENGTHS * made.agreements * np.minimum(chance, 1 - chance)
    return {
        "At some levels of the tree, a half is not picked with the chance that its weight gives.": (
            products(mixtures, by_place)
        ),
        "Which point is picked depends on the directions in which the tree grew.": products(
            by_direction, kinds
        ),
    }
