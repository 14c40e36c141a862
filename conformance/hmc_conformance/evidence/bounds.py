"""What a pass is worth: confidence sequences on the sampler's errors."""

from collections import defaultdict

import numpy as np

from hmc_conformance.evidence.eprocess import confidence_interval
from hmc_conformance.evidence.results import ErrorSums
from hmc_conformance.schema import Bound
from hmc_reference.arithmetic import Floats

POOL = "all problems together"
# Each interval has this confidence level.
_CONFIDENCE = 0.95
# An interval this wide says nothing, so it is not reported.
_USELESS_WIDTH = 1


class Estimates:
    def __init__(self) -> None:
        self._sums: dict[str, dict[str, Floats]] = defaultdict(dict)
        self._limits: dict[str, float] = {}

    def add(self, problem: str, errors: ErrorSums) -> None:
        self._limits[errors.quantity] = errors.limit
        by_problem = self._sums[errors.quantity]
        if not errors.sums[0]:
            return
        for where in (POOL, problem):
            by_problem[where] = by_problem.get(where, np.zeros(3)) + errors.sums

    def means(self, where: str) -> dict[str, float]:
        known = {name: sums[where] for name, sums in self._sums.items() if where in sums}
        return {name: round(float(total / count), 4) for name, (count, total, _) in known.items()}

    def bounds(self) -> list[Bound]:
        """For each quantity, over all the problems if there are several, and on the first."""
        bounds = []
        for quantity, sums in self._sums.items():
            pooled, *problems = [*sums] or [POOL]
            for where in [pooled, problems[0]] if len(problems) > 1 else problems:
                low, high = confidence_interval(sums[where], self._limits[quantity], _CONFIDENCE)
                bounds.append(
                    Bound(
                        quantity=quantity, problem=where, low=low, high=high, confidence=_CONFIDENCE
                    )
                )
        return [bound for bound in bounds if bound.high - bound.low < _USELESS_WIDTH]

    def count(self, quantity: str) -> float:
        return float(self._sums[quantity].get(POOL, [0])[0])
