"""What a pass is worth: confidence sequences on the sampler's errors."""

from collections import defaultdict

import numpy as np

from hmc_conformance.engine.evidence import confidence_interval
from hmc_conformance.engine.judging import Sums
from hmc_conformance.report import Bound
from hmc_reference.arithmetic import Floats

POOL = "all problems together"
_CONFIDENCE = 0.95
_WIDEST = 1  # a wider interval says nothing


class Estimates:
    def __init__(self) -> None:
        self._sums: dict[str, dict[str, Floats]] = defaultdict(dict)
        self._limits: dict[str, float] = {}

    def add(self, problem: str, errors: Sums) -> None:
        self._limits[errors.quantity], by_problem = errors.limit, self._sums[errors.quantity]
        for where in (POOL, problem) if errors.sums[0] else ():
            by_problem[where] = by_problem.get(where, np.zeros(3)) + errors.sums

    def means(self, where: str) -> dict[str, float]:
        known = {name: sums[where] for name, sums in self._sums.items() if where in sums}
        return {name: round(float(total / count), 4) for name, (count, total, _) in known.items()}

    def bounds(self) -> list[Bound]:
        """For each quantity, on the first problem, and over them all if there are several."""
        bounds = []
        for quantity, by_problem in self._sums.items():
            for where in list(by_problem)[len(by_problem) == 2 : 2]:
                low, high = confidence_interval(
                    by_problem[where], self._limits[quantity], _CONFIDENCE
                )
                bounds.append(
                    Bound(
                        quantity=quantity, problem=where, low=low, high=high, confidence=_CONFIDENCE
                    )
                )
        return [bound for bound in bounds if bound.high - bound.low < _WIDEST]
