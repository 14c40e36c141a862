"""The one table of hypotheses. Each is tried on every observation that shows a field it changes.

Where two rows of one cause fit alike, the earlier speaks.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hmc_conformance.diagnosis.kernel import Hypothesis, Terms
from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import Floats
from hmc_reference.kernel import barker, metropolis

_POSITIVE = (0.03, 0.2, 0.5, 1, 2, 4)
_LENGTHS = tuple(range(1, 65))
_SHARES = (0, 0.25, 0.5, 0.75, 1)

# What is found in the place of M⁻¹: its cause, and how to make it.
MATRICES: dict[str, tuple[str | None, Callable[[Problem], Floats]]] = {
    "M": ("mass-inverted", lambda it: it.mass),
    "the identity": (None, lambda it: np.eye(it.dimension)),
    "the diagonal of M⁻¹": (None, lambda it: np.diag(it.inverse_mass.diagonal())),
    "the inverse of M's diagonal": (None, lambda it: np.diag(1 / it.mass.diagonal())),
    "the inverse of M's Cholesky factor": (None, lambda it: it.inverse_root.T),
    "(CᵀC)⁻¹, where M = CCᵀ,": (None, lambda it: it.inverse_root @ it.inverse_root.T),
}


def _single(values: Any) -> Any:
    return np.asarray(values, dtype=np.float32).astype(float)


def _gram(factor: Floats) -> Floats:
    return np.asarray(factor @ factor.T)


def _scaling(cause: str, text: str, *fields: str, **more: Any) -> Hypothesis:
    return Hypothesis(cause, text, lambda factor: dict.fromkeys(fields, factor), **more)


def _leaning(cause: str, text: str, *memories: str, signs: Any = (1, 1)) -> Hypothesis:
    def changes(weight: float) -> dict[str, Any]:
        return {"leaning": dict(zip(memories, np.multiply(signs, weight), strict=False))}

    return Hypothesis(cause, text, changes if "{}" in text else changes(1))


def _covariance(cause: str, text: str, matrix: Callable[[Problem], Floats]) -> Hypothesis:
    return Hypothesis(cause, f"Its covariance is {text}", {"covariance": matrix})


def _energy(cause: str, text: str, **weights: float) -> Hypothesis:
    """Metropolis's rule, on a sum of terms."""

    def error(terms: Terms) -> Any:
        return sum(weight * terms[name] for name, weight in weights.items())

    return Hypothesis(cause, text, {"energy_error": error})


def _tilt(cause: str, text: str, error: Callable[[Any, Any, Any], Any]) -> Hypothesis:
    """`error` takes the fitted number, ΔU and ΔK."""
    return Hypothesis(cause, text, lambda c: {"energy_error": lambda t: error(c, t["U"], t["K"])})


def _test(text: str, change: Callable[[Any], Any], valid: bool = False) -> Hypothesis:
    return Hypothesis("u-turn-rule", text, {"test": change}, valid=valid)


def _jumps(field: str, where: str) -> list[Hypothesis]:
    """Rules for the choice between two halves. One with no weight is never taken."""

    def coin(chance: float) -> dict[str, Any]:
        return {field: lambda old, new: np.where(old * new > 0, chance, new > 0)}

    rules = {
        "min(1, new/old), which is valid only for the whole tree": lambda o, n: np.fmin(n / o, 1),
        "old/(old + new), and not new/(old + new)": lambda o, n: o / (o + n),
        "1 if it is the heavier, and 0 if not": lambda o, n: 1.0 * (n > o),
    }
    text = f"{where}, the new half is taken with chance "
    rows = [Hypothesis("tree-pick", f"{text}{it}.", {field: rule}) for it, rule in rules.items()]
    return [*rows, Hypothesis("tree-pick", text + "{}, whatever the weights.", coin, _SHARES)]


# fmt: off
_PATH = [
    Hypothesis("drift-kick-drift", "", {"drift_first": True}, valid=True),
    Hypothesis("log-density", "The sampler climbs U.",
               {"kicks": -1, "energy_error": lambda terms: terms["K"] - terms["U"]}),
    *(Hypothesis(cause or "drift-mass", f"The drift uses {name} in the place of M⁻¹.",
                 {"inverse_mass": matrix}) for name, (cause, matrix) in MATRICES.items()),
    Hypothesis("float32", "The step size is rounded to it.",
               {"step_size": lambda it: _single(it.step_size)}),
    Hypothesis("float32", "M⁻¹ is rounded to it.",
               {"inverse_mass": lambda it: _single(it.inverse_mass)}),
    Hypothesis("float32", "M is rounded to it.",
               {"inverse_mass": lambda it: np.linalg.inv(_single(it.mass))}),
    _scaling("num-steps", "It takes {}.", "num_steps", grid=_LENGTHS, valid=True),
    _scaling("step-size", "The step is {} times ε.", "drifts", "kicks", grid=_POSITIVE, valid=True),
    _scaling("step-size", "The drifts are {} times their size.", "drifts", valid=True),
    _scaling("step-size", "The kicks are {} times their size.", "kicks", valid=True),
    _scaling("step-size", "The kicks between drifts are {} times their size.", "interior",
             valid=True),
    _scaling("jitter", "The step goes from {} times ε.", "drifts", "kicks", grid=_POSITIVE,
             varies=True),
    _scaling("jitter", "The number of steps goes from {}.", "num_steps", grid=_LENGTHS,
             varies=True),
    _scaling("half-kick", "The path's first is scaled by {}.", "first"),
    _scaling("half-kick", "The path's last is scaled by {}.", "last"),
    _scaling("half-kick", "The path's first and last are scaled by {}.", "first", "last"),
    _scaling("half-kick", "The first of each step is scaled by {}.", "opening"),
    _scaling("half-kick", "The second of each step is scaled by {}.", "closing"),
    Hypothesis("half-kick", "The first of each step is scaled by {}, and the second makes it up.",
               lambda factor: {"opening": factor, "closing": 2 - factor}),
    _scaling("damping", "It is scaled by {} after each step.", "after"),
    _scaling("damping", "It is scaled by {} before each step.", "before"),
    _scaling("damping", "It is scaled by {} within each step.", "within"),
    _scaling("damping", "It is scaled by {} before and after each step.", "before", "after"),
    _scaling("damping", "It is scaled by {} at the end of the path.", "final"),
]

_KEPT = "A share of {} of "
_MOMENTUM = [
    _leaning("stale-gradient", "", "rejected gradient", signs=[-1]),
    _leaning("half-kick", "The first uses the gradient at the chain's start.", "first gradient"),
    _leaning("half-kick", "The first uses the gradient at the state before.", "last gradient"),
    _leaning("momentum-mean", "Its normal draws have mean {}.", "ones"),
    _leaning("momentum-persists", _KEPT + "the last draw is kept.", "last draw"),
    _leaning("momentum-persists", _KEPT + "it is kept after a rejection.", "rejected draw"),
    _leaning("momentum-persists", _KEPT + "it is kept after a move.", "last momentum"),
    _leaning("momentum-persists", _KEPT + "it is kept, and is flipped after a rejection.",
             "last momentum", "rejected draw", signs=[1, -1]),
    _leaning("momentum-persists", _KEPT + "it is kept, and is not flipped after a rejection.",
             "last momentum", "rejected draw"),
    _scaling("momentum-scale", "Its standard deviation is {} times the right one.", "scale",
             grid=_POSITIVE),
    Hypothesis("mass-inverted", "The momenta have covariance M⁻¹, not M.",
               {"covariance": lambda it: it.inverse_mass}),
    _covariance("transposed-factor", "CᵀC, where M = CCᵀ.", lambda it: _gram(it.root.T)),
    _covariance("transposed-factor", "L⁻¹L⁻ᵀ, where M⁻¹ = LLᵀ: draw L⁻ᵀz, not L⁻¹z.",
                lambda it: _gram(np.linalg.inv(np.linalg.cholesky(it.inverse_mass)))),
    _covariance("momentum-covariance", "M²: is the mass used as a standard deviation?",
                lambda it: _gram(it.mass)),
    _covariance("momentum-covariance", "the identity.", lambda it: np.eye(it.dimension)),
    _covariance("momentum-covariance", "M's diagonal.", lambda it: np.diag(it.mass.diagonal())),
]

_ACCEPT = [
    Hypothesis("no-accept-step", "", {"rule": lambda error, _: np.ones_like(error)}),
    Hypothesis("frozen", "Every proposal is rejected.",
               {"rule": lambda error, _: np.zeros_like(error)}),
    Hypothesis("barker", "", {"rule": barker}, valid=True),
    Hypothesis("tilted-accept", "The comparison with the uniform draw is the wrong way round.",
               {"rule": lambda *arguments: 1 - metropolis(*arguments)}),
    _energy("tilted-accept", "It accepts by exp(+ΔH).", U=-1, K=-1),
    _tilt("tilted-accept", "It is shifted by {}.", lambda c, u, k: u + k - c),
    _tilt("tilted-accept", "It is multiplied by {}.", lambda c, u, k: c * (u + k)),
    _energy("wrong-energy", "U is left out, or is the same at both ends.", K=1),
    _energy("wrong-energy", "K is left out, or is the same at both ends.", U=1),
    _tilt("wrong-energy", "It uses U + {} K.", lambda c, u, k: u + c * k),
    _tilt("wrong-energy", "It uses {} U + K.", lambda c, u, k: c * u + k),
    *(_energy(cause or "wrong-energy", f"The kinetic energy has {name} in the place of M⁻¹.",
              U=1, **{name: 1}) for name, (cause, _) in MATRICES.items()),
    _energy("wrong-energy", "The kinetic energy is given q in the place of p.", U=1, K_of_q=1),
    _energy("wrong-energy", "The start's kinetic energy is taken after the first half-kick.",
            U=1, K=1, first_kick=-1),
    _energy("wrong-energy", "The end's kinetic energy follows a kick with the start's gradient.",
            U=1, K=1, stale_kick=1),
    _energy("wrong-energy", "It counts only the last step's error.", U=1, K=1, earlier_steps=-1),
    _energy("half-kick", "The last uses ε, and not the path's own step.",
            U=1, K=1, unjittered_kick=1),
    _energy("stale-energy", "It dates from before the momentum was drawn.", U=1, K=1, old_K=-1),
    _energy("stale-energy", "After a rejection, U is the rejected point's.", U=1, K=1, old_U=-1),
]

_RECORDING = [
    Hypothesis("dropped-rejections", "", {"recording": "moves"}),
    Hypothesis("thinned", "", {"recording": "every nth state"}, valid=True),
    Hypothesis("resumes-from-rejected", "", {"recording": "some proposals"}),
]

_TREE = [
    Hypothesis("subtree-unchecked", "Only the whole tree is tested for a U-turn.",
               {"test": lambda it: it._replace(applies=it.applies & it.whole)}),
    _test("Subtrees are tested, and the whole tree is not.",
          lambda it: it._replace(applies=it.applies & ~it.whole)),
    Hypothesis("u-turn-rule", "It stops only when both ends have turned.",
               {"stops_at": np.maximum}, valid=True),
    Hypothesis("u-turn-rule", "Only the newest end is tested.", {"stops_at": lambda _, new: new}),
    Hypothesis("u-turn-rule", "Only the older end is tested.", {"stops_at": lambda old, _: old}),
    _test("It has momenta where it should have velocities M⁻¹p.",
          lambda it: it._replace(with_mass=True), valid=True),
    _test("The sum of the momenta leaves out the start's.",
          lambda it: it._replace(momentum_sum=it.momentum_sum - it.start_momentum)),
    _test("The sum of the momenta counts the start's twice.",
          lambda it: it._replace(momentum_sum=it.momentum_sum + it.start_momentum)),
    _test("A subtree's test takes its first end from the point before the subtree.",
          lambda it: it._replace(inner=it.inner - it.direction * ~it.whole)),
    _test("In the test across the two halves, the old tree's sum already holds the new half.",
          lambda it: it._replace(momentum_sum=it.momentum_sum + it.new_half)),
    Hypothesis("tree-weights", "They are exp(-c ΔH), where c is {} and should be 1.",
               lambda c: {"weight": lambda error, step: np.exp(-c * error)}),
    Hypothesis("tree-weights", "They are min(1, exp(-ΔH)), and should be exp(-ΔH).",
               {"weight": lambda error, step: np.exp(-np.maximum(error, 0))}),
    Hypothesis("tree-weights", "The start's is {} times what it should be.",
               lambda c: {"weight": lambda error, step: np.where(step, np.exp(-error), c)},
               _POSITIVE),
    Hypothesis("tree-weights", "A subtree counts for its heavier half, and not for both.",
               {"subtree_total": np.maximum, "subtree_jump": lambda o, n: n / np.maximum(o, n)}),
    Hypothesis("tree-weights", "The tree's total is overwritten by each new half's.",
               {"total": lambda old, new: new}),
    Hypothesis("tree-weights", "The tree's total is never updated.", {"total": lambda old, _: old}),
    *_jumps("jump", "When the tree doubles"),
    *_jumps("subtree_jump", "Inside a subtree"),
]
# fmt: on

HYPOTHESES = [*_PATH, *_MOMENTUM, *_ACCEPT, *_RECORDING, *_TREE]
