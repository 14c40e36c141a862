"""Chains that share their random numbers. The evidence of such chains must not be multiplied.

They run into each other, or make like moves at like times. Finding them decides no verdict: it only
sets chains aside, so a mistake here costs draws and nothing else.
"""

import numpy as np
from numpy.typing import NDArray

from hmc_reference.arithmetic import Floats

# Two chains do not share this many states in a row by chance, even with few digits.
_RUN_LENGTH = 4
# A chain counts as a copy if over this fraction of its runs are another chain's.
_SHARED_FRACTION = 0.1
# This many moves from the start of each chain are compared.
_COMPARED_MOVES = 300
# They are compared in this many coordinates.
_COMPARED_COORDINATES = 8
# At most this many chains are compared in pairs.
_MOST_PAIRED = 2000
# By Hoeffding's inequality, chance gives this many standard deviations once in 10⁸ pairs.
_DEVIATIONS = 6
# Two chains are alike if the mean cosine between their moves is also above this.
_COSINE_OF_A_PAIR = 0.3
# All the chains are alike if the mean cosine over all pairs is also above this.
_COSINE_OF_ALL_PAIRS = 0.1


def independent_chains(chains: list[Floats]) -> list[Floats]:
    """One chain from each set that shares a seed: the longest."""
    if len(chains) < 2:
        return chains
    with np.errstate(all="ignore"):
        chains = sorted(chains, key=len, reverse=True)
        chains = [chains[k] for k in np.flatnonzero(~_are_copies(chains))]
        directions = _directions(chains)
        kept = np.flatnonzero(~_follow_another(directions))
        return [chains[k] for k in (kept[:1] if _move_together(directions[kept]) else kept)]


def _are_copies(chains: list[Floats]) -> NDArray[np.bool_]:
    """Whether each chain passes through states of an earlier one, at whatever time."""
    weights = np.random.default_rng(0).standard_normal(chains[0].shape[1])
    keys = [_runs((chain - chains[0][-1]) @ weights) for chain in chains]
    sizes = np.array([len(each) for each in keys])
    owner = np.repeat(np.arange(len(chains)), sizes)
    _, first, inverse = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
    copied = np.bincount(owner, owner[first][inverse] != owner, len(chains))
    return np.asarray(copied > _SHARED_FRACTION * sizes)


def _runs(projected: Floats) -> Floats:
    """A number for each run of states. Chains that have merged may still differ in a last bit."""
    states = projected[np.r_[True, np.diff(projected) != 0]].astype(np.float32)
    if len(states) < _RUN_LENGTH:
        return np.empty(0)
    return np.convolve(states, np.cos(np.arange(_RUN_LENGTH)), "valid")


def _directions(chains: list[Floats]) -> Floats:
    """The part of each move that its start cannot predict, as a unit vector, or 0 if rejected."""
    heads = [chain[: _COMPARED_MOVES + 1, :_COMPARED_COORDINATES] for chain in chains]
    states = np.full((len(heads), *heads[0].shape), np.nan)
    for row, head in zip(states, heads, strict=True):
        row[: len(head)] = head
    # The states are halved, so that no difference overflows.
    states = states / 2 - states[0, 0] / 2
    states /= np.fmax(np.nanmax(abs(states), axis=(0, 1)), np.finfo(float).tiny)
    jumps = np.diff(states, axis=1)
    moved = abs(jumps).sum(axis=2) > 0
    starts = np.c_[states[:, :-1][moved], np.ones(moved.sum())]
    noise = jumps[moved] - starts @ np.linalg.lstsq(starts, jumps[moved])[0]
    noise /= np.sqrt((noise**2).sum(axis=0))
    directions = np.zeros(jumps.shape)
    noise = np.nan_to_num(noise)
    directions[moved] = np.nan_to_num(noise / np.linalg.norm(noise, axis=1, keepdims=True))
    return directions


def _follow_another(directions: Floats) -> NDArray[np.bool_]:
    """Whether each chain's moves are like an earlier one's."""
    paired = directions[:_MOST_PAIRED]
    rows = paired.reshape(len(paired), -1)
    moved = np.array(paired.any(axis=2), dtype=float)
    cosines = rows @ rows.T
    counts = moved @ moved.T
    alike = cosines > np.maximum(_COSINE_OF_A_PAIR * counts, _DEVIATIONS * np.sqrt(counts))
    return np.pad(np.tril(alike, -1).any(axis=1), (0, len(directions) - len(paired)))


def _move_together(directions: Floats) -> bool:
    """The same for all pairs at once, which shows in chains that are too short to compare."""
    moved = directions.any(axis=2).sum(axis=0)
    cosines = ((directions.sum(axis=0) ** 2).sum() - moved.sum()) / 2
    count = (moved * (moved - 1)).sum() / 2
    return bool(cosines > max(_COSINE_OF_ALL_PAIRS * count, _DEVIATIONS * np.sqrt(count)))
