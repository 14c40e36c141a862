"""The command that repeats a run."""

import json
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hmc_conformance.config import read_options
from hmc_conformance.errors import InputError
from hmc_conformance.settings import Settings


def rerun_command(words: Sequence[str], settings: Settings, command: str = "check") -> str:
    """`words` name the sampler and the problems.

    Every setting bears on which transitions are run, so only the very same ones are sure to
    reproduce a failure. One is left out if it is the default and pyproject.toml does not change it.
    """
    defaults = Settings.of(mass="dense", adapted=False)
    configured = Settings.of()
    with suppress(InputError):
        configured = read_options(Path.cwd())

    options = ["--seed", str(settings.seed), "--budget", str(settings.budget)]
    for name in ("claim", "mass", "dtype", "false_alarm", "fail_fast", "trace", "adapted"):
        value = getattr(settings, name)
        is_implied = value == getattr(defaults, name) and getattr(configured, name) in (value, None)
        flag = name.replace("_", "-")
        if value is None or is_implied:
            continue
        if isinstance(value, bool):
            options.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            options += [f"--{flag}", str(value)]
    for name, value in settings.driver_options.items():
        options += ["--driver-option", f"{name}={json.dumps(value)}"]
    every = settings.claimed.obligations if configured.only and command == "check" else ()
    for obligation in settings.only or every:
        options += ["--only", obligation]
    return shlex.join(["hmc-conformance", command, *words, *options])
