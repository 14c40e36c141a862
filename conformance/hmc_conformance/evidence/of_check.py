"""What one check has won, refuted and measured, through one of the adapter's functions."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from hmc_conformance.causes import CauseId
from hmc_conformance.checks.registry import Chainwise, Passed
from hmc_conformance.evidence.bounds import POOL, Estimates
from hmc_conformance.evidence.effects import Effects, EffectSums
from hmc_conformance.evidence.eprocess import EProcess
from hmc_conformance.evidence.results import ErrorSums, Event, LogFactors
from hmc_conformance.findings import Basis, Finding

_EVIDENCE = "(log10 of the e-value)"
_MOST_OF_IT = 0.7  # of the pooled log evidence, for one problem to be named as its source


class CheckEvidence:
    """The check fails when its evidence reaches 1/`false_alarm`, under each of its variants."""

    def __init__(self, check: Chainwise, shares: dict[str, float], false_alarm: float) -> None:
        self.check, self.threshold = check, -math.log(false_alarm) if false_alarm else math.inf
        self.variants: dict[str, EProcess] = defaultdict(lambda: EProcess(shares))
        self.estimates = Estimates()
        self._effects = Effects()
        self.failure: Finding | None = None
        # The problem and the step size that gave the most evidence for a statistical failure.
        self.origin: tuple[str, float] | None = None
        self._judged: Counter[str] = Counter()
        self._remark = ""
        self._hints: dict[str, CauseId] = {}
        self._witness: dict[str, Any] = {}

    def add(self, problem: str, step_size: float, event: Event, pooled: bool) -> None:
        match event:
            case LogFactors(wealth, variants, hints, witness):
                self._hints |= hints
                self._witness |= witness
                for variant in variants:
                    self.variants[variant].add([problem, POOL] if pooled else [problem], wealth)
                    self.variants[variant].attribute((problem, step_size), wealth)
            case Finding() if not self.failure:
                self.failure = replace(self._located(event), problem=problem)
            case ErrorSums():
                self.estimates.add(problem, event)
            case EffectSums():
                self._effects.add(problem, step_size, event)
            case Passed(transitions, remark):
                self._judged.update({problem: transitions, POOL: transitions})
                self._remark = remark or self._remark

    def settle(self, spent: int) -> None:
        """At the end of a round, when every variant has had its bets."""
        if not self.failure and self.variants and self.weakest.peak >= self.threshold:
            self.failure = self._lost(spent)

    @property
    def weakest(self) -> EProcess:
        return min(self.variants.values(), key=lambda process: process.peak)

    def lead(self, problem: str) -> float | None:
        """The log evidence from that problem alone, if there have been bets on it."""
        return self.weakest.log_values.get(problem) if self.variants else None

    @property
    def judged(self) -> int:
        return self._judged[POOL]

    def passed(self) -> Finding:
        standing = [name for name, it in self.variants.items() if it.peak < self.threshold]
        some = 0 < len(standing) < len(self.variants)
        fits = f"It fits {'; or '.join(standing)}." if some else ""
        sentences = [f"Not refuted in {self.judged:,} transitions.", self._remark, fits]
        return self._finding(status="pass", summary=" ".join(filter(None, sentences)))

    def _lost(self, spent: int) -> Finding:
        process = self.weakest
        log_values = {place: wealth.log_value() for place, wealth in sorted(process.wealth.items())}
        best = max(log_values, key=process.weighted)
        single = max((place for place in log_values if place != POOL), key=log_values.__getitem__)
        place = single if log_values[single] > _MOST_OF_IT * log_values[best] else best
        summary = process.wealth[best].strongest()
        witness = {"transitions": spent, **self.estimates.means(place)}
        self.origin = single, process.most_informative_step(single)
        if effect := self._effects.clearest(None if place == POOL else place):
            summary += f" {effect.sentence()}"
            place = effect.problem
            self.origin = effect.problem, effect.step_size
            witness = {"transitions": spent, "step size": effect.step_size}
            witness[f"error in {effect.quantity.rstrip(',')}"] = round(effect.error, 4)
        elif place != POOL:
            witness["step size"] = self.origin[1]
        return self._finding(
            status="fail",
            summary=summary,
            problem=place,
            witness=witness | self._witness,
            measured=round(process.peak / np.log(10), 1),
            allowed=round(self.threshold / np.log(10), 1),
            unit=_EVIDENCE,
            basis=Basis.E_VALUE,
            hint=self._hints.get(process.wealth[best].strongest()),
            transient=self.check.transient,
            transitions=spent,
        )

    def _finding(self, **fields: Any) -> Finding:
        return self._located(Finding(**fields))

    def _located(self, finding: Finding) -> Finding:
        return replace(finding, obligation=self.check.obligation, method=self.check.method)
