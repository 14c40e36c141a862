"""The causes that a report can give: what each means, and where to look."""

from hmc_conformance.schema import Cause

# This is a key of `CAUSES`.
CauseId = str

CAUSES: dict[CauseId, str] = {
    # The path
    "step-size": "The path does not use the step size ε.",
    "num-steps": "The path does not have L steps.",
    "jitter": "The step size or the number of steps varies between transitions.",
    "state-dependent-tuning": "The step size or the length depends on the state or the momentum.",
    "endless-adaptation": "The step size or the length goes on adapting to the chain's past.",
    "lopsided-splitting": "The kicks and drifts of a path do not read the same backwards.",
    "drift-mass": "The position update has the wrong matrix. If the sampler takes only a diagonal "
    "mass, or none, say so with --mass.",
    "mass-inverted": "The mass and its inverse are swapped: see which one the sampler wants.",
    "drift-kick-drift": "Each step is a half drift, a kick and a half drift. The reference's is a "
    "half-kick, a drift and a half-kick.",
    "half-kick": "A half-kick, the momentum update by ε∇U/2, is missing or wrong.",
    "damping": "The momentum shrinks or grows along the path, so volume is not kept.",
    "wall-force": "Where U is not finite, the path goes on with another force than ∇U.",
    "stale-gradient": "After a rejection, the first half-kick uses the rejected point's gradient. "
    "Restore the gradient with the position.",
    "float32": "Part of the computation is in float32. If that is meant, pass --dtype float32.",
    # The momentum
    "momentum-scale": "The momentum is drawn too large or too small.",
    "transposed-factor": "The momentum is drawn with a transposed Cholesky factor.",
    "momentum-covariance": "The momentum is not drawn with covariance M.",
    "momentum-mean": "The momentum's mean is not zero.",
    "momentum-shape": "The momentum is not Gaussian.",
    "momentum-persists": "The momentum is not drawn afresh.",
    "momentum-flip": "A kept momentum is not flipped after a rejection, or is after a move.",
    "refresh-scale": "A partial refresh adds too much or too little fresh momentum.",
    # The accept step
    "no-accept-step": "Every proposal is accepted.",
    "tilted-accept": "The log acceptance ratio is not -ΔH.",
    "barker": "It accepts with chance 1/(1 + exp(ΔH)), which is Barker's rule.",
    "wrong-energy": "The accept step uses another energy than H = U + K.",
    "stale-energy": "The accept step uses an out-of-date energy for the start.",
    "hastings-term": "The proposal's density is missing from the accept step, or is wrong.",
    "non-finite-accepted": "A proposal whose energy is not finite is accepted.",
    "accept-factor": "The acceptance ratio is off by a constant factor.",
    "accept-ratio": "The acceptance ratio is not the density of the reverse over the move's. "
    "Hold it against the law of each variate, and see that the proposal is its own inverse.",
    "noise-energy": "The accept step gives the momentum, or other noise, another energy than the "
    "law that it is drawn from. See its scale, and the kinetic energy.",
    "jacobian": "The accept step leaves out how the move changes volume, or has that term wrong.",
    "choice-ignored": "The accept step leaves out the probability of an earlier choice, such as a "
    "length or a rejection, which is not the same on the way back.",
    "no-way-back": "The sampler makes a move whose path it would not retrace. See that the path is "
    "symmetric, and that a move is rejected unless its reverse would make the same choices.",
    # A tree or a window
    "u-turn-rule": "The U-turn test is not one of the known ones.",
    "subtree-unchecked": "A doubling in which a subtree has turned is kept, and must be dropped.",
    "tree-direction": "The doublings must go forwards or backwards by a new, fair coin each time.",
    "tree-weights": "The points of a trajectory have the wrong weights.",
    "tree-pick": "The weights are right, but the choice between two halves of a tree is not.",
    "depth-limit": "Trees go wrong at the depth limit: look at how the doubling loop ends.",
    "one-way-window": "The window of candidates is not placed uniformly round the start.",
    # The chain
    "dropped-rejections": "A rejection is tried again or left out. It must repeat the state.",
    "resumes-from-rejected": "After a rejection, the next path starts at the rejected point.",
    "thinned": "It makes several transitions for each draw. Turn thinning off.",
    "frozen": "The chain, or part of it, never moves.",
    "start-up": "The error fades along each chain, so each call begins with hidden state that is "
    "out of equilibrium, such as a momentum of 0. Draw that state from its stationary law.",
    "coupled-chains": "The chains of one call share random numbers. Give each its own, those for "
    "any jitter too.",
    # The driver
    "mass-keeps-adapting": "The mass is still updated after warm-up. See when its windows end, "
    "and whether draws of the warm-up are returned.",
    "warm-up-lost": "The step size changes abruptly when warm-up ends. See whether the tuned step "
    "is reset or dropped, or was tuned for an earlier mass.",
    "mass-not-installed": "The mass is still a multiple of the identity after warm-up. If it is "
    'meant to be, declare `mass = "identity"`.',
    "mass-misestimated": "The inverse mass does not follow the variances of the target.",
    "stale-mass": "The momentum is drawn for the identity, and the path uses the adapted mass. "
    "Update the momentum's factor whenever the mass changes.",
    "false-statistic": "A reported statistic is not what the sampler did. Its draws may be right.",
    # The adapter
    "start-returned": "The first draw is always the start. `sample` must return the states that "
    "follow it.",
    "transposed-draws": "The draws hold the right numbers in the wrong order, such as column by "
    "column. Give all the coordinates of one draw, and then those of the next.",
    "flipped-momentum": "`integrate` negates the final momentum. Return it before the flip.",
    "log-density": "The potential U is passed where a log density, -U, is wanted.",
    "fixed-seed": "Calls use the same random numbers. Seed the sampler from `rng`, with 32 bits or "
    "more.",
}


def named(cause: str, detail: str = "", *, valid: bool = False) -> Cause:
    """`detail` is what was measured. `valid` says that a sampler which does this still keeps π."""
    return Cause(id=cause, text=f"{CAUSES[cause]} {detail}".rstrip(), valid=valid)
