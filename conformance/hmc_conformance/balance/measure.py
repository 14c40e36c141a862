"""One attempt to measure a move and its reverse, beside the sampler."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.balance.comparison import Comparison, Gap
from hmc_conformance.balance.flux import Way
from hmc_conformance.balance.forward import forward_move
from hmc_conformance.balance.imbalance import Imbalance, Side
from hmc_conformance.balance.kernel import ScriptedKernel
from hmc_conformance.balance.script import UnreadableError, UnscriptableError, Variates
from hmc_conformance.errors import SamplerError
from hmc_conformance.experiments.session import Session
from hmc_conformance.numerics import UNIT_ROUNDOFF
from hmc_conformance.problems.problem import Problem
from hmc_conformance.problems.starts import starts
from hmc_conformance.settings import Dtype
from hmc_conformance.trace.whitening import whitening_of
from hmc_reference.arithmetic import Floats

# It makes this many transitions, at most, to find one that moves.
_TRIES = 5
# A start in the tails is this much further from another draw than a draw is.
_TAIL = 0.5
# A call is repeated up to this many times, to see that nothing but the script decides it.
_MOST_REPEATS = 20
# The repeats would have shown a hidden accept step, but for a chance of exp(-this) in each move.
_REPEAT_EVIDENCE = 5
# An outcome and its complement are both seen whole if each has at least this probability.
_WIDE = 0.15
# Two ways have the same weight if its logarithms are this close.
_ALIKE = 1e-5
HIDDEN_RANDOMNESS = (
    "Calls with the same variates differ. Take every variate from `rng`, and keep no state from "
    "one call to the next."
)


class Attempt(NamedTuple):
    problem: int
    scale: float
    number: int
    in_tails: bool
    plain: bool
    dtype: Dtype
    most_calls: int


@dataclass(frozen=True)
class Measurement:
    """A move that could be read has either a closed `gap` or an `imbalance`."""

    calls: int = 0
    seconds: float = 0
    moved: bool = True
    raised: bool = False
    unscriptable: str | None = None
    gap: Gap | None = None
    imbalance: Imbalance | None = None


@np.errstate(all="ignore")
def measure(session: Session, attempt: Attempt) -> Measurement:
    """Whatever the sampler raises may be the script's doing, so it is never its error."""
    calls = session.sampler.transitions
    seconds = session.seconds
    try:
        found = _measure(session, attempt)
    except UnscriptableError as error:
        found = Measurement(unscriptable=str(error))
    except UnreadableError, ArithmeticError, ValueError:
        # The last two come from a path that has blown up, or from a singular derivative.
        found = Measurement()
    except SamplerError:
        found = Measurement(raised=True)
    calls = session.sampler.transitions - calls
    return replace(found, calls=calls, seconds=session.seconds - seconds)


def _measure(session: Session, attempt: Attempt) -> Measurement:
    rng = session.rng("balance", attempt.number)
    problem = session.problem(attempt.problem, attempt.scale)
    points = _starts(session.problem(attempt.problem, 1), attempt.in_tails, rng)
    error = whitening_of(problem).points(points, UNIT_ROUNDOFF[attempt.dtype]).error
    kernel = ScriptedKernel(
        session.sampler,
        problem,
        rng,
        rounding=float(error.max()) / problem.step_size,
        plain=attempt.plain,
        most_calls=attempt.most_calls,
    )
    calls = (kernel(start, Variates.drawn(rng)) for start in kernel.scaled(points))
    call = next((call for call in calls if not kernel.same(call.draw, call.start)), None)
    if call is None:
        return Measurement(moved=False)
    # A whole number may be a discrete entry of the state, which has no derivative.
    if not np.isfinite(kernel.potential(call.draw)) or (points == points.round()).any():
        raise UnreadableError
    comparison = Comparison(forward_move(kernel, call))
    gap = comparison.gap()
    if gap.is_closed:
        return Measurement(gap=gap)
    forth, back = comparison.counterparts()
    imbalance = Imbalance(
        problem.name,
        problem.step_size,
        gap,
        _side(kernel, forth),
        _side(kernel, back),
        is_retraced=bool(comparison.retracing()) or not comparison.has_inside,
        floats=_floats(comparison.forth.ways + comparison.back.ways),
    )
    _repeat(kernel, imbalance, [forth[0], back[0]])
    return Measurement(imbalance=imbalance)


def _starts(problem: Problem, in_tails: bool, rng: np.random.Generator) -> Floats:
    points = starts(problem, _TRIES, rng)
    further = points + _TAIL * (points - starts(problem, _TRIES, rng))
    is_usable = in_tails & np.isfinite(problem.potential(further))
    return np.where(is_usable[:, None], further, points)


def _repeat(kernel: ScriptedKernel, imbalance: Imbalance, ways: list[Way]) -> None:
    """An accept step that draws from another generator would go the other way now and then.

    To mimic the imbalance, it would do so at least as often as the lesser of these two chances.
    """
    calls = [course.call for way in ways for course in (way.arriving or way.courses)[:1]]
    chance = min(abs(imbalance.gap.relative), imbalance.needed)
    count = np.divide(_REPEAT_EVIDENCE, chance)
    if count > _MOST_REPEATS:
        # That would take too many, so the move counts only if the script has made a decision.
        if not any(call.num_uniforms for call in calls):
            raise UnreadableError
        count = 1
    for call in calls * int(count):
        if not np.array_equal(kernel.afresh(call.start, call.variates).draw, call.draw):
            raise UnscriptableError(HIDDEN_RANDOMNESS)


def _floats(ways: list[Way]) -> dict[str, bool]:
    """An outcome near certainty could hide gaps between the values that were tried."""
    floats: dict[str, bool] = {}
    for line, probability, is_float in (
        each for way in ways for course in way.courses for each in course.choices
    ):
        if is_float:
            floats[line] = floats.get(line, False) or _WIDE < probability < 1 - _WIDE
    return floats


def _side(kernel: ScriptedKernel, ways: list[Way]) -> Side:
    arriving = [way for way in ways if way.arriving]
    way = (arriving or ways)[0]
    course = max(way.arriving or way.courses, key=lambda course: course.probability)
    # A window or a tree may make the move with either sign of the momentum.
    alike = [each for each in arriving if np.isclose(each.log_weight, way.log_weight, atol=_ALIKE)]
    call = course.call
    variates: dict[str, Any] = {
        "normals": call.variates.normals[: call.num_normals].tolist(),
        "uniforms": call.variates.uniforms[: call.num_uniforms].tolist(),
    }
    return Side(
        kernel.position(call.start).tolist(),
        sum(each.probability for each in alike),
        course.choices,
        way.potential,
        way.noise_energy,
        way.log_jacobian,
        variates,
        has_one_weight=len(alike) == len(arriving),
    )
