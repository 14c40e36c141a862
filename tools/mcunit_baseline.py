"""The method of mcunit (Gandy and Scott, "Unit testing for MCMC and other Monte Carlo methods").

It gets the statistics q and q² of three coordinates, and U. For each fault it gets whichever
problem, test, thinning t and sample size n fails it soonest. That choice is made with hindsight,
and its cost is not counted. The rank test is only for a kernel that is meant to be reversible.

To save time, each setting has one pool of chains. A run takes its samples from the pool without
replacement, so it is a true run, but the runs of different seeds overlap. A pool stops growing
when a hopeful estimate from it says that the setting cannot win.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from mcunit_problems import Tuned, problems_for
from scipy import special

from hmc_conformance import Problem
from hmc_conformance.catalogue import Entry
from hmc_reference.arithmetic import Floats

CAP = 256_000  # transitions for one run
SEEDS = 21
STAGES, FALSE_ALARM, GROWTH = 7, 1e-5, 4
RANKS = 10
COORDINATES = 3
FEWEST = 24  # records, before a setting is judged
CHUNK = 10_000  # chains at a time, to bound the memory


class Result(NamedTuple):
    """The median cost of the best setting. If `caught` is false, the cost is more than this."""

    transitions: int
    caught: bool = False
    setting: str = ""


def statistics(problem: Problem, q: Floats) -> Floats:
    """q is centred, or q² would only repeat it. NaN is extreme, and is not dropped."""
    assert problem.description is not None
    offset = (q - problem.description["target"].get("mean", 0))[..., :COORDINATES]
    values = np.concatenate([offset, offset**2, problem.potential(q)[..., None]], axis=-1)
    return np.asarray(np.nan_to_num(values, nan=1e300, posinf=1e300, neginf=-1e300))


@cache
def exact_statistics(problem: Problem, chunks: int) -> Floats:
    """Those of that many chunks of exact draws, which all faults share."""
    target: Any = problem.target
    rng = np.random.default_rng([1, chunks])
    return np.concatenate([statistics(problem, target.draw(CHUNK, rng)) for _ in range(chunks)])


class Test:
    """A pool of records for each t. A record is what one exact start adds to the test."""

    name: str
    thinnings: tuple[int, ...]  # longest first, since long chains serve a small t too
    moves: int  # of t transitions each, in one record

    def __init__(self, entry: Entry, tuned: Tuned, rng: np.random.Generator) -> None:
        self.adapter: Any = entry.adapter()
        self.target: Any = tuned.problem.target
        self.problem, self.handout = tuned.problem, tuned.handout
        self.rng, self.batched = rng, entry.needs == "batch"
        width = 2 * min(COORDINATES, self.problem.dimension) + 1
        self.pools = {t: np.empty((0, width)) for t in self.thinnings}
        self.hopes: dict[tuple[int, int], float] = {}

    def records(self, starts: Floats, thinnings: list[int]) -> Iterator[Floats]:
        """The records for each t, from chains that are long enough for the largest."""
        raise NotImplementedError

    def smallest_p_value(self, records: Floats) -> float:
        raise NotImplementedError

    def share_of_proof(self, records: Floats) -> float:
        """How much of what a failure takes they would give, if their noise were signal too."""
        raise NotImplementedError

    def hope(self, t: int) -> float:
        """The transitions that this t needs, by an estimate that errs low."""
        if (size := len(self.pools[t])) < FEWEST:
            return 0
        if (t, size) not in self.hopes:
            self.hopes[t, size] = size * self.moves * t / self.share_of_proof(self.pools[t])
        return self.hopes[t, size]

    def grow(self, t: int, size: int) -> None:
        served = [each for each in self.thinnings if each <= t]
        while (missing := size - len(self.pools[t])) > 0:
            starts = self.target.draw(min(missing, CHUNK), self.rng)
            for each, records in zip(served, self.records(starts, served), strict=True):
                self.pools[each] = np.concatenate([self.pools[each], records])

    def contends(self, t: int, limit: int, transitions: int) -> bool:
        """Fill the pool with that many transitions, unless it shows that `limit` is too few."""
        size = transitions // (self.moves * t)
        while self.hope(t) <= limit and len(self.pools[t]) < size:
            self.grow(t, min(size, max(FEWEST, 3 * len(self.pools[t]) // 2)))
        return self.hope(t) <= limit

    def chains(self, starts: Floats, length: int) -> Floats:
        if not length or not len(starts):
            return np.empty((len(starts), length, self.problem.dimension))
        adapter, problem = self.adapter, self.handout
        if self.batched:
            return np.array(adapter.sample_batch(problem, starts.copy(), length, self.rng))
        return np.array([adapter.sample(problem, q, length, self.rng) for q in starts.copy()])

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

    name, thinnings, moves = "two-sample", (16, 4, 2, 1), 1

    def records(self, starts: Floats, thinnings: list[int]) -> Iterator[Floats]:
        chains = self.chains(starts, max(thinnings))
        return (statistics(self.problem, chains[:, t - 1]) for t in thinnings)

    def exact(self, at_least: int) -> Floats:
        return exact_statistics(self.problem, 2 ** max(0, math.ceil(math.log2(at_least / CHUNK))))

    def smallest_p_value(self, records: Floats) -> float:
        fresh = self.rng.choice(self.exact(2 * len(records)), len(records), replace=False)
        return smirnov_p_value(records.T, fresh.T)

    def share_of_proof(self, records: Floats) -> float:
        """A failure takes nD² of about 16, of which the noise of two samples gives a quarter."""
        n, exact = len(records), self.exact(2 * len(records))
        pairs = zip(np.sort(exact.T), np.sort(records.T), strict=True)
        levels = np.array([np.searchsorted(*pair) for pair in pairs]) / len(exact)
        distance = abs(levels - (np.arange(n) + 1 / 2) / n).max() + 1 / (2 * n)
        return float(n * distance**2 / 12)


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

    name, thinnings, moves = "rank", (4, 2, 1), RANKS - 1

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
            excess = statistics(self.problem, states) - statistics(self.problem, starts)[:, None]
            below, tied = (excess < -1e-8).sum(axis=1), (abs(excess) <= 1e-8).sum(axis=1)
            yield below + self.rng.integers(tied + 1)

    def chi_square(self, records: Floats) -> float:
        counts = np.array([np.bincount(ranks, minlength=RANKS) for ranks in records.T.astype(int)])
        expected = len(records) / RANKS
        return float(((counts - expected) ** 2).sum(1).max() / expected)

    def smallest_p_value(self, records: Floats) -> float:
        return float(special.chdtrc(RANKS - 1, self.chi_square(records)))

    def share_of_proof(self, records: Floats) -> float:
        """A failure takes χ² of about 48. Noise gives 9, of which a third is counted as signal."""
        return max(self.chi_square(records) - 6, 3) / (48 - 9)


def tests_for(entry: Entry, rng: np.random.Generator) -> list[Test]:
    kinds = [TwoSample] if entry.family == "invariant" else [TwoSample, Rank]
    return [kind(entry, tuned, rng) for tuned in problems_for(entry) for kind in kinds]


def best_setting(tests: list[Test], limit: int, cap: int) -> Result:
    """Among those that may cost `limit` or less. A pool holds 1.5 times that, up to the cap."""
    best = Result(limit)
    for test, t in [(each, t) for each in tests for t in each.thinnings]:
        if not test.contends(t, best.transitions, min(3 * limit // 2, cap)):
            continue
        for n in (round(5 * 2 ** (i / 3)) for i in count()):
            if n * t * test.moves > best.transitions:
                break
            if (cost := test.median_cost(t, n, best.transitions)) <= best.transitions:
                setting = f"{test.problem.name}, ε={test.handout.step_size:.2g}, {test.name}"
                best = Result(int(cost), True, f"{setting}, t={t}, n={n}")
    return best


def attempts(entry: Entry, cap: int = CAP, seed: int = 0) -> Iterator[Result]:
    """Ever larger lower bounds on the cost, and then the cost, unless the cap comes first."""
    tests, limit = tests_for(entry, np.random.default_rng(seed)), min(250, cap)
    while True:
        with np.errstate(all="ignore"):
            best = best_setting(tests, limit, cap)
        yield best
        if best.caught or limit == cap:
            return
        limit = min(cap, 2 * limit)


def transitions_to_fail(entry: Entry, cap: int = CAP, seed: int = 0) -> Result:
    return list(attempts(entry, cap, seed))[-1]
