"""What CmdStan's comments and `__` columns say about how the draws were made."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from hmc_conformance.draws.statistics import TOLERANCE, distinct, step_size_obstacles
from hmc_conformance.draws.table import Table
from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import Floats

_SETTING = re.compile(r"([\w ]{1,40}?) ?= ?(\S+)")


class Header:
    """Each setting has a list of values, since files may have been joined end to end."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.settings: dict[str, list[str]] = defaultdict(list)
        if any(name.endswith("__") for name in table.names or ()):
            for match in filter(None, map(_SETTING.match, table.asides.values())):
                self.settings[match[1]].append(match[2])

    def obstacles(self, problem: Problem) -> Iterator[str]:
        """Reasons why the rows are not consecutive states of the problem's kernel."""
        settings = self.settings
        column = self.table.column
        others = set(settings["method"]) - {"sample"} or set(settings["algorithm"]) - {"hmc"}
        if others:
            yield f"CmdStan ran {min(others)[:30]!r}, not HMC"
            return
        if "nuts" in settings["engine"] or column("treedepth__") is not None:
            yield "CmdStan ran NUTS, whose paths vary in length (use engine=static)"
        if max(self._numbers("thin"), default=1) > 1:
            yield "CmdStan thinned the chain (use thin=1)"
        if any(self._numbers("stepsize_jitter")):
            yield "CmdStan jittered the step size (use stepsize_jitter=0)"
        elif {"1", "true"} & set(settings["save_warmup"]) and any(self._numbers("num_warmup")):
            yield "CmdStan saved its warm-up (use save_warmup=false)"
        else:
            yield from step_size_obstacles(self._step_sizes(), problem)
        if not all(_agree(metric, problem.inverse_mass) for metric in self._metrics(problem)):
            yield "CmdStan's metric is not the problem's (inv_metric is the inverse of the mass)"

    @property
    def is_unadapted(self) -> bool:
        """Only then is L = ⌊int_time / stepsize⌋. Warm-up's last step size comes too late for L."""
        engaged = set(self.settings["engaged"])
        warm_up = self._numbers("num_warmup")
        return bool(engaged) and (engaged <= {"0", "false"} or not any(warm_up))

    def path_lengths(self) -> set[int]:
        sizes = self._step_sizes() if self.is_unadapted else []
        ratios = [time / size for time in self._numbers("int_time") for size in sizes if size]
        return {max(1, int(ratio)) for ratio in ratios if math.isfinite(ratio)}

    def notes(self, problem: Problem) -> Iterator[str]:
        """Only a note: the ratio of two rounded numbers can fall on either side of a whole one."""
        for steps in self.path_lengths() - {problem.num_steps}:
            yield (
                f"CmdStan rounds int_time / stepsize down, to {steps} steps, and the problem has "
                f"{problem.num_steps} (use int_time="
                f"{(problem.num_steps + 0.5) * problem.step_size:.6g})"
            )

    def _numbers(self, setting: str) -> list[float]:
        return [number for text in self.settings[setting] for number in _floats(text)]

    def _step_sizes(self) -> list[float]:
        """Adaptation replaces the step size that was asked for, so that one comes last."""
        column = self.table.column("stepsize__")
        used = [] if column is None else distinct(column)
        stated = sorted(set(self._numbers("Step size")))
        return used if len(used) > 1 else stated or used or self._numbers("stepsize")[:1]

    def _metrics(self, problem: Problem) -> Iterator[Floats]:
        """Each inverse mass that the comments give, with its rows end to end."""
        if "unit_e" in self.settings["metric"]:
            yield np.eye(problem.dimension).ravel()
        comments = list(self.table.asides.values())
        for i, comment in enumerate(comments):
            if comment.startswith("Diagonal elements of inverse mass matrix"):
                entries = _floats("".join(comments[i + 1 : i + 2]))
                yield np.diag(entries[: problem.dimension + 1]).ravel()
            elif comment.startswith("Elements of inverse mass matrix"):
                yield np.array(_floats(",".join(comments[i + 1 : i + 1 + problem.dimension])))


def _agree(entries: Floats, inverse_mass: Floats) -> bool:
    scale = np.sqrt(np.diag(inverse_mass))
    return entries.size == inverse_mass.size and bool(
        np.all(np.abs(entries - inverse_mass.ravel()) <= TOLERANCE * np.outer(scale, scale).ravel())
    )


def _floats(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?", text)]
