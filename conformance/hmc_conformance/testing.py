"""The suite as tests: one assertion, or one pytest test for each obligation."""

import hashlib
import itertools
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, chdir, nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from hmc_conformance.api import check, compare
from hmc_conformance.config import Options, read_options
from hmc_conformance.errors import InputError, SamplerError
from hmc_conformance.experiments.own_problems import listed
from hmc_conformance.process import ProcessAdapter
from hmc_conformance.render import json, outcomes
from hmc_conformance.render.text import log_safe
from hmc_conformance.report import Report
from hmc_conformance.samplers.executor import InlineExecutor, Watch
from hmc_conformance.samplers.loading import is_in, is_shared
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.settings import Settings
from hmc_spec.obligations import COMPARISONS

if TYPE_CHECKING:
    import pytest

# xdist's workers all collect the same tests in the same order, so they agree on these numbers.
_RUN_NUMBERS = itertools.count()


def assert_conforms(
    adapter: Any, *, problems: Sequence[Any] | None = None, baseline: Any = None, **options: Any
) -> Report:
    """Raise AssertionError, with the report as its text, unless the command would exit 0.

    Takes the arguments of `check`, and `known_failures`. With a `baseline`, which is an older
    sampler or its stored report, the command is `compare`.
    """
    __tracebackhide__ = True
    config = _pytest_config()
    folders = [Path.cwd(), config.invocation_params.dir] if config else []
    report = _check(adapter, baseline, problems, _options(options, baseline), folders)
    if report.exit_code:
        raise AssertionError(str(report))
    return report


def parametrize_with_checks(
    adapter: Any, *, problems: Sequence[Any] | None = None, baseline: Any = None, **options: Any
) -> pytest.MarkDecorator:
    """One test for each obligation of the sampler's claim, all fed by one run of the sampler.

        @parametrize_with_checks(my_hmc)
        def test_my_hmc(check):
            check()

    Takes the arguments of `assert_conforms`.
    """
    import pytest

    run = _SharedRun(adapter, baseline, problems, _options(options, baseline))
    checks = [pytest.param(partial(run.test, name), id=name) for name in run.obligations]
    return pytest.mark.parametrize("check", checks)


class _SharedRun:
    """One run, made when the first of its tests asks for it."""

    def __init__(
        self, adapter: Any, baseline: Any, problems: Sequence[Any] | None, options: Options
    ) -> None:
        self._make_report = partial(_check, adapter, baseline, problems, options, [Path.cwd()])
        self._name = f"{next(_RUN_NUMBERS)} {sys.executable} {options!r}"
        self.obligations = list(dict.fromkeys(options.only))
        if not self.obligations:
            is_check = baseline is None
            self.obligations = _claimed(adapter, options) if is_check else [*COMPARISONS]

    def test(self, obligation: str) -> None:
        import pytest

        __tracebackhide__ = True
        kind, message, detail = self._outcome(obligation)
        if kind in ("fail", "error"):
            pytest.fail(log_safe(detail or message), pytrace=False)
        if kind == "known":
            pytest.xfail(log_safe(message))
        if kind == "skip":
            pytest.skip(log_safe(message))

    def _outcome(self, obligation: str) -> outcomes.CaseOutcome:
        report = self._report
        tested = {
            each.obligation: each for each in report.checks if each.obligation in self.obligations
        }
        whole = outcomes.of_run(report)
        owner = "This comparison" if report.comparison else f"The claim {report.settings.claim}"
        own = outcomes.CaseOutcome("skip", f"{owner} does not include it.")
        if obligation in tested:
            own = outcomes.of_check(report, tested[obligation])
        # What no one test would show fails them all, so that it shows under any selection.
        shown = whole.kind == "fail" and any(map(report.surprises, tested.values()))
        return own if own.kind == "fail" or whole.kind == "pass" or shown else whole

    @cached_property
    def _report(self) -> Report:
        config = _pytest_config()
        if not (config and hasattr(config, "workerinput") and config.getoption("basetemp")):
            return self._make_report()
        # One machine's xdist workers have their folders side by side. The first runs the sampler.
        key = hashlib.sha256(f"{config.workerinput['testrunuid']} {self._name}".encode())
        shared = Path(config.getoption("basetemp")).parent / f"hmc-{key.hexdigest()}.json"
        with FileLock(shared.with_suffix(".lock")):
            if not shared.exists():
                shared.write_text(json.render(self._make_report()))
            return Report.model_validate_json(shared.read_text())


def _check(
    adapter: Any,
    baseline: Any,
    problems: Sequence[Any] | None,
    options: Options,
    folders: list[Path],
) -> Report:
    run = check if baseline is None else partial(compare, baseline)
    with _where_named(adapter, [baseline, *listed(problems)], folders):
        settings = options.settings.model_dump()
        report = run(adapter, problems=problems, timeout=options.asked_timeout, **settings)
    return options.applied_to(report)


def _where_named(
    adapter: Any, others: list[Any], folders: list[Path]
) -> AbstractContextManager[None]:
    """Go to the first of the folders that has most of the names: a fixture may have left it."""
    given = adapter.command.split() if isinstance(adapter, ProcessAdapter) else [adapter]
    given += others
    paths = [os.fspath(word) for word in given if isinstance(word, str | os.PathLike)]
    names = [name for name in paths if not os.path.isabs(name)]
    found = {
        folder: sum(is_in(folder, name) for name in names) for folder in [*folders, Path.cwd()]
    }
    return chdir(max(found, key=found.__getitem__)) if any(found.values()) else nullcontext()


def _claimed(adapter: Any, options: Options) -> list[str]:
    """The obligations of the claim, which the adapter may have to be loaded for."""
    settings = options.settings
    adapter = str(adapter) if isinstance(adapter, Path) else adapter

    def declared(watch: Watch) -> Settings:
        sampler = Sampler(adapter, options.settings, watch)
        # The user's own object must stay open, since it is still to be run.
        if not is_shared(adapter, sampler.adapter):
            sampler.close()
        return sampler.settings

    if settings.claim is None or settings.adapted is None:
        # The run will fail in the same way, and say why.
        with suppress(SamplerError), InlineExecutor(declared, options.asked_timeout) as executor:
            settings = next(executor.map(lambda declared, _: declared, [None]))
    return settings.claimed.obligations


def _options(arguments: dict[str, Any], baseline: Any) -> Options:
    """pytest's options, over the test's arguments, over pyproject.toml."""
    if "jobs" in arguments:
        raise InputError("jobs: only the command runs a sampler in other processes")
    config = _pytest_config()
    for name in ("seed", "budget"):
        value = config.getoption(f"hmc_{name}") if config else None
        if value is not None:
            arguments[name] = value
    return read_options(
        config.rootpath if config else Path.cwd(), baseline is not None, **arguments
    )


def _pytest_config() -> pytest.Config | None:
    plugin = sys.modules.get("hmc_conformance.pytest_plugin")
    return plugin.CONFIGS[-1] if plugin and plugin.CONFIGS else None
