"""All the evidence of a run, and which of it can be trusted."""

from collections import defaultdict

import numpy as np

from hmc_conformance.checks.registry import CHAINWISE
from hmc_conformance.engine.bounds import POOL
from hmc_conformance.engine.inference import claimed
from hmc_conformance.engine.ledger import Ledger, is_statistical
from hmc_conformance.report import Bound, Finding, Plots
from hmc_conformance.settings import Settings

_SETTLING_BATCHES = 6


class Books:
    """Bets assume independent chains. Coupled ones can look biased although each is right.

    So batches have a ledger of their own, whose bets count only once independence has had a few
    rounds to fail in, and never if it does.
    """

    def __init__(self, shares: dict[str, float], settings: Settings, batched: bool) -> None:
        # δ is split evenly among all of the claim's obligations, whichever were asked for.
        betting = {check.obligation for check in CHAINWISE} & set(claimed(settings))
        false_alarm = settings.false_alarm / len(betting) / (1 + batched)
        self.single, self.batch = Ledger(shares, false_alarm), Ledger(shares, false_alarm)
        self.pointwise: list[Finding] = []
        self.batches: float = 0
        self._curves: dict[str, list[tuple[int, float]]] = defaultdict(list)

    def ledger(self, batch: bool) -> Ledger:
        return self.batch if batch else self.single

    def refutations(self) -> list[Finding]:
        """Every failure that stands, the exact ones first."""
        reseeded = "independence" in self.single.failures
        unsettled = "independence" in self.batch.failures or self.batches < _SETTLING_BATCHES
        standing = [
            finding
            for ledger, void in [(self.single, reseeded), (self.batch, reseeded or unsettled)]
            for finding in ledger.failures.values()
            if not (void and is_statistical(finding)) or finding.obligation == "independence"
        ]
        return [f for f in self.pointwise if f.status == "fail"] + sorted(
            standing, key=is_statistical
        )

    def failures(self) -> dict[str, Finding]:
        return {finding.obligation: finding for finding in reversed(self.refutations())}

    def findings(self) -> list[Finding]:
        passes = self.single.passes()
        if "independence" not in self.batch.failures:
            for finding in self.batch.passes():
                passes.append(
                    finding.model_copy(update={"summary": f"In batches: {finding.summary}"})
                )
        if "independence" in self.single.failures:
            void = {"status": "skip", "summary": "This needs chains that are independent."}
            passes = [finding.model_copy(update=void) for finding in passes]
        found = [*self.refutations(), *(f for f in self.pointwise if f.status != "fail"), *passes]
        if self._misread():
            return [f for f in found if f.method != "trace" or f.obligation == "leapfrog"]
        return found

    def _misread(self) -> bool:
        """Momenta and energies are recovered on the premise that the path is the leapfrog's."""
        return any((f.obligation, f.method) == ("leapfrog", "trace") for f in self.refutations())

    def bounds(self) -> list[Bound]:
        """The tightest for each quantity, among the ledgers and the methods."""
        if "independence" in self.single.failures:
            return []
        trusted = [self.single] + [self.batch] * ("independence" not in self.batch.failures)
        void = ("momentum", "acceptance") if self._misread() else ()
        pages = [page for it in trusted for name, page in it.pages.items() if name not in void]
        every = [bound for page in pages for bound in page.estimates.bounds()]
        tightest = {(b.quantity, b.problem): b for b in sorted(every, key=lambda b: b.low - b.high)}
        return sorted(tightest.values(), key=lambda bound: (bound.problem != POOL, bound.quantity))

    def mark(self, transitions: int) -> None:
        """Add a point to each obligation's curve of evidence, until it crosses the threshold."""
        pages = [*self.single.pages.items(), *self.batch.pages.items()]
        for obligation in sorted({name for name, page in pages if page.accounts}):
            value = max(self.single.log_evidence(obligation), self.batch.log_evidence(obligation))
            curve = self._curves[obligation]
            if not curve or curve[-1][1] < self.single.threshold:
                if len(curve) > 1 and transitions < 1.1 * curve[-2][0]:
                    curve.pop()
                curve.append((transitions, max(value, -99)))

    def plots(self) -> Plots:
        decades = np.log(10)
        decisions = np.zeros((3, 1)) + sum(
            ledger.tallies[POOL].get("decisions", 0)
            for ledger in (self.single, self.batch)
            if not self._misread()
        )
        return Plots(
            evidence={
                obligation: [(spent, round(value / decades, 2)) for spent, value in curve]
                for obligation, curve in self._curves.items()
            },
            threshold=round(self.single.threshold / decades, 2),
            acceptance=[(alpha / n, moved / n, int(n)) for alpha, moved, n in decisions.T if n],
        )
