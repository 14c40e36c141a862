"""One run: problems -> sampler -> observations -> checks -> report."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from hmc_conformance import rounds
from hmc_conformance.bench import Bench, Profile
from hmc_conformance.checks.registry import CHAINWISE, POINTWISE, Refutation
from hmc_conformance.diagnosis import Case, diagnose
from hmc_conformance.errors import InputError, SamplerError
from hmc_conformance.host import Host
from hmc_conformance.ledger import POOL, Ledger, is_statistical
from hmc_conformance.report import Finding, Plots, Report
from hmc_conformance.rounds import Outcome, Record, Round
from hmc_conformance.schedule import Lane, Schedule
from hmc_conformance.settings import Dtype, Settings
from hmc_conformance.verdicts import Findings, applicable, build_report, error_report

Progress = Callable[[int, int], None]

_KEPT = 3000  # transitions of each lane, in which causes are sought
_KEPT_NUMBERS = 400_000
_SETTLING_BATCHES = 6
_RESTS_ON_STARTS = {"stationarity", "detailed-balance"}


def run(
    host: Host[Bench],
    name: str,
    settings: Settings,
    rerun: Sequence[str] | None,
    progress: Progress | None = None,
) -> Report:
    """Whatever stops the sampler, the report keeps the findings made before it."""
    started = time.perf_counter()
    error: BaseException | None = None
    try:
        session = _Run(host, next(host.map(Bench.profile, [None])), progress)
    except (InputError, SamplerError, KeyboardInterrupt) as caught:
        return error_report(name, settings, caught)
    try:
        session.sample()
        session.find_causes()
    except (InputError, SamplerError, KeyboardInterrupt) as caught:
        error = caught
    report = build_report(name, session.settings, session.findings(), rerun, error)
    report.versions |= session.profile.versions
    report.seconds, report.sampler_seconds = time.perf_counter() - started, session.seconds
    return report


class _Run:
    def __init__(self, host: Host[Bench], profile: Profile, progress: Progress | None) -> None:
        self.host, self.profile, self.progress = host, profile, progress
        self.settings, self.schedule = profile.settings, Schedule(profile)
        self.obligations = set(applicable(self.settings))
        if self.obligations & {"involution", "unit-jacobian", "symplectic"}:  # may be inferred
            self.obligations |= (
                set(applicable(self.settings, only=False))
                if "integrate" not in profile.functions
                else set()
            )
        batched = any(lane.batch for lane in self.schedule.lanes)
        shares = {listing.plan.name: listing.plan.early for listing in profile.problems}
        # δ is split evenly among all the obligations that can bet, whichever are asked for.
        parts = len({c.obligation for c in CHAINWISE} & set(applicable(self.settings, only=False)))
        false_alarm = self.settings.false_alarm / parts / (1 + batched)
        # Batches are booked apart: if their chains prove to be coupled, their evidence is void.
        self.ledgers = {batch: Ledger(shares, false_alarm) for batch in (False, True)}
        self.pointwise: list[Finding] = []
        self.records: list[Record] = []
        self.case = Case()
        self.curves: dict[str, list[tuple[int, float]]] = defaultdict(list)
        self.unsupported: dict[str, str] = {}
        self.spent, self.seconds, self.batches, self.replayed = 0, 0.0, 0, False
        self.dtype: Dtype = self.settings.dtype or "float64"
        self._kept: Counter[tuple[int, bool]] = Counter()
        self._numbers = itertools.count()

    def sample(self) -> None:
        self._wave()  # the first round is tiny, and shows the sampler's precision
        self._check_pointwise()
        while not self._finished() and self._wave():
            pass
        self.batches = _SETTLING_BATCHES
        if not self._finished() or self.failures().keys() & _RESTS_ON_STARTS:
            self._replay()

    def failures(self) -> dict[str, Finding]:
        """Bets assume independent chains, so they stand only once that has had its own test."""
        single, batch = (ledger.failures for ledger in self.ledgers.values())
        if "independence" in batch or self.batches < _SETTLING_BATCHES:
            batch = {
                key: f for key, f in batch.items() if key == "independence" or not is_statistical(f)
            }
        failures = batch | single
        if "independence" in single:
            failures = {key: f for key, f in failures.items() if not is_statistical(f)}
        failures |= {f.obligation: f for f in self.pointwise if f.status == "fail"}
        return {key: f for key, f in failures.items() if key in self.obligations | {"independence"}}

    def _finished(self) -> bool:
        failed = self.failures().keys()
        if self.settings.fail_fast and failed & {*applicable(self.settings), "independence"}:
            return True
        watched = self.obligations & {check.obligation for check in CHAINWISE}
        return not watched - failed or "independence" in self.ledgers[False].failures

    def _left(self) -> int:
        return self.schedule.budget - self.spent - (0 if self.replayed else self._replay_cost())

    def _replay_cost(self) -> int:
        return rounds.REPLAY_MOST if self.schedule.budget >= 2 * rounds.REPLAY_MOST else 0

    def _check_pointwise(self) -> None:
        tasks = [
            (index, self.dtype)
            for index, check in enumerate(POINTWISE)
            if check.obligation in applicable(self.settings)
            and self.profile.functions >= set(check.needs)
        ]
        for finding, seconds in self.host.map(rounds.pointwise, [] if self._finished() else tasks):
            self.pointwise.append(finding)
            self.seconds += seconds
            if self.settings.fail_fast and finding.status == "fail":
                break

    def _wave(self) -> bool:
        failed = self.failures().keys()
        watched = frozenset(self.obligations - failed | {"independence"})
        heat = {
            (lane.name, lane.batch): max(
                self.ledgers[lane.batch].log_evidence(obligation, lane.name)
                for obligation in watched
            )
            + any(finding.problem == lane.name for finding in self.failures().values())
            for lane in self.schedule.lanes
        }
        planned = self.schedule.wave(self.spent, self._left(), heat)
        planned = self._piloted(planned, watched)
        tasks = [self._round(lane, chains, draws, watched) for lane, chains, draws in planned]
        for (lane, *_), outcome in zip(planned, self.host.map(rounds.play, tasks), strict=False):
            self._book(lane, outcome)
            if self._finished():
                break
        self._trace_curves()
        return bool(planned) or self._stalled

    def _piloted(
        self, planned: list[tuple[Lane, int, int]], watched: frozenset[str]
    ) -> list[tuple[Lane, int, int]]:
        """Choose a step size for each new lane, and drop the rounds that no longer fit."""
        self._stalled = bool(planned)
        for lane, *_ in planned:
            if lane.shrink is None and not self._finished():
                twins = [other for other in self.schedule.lanes if other.problem == lane.problem]
                shrink, fits = 1.0, self._left() >= rounds.PILOT_MOST
                if fits:
                    outcome = next(self.host.map(rounds.pilot, [self._round(lane, 0, 0, watched)]))
                    self._book(twins[0], outcome)
                    shrink = outcome.shrink
                for other in twins:
                    other.shrink = shrink
                    self.ledgers[other.batch].tallies[other.name]["piloted"] = 1
        totals = itertools.accumulate(chains * draws for _, chains, draws in planned)
        fitting = [
            item for item, total in zip(planned, totals, strict=True) if total <= self._left()
        ]
        return (
            []
            if self._finished()
            else [item for item in fitting if item[0].name not in self.unsupported]
        )

    def _round(self, lane: Lane, chains: int, draws: int, watched: frozenset[str]) -> Round:
        ledger, key = self.ledgers[lane.batch], (lane.problem, lane.batch)
        exact = self.settings.claim in ("hmc", "nuts")
        keep = self._kept[key] < min(
            _KEPT if exact else 100, _KEPT_NUMBERS / 4 / lane.listing.dimension
        )
        self._kept[key] += chains * draws
        return Round(
            lane.problem,
            lane.batch,
            next(self._numbers),
            chains,
            draws,
            lane.shrink or 1,
            watched,
            lane.audit,
            keep and not (lane.batch and self.settings.claim == "nuts"),
            dict(ledger.tallies[lane.name]),
            dict(ledger.tallies[POOL]),
        )

    def _book(self, lane: Lane, outcome: Outcome) -> None:
        self.spent += outcome.transitions
        self.seconds += outcome.seconds
        self.batches += lane.batch
        ledger = self.ledgers[lane.batch]
        if lane.audit and not outcome.readable:
            lane.audit = False
            ledger.lose_trace(lane.name, pooled=not lane.listing.wall)
        results = [r for r in outcome.results if lane.audit or r.needs != "paths"]
        # A sampler may refuse walls, and that choice must not reach the pool.
        ledger.add(lane.name, results, pooled=not lane.listing.wall)
        self.records += filter(None, [outcome.record])
        self.dtype = min(self.dtype, outcome.dtype or self.dtype)
        if outcome.unsupported:
            self.unsupported[lane.name] = outcome.unsupported
        coupled = "independence" in self.ledgers[True].failures
        for other in self.schedule.lanes:
            too_fine = self.dtype == "float32" and not other.listing.plan.float32
            if too_fine or other.name in self.unsupported or (other.batch and coupled):
                other.open = False
        if any(isinstance(r.event, Refutation) and r.obligation == "stationarity" for r in results):
            lane.open = False
        if self.progress:
            self.progress(self.spent, self.schedule.budget)

    def _replay(self) -> None:
        statistical = any(is_statistical(finding) for finding in self.failures().values())
        if self._replay_cost() and (
            statistical or not self.settings.fail_fast or not self.failures()
        ):
            self.replayed = True
            outcome = next(self.host.map(rounds.replay, [self.schedule.lanes[0].shrink or 1]))
            self.spent, self.seconds = (
                self.spent + outcome.transitions,
                self.seconds + outcome.seconds,
            )
            self.ledgers[False].add(self.schedule.lanes[0].name, outcome.results)

    def _trace_curves(self) -> None:
        for obligation in sorted(
            self.ledgers[False].accounts.keys() | self.ledgers[True].accounts.keys()
        ):
            value = max(ledger.log_evidence(obligation) for ledger in self.ledgers.values())
            point, curve = (
                (self.spent, round(max(value, -99) / np.log(10), 2)),
                self.curves[obligation],
            )
            if (
                not curve
                or (
                    curve[-1][0] * 1.05 < self.spent
                    and curve[-1][1] < self.ledgers[False].threshold / np.log(10)
                )
                or (
                    curve[-1][1] < point[1]
                    and obligation in self.failures()
                    and curve[-1][1] < self.ledgers[False].threshold / np.log(10)
                )
            ):
                curve.append(point)

    def find_causes(self) -> None:
        self.case = next(self.host.map(diagnose, [(self.records, self.failures())]))

    def findings(self) -> Findings:
        failures, single, batch = self.failures(), *self.ledgers.values()
        passes = single.passes() + [
            finding.model_copy(update={"summary": f"In batches: {finding.summary}"})
            for finding in batch.passes()
        ]
        others = [finding for finding in self.pointwise if finding.status != "fail"]
        both = [
            f
            for f in (single.failures | batch.failures).values()
            if f.obligation in failures
            and f is not failures[f.obligation]
            and not is_statistical(f)
        ]
        decisions = sum(
            ledger.tallies[POOL].get("decisions", np.zeros((3, 10)))
            for ledger in self.ledgers.values()
        )
        bounds = max(
            (ledger.bounds() for ledger in (single, batch)),
            key=lambda b: (len(b), -sum(x.high - x.low for x in b)),
        )
        notes = []
        if self.unsupported:
            name, cause = next(iter(self.unsupported.items()))
            notes.append(
                f"The sampler does not support walls, which the theorem does not cover. On {name}, {cause}"
            )
        return Findings(
            [*failures.values(), *both, *others, *passes],
            self.spent,
            self.profile.functions,
            self.case.causes,
            bounds,
            notes,
            Plots(
                evidence=self.curves,
                threshold=round(single.threshold / np.log(10), 2),
                acceptance=[
                    (a / n, moved / n, int(n)) for a, moved, n in np.transpose(decisions) if n
                ],
                **self.case.figures,
            ),
        )
