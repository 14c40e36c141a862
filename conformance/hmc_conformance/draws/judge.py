"""The front for draws: read them, and hand them to the twin test if it applies."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from hmc_conformance.draws.reading import Draws, read_draws
from hmc_conformance.draws.seeds import independent_chains
from hmc_conformance.draws.table import shown
from hmc_conformance.errors import InputError
from hmc_conformance.problem_file import read_problem
from hmc_conformance.problems.problem import Problem
from hmc_conformance.report import Report
from hmc_conformance.run.saved import judge_chains
from hmc_conformance.schema import Cause
from hmc_conformance.settings import Settings

_MAY_NOT_APPLY = (
    "The draws do not show that this test applies to them. A correct sampler fails it too with "
    "NUTS, jitter, adaptation, thinning, saved warm-up, removed rows or chains joined end to end."
)
# What none of those would explain.
_SURE_CAUSES = {"frozen", "non-finite-accepted", "float32"}
# Stan's last step size in warm-up, which sets its number of steps, scatters about the final one.
_LENGTHS_TRIED, _WIDEST_RATIO = 40, 10


@np.errstate(all="ignore")  # whatever the user has set
def check_draws(
    draws: Any,
    problem: Problem | str | os.PathLike[str],
    *,
    columns: str | Sequence[str | int] | None = None,
    **settings: Any,
) -> Report:
    """Judge whether consecutive draws are transitions of the problem's fixed-length HMC.

    `draws` is a file, an array of shape (draws, d) or (chains, draws, d), a dict of arrays, a
    DataFrame, ArviZ data, or a list of those. `columns` picks the state's columns, by name or by
    number from 1. `settings` are fields of `Settings`, such as `seed`. Bad input raises InputError.
    """
    chosen = Settings.of(**settings)
    if "transition" not in chosen.claimed.obligations:  # the twin test
        raise InputError(f"draws alone can test only the claim hmc, not {chosen.claim}")
    if not isinstance(problem, Problem | str | os.PathLike):
        raise InputError("the problem must be a Problem, or the path of a problem file")
    problem = problem if isinstance(problem, Problem) else read_problem(os.fspath(problem))
    words = columns.split(",") if isinstance(columns, str) else columns
    read = read_draws(draws, problem, [str(word).strip() for word in words] if words else None)
    if read.obstacles:
        return _no_verdict(read, read.obstacles, chosen)
    count, read.chains = len(read.chains), independent_chains(read.chains)
    report = _judged(read, problem, chosen)
    if report.verdict == "differs" and read.rough_steps:
        report = _at_other_lengths(read, problem, chosen)
    if report.exit_code == 1:
        _explain(report, read, problem)
    if copies := count - len(read.chains):
        report.summary += (
            f" Of the {count:,} chains, {copies:,} seem to share a seed with another, and were set "
            "aside. Give each chain its own seed."
        )
    report.notes += read.notes
    return report


def _judged(read: Draws, problem: Problem, settings: Settings) -> Report:
    return judge_chains(problem, read.chains, read.rounding, read.name, settings)


def _no_verdict(read: Draws, obstacles: list[str], settings: Settings) -> Report:
    first, *others = obstacles
    return Report(
        verdict="inconclusive",
        summary=f"No verdict on the sampler, since the test does not apply. {first}.",
        sampler=read.name,
        settings=settings,
        notes=[f"{obstacle}." for obstacle in others],
    )


def _at_other_lengths(read: Draws, problem: Problem, settings: Settings) -> Report:
    """Where the file hides its number of steps, it is not refuted unless every number is."""
    rough, unsaid = read.rough_steps, "Stan does not save the number of steps that warm-up left"
    assert rough is not None
    near = range(max(1, round(rough) - _LENGTHS_TRIED), round(rough) + _LENGTHS_TRIED)
    plausible = [steps for steps in near if steps <= _WIDEST_RATIO * max(rough, 1)]
    lengths = sorted(plausible, key=lambda steps: abs(math.log(steps / rough)))[:_LENGTHS_TRIED]
    for steps in (steps for steps in lengths if steps != problem.num_steps):
        other = Problem(problem.target, problem.step_size, steps, problem.mass, name=problem.name)
        if (report := _judged(read, other, settings)).verdict == "conforms":
            report.summary += (
                f" That is with {steps} steps, and not the problem's {problem.num_steps}: {unsaid}."
            )
            return report
    tried = f"none from {min(lengths)} to {max(lengths)} fits the draws (use adapt engaged=0)"
    return _no_verdict(read, [f"{unsaid}, and {tried}"], settings)


def _explain(report: Report, read: Draws, problem: Problem) -> None:
    """Keep only the causes of a failure that the files can support."""
    if others := sorted(read.steps - {problem.num_steps}):
        text = f"The sampler took {others[0]} steps, and the problem has {problem.num_steps}."
        report.summary, report.causes = (
            f"{text} {report.summary}",
            [Cause(id="num-steps", text=text)],
        )
    elif not read.from_cmdstan:
        report.causes = [cause for cause in report.causes if cause.id in _SURE_CAUSES]
        if report.verdict == "differs" and not report.causes:
            report.summary = f"{_MAY_NOT_APPLY} {report.summary}"
    if len(read.columns) > 1:
        names = ", ".join(map(shown, read.columns[:8])) + ", ..." * (len(read.columns) > 8)
        report.notes.append(f"The columns were taken as the coordinates in the order {names}.")
