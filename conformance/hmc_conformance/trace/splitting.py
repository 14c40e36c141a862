"""A splitting as a trace shows it: the points are where the gradient was taken, one for each stage.

Where M = I, successive moves obey d[k+1] = r d[k] - s ε² g[k], with r = a[k+1]/a[k] and
s = a[k+1] b[k], for the drifts a between points and the kicks b at them.
"""

from typing import NamedTuple

import numpy as np

from hmc_conformance.numerics import Integers
from hmc_reference.arithmetic import Floats

_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


class Part(NamedTuple):
    kick: float
    drift: float


class TracedSplitting(NamedTuple):
    """The coefficients of ε alternate, from a kick to a kick or from a drift to a drift.

    Those that were read from a trace are each within `error`.
    """

    coefficients: tuple[float, ...]
    drift_first: bool = False
    error: float = 0

    @property
    def stages(self) -> int:
        return len(self.coefficients) // 2

    @property
    def opening(self) -> Part:
        """From the state to the first point."""
        return Part(0, self.coefficients[0]) if self.drift_first else Part(*self.coefficients[:2])

    @property
    def closing(self) -> Part:
        """From a step's last point to its end, where a last drift leaves no point in the trace."""
        return Part(*self.coefficients[-2:]) if self.drift_first else Part(self.coefficients[-1], 0)

    def drift_into(self, point: Integers) -> Floats:
        """Points are counted from 1."""
        drifts = self._cycle[::2]
        return np.where(point == 1, self.opening.drift, drifts[(point - 1) % self.stages])

    def recurrence(self) -> tuple[Floats, Floats]:
        """r and s, by the points so far. After `stages` + 1 they repeat, from those for 2.

        With none so far, the path sets out backwards: d[k] is then from its first point forwards
        to the state.
        """
        points = np.arange(1, self.stages + 2)
        here = self.drift_into(points)
        onward = self.drift_into(points + 1)
        kicks = self._cycle[1::2][(points - 1) % self.stages]
        back = 2 * self.opening.kick * self.opening.drift
        return np.append(1, onward / here), np.append(back, onward * kicks)

    @property
    def _cycle(self) -> Floats:
        """Drift, kick, ..., where the end of one step has merged with the start of the next."""
        first, *inner, last = self.coefficients
        return np.array([first + last, *inner] if self.drift_first else [*inner, last + first])

    @property
    def asymmetry(self) -> float:
        return float(np.abs(np.subtract(self.coefficients, self.coefficients[::-1])).max())

    @property
    def is_palindrome(self) -> bool:
        return self.asymmetry <= 2 * self.error

    @property
    def description(self) -> str:
        if self.stages == 1 and self.is_palindrome:
            return "the drift-kick-drift leapfrog" if self.drift_first else "the leapfrog"
        stages = _WORDS[self.stages - 1] if self.stages <= len(_WORDS) else self.stages
        names = ("a", "b") if self.drift_first else ("b", "a")
        free = self.coefficients[: self.stages - 1] if self.is_palindrome else self.coefficients
        numbers = [
            f"{names[k % 2]}{k // 2 + 1 if len(free) > 2 else ''} = {coefficient:.4f}"
            for k, coefficient in enumerate(free)
        ]
        order = " that starts with a drift," if self.drift_first else ""
        return f"a {stages}-stage splitting{order} with {', '.join(numbers)}"


LEAPFROG = TracedSplitting((1 / 2, 1, 1 / 2))
