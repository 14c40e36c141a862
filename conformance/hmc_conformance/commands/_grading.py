"""Grade a repaired exercise. Nothing that the file or its project declares can ease the test."""

import shlex
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

from hmc_conformance.commands._output import ignore_interruptions
from hmc_conformance.commands._progress import progress
from hmc_conformance.config import Options
from hmc_conformance.errors import SamplerError
from hmc_conformance.experiments.session import Session
from hmc_conformance.report import Report
from hmc_conformance.run import runner
from hmc_conformance.samplers.pool import WorkerPool
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.schema import Check, Plots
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
        report = runner.run(pool, file, options.settings, [file], shown)
        ignore_interruptions()
    again = ["hmc-conformance", "exercise", exercise, "--grade", file]
    for check in report.checks:
        check.rerun = check.rerun and shlex.join([*again, "--no-cause"] if no_cause else again)
    if failed := [check.obligation for check in report.checks if check.status == "fail"]:
        # The usual summary may describe the fault, or advise a weaker claim, which is no repair.
        report.summary, report.would_meet = f"The sampler does not meet {', '.join(failed)}.", None
    return _without_cause(report) if no_cause and failed else report


def _without_cause(report: Report) -> Report:
    """Which obligations fail, and no word or witness of how."""
    hidden = {"causes": [], "bounds": [], "notes": [], "plots": Plots()}
    return report.model_copy(update=hidden | {"checks": list(map(_bare, report.checks))})


def _bare(check: Check) -> Check:
    summary = f"Required: {OBLIGATIONS[check.obligation].statement}"
    return check.model_copy(update={"summary": summary, "findings": []})
