"""Whether the splitting that the trace shows is a palindrome."""

from hmc_conformance.checks.chains.innovations import Kept
from hmc_conformance.checks.registry import Events, History, Passed, chainwise
from hmc_conformance.findings import Finding
from hmc_conformance.trace.observation import Observation

# The traced paths are taken for the real ones once this many draws have come from long ones.
_VOUCHING_MOVES = 2


@chainwise("splitting", needs="trace", is_statistical=False)
def splitting(observation: Observation, history: History) -> Events:
    if not observation.readable:
        return
    table = observation.transitions
    estimate = observation.estimate + observation.new_estimate
    if table.refreshes:
        yield Kept(**vars(table.refreshes.products.summed()))
    read = table.trajectories.splitting
    shown = table.known & observation.moved
    if read.is_palindrome:
        yield Passed(int(table.known.sum()), f"It is {estimate.integrator}.")
    elif shown.any() and estimate.shapes.long_moves >= _VOUCHING_MOVES:
        first = shown.argmax()
        yield Finding(
            f"A step does not read the same backwards. It is {read.description}.",
            observation.witness(first, shares=read.coefficients, step_size=table.step_size[first]),
            read.asymmetry,
            2 * read.error,
            "of the step size",
            hint="lopsided-splitting",
        )
