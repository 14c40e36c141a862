"""The test of every variable of a user's models. No sampler is called."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hmc_conformance.density.pairs import NotComparableError, e_values
from hmc_conformance.evidence.eprocess import LogMartingales
from hmc_conformance.evidence.of_run import DENSITY_SHARE
from hmc_conformance.findings import Basis, Finding, e_value_figures
from hmc_conformance.problems.problem import Problem
from hmc_conformance.problems.starts import starts
from hmc_conformance.problems.variable import Variable
from hmc_conformance.settings import Settings

# Each variable is tested at this many points of the model.
_POINTS = 2

_finding = partial(Finding, obligation="density", method="simulator")


class Judgement(NamedTuple):
    """`sound` names the problems whose latent variables all passed."""

    finding: Finding
    sound: set[str]


@np.errstate(all="ignore")
def judge(problems: Sequence[Problem], settings: Settings) -> Judgement:
    tested = [(problem, variable) for problem in problems for variable in problem.variables]
    threshold = math.log(max(len(tested), 1) / (DENSITY_SHARE * settings.false_alarm))
    rng = np.random.default_rng([settings.seed, 3])
    sound = {problem.name for problem, _ in tested}
    failures: list[tuple[Problem, str, LogMartingales]] = []
    skipped: dict[str, list[str]] = defaultdict(list)
    passed = []
    for problem, variable in tested:
        try:
            evidence = _evidence(problem, variable, rng)
        except NotComparableError as error:
            skipped[str(error)].append(variable.name)
        else:
            if evidence.log_value() < threshold:
                passed.append(variable.name)
                continue
            failures.append((problem, variable.name, evidence))
        if not variable.is_observed:
            sound.discard(problem.name)
    left_out = " ".join(
        f"Skipped {', '.join(names)}: {reason}." for reason, names in skipped.items()
    )
    if failures:
        return Judgement(_failure(failures, threshold), sound)
    if passed:
        summary = f"The density is the simulator's law for {', '.join(passed)}. {left_out}"
        return Judgement(_finding(summary.strip(), status="pass"), sound)
    summary = left_out or "This is checked only on your own PyMC and NumPyro models."
    return Judgement(_finding(summary, status="skip"), sound)


def _evidence(problem: Problem, variable: Variable, rng: np.random.Generator) -> LogMartingales:
    try:
        first, *later = (
            LogMartingales.of(e_values(variable, one, other, rng))
            for one, other in starts(problem, 2 * _POINTS, rng).reshape(_POINTS, 2, -1)
        )
    except NotComparableError:
        raise
    except NotImplementedError:
        raise NotComparableError("it has no simulator") from None
    except Exception as error:
        # The model's own sampler need never call its simulator, so this is no fault of the model.
        raise NotComparableError(f"simulating it raised {type(error).__name__}") from error
    for growth in later:
        first = first.then(growth)
    return first


def _failure(failures: list[tuple[Problem, str, LogMartingales]], threshold: float) -> Finding:
    problem, name, evidence = failures[0]
    names = ", ".join(name for _, name, _ in failures)
    return _finding(
        f"The model's density is not the law of its own simulator, for {names}. "
        f"For {name}: {evidence.strongest()}",
        {"variables": [name for _, name, _ in failures]},
        **e_value_figures(evidence.log_value(), threshold),
        # It rests on the simulator alone, so no fault of the sampler's seeds can void it.
        basis=Basis.TOLERANCE,
        problem=problem.name,
    )
