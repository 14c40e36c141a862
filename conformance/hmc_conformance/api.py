"""The Python front."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from typing import Any

from hmc_conformance import runner
from hmc_conformance.bench import Bench
from hmc_conformance.errors import InputError
from hmc_conformance.host import LocalHost
from hmc_conformance.problem import Problem
from hmc_conformance.report import Report
from hmc_conformance.settings import Settings


def check(
    adapter: Any, *, problems: Sequence[Problem | str] | None = None, **settings: Any
) -> Report:
    """Check a sampler in this process, and return the report that the command would write.

    `adapter` is a file, `module:object` or a shipped adapter's name; or a module, class or object
    with `sample`; or that function itself. `settings` are the command's options: `claim`, `mass`,
    `dtype`, `seed`, `budget`, `false_alarm`, `only`, `fail_fast` and `trace`.
    """
    chosen = Settings.of(**settings)
    adapter = str(adapter) if isinstance(adapter, PathLike) else adapter
    named = isinstance(adapter, str)
    name = adapter if named else getattr(adapter, "__name__", type(adapter).__name__)
    rerun = [adapter] if named and not problems else None
    with LocalHost(partial(Bench, adapter, chosen, problems)) as host:
        report = runner.run(host, name, chosen, rerun)
    if isinstance(host.error, InputError | KeyboardInterrupt):
        raise host.error
    return report
