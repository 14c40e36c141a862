"""The causes that only a driver can have: in its warm-up, its statistics and its seeds."""

from collections.abc import Iterator

import numpy as np

from hmc_conformance.causes import named
from hmc_conformance.checks.chains import warm_up
from hmc_conformance.diagnosis.likelihood import DECISIVE
from hmc_conformance.findings import Finding
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation

_INVERTED = -0.25  # a power of the variances, that noise does not give


def causes(rounds: list[Observation], failures: list[Finding]) -> Iterator[Cause]:
    for failure in failures:
        match failure.obligation, failure.method:
            case "independence" | "fixed-kernel", _ if failure.hint:
                yield named(failure.hint)
            case "warm-up", _:
                yield _of_warm_up(failure)
            case "statistics", _:
                yield named("false-statistic")
            case "momentum", _ if any(_draws_from_identity(it) for it in rounds):
                yield named("stale-mass")


def _of_warm_up(failure: Finding) -> Cause:
    if failure.summary != warm_up.UNEVEN:
        return named("warm-up-lost")
    power = failure.witness.get(warm_up.POWER)
    if power == 0:
        return named("mass-not-installed")
    return named("mass-inverted" if power and power < _INVERTED else "mass-misestimated")


def _draws_from_identity(observation: Observation) -> bool:
    """Whether N(0, cI) fits the momenta far better than N(0, cM), and as well as any diagonal."""
    if observation.kind != "adapted" or not observation.readable:
        return False
    z = observation.transitions.start_momentum[observation.transitions.known]
    squares, half = np.square(z @ observation.problem.root.T).mean(axis=0), len(z) / 2
    count, log_determinant = len(squares), 2 * np.log(np.diag(observation.problem.root)).sum()
    of_mass = -half * (count * np.log(np.square(z).mean()) + log_determinant)
    of_identity, of_diagonal = -half * count * np.log(squares.mean()), -half * np.log(squares).sum()
    return bool(of_identity > max(of_mass + DECISIVE, of_diagonal - count - DECISIVE))
