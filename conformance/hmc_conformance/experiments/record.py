"""What every experiment gives back."""

from typing import Literal, NamedTuple, Protocol

import numpy as np

from hmc_conformance.experiments.calls import GradientCalls
from hmc_conformance.experiments.session import Session
from hmc_conformance.numerics import UNIT_ROUNDOFF, Integers
from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import Trajectory

# In order, these are chains from `sample`, from `sample_batch`, from one start (to compare seeds),
# from a file, and from `sample_adapted`.
Kind = Literal["single", "batch", "one start", "saved", "adapted"]


class Precision(NamedTuple):
    """Each entry of a state is off by at most `roundoff` × its size + `resolution`.

    Noise of `dither` times that error hides it from the rank test among replicates.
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
    # This numbers the call that each chain came from.
    call: Integers
    statistics: dict[str, Floats]  # (chains, draws)
    whole_trace: bool


class Tuning(NamedTuple):
    """What a chain's warm-up ended with, and the kind of path that it then made."""

    step_size: float
    # This is the mass matrix, or only its diagonal.
    mass: Floats
    trajectory: Trajectory | None = None

    def applied_to(self, problem: Problem) -> Problem:
        tuned = Problem(problem.target, self.step_size, 1, self.mass, name=problem.name)
        # The chains do not start at exact draws.
        tuned.draw = None
        return tuned


class Record(NamedTuple):
    """`states` has shape (chains, draws + 1, d), and begins with the starts."""

    kind: Kind
    problem: int
    # This multiplies the problem's step size.
    scale: float
    states: Floats
    precision: Precision
    calls: GradientCalls | None = None
    # This counts the calls of the potential and of the gradient.
    evaluations: int = 0
    refusal: Refusal | None = None
    read_bounds: bool = False
    # This many transitions were asked for.
    transitions: int = 0
    driven: Driven | None = None
    # If this is given, it replaces the problem's own step size and mass.
    tuning: Tuning | None = None
    stateless: bool = False  # See `experiments.resumed`.


class Experiment(Protocol):
    def run(self, session: Session, rng: np.random.Generator) -> Record: ...
