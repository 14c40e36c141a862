"""Set aside the gradient calls that lie on no path, such as a constructor's or a monitor's."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.numerics import Flags, norm
from hmc_conformance.trace.chains import Chains
from hmc_conformance.trace.estimate import KernelEstimate, Span
from hmc_conformance.trace.links import Stretches
from hmc_conformance.trace.locating import NOWHERE, locate
from hmc_conformance.trace.model import KernelModel
from hmc_conformance.trace.path_search import (
    find_paths,
    has_plain_strays,
    hides_paths,
    one_path_each,
)
from hmc_conformance.trace.recurrence import on_any_path

# A round may have this many times the highest rate of stray calls in an earlier one.
_RATE_MARGIN = 4


class Sifted(NamedTuple):
    """`doubtful` are the transitions whose path, if it has one point, may be a stray call."""

    calls: Stretches
    doubtful: Flags
    estimate: KernelEstimate


def without_stray_calls(
    chains: Chains, calls: Stretches, model: KernelModel, earlier: KernelEstimate
) -> Sifted | None:
    """None if there are none, or if what would be set aside may be the sampler's real work."""
    chain = calls.chain
    count = len(chain)
    moves = np.flatnonzero(chains.moved)
    if count <= len(chains.moved):
        return None
    # A sampler that changes coordinates comes back to its state only to rounding error.
    gaps = norm(np.diff(calls.rows.position[:count], axis=0))
    repeats = np.append(False, gaps <= calls.rows.error[1:count])
    if repeats.any():
        return Sifted(calls.without(repeats), np.zeros_like(chains.moved), KernelEstimate())
    drawn = locate(
        calls.rows.position[:count], chains.ends.position[moves], chains.precision.roundoff
    )
    moving_chain, draw = np.divmod(moves, calls.draws)
    if (
        (drawn == NOWHERE).any()
        or (chain[drawn] != moving_chain).any()
        or (np.diff(drawn) <= 0).any()
    ):
        return None

    # The state at a call is the last draw that is found before it, or else its chain's start.
    new_state = np.append(0, calls.first_state[moving_chain] + draw + 1)
    latest = new_state[np.searchsorted(drawn, np.arange(count))]
    state = np.maximum(latest, calls.first_state[chain])
    left_from = np.zeros((len(calls.counts), calls.draws), dtype=int)
    left_from[:, 1:] = (chains.moved.reshape(chains.shape) * np.arange(1, calls.draws + 1))[:, :-1]
    left_from = calls.first_state[:, None] + np.maximum.accumulate(left_from, axis=1)
    transitions = np.bincount(left_from.ravel(), minlength=len(calls.rows.error))

    continues = on_any_path(calls.rows, chains.problem.step_size)
    found = find_paths(continues, state, np.cumsum(calls.counts)[chain])
    potential_rise = calls.rows.potential[:count] - calls.rows.potential[state]
    paths = one_path_each(found, state, transitions, drawn, potential_rise)
    if not paths.stray.any() or len(paths.first) != len(chains.moved):
        return None

    # A chain is under way from its first move, or from its first path of two points or more.
    anchors = np.concatenate([found.first, drawn])
    under_way = np.full(len(calls.counts), count)
    np.minimum.at(under_way, chain[anchors], anchors)
    interleaved = int((paths.stray & (np.arange(count) > under_way[chain])).sum())
    is_one_step = chains.problem.num_steps == 1 or not (model.is_leapfrog or interleaved)
    is_mostly_paths = is_one_step or 2 * len(found.first) >= len(chains.moved)
    # Where this round cannot show how many stray calls are usual, the earlier ones can.
    rate = paths.stray.sum() / len(chains.moved)
    if is_mostly_paths and not hides_paths(found, paths, chain):
        rates = Span(rate, rate) if has_plain_strays(found, paths) else Span()
        new = KernelEstimate(stray_calls=interleaved, stray_rates=rates)
    elif rate <= _RATE_MARGIN * earlier.stray_rates.high:
        new = KernelEstimate(stray_calls=interleaved)
    else:
        return None
    doubtful = (paths.first <= under_way[chain[paths.first]]) | (interleaved > 0)
    return Sifted(calls.without(paths.stray), doubtful, new)
