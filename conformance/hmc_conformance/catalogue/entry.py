"""What is true of each sampler, and the decorators that say so."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from hmc_conformance.catalogue.hooks import with_hooks
from hmc_conformance.catalogue.plain import Chain
from hmc_spec.claims import ClaimName

Kind = Literal["biased", "differs", "coupled", "slip", "exact"]
Need = Literal[
    "wall",
    "bounds",
    "divergence",
    "depth limit",
    "dense mass",
    "diagonal mass",
    "large constant",
    "large scale",
    "batch",
    "hooks",
]


@dataclass(frozen=True)
class Entry:
    adapter: type[Chain]
    kind: Kind
    # This is the strongest claim that it meets.
    true_claim: ClaimName | None
    # These are all the keys of `CAUSES` that describe it truly.
    causes: tuple[str, ...]
    # Without this, it cannot be told from a correct sampler.
    needs: Need | None
    # A relative is in the HMC family if it is valid, and is meant to be if it is not.
    relative: bool = False

    @property
    def family(self) -> ClaimName:
        """The claim that it makes."""
        return self.adapter.claim

    @cached_property
    def hooked(self) -> type[Chain]:
        """The adapter with `integrate`, and with `accept_probability` if it has an accept step."""
        return with_hooks(self.adapter)


ENTRIES: dict[str, Entry] = {}
# These entries have `sample_adapted`, and no `sample`.
DRIVERS: dict[str, Entry] = {}


def entry[Adapter: type[Chain]](
    kind: Kind,
    *causes: str,
    meets: ClaimName | None = None,
    needs: Need | None = None,
    relative: bool = False,
) -> Callable[[Adapter], Adapter]:
    """Add a class to the catalogue. An exact one meets its own claim.

    One that claims `hmc` or `nuts` is a relative without saying so, unless it differs.
    """

    def add(adapter: Adapter) -> Adapter:
        if adapter.__name__ in ENTRIES | DRIVERS:
            raise ValueError(f"the catalogue already has a {adapter.__name__}")
        true_claim = adapter.claim if kind == "exact" else meets
        in_family = relative or (adapter.claim in ("hmc", "nuts") and kind != "differs")
        entries = DRIVERS if hasattr(adapter, "sample_adapted") else ENTRIES
        entries[adapter.__name__] = Entry(adapter, kind, true_claim, causes, needs, in_family)
        return adapter

    return add
