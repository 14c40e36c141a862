"""Show one observation to the checks that can use it, and condense what they yield."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.causes import CauseId
from hmc_conformance.checks import chains as _registers_its_checks  # noqa: F401
from hmc_conformance.checks.registry import (
    CHAINWISE,
    Deviations,
    Errors,
    EValues,
    History,
    Need,
    Passed,
    SufficientStatistics,
)
from hmc_conformance.evidence.effects import EffectSums
from hmc_conformance.evidence.eprocess import LogMartingales
from hmc_conformance.findings import Finding
from hmc_conformance.trace.driver import DriverRun
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats


class LogFactors(NamedTuple):
    """Of `EValues`: what the logarithm of each test martingale gained."""

    growth: LogMartingales
    variants: tuple[str, ...]
    hints: Mapping[str, CauseId]
    witness: Mapping[str, Any]


class ErrorSums(NamedTuple):
    """Of `Errors`: their count, sum and sum of squares."""

    quantity: str
    sums: Floats
    limit: float


Event = LogFactors | Finding | SufficientStatistics | ErrorSums | EffectSums | Passed


class Result(NamedTuple):
    """One event of one check, in a form whose size does not grow with the round."""

    check: str
    event: Event
    step_size: float


def run_checks(
    observation: Observation | DriverRun,
    history: History,
    offers: Collection[Need],
    checks: Collection[str],
) -> list[Result]:
    return [
        Result(name, event, observation.problem.step_size)
        for name, check in CHAINWISE.items()
        if name in checks and check.needs in offers
        for event in _condensed(name, observation, history)
    ]


def _condensed(
    name: str, observation: Observation | DriverRun, history: History
) -> Iterator[Event]:
    covered: set[str] = set()
    for event in CHAINWISE[name].run(observation, history):
        if isinstance(event, EValues):
            # Two e-values from the same draws are dependent, so their product is not one.
            if not CHAINWISE[name].is_statistical or covered & set(event.variants):
                raise ValueError(
                    f"the check {name} uses more than its share of the false-alarm bound"
                )
            covered.update(event.variants)
            growth = LogMartingales.of(event.by_label).less(event.penalties).forfeit(event.forfeits)
            yield LogFactors(growth, event.variants, dict(event.hints), dict(event.witness))
        elif isinstance(event, Errors):
            values = event.values
            sums = np.array([len(values), values.sum(), values @ values])
            yield ErrorSums(event.quantity, sums, event.limit)
        elif isinstance(event, Deviations):
            yield EffectSums.of(*event)
        else:
            yield event
