"""A comparison from start to end, of two live samplers or of one with a stored report."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from hmc_conformance.comparison import drivers, kernels
from hmc_conformance.comparison.reporting import ComparisonResults, build_report
from hmc_conformance.comparison.sides import Common, Side
from hmc_conformance.errors import InputError
from hmc_conformance.experiments.session import Session
from hmc_conformance.report import Report
from hmc_conformance.run import reporting, runner
from hmc_conformance.run.rerun import rerun_command
from hmc_conformance.samplers.executor import Executor
from hmc_conformance.settings import Settings, first_complaint
from hmc_spec.obligations import COMPARISONS, UNIVERSAL_PREMISE

# The bound is split evenly among the paired tests, the rank tests, and the audit of each side.
_SHARE = 1 / 4
# A stored report must be of the same work, so these settings come from it.
_STORED_SETTINGS = ("claim", "mass", "trace", "adapted")

type Named = tuple[str, Executor[Session]]


def for_samplers(settings: Settings) -> Settings:
    """What each sampler is loaded with. `only` chooses among the comparison's own results."""
    if others := {*settings.only} - {*COMPARISONS, UNIVERSAL_PREMISE}:
        raise InputError(f"only: a comparison has {', '.join(COMPARISONS)}, and no {min(others)}")
    return settings.model_copy(update={"only": ()})


@np.errstate(all="ignore")
def of_samplers(
    old: Named,
    new: Named,
    settings: Settings,
    words: Sequence[str] | None,
    progress: runner.Progress = lambda *_: None,
) -> Report:
    started = time.perf_counter()
    try:
        profiles = [next(executor.map(Session.profile, [None])) for _, executor in (old, new)]
        if profiles[0].settings.adapted != profiles[1].settings.adapted:
            raise InputError("only one of the two has `sample`: give --adapted to compare drivers")
        common = Common.of(profiles[0], profiles[1], _SHARE * settings.false_alarm)
        sides = Side(*old, common), Side(*new, common)
    except runner.INTERRUPTIONS as error:
        return reporting.error_report(new[0], settings, error)

    work: kernels.KernelComparison | drivers.DriverComparison
    if common.settings.adapted:
        budget = settings.budget or drivers.DEFAULT_BUDGET * len(sides[0].profile.plans)
        work = drivers.DriverComparison(sides, budget, progress)
    else:
        declared = [each.settings.budget or kernels.DEFAULT_BUDGET for each in profiles]
        budget = settings.budget or min(kernels.DEFAULT_BUDGET, *declared)
        work = kernels.KernelComparison(sides, budget, _SHARE * settings.false_alarm, progress)
    used = {"budget": budget, "mass": common.settings.mass, "adapted": common.settings.adapted}
    settings = settings.model_copy(update=used)
    failure = None
    try:
        work.run(settings.fail_fast)
        # A cause can tell the two apart only if their failures do.
        is_uneven = sides[0].results().failed != sides[1].results().failed
        one, other = (side.results(with_causes=is_uneven) for side in sides)
    except runner.INTERRUPTIONS as error:
        failure = error
        one, other = (side.results() for side in sides)
    findings, efficiencies = work.compared()
    return build_report(
        ComparisonResults(
            reporting.build_report(replace(one, error=failure)),
            reporting.build_report(replace(other, error=failure)),
            settings,
            findings,
            efficiencies,
            _SHARE * settings.false_alarm,
            transitions=work.spent,
            seconds=time.perf_counter() - started,
            sampler_seconds=one.sampler_seconds + other.sampler_seconds,
            rerun=rerun_command(words, settings, "compare") if words else None,
        )
    )


def is_report(name: object) -> bool:
    return isinstance(name, Report) or str(name).lower().endswith(".json")


def read_baseline(source: Report | Path | str) -> Report:
    if not isinstance(source, Report):
        try:
            source = Report.model_validate_json(Path(source).read_text("utf-8-sig"))
        except ValidationError as error:
            raise InputError(f"{source} is not a report: {first_complaint(error)}") from None
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {source}: {error}") from None
    if source.comparison or source.error:
        raise InputError("a baseline must be the report of a `check` that ran to its end")
    return source


def settings_like(baseline: Report, settings: Settings) -> Settings:
    """For checking the new sampler as the old one was checked, but with independent seeds."""
    stored = baseline.settings
    for name in _STORED_SETTINGS:
        given = getattr(settings, name)
        if given not in (getattr(stored, name), Settings.model_fields[name].default):
            raise InputError(f"{name}: the baseline has {getattr(stored, name)}, and not {given}")
    changes = {name: getattr(stored, name) for name in _STORED_SETTINGS} | {
        "seed": stored.seed + settings.seed + 1,
        "budget": settings.budget or stored.budget,
        "false_alarm": _SHARE * settings.false_alarm,
        "fail_fast": False,
    }
    return for_samplers(settings).model_copy(update=changes)


def _problem_names(report: Report) -> set[str]:
    return {row.problem for row in report.exercised} | {row.problem for row in report.warmed}


def with_baseline(
    baseline: Report,
    new: Named,
    settings: Settings,
    words: Sequence[str] | None,
    progress: runner.Progress | None = None,
) -> Report:
    """The sampler must have been loaded with `settings_like` the baseline's."""
    name, executor = new
    checked = runner.run(executor, name, settings_like(baseline, settings), None, progress)
    if checked.error:
        return checked
    if _problem_names(baseline).isdisjoint(_problem_names(checked)):
        raise InputError("the baseline was made on other problems: give the same --problem")
    same = {name: getattr(checked.settings, name) for name in (*_STORED_SETTINGS, "budget")}
    settings = settings.model_copy(update=same)
    efficiencies = [
        (old, new)
        for old in baseline.efficiency
        for new in checked.efficiency
        if (old.problem, old.draws) == (new.problem, new.draws)
    ]
    return build_report(
        ComparisonResults(
            baseline,
            checked,
            settings,
            [],
            efficiencies,
            _SHARE * settings.false_alarm,
            transitions=checked.transitions,
            seconds=checked.seconds,
            sampler_seconds=checked.sampler_seconds,
            rerun=rerun_command(words, settings, "compare") if words else None,
            is_stored=True,
        )
    )
