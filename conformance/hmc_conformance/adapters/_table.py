"""A library's table of kernels, and the adapter for one of its rows."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from hmc_conformance.errors import InputError

# Every table has these two rows, each named for its claim. Only they have drivers and `integrate`.
EXACT = ("hmc", "nuts")

Function = Callable[..., Any]


class Kernel(NamedTuple):
    """How the adapter builds it, and what is declared of it. `claim` is the strongest that fits."""

    build: Function
    claim: str
    mass: str = "dense"
    min_dimension: int = 1
    budget: int | None = None


class Choice:
    """The row that `library:name` names. With no name, it is the one that the claim suggests."""

    def __init__(self, kernels: dict[str, Kernel], name: str | None, claim: str | None) -> None:
        if name is not None and name not in kernels:
            raise InputError(f"there is no kernel {name}: the kernels are {', '.join(kernels)}")
        wanted = name or (claim if claim in EXACT else None)
        self.name = wanted or "hmc"
        # The libraries' drivers run NUTS by default.
        self.driven = wanted or "nuts"
        self.kernel = kernels[self.name]

    def adapter(
        self,
        *,
        sample_adapted: Function,
        adapts: str = "diagonal",
        driver_budget: int | None = None,
        integrate: Function | None = None,
        accept_probability: Function | None = None,
        **others: Any,
    ) -> SimpleNamespace:
        """`adapts` is the mass that the driver adapts."""
        _, claim, mass, min_dimension, budget = self.kernel
        exact = self.name in EXACT
        declared_for_driver = {"claim": self.driven, "mass": adapts, "budget": driver_budget}
        return SimpleNamespace(
            claim=claim,
            mass=mass,
            min_dimension=min_dimension,
            budget=budget,
            adapted=declared_for_driver if exact else {},
            sample_adapted=sample_adapted if exact else None,
            integrate=integrate if exact else None,
            accept_probability=accept_probability if self.name == "hmc" else None,
            **others,
        )
