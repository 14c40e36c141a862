"""The work that runs beside the sampler. Each function is a task for `Host.map`."""

from typing import NamedTuple

import numpy as np

from hmc_conformance.bench import Bench, has_wall
from hmc_conformance.checks import pointwise as _registers_its_checks  # noqa: F401
from hmc_conformance.checks.registry import POINTWISE, Need, Passed, Refutation, Tally
from hmc_conformance.errors import SamplerRaisedError
from hmc_conformance.judging import Result, judge, strays
from hmc_conformance.observation import Observation, Tallies
from hmc_conformance.problem import Problem
from hmc_conformance.report import Finding
from hmc_conformance.settings import Dtype
from hmc_conformance.trace.frame import UNIT_ROUNDOFF
from hmc_conformance.trace.visits import Visits, visits
from hmc_reference.arithmetic import Floats
from hmc_reference.targets import ExactTarget

_PILOT_SHRINKS = (1, 2, 4, 8, 16, 32, 128, 512, 4096)
_PILOT_CHAINS, _PILOT_DRAWS, _PILOT_RETRIES = 4, 6, 12
PILOT_MOST = (len(_PILOT_SHRINKS) + _PILOT_RETRIES) * _PILOT_CHAINS * _PILOT_DRAWS
REPLAY_MOST = 2 * (6 + 30)


class Round(NamedTuple):
    """Chains on one problem, through `sample`, or as two calls of `sample_batch`."""

    problem: int
    batch: bool
    number: int
    chains: int
    draws: int
    shrink: float
    obligations: frozenset[str]
    audit: bool  # every trace so far could be read
    keep: bool  # the raw record is wanted, to find causes in
    past: Tallies
    shared: Tallies


class Record(NamedTuple):
    """All that a round showed."""

    problem: int
    shrink: float
    dtype: Dtype
    states: Floats
    visits: Visits | None

    def observed(self, bench: Bench, rng: np.random.Generator) -> Observation:
        problem = bench.problem(self.problem, self.shrink)
        return Observation(
            problem,
            bench.frame(problem),
            self.states,
            UNIT_ROUNDOFF[self.dtype],
            rng,
            visits=self.visits,
            trees=bench.settings.claim == "nuts",
        )


class Outcome(NamedTuple):
    transitions: int
    seconds: float = 0  # inside the sampler
    results: list[Result] = []  # noqa: RUF012 (never changed)
    record: Record | None = None
    dtype: Dtype | None = None
    readable: bool = False
    shrink: float = 1
    unsupported: str | None = None  # what the sampler raised at a wall


def play(bench: Bench, task: Round) -> Outcome:
    """Run a round, and judge it."""
    problem, started = bench.problem(task.problem, task.shrink), bench.sampler.seconds
    rng = bench.rng(problem.name, task.problem, task.batch, task.number)
    try:
        record = _run(bench, task, bench.starts(problem, task.chains, rng), rng)
    except SamplerRaisedError as error:
        if not has_wall(problem):
            raise
        return Outcome(task.chains * task.draws, unsupported=error.cause)
    seen = record.observed(bench, rng)
    seen.past, seen.shared = task.past, task.shared
    results = strays(seen)
    with np.errstate(all="ignore"):
        readable = task.audit and not results and seen.readable
    results = results or judge(seen, _offers(task, seen, readable), task.obligations)
    seconds = bench.sampler.seconds - started
    kept = record if task.keep else None
    return Outcome(task.chains * task.draws, seconds, results, kept, record.dtype, readable)


def _run(bench: Bench, task: Round, starts: Floats, rng: np.random.Generator) -> Record:
    problem, sampler = bench.problem(task.problem, task.shrink), bench.sampler
    calls = starts.reshape(2, -1, problem.dimension) if task.batch else starts
    traced = bench.settings.trace and (task.audit or task.keep)
    traces: list[list[bytes]] = [[] for _ in calls]
    draws = [
        sampler.sample(
            problem, start, task.draws, np.random.default_rng(seed), trace if traced else None
        )
        for start, seed, trace in zip(
            calls, rng.integers(2**63, size=len(calls)), traces, strict=True
        )
    ]
    return Record(
        task.problem,
        task.shrink,
        sampler.dtypes["sample_batch" if task.batch else "sample"],
        np.concatenate([starts[:, None], np.reshape(draws, (len(starts), task.draws, -1))], axis=1),
        visits(traces, starts) if traced else None,
    )


def _offers(task: Round, seen: Observation, readable: bool) -> set[Need]:
    """The twins wait for the round after an unreadable trace, which may have been an odd one."""
    offered: dict[Need, bool] = {
        "draws": True,
        "exact starts": isinstance(seen.problem.target, ExactTarget),
        "batch": task.batch,
        "trace": seen.visits is not None,
        "paths": readable,
        "no paths": not task.audit and not _paths_return(seen.problem),
    }
    return {need for need, met in offered.items() if met}


def _paths_return(problem: Problem) -> bool:
    """Whether a path can come back through a wall. Then giving it up is as right as going on."""
    target = getattr(problem.target, "target", problem.target)
    return has_wall(problem) and getattr(target, "wall", None) != "nan-gradient"


def pilot(bench: Bench, task: Round) -> Outcome:
    """Find a step size at which another kind of sampler moves. None of this counts as evidence."""
    rng, started = bench.rng("pilot", task.problem), bench.sampler.seconds
    trial = task._replace(batch=False, draws=_PILOT_DRAWS, audit=False, keep=False)
    size, rates = _PILOT_CHAINS * _PILOT_DRAWS, []
    ladder = [*_PILOT_SHRINKS, *[_PILOT_SHRINKS[4]] * _PILOT_RETRIES]
    for shrink in ladder:
        starts = bench.starts(bench.problem(task.problem, 1), _PILOT_CHAINS, rng)
        try:
            record = _run(bench, trial._replace(shrink=shrink), starts, rng)
        except SamplerRaisedError as error:
            if not has_wall(bench.problem(task.problem, 1)):
                raise
            return Outcome(size * (len(rates) + 1), unsupported=error.cause)
        seen = record.observed(bench, rng)
        with np.errstate(all="ignore"):
            rates.append(1.0 if strays(seen) else seen.moved.mean())
        if rates[-1] >= 1 / 4 or (len(rates) >= len(_PILOT_SHRINKS) and any(rates)):
            break
    frozen = Refutation("The chain does not move at any step size tried.", seen.witness(0))
    return Outcome(
        size * len(rates),
        bench.sampler.seconds - started,
        [Result("progress", "draws", Tally("piloted", 1) if any(rates) else frozen)],
        dtype=record.dtype,
        shrink=next(
            s for s, rate in zip(ladder, rates, strict=False) if rate >= min(max(rates), 1 / 4)
        ),
    )


def replay(bench: Bench, shrink: float) -> Outcome:
    """Two calls from one start, with different generators, must differ."""
    problem, rng, started = bench.problem(0, shrink), bench.rng("replay"), bench.sampler.seconds
    start, transitions = bench.starts(problem, 1, rng)[0], 0
    for draws in (6, 30):
        first, second = (bench.sampler.sample(problem, start, draws, each) for each in rng.spawn(2))
        transitions += 2 * draws
        if not np.array_equal(first, second):
            break
    same = np.array_equal(first, second) and len(np.unique(first, axis=0)) > 5
    fixed = Refutation(
        "Calls with different generators gave the same chain.", {"from": start.tolist()}
    )
    results = [Result("independence", "draws", fixed if same else Passed(transitions))]
    return Outcome(transitions, bench.sampler.seconds - started, results)


def pointwise(bench: Bench, task: tuple[int, Dtype]) -> tuple[Finding, float]:
    """Run one registered pointwise check, given the precision that `sample` showed."""
    index, bench.sampler.dtypes["sample"] = task
    started = bench.sampler.seconds
    return POINTWISE[index].run(bench.sampler), bench.sampler.seconds - started
