"""The accounts of a run: what each check has won, refuted and measured, on each problem."""

from collections import Counter, defaultdict
from typing import Any, Literal

import numpy as np

from hmc_conformance.checks.registry import Need, Passed, Refutation, Tally
from hmc_conformance.evidence import Evidence, confidence_interval
from hmc_conformance.judging import Result, Sums, Winnings
from hmc_conformance.observation import Tallies
from hmc_conformance.report import Bound, Finding

POOL = "all problems together"
_CONFIDENCE = 0.95
_EVIDENCE = "log10 of the evidence against it"

Method = Literal["trace", "twins", "exact starts", "draws"]
METHODS: dict[Need, Method] = {
    "draws": "draws",
    "batch": "draws",
    "exact starts": "exact starts",
    "trace": "trace",
    "paths": "trace",
    "no paths": "twins",
}


class Account:
    """One e-process: the mean of one gambler on each problem, and one who carries on across all.

    The first kind finds a fault that shows on one problem, and the second a fault common to all.
    """

    def __init__(self, shares: dict[str, float], needs: Need) -> None:
        self._shares, self.needs = shares, needs
        self.evidence: dict[str, Evidence] = {}
        self.log_values: dict[str, float] = {}

    def add(self, where: str, evidence: Evidence) -> None:
        earlier = self.evidence.get(where)
        self.evidence[where] = earlier.then(evidence) if earlier else evidence
        self.log_values[where] = self.evidence[where].log_value()

    def weighted(self) -> dict[str, float]:
        return {name: value + np.log(self._shares[name]) for name, value in self.log_values.items()}

    def log_value(self) -> float:
        return float(np.logaddexp.reduce([-np.inf, *self.weighted().values()]))


class Ledger:
    """An obligation fails when its evidence reaches 1/`false_alarm`, under each of its variants."""

    def __init__(self, shares: dict[str, float], false_alarm: float) -> None:
        total = 2 * sum(shares.values())
        self._shares = {name: share / total for name, share in shares.items()} | {POOL: 1 / 2}
        self.threshold = float(-np.log(false_alarm))
        self.accounts: dict[str, dict[str, Account]] = defaultdict(dict)
        self.failures: dict[str, Finding] = {}
        self.tallies: dict[str, Tallies] = defaultdict(dict)
        self._lost: dict[str, set[str]] = defaultdict(set)
        self._judged: Counter[tuple[str, Method]] = Counter()
        self._judged_on: Counter[tuple[str, str]] = Counter()
        self._remarks: dict[tuple[str, str], str] = {}
        self._sums: dict[str, Tallies] = defaultdict(dict)
        self._quantities: dict[str, dict[str, None]] = defaultdict(dict)
        self._limits: dict[str, float] = {}
        self._paths_unpooled = False

    def add(self, problem: str, results: list[Result], pooled: bool = True) -> None:
        for obligation, needs, event in results:
            method = METHODS[needs]
            match event:
                case Winnings(evidence, variant):
                    account = self.accounts[obligation].setdefault(
                        variant, Account(self._shares, needs)
                    )
                    account.add(problem, evidence)
                    if pooled and not (needs == "paths" and self._paths_unpooled):
                        account.add(POOL, evidence)
                    if account.log_value() >= self.threshold:
                        self._lost[obligation].add(variant)
                case Refutation(summary, witness, measured, allowed, unit):
                    details = {"measured": measured, "allowed": allowed, "unit": unit}
                    self._fail(obligation, method, summary, problem, witness=witness, **details)
                case Tally(name, value, shared):
                    _accumulate(self.tallies[POOL if shared else problem], name, value)
                case Sums(quantity, sums, limit):
                    self._limits[quantity] = limit
                    self._quantities[obligation][quantity] = None
                    for where in (problem, POOL):
                        _accumulate(self._sums[quantity], where, sums)
                case Passed(count, remark):
                    self._judged[obligation, method] += count
                    self._judged_on.update(
                        {(obligation, problem): count, (obligation, POOL): count}
                    )
                    if remark:
                        self._remarks[obligation, method] = remark
        for obligation, needs in dict.fromkeys(
            r[:2] for r in results if isinstance(r.event, Winnings)
        ):
            if self._lost[obligation] == set(self.accounts[obligation]):
                self._fail_on_evidence(obligation, METHODS[needs])

    def lose_trace(self, problem: str, pooled: bool) -> None:
        """A round was unreadable, perhaps for what it held. Bets that would meet it are void."""
        self._paths_unpooled |= pooled
        for variants in self.accounts.values():
            for account in variants.values():
                for where in (problem, POOL)[: 1 + pooled] if account.needs == "paths" else ():
                    account.log_values.pop(where, None)

    def _weakest(self, obligation: str) -> tuple[str, Account]:
        return min(self.accounts[obligation].items(), key=lambda item: item[1].log_value())

    def log_evidence(self, obligation: str, problem: str | None = None) -> float:
        if not self.accounts.get(obligation):
            return 0
        account = self._weakest(obligation)[1]
        return account.log_values.get(problem, 0) if problem else account.log_value()

    def _fail(
        self, obligation: str, method: Method, summary: str, problem: str, **more: Any
    ) -> None:
        self.failures.setdefault(
            obligation,
            Finding(
                obligation=obligation,
                method=method,
                status="fail",
                summary=summary,
                problem=problem,
                **more,
            ),
        )

    def _fail_on_evidence(self, obligation: str, method: Method) -> None:
        account = self._weakest(obligation)[1]
        weighted = account.weighted()
        best = max(weighted, key=weighted.__getitem__)
        # Name one problem where it carries most of the pooled evidence.
        single = max(weighted.keys() - {POOL}, key=lambda name: (weighted[name], name))
        where = single if account.log_values[single] > 0.7 * account.log_values[best] else best
        self._fail(
            obligation,
            method,
            account.evidence[best].strongest(),
            where,
            witness={
                "transitions": self._judged_on[obligation, where],
                **self._estimates(obligation, where),
            },
            measured=round(max(account.log_value(), self.threshold) / np.log(10), 1),
            allowed=round(self.threshold / np.log(10), 1),
            unit=_EVIDENCE,
        )

    def _estimates(self, obligation: str, where: str) -> dict[str, float]:
        sums = {name: self._sums[name].get(where, [0]) for name in self._quantities[obligation]}
        return {name: round(s[1] / s[0], 4) for name, s in sums.items() if s[0]}

    def passes(self) -> list[Finding]:
        """What each method has judged. A failure of the same obligation overrides these."""
        return [
            Finding(
                obligation=obligation,
                method=method,
                status="pass",
                summary=" ".join(
                    [
                        f"Not refuted in {count:,} transitions.",
                        *self._remarks_on(obligation, method),
                    ]
                ),
            )
            for (obligation, method), count in self._judged.items()
            if count
        ]

    def _remarks_on(self, obligation: str, method: Method) -> list[str]:
        variants = self.accounts.get(obligation, {})
        standing = [name for name in variants if name and name not in self._lost[obligation]]
        remarks = (
            [self._remarks[obligation, method]] if (obligation, method) in self._remarks else []
        )
        return [*remarks, f"It fits {'; or '.join(standing)}."] if standing else remarks

    def bounds(self) -> list[Bound]:
        """For each quantity, its average over all the problems, and on the first of them."""
        bounds = []
        for quantity, by_problem in self._sums.items():
            limit = self._limits[quantity]
            intervals = {
                where: confidence_interval(sums, limit, _CONFIDENCE)
                for where, sums in by_problem.items()
                if sums[0]
            }
            singles = [name for name in intervals if name != POOL]
            if len(singles) > 1:
                singles = [POOL, singles[0]]
            for where in singles:
                low, high = intervals[where]
                if high - low >= 1:  # too wide to say anything
                    continue
                bounds.append(
                    Bound(
                        quantity=quantity, problem=where, low=low, high=high, confidence=_CONFIDENCE
                    )
                )
        return bounds


def is_statistical(finding: Finding) -> bool:
    return finding.unit == _EVIDENCE


def _accumulate(tallies: Tallies, name: str, value: Any) -> None:
    tallies[name] = tallies.get(name, 0) + value
