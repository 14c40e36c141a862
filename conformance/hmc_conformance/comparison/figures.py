"""Two samplers' independent chains, compared figure by figure, and their relative efficiency."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy import special

from hmc_conformance.findings import Basis, Finding
from hmc_conformance.schema import Efficiency, EfficiencyRatio
from hmc_reference.arithmetic import Floats

# These are the figures that a driver's warm-up gives each chain. The others are of its mixing.
TUNING = STEP_SIZE, ACCEPTANCE, MASS_SPREAD = (
    "step size",
    "acceptance rate",
    "ratio of the largest inverse mass to the least",
)
_CONFIDENCE = 0.95
# Figures are rounded to this many bits, so that rounding errors cannot set two constants apart.
_BITS = 12


def findings(pairs: list[tuple[Efficiency, Efficiency]], false_alarm: float) -> Iterator[Finding]:
    """By Wilcoxon's exact rank-sum test, with Bonferroni's correction."""
    tests = [
        (old.problem, name, old.by_chain[name], new.by_chain[name])
        for old, new in pairs
        for name in old.by_chain
        if name in new.by_chain
    ]
    for problem, name, old, new in tests:
        level = false_alarm / len(tests)
        p_value, least = _rank_sum_test(_rounded(old), _rounded(new))
        medians = f"{np.median(old):.3g} in the old, and {np.median(new):.3g} in the new"
        if least <= level:
            yield Finding(
                f"The median {name} is {medians}.",
                {"chains": [len(old), len(new)]},
                measured=p_value,
                allowed=level,
                unit="(p-value)",
                status="fail" if p_value <= level else "pass",
                basis=Basis.E_VALUE,
                obligation="same-tuning" if name in TUNING else "same-efficiency",
                problem=problem,
            )


def _rounded(values: list[float]) -> Floats:
    mantissa, exponent = np.frexp(np.nan_to_num(values))
    return np.asarray(np.ldexp(np.round(mantissa * 2**_BITS), exponent))


def _rank_sum_test(one: Floats, other: Floats) -> tuple[float, float]:
    """The two-sided p-value, and the least that samples of these sizes can give.

    Ties are broken against the alternative, which keeps the test exact.
    """
    from scipy import stats

    one_sided = [
        stats.mannwhitneyu(np.nextafter(low, np.inf), high, alternative="less", method="exact")
        for low, high in ((one, other), (other, one))
    ]
    least = 2 / math.comb(len(one) + len(other), len(one))
    return min(1, *(2 * float(result.pvalue) for result in one_sided)), least


def efficiency_ratio(old: Efficiency, new: Efficiency) -> EfficiencyRatio:
    """The new over the old, with Student's interval for its logarithm."""
    ratio = new.effective_draws / new.draws / (old.effective_draws / old.draws)
    unit: Literal["draw", "gradient"] = "draw"
    if old.gradients_per_draw and new.gradients_per_draw:
        ratio *= old.gradients_per_draw / new.gradients_per_draw
        unit = "gradient"
    chains = min(max(map(len, side.by_chain.values())) for side in (old, new))
    quantile = special.stdtrit(chains - 1, (1 + _CONFIDENCE) / 2)
    factor = np.exp(quantile * np.hypot(old.relative_error, new.relative_error))
    return EfficiencyRatio(
        problem=new.problem,
        per=unit,
        ratio=ratio,
        low=ratio / factor,
        high=ratio * factor,
        confidence=_CONFIDENCE,
    )
