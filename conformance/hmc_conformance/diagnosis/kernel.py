"""The reference's kernel with each part open to change, and a hypothesis as one such change."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from hmc_conformance.causes import CauseId, named
from hmc_conformance.problems.problem import Problem
from hmc_conformance.schema import Cause
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import AcceptRule, metropolis
from hmc_reference.leapfrog import drift, kick
from hmc_reference.nuts import in_proportion

Terms = Mapping[str, Floats]
OfTerms = Callable[[Terms], Any]
OfHalves = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class HypotheticalKernel:
    """The defaults are the reference. A number is a factor, and may be an array of them.

    A `noise`, a `covariance` or a `jump` of None is whichever suits the observations best.
    """

    # The path
    step_size: Callable[[Problem], float] = lambda problem: problem.step_size
    inverse_mass: Callable[[Problem], Floats] = lambda problem: problem.inverse_mass
    has_unlisted_mass: bool = False
    drift_first: bool = False
    num_steps: Any = None  # None stands for the problem's
    drifts: Any = 1
    kicks: Any = 1
    arithmetic: Literal["float64", "float32"] = "float64"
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
    # What becomes of a path that meets a point where U is not finite
    at_wall: Literal["rejected", "accepted", "other force", "skips NaN"] = "rejected"
    # What the step size and the length are chosen from
    step_follows: Literal["nothing", "state", "past"] = "nothing"
    length_follows: Literal["nothing", "state", "past"] = "nothing"
    # The whitened momentum is `leaning` + c `kept` + `fresh(c)` × noise. The first two are weights
    # on `momenta.memories`, and the persistence c is estimated on each problem.
    leaning: Mapping[str, float] = field(default_factory=dict)
    kept: Mapping[str, float] = field(default_factory=dict)
    fresh: Callable[[Floats], Floats] = lambda c: np.sqrt(1 - c**2)
    noise: Literal["normal", "clipped"] | None = "normal"
    covariance: Callable[[Problem], Floats] | None = lambda problem: problem.mass
    scale: float = 1
    has_stale_mass: bool = False
    # The drifts' total over the kicks'. A trace shows it as a factor on both K and the variance.
    drift_per_kick: float = 1
    # The accept step, on `decisions.terms`. In a path of one step, ΔK is the Hastings term.
    rule: AcceptRule = metropolis
    energy_error: OfTerms = lambda terms: terms["U"] + terms["K"]
    kinetic_change: OfTerms = lambda terms: terms["K"]
    hastings_term: OfTerms = lambda terms: terms["K"]
    refresh_energy: OfTerms = lambda terms: 0
    # The draws: the states that are recorded (see `recordings`), and how they are handed over
    recording: str = "every state"
    returns_start: bool = False
    is_transposed: bool = False
    storage: Literal["float64", "float32"] = "float64"
    # What the optional functions answer
    is_repeatable: bool = True
    flips_momentum: bool = False
    # A tree's growth. `test` alters the `stops.UTurnTests`, and `stops_at` joins their two ends.
    same_direction: float = 1 / 2
    test: Callable[[Any], Any] = lambda tests: tests
    stops_at: OfHalves = np.minimum
    # A tree's draw: weights from ΔH and the step, and chances from the weights of two halves
    weight: Callable[[Floats, Any], Floats] = lambda energy_error, step: np.exp(-energy_error)
    jump: OfHalves | None = None
    subtree_jump: OfHalves = in_proportion
    total: OfHalves = np.add
    subtree_total: OfHalves = np.add
    draws_from_turned: bool = False
    ends_at_limit: bool = False
    # A window: the odds of each number of steps behind the start, and the energy in a weight
    placement: Callable[[Any, Any], Any] = lambda behind, length: np.ones_like(behind)
    window_energy: OfTerms = lambda terms: terms["U"] + terms["K"]

    def opened(self, p: Floats, impulse: Floats, share: Any) -> Floats:
        """The momentum after a step's first half-kick. `impulse` is ε∇U."""
        half = self.kicks * self.opening * share / 2
        return np.asarray(kick(p * self.before, impulse, half) * self.within)

    def closed(self, p: Floats, impulse: Floats, share: Any) -> Floats:
        return np.asarray(kick(p, impulse, self.kicks * self.closing * share / 2) * self.after)

    def length(self, problem: Problem) -> Any:
        return problem.num_steps if self.num_steps is None else self.num_steps

    def integrate(self, problem: Problem, q: Floats, p: Floats) -> Floats:
        """Φ(q, p), as one array."""
        size = self.step_size(problem)
        inverse_mass = self.inverse_mass(problem)
        count = np.rint(self.length(problem))
        end: Any = np.nan
        for step in range(1, int(np.max(count)) + 1):
            opening = self.first if step == 1 else self.interior
            closing = np.where(step == count, self.last, self.interior)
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
            end = np.where(step == count, here, end)
        return np.asarray(end)

    def accept_probability(self, terms: Terms) -> Floats:
        """α. A last half-kick of the wrong size changes only K, so it shows here."""
        lost = 1 - self.last
        kinetic = self.kinetic_change({**terms, "K": self.hastings_term(terms)})
        kinetic = kinetic + lost * terms["last kick"] + lost**2 * terms["last kick²"]
        kinetic = kinetic / self.drift_per_kick + self.refresh_energy(terms)
        return np.asarray(self.rule(self.energy_error({**terms, "K": kinetic}), FLOAT64))


REFERENCE = HypotheticalKernel()


class Hypothesis(NamedTuple):
    """A cause, what to say of it, and the fields of `HypotheticalKernel` that it changes.

    If `changes` is a function, its argument is fitted from the values in `grid`, and `text` has a
    place for it. If it `varies`, each path has its own. A `valid` change keeps π.
    """

    cause: CauseId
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
        return any(name in fields for name in self._changes(1))

    def kernel(self, base: HypotheticalKernel = REFERENCE, value: Any = 1) -> HypotheticalKernel:
        return replace(base, **self._changes(value))

    def named(self, value: str = "", addition: str = "") -> Cause:
        return named(self.cause, f"{self.text.format(value)} {addition}".strip(), valid=self.valid)
