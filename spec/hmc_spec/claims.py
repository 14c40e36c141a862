"""What a sampler can say that it is. All that differs between claims is in these records."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from hmc_spec.obligations import OBLIGATIONS, UNIVERSAL_PREMISE

ClaimName = Literal["hmc", "nuts", "hmc-family", "reversible", "invariant"]
# All but "any" are the leapfrog's. A "fixed" one has L steps, and a "path" as many as it likes.
Trajectory = Literal["fixed", "path", "jittered path", "tree", "jittered tree", "any"]
# An ending is how a trajectory gives the draw. Some obligations are about one ending alone.
Ending = Literal["proposal", "window", "tree"]
ENDINGS: dict[Ending, set[str]] = {
    "proposal": {"acceptance"},
    "window": {"window", "selection"},
    "tree": {"tree", "selection"},
}


class Claim(NamedTuple):
    """`audit` is what a trace shows of a `trajectory` of that kind: together, the whole kernel.

    `fatal`: the draws cannot be trusted if one of these fails in the long run.
    `if_stateless`: these hold only of a sampler that keeps no state, such as a momentum.
    `fixed_step`: the sampler uses the problem's step size as it is.
    `weaker`: the claims that a valid sampler may still meet if it is not this, strongest first.
    """

    name: ClaimName
    statement: str
    others: tuple[str, ...]
    audit: tuple[str, ...] = ()
    fatal: tuple[str, ...] = ("stationarity",)
    trajectory: Trajectory | None = None
    fixed_step: bool = False
    weaker: tuple[ClaimName, ...] = ()
    budget: int = 250_000
    if_stateless: tuple[str, ...] = ()

    @property
    def obligations(self) -> list[str]:
        """In the order of the proof."""
        own = (*self.audit, *self.others, *self.if_stateless)
        return [name for name in OBLIGATIONS if name in own]

    def is_audited_by(self, passed: Collection[str]) -> bool:
        """Whether those obligations are the whole of a kernel, which has just one ending."""
        audit = set(self.audit)
        of_endings = set().union(*ENDINGS.values())
        wholes = (audit - (of_endings - own) for own in ENDINGS.values() if own <= audit)
        return any(whole <= set(passed) for whole in wholes)

    def after_warm_up(self) -> Claim:
        """The claim on a driver, which chooses its own starts, step size, length and mass."""
        return self._replace(
            others=_OF_A_DRIVER, fixed_step=False, weaker=(), budget=14_000, if_stateless=()
        )

    def closure(self, asked: Collection[str]) -> frozenset[str]:
        """Those obligations, and all that their results rest on."""
        needed = {*asked, UNIVERSAL_PREMISE}
        # For a driver, only the audit can show stationarity.
        if "stationarity" in asked and "fixed-kernel" in self.others:
            needed |= {*self.audit, "fixed-kernel"}
        for name in asked:
            obligation = OBLIGATIONS[name]
            needed |= {*obligation.confirmed_by, *obligation.implies}
            if obligation.of_the_kernel:
                needed |= {*self.audit}
        # The order is reversed because a premise comes before what rests on it.
        for name in reversed(self.obligations):
            if name in needed:
                needed |= {*OBLIGATIONS[name].requires}
        return frozenset(needed & {*self.obligations})

    def refuted_by(self, name: str, failed: Collection[str]) -> list[str]:
        """Those of the failed obligations that this one cannot hold without."""
        obligation = OBLIGATIONS[name]
        needs = (*(self.audit if obligation.is_the_kernel else ()), *obligation.implies)
        return [other for other in needs if other in failed]


_ANY_KERNEL = (
    "gradient",
    "density",
    "unit-jacobian",
    "involution",
    "stationarity",
    "progress",
    "independence",
)
_OF_A_DRIVER = (
    *("gradient", "density", "stationarity", "progress", "independence"),
    *("fixed-kernel", "warm-up", "statistics", "convergence"),
)

_CLAIMS = [
    Claim(
        "hmc",
        "Exactly the reference kernel: a fresh momentum, L leapfrog steps, and a Metropolis step.",
        (*_ANY_KERNEL, "symplectic", "transition", "detailed-balance"),
        audit=("leapfrog", "momentum", "acceptance"),
        trajectory="fixed",
        fixed_step=True,
        weaker=("hmc-family", "reversible", "invariant"),
    ),
    Claim(
        "nuts",
        "A No-U-Turn sampler on the reference's leapfrog.",
        (*_ANY_KERNEL, "symplectic", "detailed-balance"),
        audit=("leapfrog", "momentum", "tree", "selection"),
        trajectory="tree",
        fixed_step=True,
        weaker=("hmc-family", "reversible", "invariant"),
        budget=30_000,
    ),
    Claim(
        "hmc-family",
        "Any kernel that is built from a palindromic splitting, a step size and a length that "
        "ignore the chain, a full or partial refresh, and an accept step, a window or a tree.",
        (*_ANY_KERNEL, "symplectic"),
        audit=(
            "splitting",
            "tuning",
            "momentum",
            "refresh",
            "acceptance",
            "tree",
            "window",
            "selection",
        ),
        trajectory="any",
        weaker=("invariant",),
        if_stateless=("detailed-balance",),
    ),
    Claim(
        "reversible",
        "Any kernel in detailed balance.",
        (*_ANY_KERNEL, "detailed-balance"),
        fatal=("stationarity", "detailed-balance"),
        weaker=("invariant",),
    ),
    Claim("invariant", "Any kernel that keeps π.", _ANY_KERNEL),
]
CLAIMS: dict[str, Claim] = {claim.name: claim for claim in _CLAIMS}
DEFAULT_CLAIM: ClaimName = "hmc"
DEFAULT_OF_A_DRIVER: ClaimName = "nuts"
