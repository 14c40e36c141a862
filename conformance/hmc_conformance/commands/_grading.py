"""Grade a repaired exercise. Nothing that the file or its project declares can ease the test."""

import shlex
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from hmc_conformance.commands._output import ignore_interruptions
from hmc_conformance.commands._progress import progress
from hmc_conformance.config import Options
from hmc_conformance.errors import SamplerError
from hmc_conformance.experiments.session import Session
from hmc_conformance.findings import Finding
from hmc_conformance.report import Report
from hmc_conformance.run import runner
from hmc_conformance.run.bias_profile import BiasTrend
from hmc_conformance.run.reporting import build_report
from hmc_conformance.run.results import RunResults
from hmc_conformance.samplers.pool import WorkerPool
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.schema import Plots
from hmc_conformance.settings import Settings
from hmc_spec.claims import CLAIMS, ClaimName
from hmc_spec.obligations import OBLIGATIONS


@dataclass(frozen=True)
class Submission:
    """An adapter with the file's `sample`, and none of its declarations."""

    file: str

    def adapter_for(self, **_: Any) -> Any:
        adapter = Sampler(self.file, Settings.of()).adapter
        return SimpleNamespace(sample=partial(_strictly, getattr(adapter, "sample", adapter)))


def _strictly(sample: Any, *arguments: Any) -> Any:
    """`check` excuses a sampler that raises at a wall, which here would dodge the exercise."""
    try:
        return sample(*arguments)
    except Exception as error:
        raise SamplerError(f"sample raised {error!r}") from None


def graded(exercise: str, claim: ClaimName, file: str, no_cause: bool, fail_fast: bool) -> Report:
    fixed = {"claim": claim, "budget": CLAIMS[claim].budget, "mass": "dense", "dtype": "float64"}
    options = Options.of(**fixed, fail_fast=fail_fast)
    make_session = partial(Session.of_adapter, Submission(file), options.settings, None)
    with WorkerPool(make_session, options.jobs, options.timeout) as pool, progress() as shown:
        results = runner.gather(pool, file, options.settings, shown)
        ignore_interruptions()
    if not results.failed:
        return build_report(results)
    again = ["hmc-conformance", "exercise", exercise, "--grade", file, *["--no-cause"] * no_cause]
    # A weaker claim is no repair, so none is suggested.
    results = replace(results, rerun=shlex.join(again), is_no_relative=True)
    return build_report(_without_cause(results) if no_cause else results)


def _without_cause(results: RunResults) -> RunResults:
    """Which obligations fail, and no word or witness of how."""
    findings = [
        Finding(
            f"Required: {OBLIGATIONS[finding.obligation].statement}",
            status=finding.status,
            obligation=finding.obligation,
            method=finding.method,
            transient=finding.transient,
        )
        for finding in results.findings
    ]
    schedule = replace(results.schedule, bias=BiasTrend())
    hidden: dict[str, Any] = {"causes": [], "bounds": [], "notes": [], "plots": Plots()}
    return replace(results, findings=findings, schedule=schedule, **hidden)
