"""Chains must share no random numbers: neither those of a batch, nor those of different calls.

A batched round is two batches. Chain i of one and chain i of the other are alike, so their
difference is symmetric about 0. If chains are independent, the others cannot foretell its sign.
"""

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.registry import (
    EValues,
    Events,
    History,
    Passed,
    chainwise,
    either_sign,
)
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import norm
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats

_TWIN_CHAINS = 4  # even among a thousand calls, 32-bit seeds give that many with chance 1e-17


@chainwise("independence", needs="one start", bets=False)
def seeds(observation: Observation, history: History) -> Events:
    """Calls from one start, with different generators, must differ if they move at all."""
    states = observation.states
    # Chains may be alike by chance if they only repeat the start's numbers, or visit whole ones.
    draws = states[:, 1:]
    new = (draws != draws.round()) & ~np.isin(draws, states[0, 0])
    telling = states[(new[:, 1:] & (np.diff(draws, axis=1) != 0)).any(axis=(1, 2))]
    count, distinct = len(telling), len(np.unique(telling, axis=0))
    witness = {"from": states[0, 0].tolist(), "calls": count, "different chains": distinct}
    if count > 2 and distinct == 1:
        yield Finding(
            "Calls with different generators gave the same chain.", witness, hint="fixed-seed"
        )
    elif count - distinct >= _TWIN_CHAINS:
        summary = f"{count} calls with different generators gave only {distinct} different chains."
        yield Finding(summary, witness, hint="fixed-seed")
    elif distinct > 1:
        yield Passed(len(observation.moved), "Calls from one start gave different chains.")


@chainwise("independence", needs="batch")
def independence(observation: Observation, history: History) -> Events:
    jump = observation.ends.position - observation.starts.position
    length = norm(jump) / (observation.problem.step_size * np.sqrt(observation.problem.dimension))
    features = {
        "The chains of a batch accept and reject together.": 1.0 * observation.moved,
        "The chains of a batch move in related directions.": np.sign(
            np.moveaxis(normal.three(jump), 0, -1)
        )
        / 2,
        "The chains of a batch move by related distances.": np.tanh(length / 2),
    }
    yield EValues(
        {
            label: _foretold(np.subtract(*values.reshape(2, observation.shape[0] // 2, -1)))
            for label, values in features.items()
        },
        hints=dict.fromkeys(features, "coupled-chains"),
    )
    yield Passed(len(jump))


def _foretold(differences: Floats) -> Floats:
    """Bets on each row from the mean of the rows before it, and from single earlier rows."""
    count = len(differences)
    mean = (np.cumsum(differences, axis=0) - differences) / np.arange(2, count + 2)[:, None]
    guesses = [mean * 3]
    for lag in (1, count // 2):
        guesses.append(np.vstack([np.zeros_like(differences[:lag]), differences[:-lag]]))
    agreement = np.tanh(np.array([(differences * guess).sum(axis=1) for guess in guesses]))
    return either_sign(agreement)
