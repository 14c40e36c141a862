"""The reference's kernel with each part open to change, and a hypothesis as one such change."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.causes import named
from hmc_conformance.problems.problem import Problem
from hmc_conformance.schema import Cause
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import AcceptRule, metropolis
from hmc_reference.leapfrog import drift, kick
from hmc_reference.nuts import in_proportion

Terms = Mapping[str, Floats]
_ONE, _NEAR_ONE = 1e-13, 1e-3  # between these, a factor is shown as a difference from 1


@dataclass(frozen=True)
class Kernel:
    """The defaults are the reference. A number is a factor, and may be an array of them."""

    # The path
    step_size: Callable[[Problem], float] = lambda problem: problem.step_size
    inverse_mass: Callable[[Problem], Floats] = lambda problem: problem.inverse_mass
    drift_first: bool = False
    num_steps: Any = None
    drifts: Any = 1
    kicks: Any = 1
    # On half-kicks: the two of each step, the two at the ends of the path, and all the others
    opening: Any = 1
    closing: Any = 1
    first: Any = 1
    last: Any = 1
    interior: Any = 1
    # On the momentum: before, within and after each step, and at the end of the path
    before: Any = 1
    within: Any = 1
    after: Any = 1
    final: Any = 1
    # The whitened momentum: its mean, as weights on `momenta.memory`, and its covariance
    leaning: Mapping[str, float] | None = None
    covariance: Callable[[Problem], Floats] = lambda problem: problem.mass
    scale: float = 1
    # The accept step, on `decisions.terms`
    rule: AcceptRule = metropolis
    energy_error: Callable[[Terms], Floats] = lambda terms: terms["U"] + terms["K"]
    # The states that become draws: a key of `paths.recordings`
    recording: str = "every state"
    # A tree's growth: what is done to each U-turn test, which is a `stops.Test`
    test: Callable[[Any], Any] = lambda test: test
    stops_at: Callable[[Floats, Floats], Any] = np.minimum  # of the inner and the outer end
    # A tree's draw: weights from ΔH and the step, and chances from the weights of two halves
    weight: Callable[[Floats, Any], Floats] = lambda energy_error, step: np.exp(-energy_error)
    jump: Callable[[Floats, Floats], Floats] | None = None  # None is either valid rule
    subtree_jump: Callable[[Floats, Floats], Floats] = in_proportion
    total: Callable[[Floats, Floats], Floats] = np.add
    subtree_total: Callable[[Floats, Floats], Floats] = np.add

    def opened(self, p: Floats, impulse: Floats, share: Any) -> Floats:
        """The momentum after a step's first half-kick. `impulse` is ε∇U."""
        half = self.kicks * self.opening * share / 2
        return np.asarray(kick(p * self.before, impulse, half) * self.within)

    def closed(self, p: Floats, impulse: Floats, share: Any) -> Floats:
        return np.asarray(kick(p, impulse, self.kicks * self.closing * share / 2) * self.after)

    def integrate(self, problem: Problem, q: Floats, p: Floats) -> Floats:
        """Φ(q, p), as one array."""
        size, inverse_mass = self.step_size(problem), self.inverse_mass(problem)
        count = np.rint(problem.num_steps if self.num_steps is None else self.num_steps)
        end: Any = np.nan
        for k in range(1, int(np.max(count)) + 1):
            opening = self.first if k == 1 else self.interior
            closing = np.where(k == count, self.last, self.interior)
            if self.drift_first:
                q = drift(q, p @ inverse_mass, self.drifts * size / 2)
                impulse = size * problem.gradient(q)
                p = self.closed(self.opened(p, impulse, opening), impulse, closing)
                q = drift(q, p @ inverse_mass, self.drifts * size / 2)
            else:
                p = self.opened(p, size * problem.gradient(q), opening)
                q = drift(q, p @ inverse_mass, self.drifts * size)
                p = self.closed(p, size * problem.gradient(q), closing)
            here = np.concatenate(np.broadcast_arrays(q, p * self.final), axis=-1)
            end = np.where(k == count, here, end)
        return np.asarray(end)

    def chance(self, terms: Terms) -> Floats:
        """α. A last half-kick of the wrong size changes only K, so it shows here."""
        lost = 1 - self.last
        kinetic = lost * terms["last kick"] + lost**2 * terms["last kick²"]
        return np.asarray(self.rule(self.energy_error(terms) + kinetic, FLOAT64))


class Hypothesis(NamedTuple):
    """A cause, what to say of it, and the fields of `Kernel` that it changes.

    If `changes` is a function, its argument is fitted from the values in `grid`, and `text` has a
    place for it. If it `varies`, each path has its own. A `valid` change keeps π.
    """

    cause: str
    text: str
    changes: Mapping[str, Any] | Callable[[Any], Mapping[str, Any]]
    grid: tuple[float, ...] = (-1, 0, 0.1, 0.5, 1, 2, 4)
    valid: bool = False
    varies: bool = False

    @property
    def is_fitted(self) -> bool:
        return callable(self.changes)

    def _changes(self, value: Any) -> Mapping[str, Any]:
        return self.changes(value) if callable(self.changes) else self.changes

    def shows_in(self, fields: Collection[str]) -> bool:
        return any(field in fields for field in self._changes(1))

    def kernel(self, base: Kernel, value: Any = 1) -> Kernel:
        return replace(base, **self._changes(value))

    def named(self, value: str = "") -> Cause:
        return named(self.cause, self.text.format(value), valid=self.valid)


def factor_text(factor: float) -> str:
    if _ONE < abs(factor - 1) < _NEAR_ONE:
        return f"1 {'+' if factor > 1 else '-'} {abs(factor - 1):.2g}"
    return f"{round(factor, 5) + 0:.4g}"
