"""The one registry of checks, which the command, the Python API and pytest all run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple, cast

from hmc_conformance.causes import CauseId
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import Sums
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.schema import Method
from hmc_conformance.trace.driver import DriverRun
from hmc_conformance.trace.observation import Observation
from hmc_reference.arithmetic import Floats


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


class EValues(NamedTuple):
    """E-values (see `evalues`), with a row for each alternative and a column for each observation.

    Each label says what a large e-value in its rows means. The labels and the numbers of rows must
    be the same in every round and on every problem. Where several behaviours are allowed,
    `variants` names those under which these are e-values, and the check fails when all are refuted.

    `forfeits` counts further observations, whose e-values are 0. `penalties` gives, by label, a
    logarithm that each of its test martingales loses. `hints` gives causes by label. `witness` is
    shown with a failure.
    """

    by_label: dict[str, Floats]
    variants: tuple[str, ...] = ("",)
    forfeits: int = 0
    penalties: Mapping[str, float] = MappingProxyType({})
    hints: Mapping[str, CauseId] = MappingProxyType({})
    witness: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True)
class SufficientStatistics(Sums):
    """A check's state. What it yields is added up for this problem, or if `shared` for them all."""

    shared: ClassVar[bool] = False


class History(dict[type[SufficientStatistics], SufficientStatistics]):
    """The statistics of earlier rounds."""

    def of[Kind: SufficientStatistics](self, kind: type[Kind]) -> Kind:
        return cast(Kind, self.get(kind) or kind())


class Errors(NamedTuple):
    """Values within ±limit whose mean should be 0. The report bounds that mean."""

    quantity: str
    values: Floats
    limit: float


class Deviations(NamedTuple):
    """By quantity and chain, the mean error of that chain's `draws`. They describe a failure.

    `peers` counts the quantities of the same kind as each, among which one stands out by chance.
    """

    quantities: Sequence[str]
    peers: Floats
    values: Floats
    draws: int


class Passed(NamedTuple):
    """How many transitions the check could judge, and anything to add if it passes."""

    transitions: int
    remark: str = ""


Events = Iterator[EValues | Finding | SufficientStatistics | Errors | Deviations | Passed]
Run = Callable[[Observation, History], Events]

# A round can offer these things, and each check needs one of them.
Need = Literal[
    # A draw is outside the support. Then nothing else is offered.
    "strays",
    "draws",
    # All the chains began at one point. Then nothing else is offered.
    "one start",
    # Every step size has been tried, and until this round no chain has moved at any.
    "every step tried",
    "batch",
    "exact starts",
    # The starts are exact, and the target has a known map to N(0, I).
    "normal scores",
    # The starts are exact, and the target has no such map.
    "no normal scores",
    "trace",
    # This trace, and each earlier one on the problem, could be read.
    "paths",
    "no paths",
    # The check is given a `DriverRun`. Its chains' transitions are offered separately.
    "driver",
]
# A report names this method for a check with that need.
METHODS: dict[Need, Method] = {
    "exact starts": "exact starts",
    "normal scores": "exact starts",
    "no normal scores": "exact starts",
    "trace": "trace",
    "paths": "trace",
    "no paths": "twins",
    "driver": "driver",
}


class Chainwise(NamedTuple):
    """A check that sees each round of chains that has what it needs.

    One that `is_statistical` has e-processes and a share of the false-alarm bound of its own. What
    a `transient` one finds may be a start-up error.
    """

    obligation: str
    needs: Need
    run: Callable[[Any, History], Events]
    is_statistical: bool = True
    transient: bool = False

    @property
    def method(self) -> Method:
        return METHODS.get(self.needs, "draws")


CHAINWISE: dict[str, Chainwise] = {}


def chainwise[AnyRun: Run | Callable[[DriverRun, History], Events]](
    obligation: str, needs: Need, **kind: bool
) -> Callable[[AnyRun], AnyRun]:
    def register(run: AnyRun) -> AnyRun:
        name = f"{obligation}: {run.__name__}"
        if name in CHAINWISE:
            raise ValueError(f"there is already a check called {name}")
        CHAINWISE[name] = Chainwise(obligation, needs, run, **kind)
        return run

    return register
