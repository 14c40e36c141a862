"""What `--adapted` costs beside the sampler, and how often it accuses a correct one.

    python tools/bench_adapted.py                       the catalogue's drivers, and d = 200
    python tools/bench_adapted.py pymc nutpie           those adapters, at their default budget
    python tools/bench_adapted.py nutpie --seeds 20 --budget 2700

Times are CPU seconds, and leave out loading the library.
"""

import argparse
import os
from collections import Counter
from unittest.mock import patch

import numpy as np

from hmc_conformance import Problem, check
from hmc_conformance.catalogue import DRIVERS, GradientMassJittered, WindowedDenseNuts, WindowedNuts
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.trace import driven
from hmc_reference import Gaussian


def cpu_seconds() -> float:
    """Of this process, and of those that it has run."""
    return sum(os.times()[:4])


def timed(owner: object, name: str, seconds: list[float]) -> object:
    """A patch that records the CPU time of each call."""
    function = getattr(owner, name)

    def timing(*arguments: object, **keywords: object) -> object:
        started = cpu_seconds()
        try:
            return function(*arguments, **keywords)
        finally:
            seconds.append(cpu_seconds() - started)

    return patch.object(owner, name, timing)


def overhead(name: str, seeds: int, budget: int | None) -> None:
    adapter = DRIVERS[name].adapter if name in DRIVERS else name
    loading, inside, outcomes, started = [], [], Counter(), cpu_seconds()
    with timed(Sampler, "__init__", loading), timed(Sampler, "sample_adapted", inside):
        for seed in range(seeds):
            report = check(adapter, adapted=True, seed=seed, budget=budget)
            failed = [it.obligation for it in report.checks if it.status == "fail"]
            outcomes[" ".join([report.verdict, *failed])] += 1
    own = cpu_seconds() - started - sum(inside) - sum(loading)
    print(
        f"{name}: the sampler takes {sum(inside) / seeds:.1f} s and the suite {own / seeds:.1f} s, "
        f"which is {own / sum(inside):.2f} of it. {dict(outcomes)}",
        flush=True,
    )


def inference(dimension: int = 200) -> None:
    scales, index = np.geomspace(0.5, 2, dimension), np.arange(dimension)
    covariance = 0.3 ** np.abs(index[:, None] - index) * np.outer(scales, scales)
    problem = Problem(Gaussian(np.zeros(dimension), covariance))

    class Dense(WindowedDenseNuts, GradientMassJittered):
        """Its windows are too short for a dense mass at this size, so it is told the answer."""

        chains = 1

        def estimate(self, window: object) -> np.ndarray:
            return covariance

    for label, adapter in [("a diagonal mass", WindowedNuts), ("a dense mass and jitter", Dense)]:
        seconds: list[float] = []
        with timed(driven, "fit_kernel", seconds), timed(driven, "second_differences", seconds):
            report = check(adapter, problems=[problem], budget=2000)
        found = f"{report.warmed[0].audited} transitions were audited with it"
        print(f"d = {dimension}, {label}: inferred in {sum(seconds):.2f} s ({found})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("adapters", nargs="*")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--budget", type=int)
    options = parser.parse_args()
    for name in options.adapters or [name for name, it in DRIVERS.items() if it.kind == "exact"]:
        overhead(name, options.seeds, options.budget)
    if not options.adapters:
        inference()
