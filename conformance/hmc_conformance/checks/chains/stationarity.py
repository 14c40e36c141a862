"""Chains that start at exact draws. No mixing is needed: every later state has the law π too."""

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.registry import Bets, Errors, Events, Passed, Tally, chainwise
from hmc_conformance.observation import Observation
from hmc_reference.arithmetic import Floats

_LEARNED_AXES = 12


def _either_sign(values: Floats) -> Floats:
    """Payoffs against a mean of 0, for values within ±1."""
    return np.hstack([1 + values, 1 - values])


@chainwise("stationarity", needs="exact starts")
def stationarity(seen: Observation) -> Events:
    """An average of payoffs over one chain still has mean 1, however its draws are related."""
    z = seen.scores[:, 1:]
    size, axes = normal.radius(z), normal.axes(z)
    along_chain = {
        "The draws are too spread out or too tight.": np.concatenate(
            [normal.shifted(size), normal.stretched(size)], axis=-1
        ),
        "The draws have the wrong mean or covariance.": np.concatenate(
            [normal.shifted(axes, 1), normal.stretched(axes)], axis=-1
        ),
        "The draws follow another law than π.": normal.learned(z, seen.past, "draws"),
        "The draws have the wrong shape.": normal.misshapen(z),
    }
    # A chain that moves slowly shows its drift best against its own start.
    ends = seen.scores[:, [0, -1]]
    levels = np.tanh(np.concatenate([normal.radius(ends), normal.three(ends)], axis=-1) / 1.5)
    levels = np.concatenate([(1 + levels) / 2, levels**2], axis=-1)
    yield Bets(
        {label: payoffs.mean(axis=1) for label, payoffs in along_chain.items()}
        | {"The chains drift away from π.": _either_sign(levels[:, 1] - levels[:, 0])}
    )
    yield normal.moments("draws", z)
    yield Errors("error in the mean, in standard deviations", np.clip(z, -4, 4).mean((1, 2)), 4)
    yield Errors("relative error in the variance", np.minimum(z**2 - 1, 20).mean((1, 2)), 20)
    yield Passed(z.shape[0] * z.shape[1])


@chainwise("detailed-balance", needs="exact starts")
def detailed_balance(seen: Observation) -> Events:
    """Under balance a move is as likely as its reverse, so whatever changes sign has mean 0."""
    z = np.concatenate([seen.scores[..., :_LEARNED_AXES], normal.radius(seen.scores)], axis=-1)
    before, after = z[:, :-1], z[:, 1:]
    a, b = (np.concatenate([normal.three(x[..., :-1]), x[..., -1:]], -1) for x in (before, after))
    step, middle = b - a, (a + b) / 2
    turns = a * np.roll(b, 1, -1) - b * np.roll(a, 1, -1)
    # Which plane the chain circles in, among all of them, is learned from earlier rounds.
    flow = seen.past.get("flow", np.zeros((z.shape[-1],) * 2))
    flow = (flow - flow.T) / (np.linalg.norm(flow - flow.T) + 1e-300)
    circling = np.einsum("...i,...i", before @ flow, after)[..., None]
    flows = {
        "Moves one way outnumber their reverses.": [3 * step, step**3 / 3, step * middle],
        "The chains circulate.": [
            turns,
            step * (middle**2 - 1),
            step * np.roll(middle, 1, -1) ** 2,
        ],
        "The chains circulate in a plane that earlier rounds pointed to.": [circling],
    }
    yield Bets(
        {
            label: _either_sign(np.tanh(np.concatenate(parts, axis=-1)).mean(axis=1))
            for label, parts in flows.items()
        }
    )
    yield Tally("flow", np.tensordot(before, after, axes=([0, 1], [0, 1])))
    yield Passed(step.shape[0] * step.shape[1])
