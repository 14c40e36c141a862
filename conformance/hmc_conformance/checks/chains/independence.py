"""The chains of a batch must share no random numbers.

A batched round is two batches. Chain i of one and chain i of the other are alike, so their
difference is symmetric about 0. If chains are independent, the others cannot predict its sign.
"""

import numpy as np

from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.registry import EValues, Events, History, Passed, chainwise
from hmc_conformance.evalues.bounded_mean import sign_symmetry
from hmc_conformance.numerics import norm
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats


@chainwise("independence", needs="batch")
def independence(observation: Observation, history: History) -> Events:
    jump = observation.ends.position - observation.starts.position
    length = norm(jump) / (observation.problem.step_size * np.sqrt(observation.problem.dimension))
    directions = np.sign(np.moveaxis(normal.three(jump), 0, -1))
    features = {
        "The chains of a batch accept and reject together.": 1.0 * observation.moved,
        "The chains of a batch move in related directions.": directions / 2,
        "The chains of a batch move by related distances.": np.tanh(length / 2),
    }
    yield EValues(
        {
            label: _predicted(np.subtract(*values.reshape(2, observation.shape[0] // 2, -1)))
            for label, values in features.items()
        },
        hints=dict.fromkeys(features, "coupled-chains"),
    )
    yield Passed(len(jump))


def _predicted(differences: Floats) -> Floats:
    """Each row is predicted from the mean of the rows before it, and from single earlier rows."""
    count = len(differences)
    mean = (np.cumsum(differences, axis=0) - differences) / np.arange(2, count + 2)[:, None]
    guesses = [mean * 3]
    for lag in (1, count // 2):
        guesses.append(np.vstack([np.zeros_like(differences[:lag]), differences[:-lag]]))
    agreement = np.array([(differences * guess).sum(axis=1) for guess in guesses])
    return sign_symmetry(agreement)
