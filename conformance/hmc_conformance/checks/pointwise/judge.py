"""From a measurement on each case to one finding.

NaN on a path that is stable for the reference fails `leapfrog` or `acceptance`. It fails the other
checks too, unless the integrator is visibly not leapfrog and so may have diverged by itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from hmc_conformance.causes import CauseId
from hmc_conformance.checks.pointwise.cases import COARSEST, Case, Reach, Setup, halves
from hmc_conformance.checks.pointwise.probe import Function, Probe, Variation, probe_of
from hmc_conformance.findings import Finding
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.schema import Status
from hmc_reference.arithmetic import Floats

FLIPPED = "`integrate` returns the flipped momentum, and should return it before the flip."
IDLE = (
    "No case put this to the test: the sampler hardly moved, or α was always about 1. "
    "A longer step size would."
)


class Measurement(NamedTuple):
    """An error against its tolerance.

    `complaint` replaces the check's sentence for a failure, and `remark` its sentence for a pass.
    It is not `informative` if a broken sampler would have passed too.
    """

    measured: float
    allowed: float
    witness: dict[str, Any]
    complaint: str | None = None
    remark: str | None = None
    informative: bool = True
    hint: CauseId | None = None

    @classmethod
    def worst(cls, errors: Floats, allowed: Floats, **witness: Any) -> Measurement:
        """The entry that uses most of its tolerance, or one that is NaN."""
        index = np.argmax(abs(errors) / allowed)
        return cls(float(abs(errors.flat[index])), float(allowed.flat[index]), witness)

    @property
    def fails(self) -> bool:
        return not self.measured <= self.allowed

    @property
    def is_gross(self) -> bool:
        """A gross defect is certain long before its size is known well."""
        return self.measured > 10 * self.allowed

    def if_conclusive(self) -> Measurement | None:
        return self if self.allowed < COARSEST or self.is_gross else None


def doubt(reason: str) -> Finding:
    """A reason why the check can neither pass nor, on this case, fail."""
    return Finding(reason, status="skip")


# None stands for a case that supports no conclusion.
CaseResult = Measurement | Finding | None


def is_excess(measurement: Measurement | None) -> TypeGuard[Measurement]:
    """Whether it is an error above its tolerance, which an alternative account might explain."""
    return (
        measurement is not None
        and not measurement.complaint
        and measurement.measured > measurement.allowed
    )


def non_finite(probe: Probe, case: Case, **witness: Any) -> Measurement | None:
    """Another integrator may diverge where leapfrog does not, or a user's target have gaps."""
    return Measurement(np.nan, 0, witness) if probe.is_leapfrog and case.setup.generated else None


@dataclass(frozen=True)
class Rule:
    """One check. One that is `against_oracle` is failed by an answer that is random."""

    obligation: str
    functions: tuple[Function, ...]
    measure: Callable[[Probe, Case], CaseResult]
    unit: str
    holds: str
    broken: str
    against_oracle: bool = False
    # An expensive measurement takes only one case in this many.
    stride: int = 1
    reach: Reach = "smooth"
    # This gives further groups of cases, to try if the others pass.
    more: Callable[[Probe], list[list[Case]]] = lambda _: []

    def judge(self, sampler: Sampler) -> Finding:
        with np.errstate(all="ignore"):
            probe = probe_of(sampler)
            if not probe.cases:
                return self._finding("skip", probe.search.obstacle)
            if varying := self._varying(probe, None):
                return varying
            finding = self._search(probe)
            if "integrate" in self.functions and probe.flipped and not self.against_oracle:
                remark = f"{FLIPPED} The flip was undone for this check."
                return replace(finding, summary=f"{finding.summary} {remark}")
            return finding

    def _search(self, probe: Probe) -> Finding:
        outcomes: list[CaseResult] = []
        for index, group in enumerate(self._groups(probe)):
            for case in group[:: self.stride]:
                outcome = self.measure(probe, case)
                outcomes.append(outcome)
                if isinstance(outcome, Measurement) and outcome.fails:
                    # A sampler that is random only now and then has slipped through so far.
                    return self._varying(probe, case.setup) or self._failure(probe, index, case)
        return self._no_failure(outcomes)

    def _groups(self, probe: Probe) -> Iterator[list[Case]]:
        yield from (
            probe.search.groups(self.reach)
            if self.against_oracle
            else probe.fair_groups(self.reach)
        )
        yield from self.more(probe)

    def _no_failure(self, outcomes: list[CaseResult]) -> Finding:
        measurements = [outcome for outcome in outcomes if isinstance(outcome, Measurement)]
        if doubts := [outcome for outcome in outcomes if isinstance(outcome, Finding)]:
            return self._finding("skip", doubts[0].summary)
        if 3 * len(measurements) < len(outcomes):
            return self._finding(
                "skip",
                f"Only {len(measurements)} of {len(outcomes)} cases were conclusive. On the others "
                "the sampler diverged, raised, never accepted or was too noisy to measure.",
            )
        if not any(measurement.informative for measurement in measurements):
            return self._finding("skip", IDLE)
        worst = max(
            measurements, key=lambda measurement: measurement.measured / measurement.allowed
        )
        holds = next(
            (measurement.remark for measurement in measurements if measurement.remark), self.holds
        )
        summary = f"{holds} in {len(measurements)} cases."
        return self._finding("pass", summary, **self._figures(worst))

    def _failure(self, probe: Probe, index: int, case: Case) -> Finding:
        def fails(simpler: Case) -> bool:
            outcome = self.measure(probe, simpler)
            # An error stays an error, and a NaN stays a NaN: shrinking must not change the subject.
            if not isinstance(outcome, Measurement) or np.isfinite(outcome.measured) != finite:
                return False
            return outcome.fails

        measurement = self.measure(probe, case)
        assert isinstance(measurement, Measurement)
        finite = np.isfinite(measurement.measured)
        for function in self.functions:
            if not finite and (function, case.setup) in probe.raised:
                raise probe.raised[function, case.setup]
        case = probe.search.shrink(index, case, fails) if case.setup.follows_guide else case
        measurement = self.measure(probe, case)
        assert isinstance(measurement, Measurement)
        usual = (
            self.broken
            if finite
            else "The sampler's answer is not finite, on a path that does not diverge."
        )
        return self._finding(
            "fail",
            measurement.complaint or usual,
            hint=measurement.hint,
            **self._figures(measurement),
            **_where(case.setup, case.start, measurement.witness),
        )

    def _varying(self, probe: Probe, suspect: Setup | None) -> Finding | None:
        variations = (probe.variation(function, suspect) for function in self.functions)
        variation = next(filter(None, variations), None)
        return None if variation is None else self._jitter(variation)

    def _jitter(self, variation: Variation) -> Finding:
        summary = f"`{variation.function}` gave two different answers for the same arguments."
        if not self.against_oracle:
            advice = "This check needs one fixed map: turn the jitter off there to enable it."
            return self._finding("skip", f"{summary} {advice}")
        first, again = variation.answers
        measurement = Measurement.worst(first - again, variation.allowed, first=first, again=again)
        return self._finding(
            "fail",
            summary,
            **self._figures(measurement) | {"unit": "difference between two calls"},
            **_where(variation.setup, variation.start, measurement.witness),
        )

    def _figures(self, measurement: Measurement) -> dict[str, Any]:
        figures = {
            "measured": measurement.measured,
            "allowed": measurement.allowed,
            "unit": self.unit,
        }
        return figures if np.isfinite(measurement.measured) else {}

    def _finding(self, status: Status, summary: str, **details: Any) -> Finding:
        return Finding(
            obligation=self.obligation, method="oracle", status=status, summary=summary, **details
        )


def _where(setup: Setup, start: Floats, seen: dict[str, Any]) -> dict[str, Any]:
    q, p = halves(start)
    values = {name: _plain(value) for name, value in {"q": q, "p": p, **seen}.items()}
    witness = {"problem": setup.problem.description, **values}
    return {"problem": setup.problem.name, "witness": witness}


def _plain(value: Any) -> Any:
    """Lists and floats. JSON has no NaN or infinity, so those become text."""
    if np.ndim(value):
        return [_plain(entry) for entry in value]
    return float(value) if np.isfinite(value) else str(float(value))


def named(name: str, z: Floats) -> dict[str, Floats]:
    """A phase point as two entries of a witness."""
    return dict(zip((f"{name}_q", f"{name}_p"), halves(z), strict=True))
