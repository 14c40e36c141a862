"""The one registry of checks, which the command, the Python API and pytest all run."""

from collections.abc import Callable
from typing import NamedTuple

from hmc_conformance.report import Finding
from hmc_conformance.sampler import Sampler


class Pointwise(NamedTuple):
    """A deterministic check of the adapter's optional functions, which costs no transitions."""

    obligation: str
    needs: tuple[str, ...]
    run: Callable[[Sampler], Finding]


POINTWISE: list[Pointwise] = []


def pointwise(
    obligation: str, needs: tuple[str, ...]
) -> Callable[[Callable[[Sampler], Finding]], Callable[[Sampler], Finding]]:
    def register(run: Callable[[Sampler], Finding]) -> Callable[[Sampler], Finding]:
        POINTWISE.append(Pointwise(obligation, needs, run))
        return run

    return register
