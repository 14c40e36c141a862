"""The facts of two kernels that cannot both be true of one. What either did not show is no such."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hmc_conformance.findings import Finding
from hmc_conformance.render.kernel import FACTS
from hmc_conformance.schema import Difference, Kernel

# A coefficient or a step size is read to within this fraction.
_SAME_NUMBER = 1e-3
# A setting differs from a constant one if the constant side should have had so many other values.
_EXPECTED_DEPARTURES = 30
# Two persistences differ if they are this many standard errors apart.
_STANDARD_ERRORS = 8
# A slice sampler's divergence threshold varies with its height, but not by this much.
_THRESHOLD_MARGIN = 25
# A fault that is rare may show on one side alone. It counts if the other side has gone this many
# times as long without one.
_REFUTATION_MARGIN = 10

type Rule = Callable[[Any, Any, Kernel, Kernel], bool]


def _unequal(one: Any, other: Any, *_: Kernel) -> bool:
    return bool(one != other)


def _disjoint(one: list[str], other: list[str], *_: Kernel) -> bool:
    return set(one).isdisjoint(other)


def _other_coefficients(one: list[float], other: list[float], *_: Kernel) -> bool:
    return len(one) != len(other) or not np.allclose(one, other, rtol=0, atol=_SAME_NUMBER)


def _other_range(one: Any, other: Any, own: Kernel, others: Kernel) -> bool:
    """The ends of a range are noisy, so `one` must lie wholly below the other, or be a constant."""
    slack = 1 + _SAME_NUMBER
    expected = others.unusual_paths / max(others.transitions, 1) * own.transitions
    varies_alone = one[1] <= one[0] * slack and other[1] > other[0] * slack**2
    return bool(one[1] * slack < other[0] or (varies_alone and expected >= _EXPECTED_DEPARTURES))


def _other_persistence(one: float, other: float, own: Kernel, others: Kernel) -> bool:
    error = math.sqrt(1 / own.transitions + 1 / others.transitions)
    return abs(one - other) > _STANDARD_ERRORS * error


def _lower_threshold(one: Any, other: Any, *_: Kernel) -> bool:
    return bool(one[1] and other[0] and one[1] + _THRESHOLD_MARGIN < other[0] / 2)


# Each is tried both ways round.
_RULES: dict[str, Rule] = {
    "splitting": _other_coefficients,
    "drift_first": _unequal,
    "step_size": _other_range,
    "num_steps": _other_range,
    "persistence": _other_persistence,
    "ending": _unequal,
    "accept_rule": _disjoint,
    "u_turn_rule": _disjoint,
    "selection": _disjoint,
    "divergence_threshold": _lower_threshold,
}


def differences(old: Kernel, new: Kernel) -> list[Difference]:
    facts = {*_contradictions(old, new), *_contradictions(new, old)}
    return [
        Difference(fact=fact, old=getattr(old, fact), new=getattr(new, fact))
        for fact in FACTS
        if fact in facts
    ]


def _contradictions(own: Kernel, others: Kernel) -> Iterator[str]:
    for fact, rule in _RULES.items():
        one = getattr(own, fact)
        other = getattr(others, fact)
        if one is not None and other is not None and rule(one, other, own, others):
            yield fact
    if own.max_tree_depth and own.max_tree_depth < (others.deepest_tree or 0):
        yield "max_tree_depth"
    is_early = own.refuted_after and _REFUTATION_MARGIN * own.refuted_after <= others.transitions
    if is_early and not others.refuted:
        yield "refuted"


def findings(old: Kernel, new: Kernel) -> list[Finding]:
    found = [
        Finding(
            f"The {FACTS[each.fact].title}: old, {FACTS[each.fact].describe(old)}; "
            f"new, {FACTS[each.fact].describe(new)}.",
            obligation="same-parts",
            method="trace",
        )
        for each in differences(old, new)
    ]
    shared = [
        FACTS[fact].title
        for fact in (*_RULES, "max_tree_depth")
        if getattr(old, fact) is not None and getattr(new, fact) is not None
    ]
    if found or not shared:
        return found
    summary = f"They agree in what was read of both: {', '.join(shared)}."
    return [Finding(summary, status="pass", obligation="same-parts", method="trace")]
