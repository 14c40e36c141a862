"""When a block of consecutive points has made a U-turn.

A block is in order of time, and its momenta point forwards. So no rule can tell where the sampler
started or which way it was going, and that is all that balance asks of a rule.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from hmc_reference.arithmetic import Vector
from hmc_reference.leapfrog import System


class Point(NamedTuple):
    q: Vector
    p: Vector


type Block = Sequence[Point]
type StopRule = Callable[[System, Block], bool]


def momentum_sum(system: System, block: Block) -> bool:
    """ρᵀM⁻¹p ≤ 0 at either end, where ρ is the sum of the momenta. TFP's rule."""
    return _opposes_an_end(system, system.velocity(_rho(block)), block)


def trimmed_momentum_sum(system: System, block: Block) -> bool:
    """The same, with half of the two end momenta taken off ρ. BlackJAX's and NumPyro's rule."""
    trimmed = _rho(block) - (block[0].p + block[-1].p) / 2
    return _opposes_an_end(system, system.velocity(trimmed), block)


def span_against_momentum(system: System, block: Block) -> bool:
    """(q₊ - q₋)ᵀp ≤ 0 at either end. Hoffman and Gelman's rule."""
    return _opposes_an_end(system, block[-1].q - block[0].q, block)


def span_against_velocity(system: System, block: Block) -> bool:
    """(q₊ - q₋)ᵀM⁻¹p ≤ 0 at either end: the ends are no longer moving apart."""
    return _opposes_an_end(system, system.velocity(block[-1].q - block[0].q), block)


def with_cross_checks(rule: StopRule) -> StopRule:
    """Also ask about each half, extended by the nearest point of the other, as PyMC does."""

    def crossed(system: System, block: Block) -> bool:
        half = len(block) // 2
        return any(rule(system, part) for part in (block, block[: half + 1], block[half - 1 :]))

    return crossed


def _rho(block: Block) -> Vector:
    return sum((point.p for point in block[1:]), block[0].p)


def _opposes_an_end(system: System, heading: Vector, block: Block) -> bool:
    return any(system.arithmetic.dot(heading, end.p) <= 0 for end in (block[0], block[-1]))


_PLAIN: dict[str, StopRule] = {
    "momentum-sum": momentum_sum,
    "trimmed-momentum-sum": trimmed_momentum_sum,
    "span-momentum": span_against_momentum,
    "span-velocity": span_against_velocity,
}
RULES = _PLAIN | {f"{name}-crossed": with_cross_checks(rule) for name, rule in _PLAIN.items()}
