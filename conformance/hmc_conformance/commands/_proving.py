"""Have a worker process attempt a proof of an adapter's `integrate`, and print the results."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import click

from hmc_conformance.commands._progress import progress
from hmc_conformance.errors import SamplerError
from hmc_conformance.render.text import log_safe, visible

if TYPE_CHECKING:
    from hmc_conformance.commands._proof_attempt import ProofOutcome
    from hmc_spec.symbolic import Result

# By default, a proof covers these dimensions.
DIMENSIONS = (1, 2, 3)
# By default, it covers these numbers of steps.
LENGTHS = (1, 2, 3, 4)
# The dimension is limited to this, since the work grows steeply with it.
MAX_DIMENSION = 6
# The number of steps is limited for the same reason.
MAX_STEPS = 50
_COLOURS = {"proved": "green", "FAILED": "red", "unsure": "yellow"}
_LABELS = {"proved": "proved", "refuted": "FAILED", "undecided": "unsure"}


def prove_adapter(
    name: str, dimensions: Sequence[int], lengths: Sequence[int], **settings: Any
) -> list[Result]:
    """What is not given is left to the adapter's declarations, and then to the defaults."""
    from hmc_conformance.commands._proof_attempt import Attempt, ProofOutcome
    from hmc_conformance.config import Options
    from hmc_conformance.samplers.pool import WorkerPool

    options = Options.of(**settings)
    attempt = partial(Attempt, name, options.settings, dimensions, lengths)
    try:
        # The worker comes first, since a fork must not copy the thread that shows progress.
        with WorkerPool(attempt, 1, options.timeout) as pool, progress("proving", "steps") as shown:
            while True:
                state = next(pool.map(Attempt.advance, [None]))
                if isinstance(state, ProofOutcome):
                    break
                shown(*state)
    except SamplerError as error:
        _give_up(error.cause, *(error.detail or "").splitlines())
    if state.obstacle:
        _give_up(
            *state.obstacle,
            "A proof needs plain NumPy that never branches on a value. Any code can be tested "
            f"instead, if the adapter has `sample` too: hmc-conformance check {shlex.quote(name)}",
        )
    for result in state.results:
        show(_LABELS[result.status], result.name, result.scope, [result.statement, *result.details])
    click.echo("\n".join(["", *_summary(state)]))
    return state.results


def exit_code(results: Iterable[Result]) -> int:
    statuses = {result.status for result in results}
    if "refuted" in statuses:
        return 1
    return 2 if "undecided" in statuses else 0


def _give_up(cause: str, *lines: str) -> NoReturn:
    click.echo(log_safe("\n".join(map(visible, [f"error: {cause}", *lines]))), err=True)
    sys.exit(2)


def _summary(outcome: ProofOutcome) -> list[str]:
    if outcome.tested is None:
        return ["It is refuted on floats, so no proof was tried."]
    proved = sum(result.status == "proved" for result in outcome.results)
    count = f"{proved} of {len(outcome.results)} statements are proved."
    if not proved:
        return [count]
    masses = "the identity mass" if outcome.mass == "identity" else f"every {outcome.mass} mass"
    calls, dimension, num_steps = outcome.tested
    return [
        count,
        f"Each proof is for every smooth U, every ε > 0 and {masses}, at the d and L shown.",
        "Assumed: real arithmetic, a problem with no bounds, and that every call does what the "
        "calls on symbols did.",
        f"Only tested: {calls:,} calls on floats, with bounds too, and up to d = {dimension} and "
        f"L = {num_steps}.",
    ]


def show(label: str, name: str, title: str, lines: Iterable[str]) -> None:
    click.echo(f"{click.style(label, _COLOURS[label])}  {name:18}{title}")
    for line in lines:
        click.echo(f"{'':26}{line}")
