"""The evidence of one check, through one of the adapter's functions."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from hmc_conformance.causes import CauseId
from hmc_conformance.checks.registry import Chainwise, Passed
from hmc_conformance.evidence.bounds import POOL, Estimates
from hmc_conformance.evidence.effects import Effects, EffectSums
from hmc_conformance.evidence.eprocess import EProcess
from hmc_conformance.evidence.results import ErrorSums, Event, LogFactors
from hmc_conformance.findings import Basis, Finding, e_value_figures

# One problem is named as a failure's source if it alone has this fraction of the log evidence.
_MOST_OF_THE_EVIDENCE = 0.7


class CheckEvidence:
    """The check fails when its e-process reaches 1/`false_alarm`, under each of its variants."""

    def __init__(self, check: Chainwise, shares: dict[str, float], false_alarm: float) -> None:
        self.check = check
        self.threshold = -math.log(false_alarm) if false_alarm else math.inf
        self.variants: dict[str, EProcess] = defaultdict(lambda: EProcess(shares))
        self.estimates = Estimates()
        self.judged = 0
        self.failure: Finding | None = None
        # The problem and the step size that gave the most evidence for a statistical failure.
        self.origin: tuple[str, float] | None = None
        self._effects = Effects()
        self._problem_of: dict[str, str] = {}
        self._remark = ""
        self._hints: dict[str, CauseId] = {}
        self._witness: dict[str, Any] = {}

    def add(self, problem: str, step_size: float, event: Event, places: Collection[str]) -> None:
        """`places` name the test martingales that this round's e-values multiply."""
        match event:
            case LogFactors(growth, variants, hints, witness):
                self._hints |= hints
                self._witness |= witness
                self._problem_of |= {place: problem for place in places if place != POOL}
                for variant in variants:
                    self.variants[variant].add(places, growth)
                    self.variants[variant].attribute((problem, step_size), growth)
            case Finding() if not self.failure:
                self.failure = replace(self._located(event), problem=problem)
            case ErrorSums():
                self.estimates.add(problem, event)
            case EffectSums():
                self._effects.add(problem, step_size, event)
            case Passed(transitions, remark):
                self.judged += transitions
                self._remark = remark or self._remark

    def settle(self, spent: int) -> None:
        """At the end of a round, when every variant has had its e-values."""
        if not self.failure and self.variants and self.weakest.peak >= self.threshold:
            self.failure = self._statistical_failure(spent)

    @property
    def weakest(self) -> EProcess:
        return min(self.variants.values(), key=lambda process: process.peak)

    def log_evidence(self, place: str) -> float:
        return self.weakest.log_values.get(place, -math.inf) if self.variants else -math.inf

    def passed(self) -> Finding:
        standing = [name for name, each in self.variants.items() if each.peak < self.threshold]
        some = 0 < len(standing) < len(self.variants)
        fits = f"It is consistent with {', or with '.join(standing)}." if some else ""
        sentences = [f"Not refuted in {self.judged:,} transitions.", self._remark, fits]
        return self._finding(status="pass", summary=" ".join(filter(None, sentences)))

    def _statistical_failure(self, spent: int) -> Finding:
        process = self.weakest
        by_place = sorted(process.martingales.items())
        log_values = {place: martingales.log_value() for place, martingales in by_place}
        best = max(log_values, key=process.weighted)
        single = max((place for place in log_values if place != POOL), key=log_values.__getitem__)
        problem = self._problem_of[single]
        self.origin = problem, process.most_informative_step(problem)
        is_pooled = best == POOL and log_values[single] <= _MOST_OF_THE_EVIDENCE * log_values[POOL]
        summary = label = process.martingales[best].strongest()
        witness: dict[str, Any] = {"transitions": spent}
        if effect := self._effects.clearest(None if is_pooled else problem):
            problem = effect.problem
            self.origin = problem, effect.step_size
            summary += f" {effect.sentence()}"
            witness["step size"] = effect.step_size
            witness[f"error in {effect.quantity.rstrip(',')}"] = round(effect.error, 4)
        elif is_pooled:
            problem = POOL
            witness |= self.estimates.means(POOL)
        else:
            witness |= {"step size": self.origin[1], **self.estimates.means(problem)}
        return self._finding(
            status="fail",
            summary=summary,
            problem=problem,
            witness=witness | self._witness,
            **e_value_figures(process.peak, self.threshold),
            basis=Basis.E_VALUE,
            hint=self._hints.get(label),
            transient=self.check.transient,
            transitions=spent,
        )

    def _finding(self, **fields: Any) -> Finding:
        return self._located(Finding(**fields))

    def _located(self, finding: Finding) -> Finding:
        return replace(finding, obligation=self.check.obligation, method=self.check.method)
