"""The facts of a kernel, in words."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from hmc_conformance.schema import Kernel, ReportData

TITLE = "What was read of the two kernels"
_ENDINGS = {
    "proposal": "the end of a path, accepted or rejected",
    "window": "a point from a window",
    "tree": "a point from a No-U-Turn tree",
}


class Fact(NamedTuple):
    title: str
    words: Callable[[Kernel], str | None]

    def describe(self, kernel: Kernel) -> str:
        return self.words(kernel) or "not seen"


def _times(ends: tuple[float, float] | None, unit: str) -> str | None:
    if ends is None:
        return None
    return f"{' to '.join(dict.fromkeys(f'{end:.3g}' for end in ends))} times {unit}"


def _either(names: list[str] | None) -> str | None:
    return "; or ".join(names or ())


def _splitting(kernel: Kernel) -> str:
    return ", ".join(f"{coefficient:.4g}" for coefficient in kernel.splitting or ())


def _opening(kernel: Kernel) -> str | None:
    return {None: None, True: "a drift", False: "a kick"}[kernel.drift_first]


def _persistence(kernel: Kernel) -> str | None:
    return None if kernel.persistence is None else f"{kernel.persistence:.2f}"


def _depth_limit(kernel: Kernel) -> str | None:
    if kernel.max_tree_depth:
        return str(kernel.max_tree_depth)
    return f"{kernel.deepest_tree} or more" if kernel.deepest_tree else None


def _threshold(kernel: Kernel) -> str:
    ends = zip(("above", "below"), kernel.divergence_threshold or (), strict=False)
    return " and ".join(f"{word} {end:g}" for word, end in ends if end)


def _refuted(kernel: Kernel) -> str | None:
    return ", ".join(f"`{name}`" for name in kernel.refuted) or ("none" * bool(kernel.transitions))


# These are the fields of `Kernel` that two samplers can differ in.
FACTS = {
    "splitting": Fact("splitting", _splitting),
    "drift_first": Fact("first stage", _opening),
    "step_size": Fact("step size", lambda kernel: _times(kernel.step_size, "ε")),
    "num_steps": Fact("number of steps", lambda kernel: _times(kernel.num_steps, "L")),
    "persistence": Fact("persistence", _persistence),
    "ending": Fact("draw", lambda kernel: _ENDINGS.get(kernel.ending or "")),
    "accept_rule": Fact("accept rule", lambda kernel: _either(kernel.accept_rule)),
    "u_turn_rule": Fact("U-turn rule", lambda kernel: _either(kernel.u_turn_rule)),
    "selection": Fact("selection", lambda kernel: _either(kernel.selection)),
    "max_tree_depth": Fact("depth limit", _depth_limit),
    "divergence_threshold": Fact("divergence threshold", _threshold),
    "refuted": Fact("obligations refuted", _refuted),
}


def side_by_side(report: ReportData) -> Iterator[tuple[str, str, str]]:
    """Each fact that either sampler showed: its title, and its value in the old and the new."""
    if not report.comparison:
        return
    kernels = report.comparison.old_kernel, report.kernel
    for fact in FACTS.values():
        if any(map(fact.words, kernels)):
            yield fact.title, fact.describe(kernels[0]), fact.describe(kernels[1])
