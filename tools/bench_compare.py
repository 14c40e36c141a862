"""`compare`, on pairs of samplers that are one kernel and on pairs that are not.

The labels were given by a model.
"""

import re
import sys

import click
import numpy as np
from research_kernels import FAULTS, VALID

from hmc_conformance import catalogue as c
from hmc_conformance import compare


class Restreamed:
    """The same sampler, on other random numbers."""

    def __init__(self, adapter):
        self.adapter = adapter() if isinstance(adapter, type) else adapter

    def __getattr__(self, name):
        found = getattr(self.adapter, name)
        if name not in ("sample", "sample_adapted") or not callable(found):
            return found

        def call(problem, first, num_draws, rng):
            rng.standard_normal()
            rng.random()
            return found(problem, first, num_draws, rng)

        return call


class Jitter(c.Plain):
    def transition(self, last):
        self.step_size = self.problem.step_size * self.rng.uniform(0.9, 1.1)
        return super().transition(last)


class DepthNine(c.NutsPlain):
    max_depth = 9


class LowTarget(c.WindowedNuts):
    target = 0.6


SAME = {
    "HMC, two streams": (c.Plain, Restreamed(c.Plain)),
    "NUTS, two streams": (c.NutsPlain, Restreamed(c.NutsPlain)),
    "GHMC, two streams": (c.GHMC, Restreamed(c.GHMC)),
    "log-normal step, two streams": (c.LogNormalStep, Restreamed(c.LogNormalStep)),
    "a biased NUTS, two streams": (c.NutsEarlyTurnTest, Restreamed(c.NutsEarlyTurnTest)),
    "a biased GIST, two streams": (
        FAULTS["GIST, no correction"][0],
        Restreamed(FAULTS["GIST, no correction"][0]),
    ),
    "HMC, whitened": (c.Plain, c.Whitened),
    "HMC, either direction": (c.Plain, c.EitherDirection),
    "HMC, float32": (c.Plain, c.Float32),
    "HMC, no cache": (c.Plain, c.Uncached),
    "NUTS, no cache": (c.NutsCrossChecks, c.NutsUncached),
    "NUTS, float32": (c.NutsHalvedEnds, c.NutsFloat32),
    "GIST, int(n * u)": (VALID["GIST"], VALID["GIST, int(n * u)"]),
    "HMC, a wrapped uniform": (VALID["HMC, object"], VALID["HMC, wrapped"]),
    "a driver, two streams": (c.WindowedNuts, Restreamed(c.WindowedNuts)),
}
TWINS = {
    "α too large by 1e-4": "HMC, object",
    "delayed rejection, no ghost": "delayed rejection",
    "GIST, no correction": "GIST",
    "GIST, no return check": "GIST",
    "adaptive step, no check": "adaptive step",
    "MAMS, d for d - 1": "MAMS",
    "mixture MALA, wrong odds": "mixture MALA",
    "split, short last kick": "split",
    "multiple try, wrong reference": "multiple try",
}
DIFFERENT = {
    "depth limit 10 and 9": (c.NutsPlain, DepthNine),
    "selection": (c.NutsPlain, c.NutsUniform),
    "slice weights": (c.NutsPlain, c.NutsSlice),
    "U-turn rule": (c.NutsPlain, c.NutsHalvedEnds),
    "cross checks": (c.NutsPlain, c.NutsCrossChecks),
    "an unknown U-turn rule": (c.NutsPlain, c.NutsEarlyTurnTest),
    "Barker's rule": (c.Plain, c.Barker),
    "a jitter of 10%": (c.Plain, Jitter),
    "no flip": (c.PersistentMomentum, c.PersistsWithoutFlip),
    "target acceptance": (c.WindowedNuts, LowTarget),
    **{fault: (VALID[valid], Restreamed(FAULTS[fault][0])) for fault, valid in TWINS.items()},
}


@click.command(help=__doc__)
@click.argument("pairs", type=click.Choice(["same", "different"]))
@click.option("--seeds", default=1)
@click.option("--budget", type=int)
@click.option("--matching", default="", help="Run the pairs whose names match this pattern.")
def main(pairs: str, seeds: int, budget: int | None, matching: str) -> None:
    wrong = 0
    for name, (old, new) in {"same": SAME, "different": DIFFERENT}[pairs].items():
        if not re.search(matching, name):
            continue
        reports = [compare(old, new, seed=seed, budget=budget) for seed in range(seeds)]
        codes = [report.exit_code for report in reports]
        wrong += sum(code != (pairs == "different") for code in codes)
        seconds = np.mean([report.seconds for report in reports])
        ratio = seconds / np.mean([report.sampler_seconds for report in reports])
        worst = max(reports, key=lambda report: report.exit_code)
        failed = [check.obligation for check in worst.checks if check.status == "fail"]
        print(f"{name} | exits {codes} | {seconds:.0f} s, {ratio:.2f}× | {failed}", flush=True)
        print(f"    {worst.summary}", flush=True)
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
