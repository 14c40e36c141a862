"""What one check found about one obligation."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypedDict

from hmc_conformance.causes import CauseId
from hmc_conformance.schema import FindingRecord, Method, Status


class Basis(Enum):
    """What a failure rests on. Only the first is statistical, under the false-alarm bound."""

    E_VALUE = auto()
    # A computed value is further from the exact one than rounding can explain.
    TOLERANCE = auto()
    # A measured value is past a limit that is part of the obligation's definition.
    THRESHOLD = auto()


@dataclass(frozen=True)
class Finding:
    """A check gives the first fields, and whatever runs it fills in the rest.

    `summary` and `witness` are for people, and no logic reads them. `hint` is the cause that the
    failure itself shows, if it shows one. A `transient` failure was seen in chains from exact
    starts, so it may be a start-up error that fades.
    """

    summary: str
    witness: dict[str, Any] = field(default_factory=dict)
    measured: float | None = None
    allowed: float | None = None
    unit: str | None = None
    status: Status = "fail"
    basis: Basis = Basis.TOLERANCE
    hint: CauseId | None = None
    obligation: str = ""
    method: Method = "draws"
    problem: str | None = None
    transient: bool = False
    # The transitions that the run had spent when a statistical test failed.
    transitions: int = 0

    @property
    def is_statistical(self) -> bool:
        return self.basis is Basis.E_VALUE

    def record(self) -> FindingRecord:
        """As a report stores it."""
        stored = FindingRecord.model_fields.keys() & vars(self).keys()
        return FindingRecord(**{name: getattr(self, name) for name in stored})


class Figures(TypedDict):
    measured: float
    allowed: float
    unit: str


def e_value_figures(log_value: float, log_threshold: float) -> Figures:
    """A finding's figures, from the natural logarithms of an e-value and of its threshold."""
    return Figures(
        measured=round(log_value / math.log(10), 1),
        allowed=round(log_threshold / math.log(10), 1),
        unit="(log10 of the e-value)",
    )
