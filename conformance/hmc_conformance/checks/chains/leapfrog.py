"""Whether the traced path is the leapfrog's.

A trace that merely fails to fit refutes nothing, for it may hold probes. So each refutation here
shows that the points are the path, and that the path is another one.
"""

import numpy as np

from hmc_conformance.checks.registry import Events, Passed, Refutation, Tally, chainwise
from hmc_conformance.observation import Observation
from hmc_conformance.trace.shapes import counted_paths, last_steps

_MANY_STEPS = 64


@chainwise("leapfrog", needs="trace")
def leapfrog(seen: Observation) -> Events:
    steps = seen.problem.num_steps
    if seen.paths is not None and seen.readable and (steps > 1 or seen.trees):
        yield Passed(int((seen.paths.length > 1).sum()))
    # In one dimension a chance fit is too likely, in float32 at least.
    if seen.problem.dimension == 1:
        return
    if seen.paths is not None and not seen.trees:
        landing = seen.paths.landing
        elsewhere = seen.moved & (landing != steps) & (seen.paths.length > 1)
        if elsewhere.any():
            i = elsewhere.argmax()
            summary = f"A draw is step {landing[i]} of its leapfrog path, not step {steps}."
            yield Refutation(summary, seen.witness(i), landing[i], steps, "steps")
    if not seen.readable:
        yield from _another_step(seen)
    if not seen.trees:
        yield from _another_path(seen)


def _another_step(seen: Observation) -> Events:
    """A draw is, to rounding error, one step of some other integrator from the points before it."""
    for fit in last_steps(seen):
        if not fit.is_reference:
            summary = f"A draw is the end of a path that {fit.description}."
            yield Refutation(summary, seen.witness(fit.transition))
            return


def _another_path(seen: Observation) -> Events:
    """There are exactly L new points for each draw, the last is the draw, and they do not fit.

    That count is taken for the path once it has followed L across problems, or across rejections.
    """
    counted = None if seen.readable else counted_paths(seen)
    if not seen.readable and counted is None:
        return
    lengths = np.arange(_MANY_STEPS + 1) == min(seen.problem.num_steps, _MANY_STEPS)
    rejections = (~seen.moved if counted is None else ~seen.moved[counted.transition]).sum()
    yield Tally("counted lengths", lengths.astype(int), shared=True)
    yield Tally("counted rejections", rejections)
    tracks_steps = np.count_nonzero(lengths + seen.shared.get("counted lengths", 0)) > 1
    if counted is None or not (tracks_steps or seen.past.get("counted rejections", 0) >= 8):
        return
    departs = (counted.gap > counted.tolerance) & seen.moved[counted.transition, None]
    if departs.any():
        i, step = np.argwhere(departs)[0]
        yield Refutation(
            f"The path leaves the leapfrog's at step {step + 2}.",
            seen.witness(counted.transition[i], **counted.beside_oracle(seen, i)),
            counted.gap[i, step],
            counted.tolerance[i, step],
            "distance, in the metric of M",
        )
