"""Φ, ΔH and α with guaranteed digits: the one leapfrog on balls, at a precision that rises.

Two precisions that agree are no certificate, and a tight ball is one. Radii grow by a steady
factor at each step, so an attempt that fails shows how much precision the whole path needs.
"""

import math
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import mpmath
import numpy as np
from flint import arb, ctx

from hmc_reference import kernel, leapfrog
from hmc_reference.arithmetic import PRECISION_LOCK, Scalar, Vector
from hmc_reference.balls import Balls, NotFiniteError, TooMuchWorkError, UndecidedError
from hmc_reference.leapfrog import System
from hmc_reference.targets import Functions

if TYPE_CHECKING:
    from hmc_reference.hmc import HMC

# At most this many digits are certified.
MAX_DIGITS = 10_000
# A problem may have at most this many dimensions.
MAX_DIMENSION = 1000
# A path may have at most this many steps.
MAX_STEPS = 100_000
# The working precision rises to at most this many bits.
MAX_BITS = 2**17
# An attempt may cost as much as this many products of 256-bit numbers.
MAX_WORK = 2e9
# An exact zero has no digits, so a value that is proved to be below 10^-(digits + this) is 0.
ZERO_MARGIN = 1000

# The first attempt has this many guard bits, beyond those asked for.
_FIRST_GUARD = 64
# This many guard bits are enough to follow a diverging path to the end of float64's range.
_PILOT_GUARD = 4096
# The radii are looked at once in this many steps.
_BLOCK_LENGTH = 16
# If |(q, p)|² is above this, then some coordinate is beyond float64's range.
_DIVERGED = arb(10**620)


class NotCertifiedError(ArithmeticError):
    """No precision within the limits makes the balls tight. The message says what was tried."""


class Trajectory(NamedTuple):
    """Each number is an mpf whose relative error is below 10^-digits. `bits` is what that took.

    A path that leaves float64's range has "diverged", and one that meets a gradient that is not
    finite is "undefined". Both stop after `steps`, have no end point, and count as rejected.
    """

    status: Literal["certified", "diverged", "undefined"]
    position: list[Scalar] | None
    momentum: list[Scalar] | None
    energy_error: Scalar
    accept_probability: Scalar
    digits: int
    steps: int
    bits: int

    def decimals(self) -> dict[str, Any]:
        """The four results as text, each within one unit of its last digit."""

        def text(x: Scalar) -> str:
            if not x or not mpmath.isfinite(x):
                return f"{float(x):g}"
            return (
                str(mpmath.nstr(x, self.digits, strip_zeros=False)).replace(".e", "e").rstrip(".")
            )

        return {
            "position": self.position and [text(x) for x in self.position],
            "momentum": self.momentum and [text(x) for x in self.momentum],
            "energy_error": text(self.energy_error),
            "accept_probability": text(self.accept_probability),
        }


def certify(hmc: HMC, q: Any, p: Any, digits: int) -> Trajectory:
    _check_limits(hmc, digits)
    start = [_entries(hmc, q, "position"), _entries(hmc, p, "momentum")]
    attempt = _Attempt(hmc, digits, _FIRST_GUARD)
    tried = ""
    while attempt.bits <= MAX_BITS:
        try:
            with PRECISION_LOCK, ctx.workprec(attempt.bits):
                return attempt.run(*start)
        except UndecidedError:
            tried = f"at {attempt.bits} bits the balls were too wide by step {attempt.steps}, and "
            attempt = _Attempt(hmc, digits, attempt.next_guard())
        except TooMuchWorkError:
            break
    raise NotCertifiedError(
        f"cannot certify {digits} digits: {tried}{attempt.bits} bits is over the limit for this "
        "problem. Ask for fewer steps or digits, or move a path that touches a wall or a pole"
    )


def _check_limits(hmc: HMC, digits: int) -> None:
    if isinstance(hmc.target, Functions):
        raise ValueError(
            "a target of Python functions cannot be certified, since they may round unseen: "
            "give it as a sympy Expression"
        )
    if hmc.involution != kernel.TRAJECTORY:
        raise ValueError("an involution of your own cannot be certified, since it may round unseen")
    for name, value, limit in [
        ("number of digits", digits, MAX_DIGITS),
        ("dimension", hmc.target.dimension, MAX_DIMENSION),
        ("number of steps", hmc.num_steps, MAX_STEPS),
    ]:
        if value > limit:
            raise ValueError(f"the {name} is {value}, and the limit for certifying is {limit}")


def _entries(hmc: HMC, values: Any, name: str) -> list[Any]:
    entries = np.array(values, dtype=object)
    dimension = hmc.target.dimension
    if entries.shape != (dimension,):
        raise ValueError(f"the {name} has shape {entries.shape}, but the dimension is {dimension}")
    return list(entries)


@lru_cache(maxsize=4)
def _prepared(hmc: HMC, bits: int) -> tuple[Balls, System]:
    """Matrices are inverted once for each precision, and not once for each trajectory."""
    balls = Balls(bits, MAX_WORK)
    system = hmc.system_in(balls)
    stages = hmc.num_steps * len(hmc.splitting.drifts)
    balls.spend(stages * (balls.products + 10 * hmc.target.dimension + 10))
    return balls, system


class _Attempt:
    """One run at one precision. It raises UndecidedError as soon as it cannot succeed."""

    def __init__(self, hmc: HMC, digits: int, guard: int) -> None:
        self.hmc = hmc
        self.digits = digits
        self.guard = guard
        self.needed = math.ceil((digits + 3) * math.log2(10))
        # The bits are rounded up to whole words, which cost no more.
        self.bits = 64 * math.ceil((self.needed + guard) / 64)
        self.steps = 0
        self.guard_spent = False

    def run(self, position: list[Any], momentum: list[Any]) -> Trajectory:
        balls, system = _prepared(self.hmc, self.bits)
        q = balls.vector(position)
        p = balls.vector(momentum)
        try:
            start = leapfrog.energy(system, q, p)
        except NotFiniteError:
            raise ValueError("the energy at the start is not finite") from None
        try:
            end = self._follow(system, q, p)
        except NotFiniteError:
            return self._stopped("undefined", self.steps + 1, mpmath.nan)
        if end is None:
            return self._stopped("diverged", self.steps, mpmath.inf)
        new_q, new_p = ([self._rounded(ball) for ball in vector.entries()] for vector in end)
        error, alpha = self._decision(system, start, end)
        return Trajectory(
            "certified", new_q, new_p, error, alpha, self.digits, self.steps, self.bits
        )

    def _follow(self, system: System, q: Vector, p: Vector) -> tuple[Vector, Vector] | None:
        """Φ(q, p), or None if the path diverges. Only the end of each block is looked at."""
        path = leapfrog.steps(system, q, p)
        dot = system.arithmetic.dot
        while self.steps < system.num_steps:
            block = []
            first = self.steps + 1
            for point in islice(path, _BLOCK_LENGTH):
                block.append(point)
                self.steps += 1
            size = _size(dot, *point)
            if size < _DIVERGED and size.rel_accuracy_bits() >= self.needed:
                continue
            for step, point in enumerate(block, first):
                if _size(dot, *point) > _DIVERGED:
                    self.steps = step
                    return None
            self.guard_spent = size.is_finite()
            raise UndecidedError
        return point

    def _decision(self, system: System, start: Scalar, end: Any) -> tuple[Scalar, Scalar]:
        try:
            error = leapfrog.energy(system, *leapfrog.flip(*end)) - start
        except NotFiniteError as wall:
            return mpmath.mpf(wall.value), mpmath.mpf(0)
        alpha = kernel.accept_probability(error, system.arithmetic, self.hmc.rule)
        return self._rounded(error), self._rounded(alpha)

    def _rounded(self, ball: Scalar) -> Scalar:
        if abs(ball) < _floor(self.digits):
            return mpmath.mpf(0)
        if ball.rel_accuracy_bits() < self.needed:
            raise UndecidedError
        # This is the ball's midpoint, whatever the caller's precision.
        return mpmath.mp.make_mpf(ball._mpf_)

    def _stopped(self, status: Any, steps: int, error: Scalar) -> Trajectory:
        return Trajectory(status, None, None, error, mpmath.mpf(0), self.digits, steps, self.bits)

    def next_guard(self) -> int:
        growth = 1.25 * self.hmc.num_steps / self.steps if self.guard_spent else 0
        guard = math.ceil((self.bits - self.needed) * max(2, growth))
        return min(guard, _PILOT_GUARD) if self.guard < _PILOT_GUARD else guard


def _size(dot: Any, q: Vector, p: Vector) -> Scalar:
    """One ball that shows both how far the path has gone and how accurate it still is."""
    return dot(q, q) + dot(p, p) + 1


@lru_cache
def _floor(digits: int) -> Scalar:
    return (1 / arb(10 ** (digits + ZERO_MARGIN))).lower()
