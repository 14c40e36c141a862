"""What every experiment gives back."""

from typing import Literal, NamedTuple, Protocol

import numpy as np

from hmc_conformance.experiments.calls import GradientCalls
from hmc_conformance.experiments.session import Session
from hmc_conformance.numerics import UNIT_ROUNDOFF, Integers
from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import Trajectory

# Chains from `sample`; from `sample_batch`; from one start, to compare seeds; from a file; and
# from `sample_adapted`.
Kind = Literal["single", "batch", "one start", "saved", "adapted"]


class Precision(NamedTuple):
    """Each entry of a state is off by at most `roundoff` × its size + `resolution`.

    Noise of `dither` times that error hides it from the twin test.
    """

    roundoff: float = UNIT_ROUNDOFF["float64"]
    resolution: Floats | float = 0
    dither: float = 300

    @property
    def coarse(self) -> bool:
        return self.roundoff > UNIT_ROUNDOFF["float64"]


class Refusal(NamedTuple):
    """The exception that ended a round early, and the chains that were lost with that call."""

    error: Exception
    chains: int
    draws: int
    at_wall: bool


class Driven(NamedTuple):
    """What `sample_adapted` gave beside its draws."""

    warmup: int
    call: Integers  # that each chain came from
    statistics: dict[str, Floats]  # each (chains, draws)
    whole_trace: bool


class Tuning(NamedTuple):
    """What a chain's warm-up ended with, and the kind of path that it then made."""

    step_size: float
    mass: Floats  # its diagonal, or in full
    trajectory: Trajectory | None = None

    def applied_to(self, problem: Problem) -> Problem:
        tuned = Problem(problem.target, self.step_size, 1, self.mass, name=problem.name)
        tuned.draw = None  # the chains do not start at exact draws
        return tuned


class Record(NamedTuple):
    """`states` has shape (chains, draws + 1, d), and begins with the starts."""

    kind: Kind
    problem: int
    scale: float  # of the problem's step size
    states: Floats
    precision: Precision
    calls: GradientCalls | None = None
    evaluations: int = 0  # of the potential and of the gradient
    refusal: Refusal | None = None
    read_bounds: bool = False
    transitions: int = 0  # that were asked for
    driven: Driven | None = None
    tuning: Tuning | None = None  # in place of the problem's own
    stateless: bool = False  # See `experiments.resumed`.


class Experiment(Protocol):
    def run(self, session: Session, rng: np.random.Generator) -> Record: ...
