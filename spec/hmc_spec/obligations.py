"""The obligations, under their permanent IDs, in the order of the proof, and how they are related.

An edge to an obligation that a claim does not have is ignored under that claim.
"""

from typing import NamedTuple


class Obligation(NamedTuple):
    """`requires`: what a trace shows of this is read on the premise that those hold.

    `confirmed_by`: a trace shows the whole of this only together with those.
    `implies`: if one of those fails, so does this.
    `of_the_kernel`: this is true of the claimed kernel, so an audit of the whole kernel shows it.
    `is_the_kernel`: and it is false of any other, so it fails when any part of that audit does.
    `of_the_theorem`: if this fails at a point, the theorem is broken under any claim.
    `hook`: the adapter's optional function that measures it without a trace.
    """

    statement: str
    requires: tuple[str, ...] = ()
    confirmed_by: tuple[str, ...] = ()
    implies: tuple[str, ...] = ()
    of_the_kernel: bool = False
    is_the_kernel: bool = False
    of_the_theorem: bool = False
    hook: str | None = None


_PATH = ("leapfrog", "splitting")

OBLIGATIONS = {
    "gradient": Obligation("On a user's target, the gradient is the potential's."),
    "density": Obligation("On a user's model, the density is the law of its own simulator."),
    "leapfrog": Obligation(
        "The path is the reference's leapfrog.",
        # The last half-kick shows only in the decisions.
        confirmed_by=("acceptance",),
        hook="integrate",
    ),
    "splitting": Obligation(
        "Each step is a palindrome of kicks and drifts.",
        # The outer kicks show only in the decisions.
        confirmed_by=("acceptance",),
    ),
    "unit-jacobian": Obligation(
        "The proposal preserves volume, or α corrects for it.",
        of_the_kernel=True,
        of_the_theorem=True,
        hook="integrate",
    ),
    "symplectic": Obligation(
        "The integrator is symplectic.",
        requires=("gradient",),
        of_the_kernel=True,
        hook="integrate",
    ),
    "involution": Obligation(
        "Proposing twice returns to the start.",
        of_the_kernel=True,
        of_the_theorem=True,
        hook="integrate",
    ),
    "momentum": Obligation("Each momentum is a fresh draw from N(0, M).", requires=_PATH),
    "refresh": Obligation(
        "A momentum that is kept is flipped after a rejection, and made up with fresh noise.",
        requires=_PATH,
    ),
    "tuning": Obligation(
        "The step size and the length do not depend on the chain.", requires=_PATH
    ),
    "acceptance": Obligation(
        "Each decision follows α = min(1, exp(-ΔH)).",
        requires=_PATH,
        hook="accept_probability",
    ),
    "tree": Obligation(
        "The trajectory doubles fairly and stops by one valid rule.", requires=_PATH
    ),
    "window": Obligation(
        "A window of candidates is placed uniformly round the start.", requires=_PATH
    ),
    "selection": Obligation(
        "The draw is picked from the tree with the right odds.", requires=(*_PATH, "tree")
    ),
    "transition": Obligation(
        "Each move has the law of the reference kernel.",
        implies=("stationarity",),
        of_the_kernel=True,
        is_the_kernel=True,
    ),
    "detailed-balance": Obligation(
        "A move and its reverse are equally likely under π.",
        implies=("stationarity",),
        of_the_theorem=True,
    ),
    "stationarity": Obligation("A chain that starts in π stays in π."),
    "progress": Obligation("The chain moves."),
    "independence": Obligation("Chains share no randomness."),
    "fixed-kernel": Obligation("After warm-up, the step size and the mass adapt no more."),
    "warm-up": Obligation(
        "Warm-up ends with a kernel that moves, and a mass that fits the scales."
    ),
    "statistics": Obligation("What the sampler reports for each draw is what it did."),
    "convergence": Obligation(
        "On a user's problem the chains agree, have enough effective draws, and seldom diverge."
    ),
}

# These are said of two samplers, and belong to no claim.
COMPARISONS = {
    "same-law": "The transitions of the two have the same law.",
    "same-parts": "The two are built from the same parts.",
    "same-tuning": "The two warm-ups end at the same step size and mass.",
    "same-efficiency": "The chains of the two mix equally fast.",
}
STATEMENTS = {name: each.statement for name, each in OBLIGATIONS.items()} | COMPARISONS

# Every statistical result takes the chains to be independent.
UNIVERSAL_PREMISE = "independence"
