"""The Python front."""

import inspect
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from hmc_conformance.comparison import runner as comparing
from hmc_conformance.errors import InputError
from hmc_conformance.experiments.own_problems import listed
from hmc_conformance.experiments.session import Session
from hmc_conformance.problems.problem import Problem
from hmc_conformance.report import Report
from hmc_conformance.run import runner
from hmc_conformance.samplers.executor import AlternatingExecutor, InlineExecutor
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
    adapter = _plain(adapter)
    problems = listed(problems)
    with InlineExecutor(partial(Session.of_adapter, adapter, chosen, problems), timeout) as host:
        report = runner.run(host, _name(adapter), chosen, _words([adapter], problems))
    _raise_mistakes(host)
    return report


def compare(
    old: Any,
    new: Any,
    *,
    problems: Any = None,
    timeout: float | None = None,
    **settings: Any,
) -> Report:
    """Test whether two samplers are the same kernel. The arguments are those of `check`.

    `old` may also be the report of a `check`, or the JSON file that holds one.
    """
    chosen = Settings.of(**settings)
    old = _plain(old)
    new = _plain(new)
    problems = listed(problems)
    words = _words([old, new], problems)

    def host(adapter: Any, settings: Settings) -> AlternatingExecutor[Session]:
        return AlternatingExecutor(
            partial(Session.of_adapter, adapter, settings, problems), timeout
        )

    if comparing.is_report(old):
        baseline = comparing.read_baseline(old)
        with host(new, comparing.settings_like(baseline, chosen)) as other:
            report = comparing.with_baseline(baseline, (_name(new), other), chosen, words)
    else:
        loaded = comparing.for_samplers(chosen)
        with host(old, loaded) as one, host(new, loaded) as other:
            report = comparing.of_samplers((_name(old), one), (_name(new), other), chosen, words)
        _raise_mistakes(one)
    _raise_mistakes(other)
    return report


def _plain(adapter: Any) -> Any:
    return str(adapter) if isinstance(adapter, os.PathLike) else adapter


def _name(adapter: Any) -> str:
    if isinstance(adapter, str):
        return adapter
    return str(getattr(adapter, "__name__", type(adapter).__name__))


def _raise_mistakes(host: InlineExecutor[Session]) -> None:
    if isinstance(host.error, InputError | KeyboardInterrupt):
        raise host.error


def _words(adapters: Sequence[Any], problems: Sequence[Problem | str]) -> list[str] | None:
    """How the command would name them, if it can."""
    words = [*map(_word, adapters), *(word for each in problems for word in ("--problem", each))]
    return list(map(str, words)) if all(isinstance(word, str) for word in words) else None


def _word(adapter: Any) -> Any:
    home = None if isinstance(adapter, str) else inspect.getmodule(adapter)
    file = getattr(home, "__file__", None)
    name = getattr(adapter, "__name__", "")
    if not (home and file and (home is adapter or getattr(home, name, None) is adapter)):
        return adapter
    # A module of a package may import from that package, so it is named as a module.
    place = home.__name__ if home.__package__ else os.path.relpath(file)
    return place if home is adapter else f"{place}:{name}"
