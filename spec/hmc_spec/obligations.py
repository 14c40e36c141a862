"""The obligations, under their permanent IDs, in the order of the proof."""

from typing import Literal, NamedTuple, get_args

Claim = Literal["hmc", "nuts", "reversible", "invariant"]
CLAIMS: tuple[Claim, ...] = get_args(Claim)


class Obligation(NamedTuple):
    statement: str
    claims: tuple[Claim, ...]


_LEAPFROG: tuple[Claim, ...] = ("hmc", "nuts")

OBLIGATIONS = {
    "leapfrog": Obligation("The path is the reference's leapfrog.", _LEAPFROG),
    "unit-jacobian": Obligation("The proposal preserves volume.", CLAIMS),
    "symplectic": Obligation("The integrator is symplectic.", _LEAPFROG),
    "involution": Obligation("Proposing twice returns to the start.", CLAIMS),
    "momentum": Obligation("Each momentum is a fresh draw from N(0, M).", _LEAPFROG),
    "acceptance": Obligation("Each decision follows α = min(1, exp(-ΔH)).", ("hmc",)),
    "tree": Obligation("The trajectory doubles fairly and stops by one valid rule.", ("nuts",)),
    "selection": Obligation("The draw is picked from the tree with the right odds.", ("nuts",)),
    "transition": Obligation("Each move has the law of the reference kernel.", ("hmc",)),
    "detailed-balance": Obligation(
        "A move and its reverse are equally likely under π.", ("hmc", "nuts", "reversible")
    ),
    "stationarity": Obligation("A chain that starts in π stays in π.", CLAIMS),
    "progress": Obligation("The chain moves.", CLAIMS),
    "independence": Obligation("Chains share no randomness.", CLAIMS),
}
