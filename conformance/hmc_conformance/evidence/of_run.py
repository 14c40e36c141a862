"""All the evidence of a run, under one bound, and which of it can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hmc_conformance.checks.registry import CHAINWISE, History, Need, SufficientStatistics
from hmc_conformance.evidence.bounds import POOL
from hmc_conformance.evidence.of_check import CheckEvidence
from hmc_conformance.evidence.results import Result
from hmc_conformance.experiments.record import Refusal
from hmc_conformance.findings import Finding
from hmc_conformance.problems.plan import Plan
from hmc_conformance.schema import Bound
from hmc_conformance.settings import Settings
from hmc_spec.obligations import OBLIGATIONS, UNIVERSAL_PREMISE

# Coupled chains can look biased although each is right. So a failure of batches counts only once
# independence has had this many rounds to fail in, or the run is over.
_SETTLING_BATCHES = 6
# On a generative model, this fraction of the false-alarm bound goes to the test of its density.
DENSITY_SHARE = 1 / 10
# Two points of a plotted curve are at least this ratio of transitions apart.
_CURVE_SPACING = 1.1
# An e-process gives this weight to the test martingales that run across all the problems.
_POOL_WEIGHT = 1 / 2
# It splits this weight among those that run on one problem each.
_PROBLEM_WEIGHT = 3 / 8
# It splits this weight among those that run on one problem at its own step size, so that other
# steps cannot dilute what that shows.
_GIVEN_STEP_WEIGHT = 1 / 8


class Source(NamedTuple):
    """A problem, through `sample` or through `sample_batch`, which may be different code."""

    problem: str
    batch: bool = False


def _at_given_step(problem: str) -> str:
    return f"{problem}, at its own step size"


def false_alarm_shares(obligations: Collection[str], absent: Collection[Need]) -> dict[str, float]:
    """δ is split evenly among the obligations with statistical checks, then among those checks."""
    statistical = {
        name: each.obligation
        for name, each in CHAINWISE.items()
        if each.is_statistical and each.obligation in obligations and each.needs not in absent
    }
    counts = Counter(statistical.values())
    return {name: 1 / counts[obligation] / len(counts) for name, obligation in statistical.items()}


class RunEvidence:
    def __init__(self, plans: Sequence[Plan], settings: Settings, batched: bool) -> None:
        self.claim = claim = settings.claimed
        # Chains show the sampler with whatever state it keeps, so they cannot test the others.
        self._obligations = [name for name in claim.obligations if name not in claim.if_stateless]
        self.needed = claim.closure(settings.only or self._obligations) & {*self._obligations}
        # The weights owe nothing to the schedule, so a change to that is no change to the test.
        places = {POOL: _POOL_WEIGHT}
        for plan in plans:
            places[plan.name] = _PROBLEM_WEIGHT / len(plans)
            places[_at_given_step(plan.name)] = _GIVEN_STEP_WEIGHT / len(plans)
        adapted = bool(settings.adapted)
        never: dict[Need, bool] = {
            "batch": not batched,
            "driver": not adapted,
            "one start": adapted,
            "no paths": adapted,
            "paths": not settings.trace,
            "exact starts": adapted,
            "normal scores": adapted,
            "no normal scores": adapted or all(plan.normal or not plan.exact for plan in plans),
        }
        # The split is the same whichever obligations were asked for.
        shares = false_alarm_shares(self._obligations, [need for need in never if never[need]])
        bound = settings.false_alarm / (1 + batched)
        if any(plan.generative for plan in plans):
            bound *= 1 - DENSITY_SHARE
        self.checks = {
            (batch, name): CheckEvidence(check, places, bound * shares.get(name, 0))
            for batch in (False, True)[: 1 + batched]
            for name, check in CHAINWISE.items()
            if check.obligation in self.needed
        }
        self._pooled = {plan.name: plan.pooled for plan in plans}
        self._histories: dict[Source, History] = defaultdict(History)
        self._batches = 0
        self._is_over = False
        self._stateless: set[bool] = set()
        self._pointwise: list[Finding] = []
        self.curves: dict[str, list[tuple[int, float]]] = defaultdict(list)

    def history(self, source: Source) -> History:
        return History(self._histories[source._replace(problem=POOL)] | self._histories[source])

    def shared(self) -> History:
        """The statistics of `sample` that are common to all the problems."""
        return self._histories[Source(POOL)]

    def histories(self) -> list[History]:
        return list(self._histories.values())

    def add(self, source: Source, results: Sequence[Result], spent: int, given_step: bool) -> None:
        """`given_step` marks a round at the problem's own step, where others are tried too."""
        self._batches += source.batch
        places = self._places(source, given_step)
        for name, event, step_size in results:
            if isinstance(event, SufficientStatistics):
                history = self._histories[source._replace(problem=POOL) if event.shared else source]
                history[type(event)] = history.of(type(event)) + event
            else:
                self.checks[source.batch, name].add(source.problem, step_size, event, places)
        for name in dict.fromkeys(result.check for result in results):
            self._settle(self.checks[source.batch, name], spent)

    def lose_trace(self, source: Source) -> None:
        """A round was unreadable, perhaps for what it held. So the audit's evidence is void."""
        for each in self._through(source.batch):
            if each.check.needs == "paths":
                for process in each.variants.values():
                    process.void(self._places(source, given_step=True))

    def forfeit(self, source: Source, refusal: Refusal, given_step: bool) -> None:
        """The sampler raised, perhaps for what those chains held. So their e-values are 0."""
        for each in self._through(source.batch):
            count = refusal.chains * (1 if each.check.method == "exact starts" else refusal.draws)
            for process in each.variants.values():
                process.forfeit(self._places(source, given_step), count)

    def add_pointwise(self, finding: Finding) -> None:
        self._pointwise.append(finding)

    def rule_out_hidden_state(self, batch: bool) -> None:
        """That function keeps no hidden state, so no error of its chains is a start-up error."""
        self._stateless.add(batch)

    def close(self) -> None:
        """No more batches will come, so their failures need wait no longer."""
        self._is_over = True

    def refutations(self) -> list[Finding]:
        """Every failure that stands: the exact ones first, and those that may not last, last."""
        failures = [
            (
                batch,
                replace(each.failure, transient=False)
                if batch in self._stateless
                else each.failure,
            )
            for (batch, _), each in self.checks.items()
            if each.failure
        ]
        dependent = {batch for batch, each in failures if each.obligation == UNIVERSAL_PREMISE}
        is_too_soon = self._batches < _SETTLING_BATCHES and not self._is_over
        void = {False: False in dependent, True: bool(dependent) or is_too_soon}
        found = [finding for finding in self._pointwise if finding.status == "fail"] + [
            finding
            for batch, finding in failures
            if not (void[batch] and finding.is_statistical)
            or finding.obligation == UNIVERSAL_PREMISE
        ]
        misread = _misread(found)
        found = [each for each in found if each.method != "trace" or each.obligation not in misread]
        return sorted(found, key=lambda finding: (finding.is_statistical, finding.transient))

    def failures(self) -> dict[str, Finding]:
        return {finding.obligation: finding for finding in reversed(self.refutations())}

    def transient_failures(self, obligations: Collection[str]) -> list[tuple[Source, float]]:
        """Where they showed, and at what step size, unless one of them has failed for good."""
        failures = [each for each in self.refutations() if each.obligation in obligations]
        if not all(failure.transient for failure in failures):
            return []
        return [
            (Source(each.origin[0], batch), each.origin[1])
            for (batch, _), each in self.checks.items()
            if each.origin and any(each.failure is failure for failure in failures)
        ]

    def misread(self) -> set[str]:
        return _misread(self.refutations())

    def open_checks(self, batch: bool = False) -> set[str]:
        """Those that could still change a result."""
        misread = self.misread()
        closed = {name for name, finding in self.failures().items() if not finding.transient}
        return {
            name
            for (through, name), each in self.checks.items()
            if through == batch and not each.failure and each.check.obligation not in closed
            if each.check.method != "trace" or each.check.obligation not in misread
        }

    def open_obligations(self) -> set[str]:
        return {CHAINWISE[name].obligation for name in self.open_checks()}

    def log_evidence(self, source: Source, checks: Collection[str]) -> float:
        """The most that this source alone has given to any of those checks."""
        watching = filter(None, (self.checks.get((source.batch, name)) for name in checks))
        places = (source.problem, _at_given_step(source.problem))
        return max((each.log_evidence(place) for each in watching for place in places), default=0)

    def refuted_variants(self) -> set[str]:
        """Those that some check has shown `sample` not to be."""
        return {
            name
            for each in self._through(batch=False)
            for name, process in each.variants.items()
            if process.peak >= each.threshold
        }

    def unrefuted_variants(self, obligation: str) -> list[str]:
        """The behaviours that `sample` may still have, where the obligation allows several."""
        return [
            name
            for each in self._through(batch=False)
            if each.check.obligation == obligation
            for name, process in each.variants.items()
            if name and process.peak < each.threshold
        ]

    def findings(self) -> list[Finding]:
        passes: dict[tuple[bool, str, str], Finding] = {}
        for batch, each in self._trusted():
            if each.judged and not each.failure:
                finding = each.passed()
                if batch:
                    finding = replace(finding, summary=f"In batches: {finding.summary}")
                passes.setdefault((batch, finding.obligation, finding.method), finding)
        others = [finding for finding in self._pointwise if finding.status != "fail"]
        return [*self.refutations(), *others, *passes.values()]

    def bounds(self) -> list[Bound]:
        """For each quantity, from the check that has the most observations of it."""
        every = [
            (each.estimates.count(bound.quantity), bound)
            for _, each in self._trusted()
            for bound in each.estimates.bounds()
        ]
        every.sort(key=lambda pair: pair[0])
        best = {(bound.quantity, bound.problem == POOL): bound for _, bound in every}
        return sorted(best.values(), key=lambda bound: (bound.problem != POOL, bound.quantity))

    @property
    def threshold(self) -> float:
        """The log evidence at which a curve's obligation fails."""
        return min(
            (each.threshold for each in self.checks.values() if each.check.is_statistical),
            default=0,
        )

    def _settle(self, evidence: CheckEvidence, spent: int) -> None:
        evidence.settle(spent)
        if not evidence.variants:
            return
        obligation = evidence.check.obligation
        value = self.threshold + max(
            (each.weakest.peak if each.failure else each.weakest.log_value()) - each.threshold
            for each in self.checks.values()
            if each.variants and each.check.obligation == obligation
        )
        curve = self.curves[obligation]
        if not curve or curve[-1][1] < self.threshold:
            if len(curve) > 1 and spent < _CURVE_SPACING * curve[-2][0]:
                curve.pop()
            curve.append((spent, float(np.fmax(value, -99))))

    def _through(self, batch: bool) -> Iterator[CheckEvidence]:
        return (each for (through, _), each in self.checks.items() if through == batch)

    def _places(self, source: Source, given_step: bool) -> list[str]:
        pool = [POOL] if self._pooled[source.problem] else []
        at_step = [_at_given_step(source.problem)] if given_step else []
        return [source.problem, *pool, *at_step]

    def _trusted(self) -> Iterator[tuple[bool, CheckEvidence]]:
        misread = self.misread()
        for batch in (False, True):
            checks = list(self._through(batch))
            if any(each.failure and each.check.obligation == UNIVERSAL_PREMISE for each in checks):
                return
            for each in checks:
                if each.check.method != "trace" or each.check.obligation not in misread:
                    yield batch, each


def _misread(failures: list[Finding]) -> set[str]:
    """The obligations that a trace cannot show, because a premise of its reading is false."""
    false = {finding.obligation for finding in failures if not finding.is_statistical}
    return {name for name, each in OBLIGATIONS.items() if false & set(each.requires)}
