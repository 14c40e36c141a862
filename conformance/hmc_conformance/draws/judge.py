"""The front for draws: read them, and rank them among replicates if that test applies."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hmc_conformance.draws.reading import Draws, read_draws
from hmc_conformance.draws.seeds import independent_chains
from hmc_conformance.draws.table import shown
from hmc_conformance.errors import InputError
from hmc_conformance.problem_file import read_problem
from hmc_conformance.problems.problem import Problem
from hmc_conformance.report import Report
from hmc_conformance.run.reporting import build_report
from hmc_conformance.run.results import RunResults
from hmc_conformance.run.saved import judge_chains
from hmc_conformance.schema import Cause, Verdict
from hmc_conformance.settings import Settings

_MAY_NOT_APPLY = (
    "The draws do not show that this test applies to them. A correct sampler fails it too with "
    "NUTS, jitter, adaptation, thinning, saved warm-up, removed rows or chains joined end to end."
)
# None of those would explain these causes.
_SURE_CAUSES = {"frozen", "non-finite-accepted", "float32"}
# Stan's last step size in warm-up, which sets its number of steps, varies about the final one. So
# up to this many numbers of steps are tried.
_LENGTHS_TRIED = 40
# None is over this many times the number that the final step size would give.
_WIDEST_RATIO = 10


# Floating-point warnings are off, whatever the user has set.
@np.errstate(all="ignore")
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
    # The test among replicates checks the obligation `transition`.
    if "transition" not in chosen.claimed.obligations:
        raise InputError(f"draws alone can test only the claim hmc, not {chosen.claim}")
    if not isinstance(problem, Problem | str | os.PathLike):
        raise InputError("the problem must be a Problem, or the path of a problem file")
    problem = problem if isinstance(problem, Problem) else read_problem(os.fspath(problem))
    words = columns.split(",") if isinstance(columns, str) else columns
    read = read_draws(draws, problem, [str(word).strip() for word in words] if words else None)
    if read.obstacles:
        return build_report(_no_verdict(read, read.obstacles, chosen))
    count = len(read.chains)
    read.chains = independent_chains(read.chains)
    results = _judged(read, problem, chosen)
    if read.rough_steps and _verdict(results) == "differs":
        results = _at_other_lengths(read, problem, chosen)
    if results.failed:
        results = _explained(results, read, problem)
    if copies := count - len(read.chains):
        remark = (
            f"Of the {count:,} chains, {copies:,} seem to share a seed with another, and were set "
            "aside. Give each chain its own seed."
        )
        results = replace(results, postscript=f"{results.postscript} {remark}".strip())
    return build_report(replace(results, notes=[*results.notes, *read.notes]))


def _judged(read: Draws, problem: Problem, settings: Settings) -> RunResults:
    return judge_chains(problem, read.chains, read.rounding, read.name, settings)


def _verdict(results: RunResults) -> Verdict:
    return build_report(results).verdict


def _no_verdict(read: Draws, obstacles: list[str], settings: Settings) -> RunResults:
    first, *others = obstacles
    notes = [f"{obstacle}." for obstacle in others]
    return RunResults(read.name, settings, obstacle=first, notes=notes)


def _at_other_lengths(read: Draws, problem: Problem, settings: Settings) -> RunResults:
    """Where the file hides its number of steps, it is not refuted unless every number is."""
    rough = read.rough_steps
    unsaid = "Stan does not save the number of steps that warm-up left"
    assert rough is not None
    near = range(max(1, round(rough) - _LENGTHS_TRIED), round(rough) + _LENGTHS_TRIED)
    plausible = [steps for steps in near if steps <= _WIDEST_RATIO * max(rough, 1)]
    lengths = sorted(plausible, key=lambda steps: abs(math.log(steps / rough)))[:_LENGTHS_TRIED]
    for steps in lengths:
        if steps == problem.num_steps:
            continue
        other = Problem(problem.target, problem.step_size, steps, problem.mass, name=problem.name)
        results = _judged(read, other, settings)
        if _verdict(results) == "conforms":
            lengths_used = f"{steps} steps, and not the problem's {problem.num_steps}"
            return replace(results, postscript=f"That is with {lengths_used}: {unsaid}.")
    tried = f"none from {min(lengths)} to {max(lengths)} fits the draws (use adapt engaged=0)"
    return _no_verdict(read, [f"{unsaid}, and {tried}"], settings)


def _explained(results: RunResults, read: Draws, problem: Problem) -> RunResults:
    """With only those causes of a failure that the files can support."""
    if others := sorted(read.steps - {problem.num_steps}):
        text = f"The sampler took {others[0]} steps, and the problem has {problem.num_steps}."
        results = replace(results, preface=text, causes=[Cause(id="num-steps", text=text)])
    elif not read.from_cmdstan:
        causes = [cause for cause in results.causes if cause.id in _SURE_CAUSES]
        is_doubtful = not causes and _verdict(results) == "differs"
        results = replace(results, causes=causes, preface=_MAY_NOT_APPLY if is_doubtful else "")
    if len(read.columns) > 1:
        names = ", ".join(map(shown, read.columns[:8])) + ", ..." * (len(read.columns) > 8)
        note = f"The columns were taken as the coordinates in the order {names}."
        results = replace(results, notes=[*results.notes, note])
    return results
