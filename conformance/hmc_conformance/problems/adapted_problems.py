"""The problems for a sampler's own driver, each with a length of warm-up, the most revealing first.

They have few dimensions and lengths, because a compiled sampler compiles again for each.
"""

from typing import Any

import numpy as np

from hmc_conformance.problems.plan import Plan
from hmc_conformance.problems.standard_problems import Recipe, Row
from hmc_conformance.settings import MassKind
from hmc_reference.arithmetic import Floats

# A full warm-up has this many transitions, as most libraries' does by default.
FULL_WARMUP = 1000
# A short warm-up has this many.
SHORT_WARMUP = 100
# This many draws follow a full warm-up.
_FULL_DRAWS = 1000
# This many draws follow any other.
_SHORT_DRAWS = 250
# The Gaussians have this dimension.
_DIMENSION = 20
# The funnel has this dimension.
_FUNNEL_DIMENSION = 4
# A driver that reads the problem's step size, and does not find its own, gets this one.
_STEP_SIZE = 1
# Likewise it gets this number of steps.
_NUM_STEPS = 8


def _gaussian(scales: Floats, correlations: Any = 0) -> Recipe:
    """Coordinate i is correlated with coordinate i + d/2. The mean is near where drivers start."""
    pairs = np.diag(np.broadcast_to(correlations, _DIMENSION // 2), _DIMENSION // 2)
    covariance = (np.eye(_DIMENSION) + pairs + pairs.T) * np.outer(scales, scales)
    mean = np.cos(1.7 * np.arange(_DIMENSION) + 0.8)
    return Recipe(lambda _: {"name": "gaussian", "mean": mean, "covariance": covariance})


def _between(least: float, most: float, count: int = _DIMENSION) -> Floats:
    """Evenly spread in their logarithms, and in no order."""
    return np.geomspace(least, most, count)[np.argsort(np.cos(2.4 * np.arange(count)))]


# The tight pairs make a step of 1 unstable, under any diagonal mass that fits the scales.
_CORRELATIONS = np.linspace(0.92, 0.5, _DIMENSION // 2) * (-1) ** np.arange(_DIMENSION // 2)
_CORRELATED = _gaussian(_between(0.55, 0.95), _CORRELATIONS)
# The narrow coordinates outvote the one wide one in a U-turn test. So most trees are short even
# under a mass that is wrong, where scales that were evenly spread would cost 1,023 steps a draw.
_ONE_WIDE = _gaussian(np.insert(_between(0.1, 0.16, _DIMENSION - 1), 2, 1000))
_UNEVEN = _gaussian(_between(0.2, 5), 0.4)
_FUNNEL = Recipe(lambda mass: {"name": "funnel", "dimension": len(mass), "scale": 2})

_ROWS = [
    (Plan("correlated Gaussian", warmup=SHORT_WARMUP), _CORRELATED),
    (Plan("Gaussian of scales 0.1 to 1,000", warmup=FULL_WARMUP, uneven=True), _ONE_WIDE),
    (Plan("correlated Gaussian", warmup=FULL_WARMUP), _CORRELATED),
    (Plan("correlated Gaussian", warmup=20, extreme=True), _CORRELATED),
    (Plan("funnel", warmup=0, extreme=True), _FUNNEL),
    (Plan("funnel", warmup=FULL_WARMUP, extreme=True), _FUNNEL),
    (Plan("Gaussian of scales 0.2 to 5", warmup=FULL_WARMUP, uneven=True), _UNEVEN),
]


def adapted_problems(adapts: MassKind) -> list[Row]:
    """A sampler that adapts no mass is spared the uneven scales."""
    rows = []
    for plan, target in _ROWS:
        if plan.uneven and adapts == "identity":
            continue
        dimension = _FUNNEL_DIMENSION if target is _FUNNEL else _DIMENSION
        named = warmed(plan, dimension)
        rows.append(Row(named, target, dimension, _STEP_SIZE, _NUM_STEPS, "identity"))
    return rows


def driver_comparison_problems(adapts: MassKind) -> list[Row]:
    """The last Gaussian, which has uneven scales if both drivers adapt a mass."""
    rows = adapted_problems(adapts)
    return [row for row in rows if row.plan.warmup == FULL_WARMUP and not row.plan.extreme][-1:]


def warmed(plan: Plan, dimension: int) -> Plan:
    """The plan under its full name, with the draws that follow its warm-up."""
    return plan._replace(
        name=f"{plan.name}, d={dimension}, warm-up {plan.warmup}",
        dimension=dimension,
        chain_length=_FULL_DRAWS if plan.warmup == FULL_WARMUP else _SHORT_DRAWS,
    )
