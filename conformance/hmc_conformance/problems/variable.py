"""One variable of a generative model: how it is simulated, and the density that it is given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmc_reference.arithmetic import Floats


class Conditional(NamedTuple):
    """A variable's law, with the model's other variables held at one point.

    Values have a first axis for the draws. Those of a latent variable are unconstrained, and
    `log_density` has the Jacobian. `round_trip` constrains them and unconstrains them again.
    """

    simulate: Callable[[int, np.random.Generator], Floats]
    log_density: Callable[[Floats], Floats]
    round_trip: Callable[[Floats], Floats]


class Variable(NamedTuple):
    """The last `event_dimensions` axes of a value belong together, as a simplex's entries do."""

    name: str
    is_observed: bool
    event_dimensions: int
    given: Callable[[Floats], Conditional]
