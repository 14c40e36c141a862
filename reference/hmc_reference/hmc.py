"""The reference kernels, `HMC` and `NUTS`, each for one target, step size and mass."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hmc_reference import kernel, nuts, uturn
from hmc_reference.arithmetic import Scalar, Vector, exact
from hmc_reference.dynamics import Dynamics, count
from hmc_reference.kernel import AcceptRule, Involution, Transition
from hmc_reference.splitting import LEAPFROG
from hmc_reference.targets import Target

if TYPE_CHECKING:
    from hmc_reference.certified import Trajectory


# The depth limit of a tree may be at most this.
MAX_DEPTH = 15
# Trees are listed only up to this depth. A slice at depth D has 2^D trees, each with 2^D levels and
# 2^D points.
MAX_ENUMERATED_DEPTH = 7


def _named[Part](choice: str | Part, known: Mapping[str, Part], what: str) -> Part:
    if not isinstance(choice, str):
        return choice
    if choice not in known:
        raise ValueError(f"the {what} must be one of {', '.join(known)}, not {choice!r}")
    return known[choice]


class HMC(Dynamics):
    """Runs in mpmath at `digits` digits, or with `digits=None` on float64 batches (..., d).

    The defaults are plain HMC. `splitting`, `rule` and `involution` each replace one part of it.
    """

    def __init__(
        self,
        target: Target,
        step_size: Any,
        num_steps: int,
        mass: Any = None,
        digits: int | None = 50,
        *,
        splitting: Any = LEAPFROG,
        rule: str | AcceptRule = "metropolis",
        involution: Involution = kernel.TRAJECTORY,
    ) -> None:
        super().__init__(target, step_size, num_steps, mass, digits, splitting)
        self.rule = _named(rule, kernel.RULES, "accept rule")
        self.involution = involution

    def propose(self, q: Any, p: Any) -> tuple[Vector, Vector]:
        """F(q, p), which by default is R(Φ(q, p))."""
        with self._working(q, p) as point:
            return self.involution.map(self.system, *point)

    def energy_error(self, q: Any, p: Any) -> Scalar:
        """ΔH = H(F(q, p)) - H(q, p), less the involution's log Jacobian."""
        with self._working(q, p) as (q, p):
            return kernel.attempt(self.system, q, p, self.involution)[1]

    def accept_probability(self, q: Any, p: Any) -> Scalar:
        """α(q, p)."""
        with self._working():
            return kernel.accept_probability(self.energy_error(q, p), self.arithmetic, self.rule)

    def refresh(self, p: Any, normal: Any, persistence: Any) -> Vector:
        """`persistence` times p, topped up to N(0, M) from a draw from N(0, I)."""
        if not 0 <= exact(persistence) < 1:
            raise ValueError(f"the persistence must be at least 0 and below 1, not {persistence}")
        with self._working(p, normal) as (p, normal):
            kept = self.arithmetic.number(persistence)
            return kernel.refresh(p, self._root(normal), kept, self.arithmetic)

    def transition(self, q: Any, p: Any, uniform: Any) -> Transition:
        """One transition from q, given its momentum and its uniform draw."""
        with self._working(q, p) as (q, p):
            uniform = self._uniform(uniform)
            return kernel.transition(self.system, q, p, uniform, self.involution, self.rule)

    def move(self, q: Any, p: Any, uniform: Any) -> tuple[Vector, Vector]:
        """The position and the momentum after a transition, for a chain that keeps both."""
        with self._working(q, p) as (q, p):
            uniform = self._uniform(uniform)
            return kernel.move(self.system, q, p, uniform, self.involution, self.rule)

    def certify(self, q: Any, p: Any, digits: int | None = None) -> Trajectory:
        """Φ(q, p), ΔH and α with guaranteed digits, by default as many as this kernel runs at."""
        # This import is late, because nothing else needs python-flint.
        from hmc_reference.certified import certify

        digits = (self.digits or 17) if digits is None else count(digits, "number of digits")
        return certify(self, q, p, digits)

    def chain(
        self,
        start: Any,
        num_draws: int,
        rng: np.random.Generator,
        *,
        jitter: float = 0,
        lengths: Sequence[int] | None = None,
        persistence: Any = 0,
    ) -> Vector:
        """The `num_draws` states that follow `start`, along a new first axis.

        Each transition scales ε by a uniform draw from 1 ± `jitter`, and takes L from `lengths`.
        Both are drawn without looking at the state, so π stays stationary. Each momentum after the
        first is `persistence` times the last, plus noise.
        """
        if not 0 <= jitter < 1:
            raise ValueError(f"the jitter must be at least 0 and below 1, not {jitter}")
        lengths = [self.num_steps] if lengths is None else [count(n, "length") for n in lengths]
        if not lengths:
            raise ValueError("the list of lengths is empty")
        with self._working(start) as (q,):
            draws = np.empty((count(num_draws, "number of draws", 0), *q.shape), dtype=q.dtype)
            p = None
            for i in range(num_draws):
                normal = rng.standard_normal(q.shape)
                p = self.momentum(normal) if p is None else self.refresh(p, normal, persistence)
                q, p = self._random_move(q, p, rng, jitter, lengths)
                draws[i] = q
            return draws

    def _random_move(
        self, q: Vector, p: Vector, rng: np.random.Generator, jitter: float, lengths: Sequence[int]
    ) -> Any:
        """Each chain of a batch has its own u, ε and L."""
        chains = q.shape[:-1]
        uniform = self.arithmetic.array(rng.random(chains))
        step_size = rng.uniform(1 - jitter, 1 + jitter, (*chains, 1)) * self.system.step_size
        chosen = rng.choice(lengths, (*chains, 1))
        moved = np.array([q, p])
        for length in np.unique(chosen):
            system = replace(self.system, step_size=step_size, num_steps=length)
            point = kernel.move(system, q, p, uniform, self.involution, self.rule)
            moved = np.where(chosen == length, point, moved)
        return moved


class Outcome(NamedTuple):
    """A point of the orbit, by its number of steps from the start, and its chance to be drawn."""

    step: int
    position: Vector
    probability: Scalar


class NUTS(Dynamics):
    """Runs in mpmath at `digits` digits, or with `digits=None` in float64, on one point at a time.

    `rule` is a name in `uturn.RULES` or a function. `selection` is a name in `nuts.SELECTIONS`.
    """

    def __init__(
        self,
        target: Target,
        step_size: Any,
        mass: Any = None,
        digits: int | None = 50,
        *,
        max_depth: int = 10,
        rule: str | uturn.StopRule = "momentum-sum-crossed",
        selection: str | nuts.Selection = "multinomial-progressive",
        splitting: Any = LEAPFROG,
    ) -> None:
        super().__init__(target, step_size, 1, mass, digits, splitting)
        self.max_depth = count(max_depth, "depth limit")
        if max_depth > MAX_DEPTH:
            raise ValueError(f"the depth limit is {max_depth}, and may be at most {MAX_DEPTH}")
        self.rule = _named(rule, uturn.RULES, "stopping rule")
        self.selection = _named(selection, nuts.SELECTIONS, "selection")

    def distribution(self, q: Any, p: Any) -> list[Outcome]:
        """Every point that can follow q, given its momentum, in order of time."""
        with self._working(q, p) as point:
            orbit = self._orbit(*point)
            depth = min(self.max_depth, MAX_ENUMERATED_DEPTH + 1)
            if max(map(len, nuts.trees(orbit, depth))) - 1 > MAX_ENUMERATED_DEPTH:
                raise ValueError(
                    f"trees of more than {MAX_ENUMERATED_DEPTH} doublings are too many to list: "
                    "raise the step size, or lower max_depth"
                )
            return self._outcomes(orbit, nuts.distribution(orbit, self.selection, depth))

    def odds(self, q: Any, p: Any, directions: Sequence[int]) -> list[Outcome]:
        """The same, given too the direction of each doubling up to the depth limit, +1 or -1."""
        if len(directions) != self.max_depth or not {*directions} <= {1, -1}:
            raise ValueError(f"give {self.max_depth} directions, each +1 or -1")
        with self._working(q, p) as point:
            orbit = self._orbit(*point)
            tree = nuts.grow(orbit, map(int, directions))
            return self._outcomes(orbit, nuts.odds(orbit, tree, self.selection))

    def transition(self, q: Any, p: Any, directions: Sequence[int], uniform: Any) -> Outcome:
        """The first point of `odds` at which the running total passes the uniform draw."""
        with self._working():
            uniform = self._uniform(uniform)
            outcomes = self.odds(q, p, directions)
            totals = accumulate(outcome.probability for outcome in outcomes[:-1])
            return outcomes[sum(total <= uniform for total in totals)]

    def chain(self, start: Any, num_draws: int, rng: np.random.Generator) -> Vector:
        """The `num_draws` states that follow `start`, along a new first axis."""
        with self._working(start) as (q,):
            draws = np.empty((count(num_draws, "number of draws", 0), *q.shape), dtype=q.dtype)
            for i in range(num_draws):
                p = self.momentum(rng.standard_normal(q.shape))
                directions = rng.choice([1, -1], self.max_depth).tolist()
                draws[i] = q = self.transition(q, p, directions, rng.random()).position
            return draws

    def _orbit(self, q: Vector, p: Vector) -> nuts.LeapfrogOrbit:
        if q.ndim > 1 or p.ndim > 1:
            raise ValueError("NUTS takes one point at a time, and not a batch")
        return nuts.LeapfrogOrbit(self.system, q, p, self.rule)

    def _outcomes(self, orbit: nuts.LeapfrogOrbit, chances: nuts.ByPoint) -> list[Outcome]:
        if not all(map(self.arithmetic.isfinite, chances.values())):
            raise ValueError("a weight on this orbit is too large for float64: give `digits`")
        return [Outcome(i, orbit[i].q, chance) for i, chance in chances.items() if chance]
