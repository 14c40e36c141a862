"""The method of mcunit (Gandy and Scott, "Unit testing for MCMC and other Monte Carlo methods").

It gets the statistics q, q² and U, and for each fault whichever test, thinning t and sample size n
fails it soonest. That choice is made with hindsight, and its cost is not counted.

To save time, each test has one pool of chains. A run takes its samples from the pool without
replacement, so it is a true run, but the runs of different seeds overlap.
"""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from hmc_conformance import Problem
from hmc_conformance.catalogue import Entry
from hmc_conformance.problem_file import build_problem
from hmc_reference.arithmetic import Floats

CAP = 256_000  # transitions for one run
LONG, LONG_CAP = 40, 16_000  # records of over 40 transitions get a lower cap, to save time
SEEDS = 21
STAGES, FALSE_ALARM, GROWTH = 7, 1e-5, 4
RANKS = 10


class Result(NamedTuple):
    """The median cost of the best setting. If `caught` is false, the cost is more than this."""

    transitions: int
    caught: bool = False
    setting: str = ""


def gaussian(mass_kind: str, mild: bool = False, **target: Any) -> Problem:
    """A correlated 3-d Gaussian, on which a correct sampler mixes well and accepts about 75%."""
    mass = np.array([[3.0, 0.75, 1.3], [0.75, 0.33, 0.6], [1.3, 0.6, 2.0]])
    mass = (mass + np.eye(3)) / 2 if mild else mass
    mass = {"dense": mass, "diagonal": np.diag(np.diag(mass)), "identity": np.eye(3)}[mass_kind]
    axes = np.array([[2, -1, 2], [2, 2, -1], [-1, 2, 2]]) / 3
    whiten = np.diag([1, 0.92, 0.5]) @ axes @ np.linalg.cholesky(mass).T
    covariance = np.linalg.inv(whiten.T @ whiten)
    target |= {"mean": [1, -1, 0.5], "covariance": ((covariance + covariance.T) / 2).tolist()}
    description = {"step_size": 1.36, "num_steps": 3, "mass": mass.tolist()}
    return build_problem(description | {"target": {"name": "gaussian"} | target}, "3-d Gaussian")


def half_normal(wall: str) -> Problem:
    target = {"name": "half-gaussian", "mean": [1], "wall": wall}
    return build_problem({"target": target, "step_size": 1.2, "num_steps": 3}, f"{wall} wall")


def problems_for(entry: Entry) -> list[Problem]:
    if entry.needs == "wall":
        return [half_normal(wall) for wall in ("nan", "nan-gradient", "inf")]
    constant = 2000 if entry.needs == "large constant" else 0
    # A wrong mass can hide by freezing the chain, so the peer may also choose one nearer to I.
    choices = [False, True] if {"momentum-covariance", "drift-mass"} & {*entry.causes} else [False]
    kind = getattr(entry.adapter, "mass", "dense")
    return [gaussian(kind, mild, constant=constant) for mild in choices]


class Test:
    """A pool of records for each t. A record is what one exact start adds to the test."""

    name: str
    thinnings: tuple[int, ...]
    moves: int  # of t transitions each, in one record

    def __init__(self, entry: Entry, problem: Problem, rng: np.random.Generator) -> None:
        self.adapter: Any = entry.adapter()
        self.target: Any = problem.target
        self.problem, self.rng, self.batched = problem, rng, entry.needs == "batch"
        self.pools = {t: np.empty((0, 2 * problem.dimension + 1)) for t in self.thinnings}

    def records(self, starts: Floats, thinnings: list[int]) -> Iterator[Floats]:
        """The records for each t, from chains that are long enough for the largest."""
        raise NotImplementedError

    def smallest_p_value(self, records: Floats) -> float:
        raise NotImplementedError

    def grow(self, transitions: int) -> None:
        """Fill every pool with enough for a run of that cost. Long chains serve a small t too."""
        for longest in sorted(self.thinnings, reverse=True):
            cost = self.moves * longest
            wanted = min(transitions, LONG_CAP) if cost > LONG else transitions
            missing = wanted // cost - len(self.pools[longest])
            served = [t for t in self.thinnings if t <= longest]
            if missing > 0:
                starts = self.target.draw(missing, self.rng)
                for t, records in zip(served, self.records(starts, served), strict=True):
                    self.pools[t] = np.concatenate([self.pools[t], records])

    def chains(self, starts: Floats, length: int) -> Floats:
        problem = self.problem.handout
        if not length or not len(starts):
            return np.empty((len(starts), length, problem.dimension))
        if self.batched:
            return np.array(self.adapter.sample_batch(problem, starts.copy(), length, self.rng))
        return np.array([self.adapter.sample(problem, q, length, self.rng) for q in starts.copy()])

    def statistics(self, q: Floats) -> Floats:
        """q is centred, or q² would only repeat it. NaN is extreme, and is not dropped."""
        offset = q - self.target_mean
        values = np.concatenate([offset, offset**2, self.problem.potential(q)[..., None]], axis=-1)
        return np.asarray(np.nan_to_num(values, nan=1e300, posinf=1e300, neginf=-1e300))

    @property
    def target_mean(self) -> Floats:
        assert self.problem.description is not None
        return np.array(self.problem.description["target"]["mean"])

    def run(self, t: int, n: int, limit: float) -> float:
        """The transitions that the sequential wrapper spends to fail; inf if it does not."""
        pool, cost = self.pools[t], self.moves * t
        order = self.rng.choice(len(pool), min(len(pool), n * GROWTH * STAGES), replace=False)
        beta, used = FALSE_ALARM / STAGES, 0
        gamma = beta ** (1 / STAGES)
        for size in [n] + [GROWTH * n] * (STAGES - 1):
            if used + size > min(len(pool), limit / cost):
                break
            q = pool.shape[1] * self.smallest_p_value(pool[order[used : used + size]])
            used += size
            if q <= beta:
                return used * cost
            if q > gamma + beta:
                break
            beta /= gamma
        return math.inf

    def median_cost(self, t: int, n: int, limit: float) -> float:
        costs: list[float] = []
        while len(costs) < SEEDS and costs.count(math.inf) <= SEEDS // 2:
            costs.append(self.run(t, n, limit))
        return sorted(costs)[SEEDS // 2] if len(costs) == SEEDS else math.inf


class TwoSample(Test):
    """Kolmogorov-Smirnov, between exact draws advanced by t transitions and fresh exact draws."""

    name, thinnings, moves = "two-sample", (1, 2, 4, 8, 16), 1

    def records(self, starts: Floats, thinnings: list[int]) -> Iterator[Floats]:
        chains = self.chains(starts, max(thinnings))
        return (self.statistics(chains[:, t - 1]) for t in thinnings)

    def smallest_p_value(self, records: Floats) -> float:
        fresh = self.statistics(self.target.draw(len(records), self.rng))
        return smirnov_p_value(records.T, fresh.T)


def smirnov_p_value(ones: Floats, others: Floats) -> float:
    """The smallest exact p-value over the rows. SciPy gives the same, but more slowly."""
    n, gap = ones.shape[1], 1
    for one, other in zip(np.sort(ones), np.sort(others), strict=True):
        lead = np.searchsorted(other, one) - np.arange(n)
        gap = max(gap, lead.max(), 1 - lead.min())
    # Gnedenko and Korolyuk: 2 Σ (-1)^(j+1) C(2n, n - j·gap) / C(2n, n)
    shifts, log_gamma = np.arange(gap, n + 1, gap), special.gammaln
    terms = np.exp(2 * log_gamma(n + 1) - log_gamma(n + 1 - shifts) - log_gamma(n + 1 + shifts))
    return float(2 * (terms[::2].sum() - terms[1::2].sum()))


class Rank(Test):
    """Chi-square, on the rank of an exact draw placed at random in a chain of ten."""

    name, thinnings, moves = "rank", (1, 2, 4, 8, 16), RANKS - 1

    def records(self, starts: Floats, thinnings: list[int]) -> Iterator[Floats]:
        places = self.rng.integers(RANKS, size=len(starts))
        others = np.empty((len(thinnings), len(starts), self.moves, starts.shape[1]))
        for place in range(RANKS):
            chosen, sides = places == place, (place, self.moves - place)
            chains = [self.chains(starts[chosen], moves * max(thinnings)) for moves in sides]
            for states, t in zip(others, thinnings, strict=True):
                states[chosen, :place] = chains[0][:, t - 1 :: t][:, : sides[0]]
                states[chosen, place:] = chains[1][:, t - 1 :: t][:, : sides[1]]
        for states in others:
            excess = self.statistics(states) - self.statistics(starts)[:, None]
            below, tied = (excess < -1e-8).sum(axis=1), (abs(excess) <= 1e-8).sum(axis=1)
            yield below + self.rng.integers(tied + 1)

    def smallest_p_value(self, records: Floats) -> float:
        counts = np.array([np.bincount(ranks, minlength=RANKS) for ranks in records.T.astype(int)])
        expected = len(records) / RANKS
        return float(special.chdtrc(RANKS - 1, ((counts - expected) ** 2).sum(1).max() / expected))


def best_setting(tests: list[Test], limit: int) -> Result:
    best = Result(limit)
    for test, t in [(each, t) for each in tests for t in each.thinnings]:
        for n in (round(5 * 2 ** (i / 2)) for i in count()):
            if n * t * test.moves > best.transitions:
                break
            if (cost := test.median_cost(t, n, best.transitions)) <= best.transitions:
                best = Result(int(cost), True, f"{test.name}, t={t}, n={n}")
    return best


def transitions_to_fail(entry: Entry, cap: int = CAP, seed: int = 0) -> Result:
    """The pools grow until they hold two runs of the best setting, or one run at the cap."""
    rng = np.random.default_rng(seed)
    tests: list[Test] = [
        test(entry, problem, rng) for problem in problems_for(entry) for test in (Rank, TwoSample)
    ]
    size = min(cap, 4000)
    with np.errstate(all="ignore"):
        while True:
            for test in tests:
                test.grow(size)
            best = best_setting(tests, size if size == cap else size // 2)
            if best.caught or size == cap:
                return best
            size = min(cap, 2 * size)
