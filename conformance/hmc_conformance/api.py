"""The Python front."""

import inspect
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from hmc_conformance.errors import InputError
from hmc_conformance.experiments.own_problems import listed
from hmc_conformance.experiments.session import Session
from hmc_conformance.problems.problem import Problem
from hmc_conformance.report import Report
from hmc_conformance.run import runner
from hmc_conformance.samplers.executor import InlineExecutor
from hmc_conformance.settings import Settings


def check(
    adapter: Any,
    *,
    problems: Any = None,
    timeout: float | None = None,
    **settings: Any,
) -> Report:
    """Check a sampler in this process, and return the report that the command would write.

    `adapter` is a file, `module:object` or a shipped adapter's name; or a module, class or object
    with `sample`; or that function itself. `settings` are the command's options: `claim`, `mass`,
    `dtype`, `seed`, `budget`, `false_alarm`, `only`, `fail_fast`, `trace` and `adapted`.
    `timeout` is the seconds that one call into the adapter may take.
    """
    chosen = Settings.of(**settings)
    adapter = str(adapter) if isinstance(adapter, os.PathLike) else adapter
    name = (
        adapter
        if isinstance(adapter, str)
        else getattr(adapter, "__name__", type(adapter).__name__)
    )
    problems = listed(problems)
    with InlineExecutor(partial(Session.of_adapter, adapter, chosen, problems), timeout) as host:
        report = runner.run(host, name, chosen, _words(adapter, problems))
    if isinstance(host.error, InputError | KeyboardInterrupt):
        raise host.error
    return report


def _words(adapter: Any, problems: Sequence[Problem | str]) -> list[str] | None:
    """How the command would name them, if it can."""
    home = None if isinstance(adapter, str) else inspect.getmodule(adapter)
    file = getattr(home, "__file__", None)
    name = getattr(adapter, "__name__", "")
    if home and file and (home is adapter or getattr(home, name, None) is adapter):
        # A module of a package may import from that package, so it is named as a module.
        place = home.__name__ if home.__package__ else os.path.relpath(file)
        adapter = place if home is adapter else f"{place}:{name}"
    words = [adapter, *(word for problem in problems for word in ("--problem", problem))]
    return list(map(str, words)) if all(isinstance(word, str) for word in words) else None
