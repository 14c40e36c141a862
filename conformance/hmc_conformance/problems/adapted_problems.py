"""The problems for a sampler's own driver, each with a length of warm-up, the most revealing first.

They have few dimensions and lengths, because a compiled sampler compiles again for each.
"""

from typing import Any

import numpy as np

from hmc_conformance.problems.plan import Plan
from hmc_conformance.problems.standard_problems import Recipe, Row
from hmc_conformance.settings import MassKind
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import Claim

# A full warm-up has this many transitions, as most libraries' does by default.
FULL_WARMUP = 1000
# A short warm-up has this many.
SHORT_WARMUP = 100
# This many draws follow a full warm-up.
_FULL_DRAWS = 1000
# This many draws follow any other.
_SHORT_DRAWS = 250
# The large Gaussians have this dimension.
_DIMENSION = 20
# The funnel and the small Gaussians have this dimension.
_SMALL_DIMENSION = 4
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


def _small(mean: list[float], scales: list[float]) -> Recipe:
    covariance = np.diag(np.square(scales))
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
# The easy one is off the origin, and wide enough to hold the usual starts.
_EASY = _small(mean=[1, -1, 0.5, -0.5], scales=[1, 1.2, 0.8, 1])
# From the usual starts the energy falls by far more than any divergence threshold.
_FAR = _small(mean=[300, -200, 100, 400], scales=[1e-3, 1e-3, 1e-3, 1e-3])

_ROWS = [
    (Plan("correlated Gaussian", warmup=SHORT_WARMUP), _CORRELATED),
    (Plan("Gaussian of scales 0.1 to 1,000", warmup=FULL_WARMUP, uneven=True), _ONE_WIDE),
    (Plan("correlated Gaussian", warmup=FULL_WARMUP), _CORRELATED),
    (Plan("round Gaussian", warmup=FULL_WARMUP, easy=True), _EASY),
    (Plan("correlated Gaussian", warmup=20, extreme=True), _CORRELATED),
    (Plan("funnel", warmup=0, extreme=True), _FUNNEL),
    (Plan("funnel", warmup=FULL_WARMUP, extreme=True), _FUNNEL),
    (Plan("narrow, distant Gaussian", warmup=FULL_WARMUP, fits_float32=False, distant=True), _FAR),
    (Plan("Gaussian of scales 0.2 to 5", warmup=FULL_WARMUP, uneven=True), _UNEVEN),
]


def adapted_problems(claim: Claim, adapts: MassKind) -> list[Row]:
    """A sampler that adapts no mass is spared the uneven scales.

    With no audit, only the draws can be tested. The easy problem then comes first, and the distant
    one is left out, since a sampler that does not follow the gradient may never reach it.
    """
    rows = [
        _row(plan, target)
        for plan, target in _ROWS
        if not (plan.uneven and adapts == "identity") and (claim.audit or not plan.distant)
    ]
    return rows if claim.audit else sorted(rows, key=lambda row: not row.plan.easy)


def driver_comparison_problems(adapts: MassKind) -> list[Row]:
    """One Gaussian, which has uneven scales if both drivers adapt a mass."""
    chosen = _CORRELATED if adapts == "identity" else _UNEVEN
    return [_row(*row) for row in _ROWS if row[1] is chosen and row[0].warmup == FULL_WARMUP]


def _row(plan: Plan, target: Recipe) -> Row:
    dimension = _SMALL_DIMENSION if target in (_FUNNEL, _EASY, _FAR) else _DIMENSION
    return Row(warmed(plan, dimension), target, dimension, _STEP_SIZE, _NUM_STEPS, "identity")


def warmed(plan: Plan, dimension: int) -> Plan:
    """The plan under its full name, with the draws that follow its warm-up."""
    return plan._replace(
        name=f"{plan.name}, d={dimension}, warm-up {plan.warmup}",
        dimension=dimension,
        chain_length=_FULL_DRAWS if plan.warmup == FULL_WARMUP else _SHORT_DRAWS,
    )
