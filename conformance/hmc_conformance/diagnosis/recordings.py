"""Which states of a traced chain became its draws."""

import numpy as np

from hmc_conformance.diagnosis.exact import categorical, fit_exactly
from hmc_conformance.diagnosis.paths import NEARLY_ALL
from hmc_conformance.numerics import norm
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats
from hmc_reference.leapfrog import predict

# An exact fit needs few observations, so only this many chains of a round are fitted.
_MOST_CHAINS = 4


def recording(rounds: list[Observation]) -> list[Cause]:
    """For paths of a fixed length. The trace holds a sound chain, and the draws are not that."""
    possible = [
        _recordings(observed, chain)
        for observed in rounds
        if not observed.readable and observed.problem.num_steps > 1
        for chain in range(min(observed.shape[0], _MOST_CHAINS))
    ]
    # A chain that blows up fits no account.
    return fit_exactly(categorical("recording", list(filter(None, possible)), NEARLY_ALL))


def _recordings(observed: Observation, chain: int) -> set[str]:
    """What one chain's draws may be, of the states that its paths left from."""
    chains, visited = observed.visited
    points = visited.at(chains == chain)
    steps = observed.problem.num_steps
    if not len(points.error) or len(points.error) % steps:
        return set()
    first = points.at(slice(0, None, steps))
    second = points.at(slice(1, None, steps))
    origins = predict(second.position, first.position, first.gradient, observed.problem.step_size)
    proposals = points.position[steps - 1 :: steps]
    draws = observed.points.position[chain, 1:]
    moved = observed.moved.reshape(observed.shape)[chain]
    # A comparison rests on four points: one twice, its neighbour, and the draw.
    tolerance = 4 * points.error.max()
    # The last decision is not in the trace.
    states = np.vstack([origins[1:], draws[-1]])
    changed = norm(states - origins) > tolerance
    stride = len(states) // len(draws)

    def same(one: Floats, other: Floats) -> bool:
        return one.shape == other.shape and bool((norm(one - other) <= tolerance).all())

    if not same(np.where(changed[:, None], proposals, origins)[:-1], states[:-1]):
        return set()
    accounts = {
        "every state": same(states, draws),
        "moves": same(states[changed], draws),
        "every nth state": stride > 1 and same(states[stride - 1 :: stride], draws),
        "some proposals": len(states) == len(draws)
        and changed[:-1].all()
        and same(proposals[moved], draws[moved]),
    }
    return {name for name, holds in accounts.items() if holds}
