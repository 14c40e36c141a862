"""The one table of hypotheses. Each is tried on every observation that shows a field it changes.

Where two rows of one cause fit alike, the earlier speaks.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hmc_conformance.diagnosis.kernel import Hypothesis, OfHalves, Terms
from hmc_conformance.problems.problem import Problem
from hmc_reference.arithmetic import Floats
from hmc_reference.kernel import barker, metropolis
from hmc_reference.nuts import in_proportion

# These are the values from which a fit starts, for a factor that must be positive.
_POSITIVE = (0.03, 0.2, 0.5, 1, 2, 4)
# These are the numbers of steps that are tried.
_LENGTHS = tuple(range(1, 65))
# These are the values from which the fit of a probability starts.
_SHARES = (0, 0.25, 0.5, 0.75, 1)

# These matrices are found in the place of M⁻¹. Some have a cause of their own.
MATRICES: dict[str, tuple[str | None, Callable[[Problem], Floats]]] = {
    "M": ("mass-inverted", lambda problem: problem.mass),
    "the identity": (None, lambda problem: np.eye(problem.dimension)),
    "the diagonal of M⁻¹": (None, lambda problem: np.diag(problem.inverse_mass.diagonal())),
    "the inverse of M's diagonal": (None, lambda problem: np.diag(1 / problem.mass.diagonal())),
    "the inverse of M's Cholesky factor": (None, lambda problem: problem.inverse_root.T),
    "(CᵀC)⁻¹, where M = CCᵀ,": (
        None,
        lambda problem: problem.inverse_root @ problem.inverse_root.T,
    ),
}


def favouring_new(old: Floats, new: Floats) -> Floats:
    """The reference's rule of this name, for arrays."""
    return np.fmin(1, new / old)


def _single(values: Any) -> Any:
    return np.asarray(values, dtype=np.float32).astype(float)


def _gram(factor: Floats) -> Floats:
    return np.asarray(factor @ factor.T)


def _scaling(cause: str, text: str, *fields: str, **more: Any) -> Hypothesis:
    return Hypothesis(cause, text, lambda factor: dict.fromkeys(fields, factor), **more)


def _keeping(cause: str, text: str, *signs: int, valid: bool = False) -> Hypothesis:
    """The signs are those of the momentum that is kept after a move, a rejection and a wall."""
    return Hypothesis(cause, text, {"kept": _kept(*signs)}, valid=valid)


def _kept(*signs: int) -> dict[str, int]:
    return dict(zip(("after a move", "after a rejection", "after a wall"), signs, strict=True))


def _refresh(text: str, fresh: Callable[[Floats], Floats]) -> Hypothesis:
    text = f"Where it keeps c, it adds {text} in the place of √(1 - c²)."
    return Hypothesis("refresh-scale", text, {"kept": FLIPPED, "fresh": fresh})


def _covariance(cause: str, text: str, matrix: Callable[[Problem], Floats]) -> Hypothesis:
    return Hypothesis(cause, f"Its covariance is {text}", {"covariance": matrix})


def _sum(cause: str, text: str, field: str, **weights: float) -> Hypothesis:
    """That field is a weighted sum of terms."""

    def total(terms: Terms) -> Any:
        return sum(weight * terms[name] for name, weight in weights.items())

    return Hypothesis(cause, text, {field: total})


def _energy(cause: str, text: str, **weights: float) -> Hypothesis:
    return _sum(cause, text, "energy_error", **weights)


def _kinetic(text: str, **weights: float) -> Hypothesis:
    return _sum("wrong-energy", text, "kinetic_change", **weights)


def _tilt(
    cause: str, text: str, formula: Callable[[Any, Any, Any], Any], field: str = "energy_error"
) -> Hypothesis:
    """`formula` takes the fitted number, ΔU and ΔK."""
    return Hypothesis(
        cause, text, lambda c: {field: lambda terms: formula(c, terms["U"], terms["K"])}
    )


def _test(text: str, change: Callable[[Any], Any], valid: bool = False) -> Hypothesis:
    return Hypothesis("u-turn-rule", text, {"test": change}, valid=valid)


def _jumps(field: str, where: str) -> list[Hypothesis]:
    """Rules for the choice between two halves. One with no weight is never taken."""

    def coin(chance: float) -> dict[str, Any]:
        return {field: lambda old, new: np.where(old * new > 0, chance, new > 0)}

    rules: dict[str, OfHalves] = {
        "min(1, new/old), which is valid only for the whole tree": favouring_new,
        "old/(old + new), and not new/(old + new)": lambda old, new: in_proportion(new, old),
        "1 if it is the heavier, and 0 if not": lambda old, new: 1.0 * (new > old),
    }
    text = f"{where}, the new half is taken with chance "
    rows = [Hypothesis("tree-pick", f"{text}{name}.", {field: rules[name]}) for name in rules]
    return [*rows, Hypothesis("tree-pick", text + "{}, whatever the weights.", coin, _SHARES)]


# A valid partial refresh keeps the end's momentum after a move, and otherwise the start's, flipped.
FLIPPED = _kept(1, -1, -1)

# fmt: off
_PATH = [
    Hypothesis("drift-kick-drift", "", {"drift_first": True}, valid=True),
    Hypothesis("log-density", "The sampler climbs U.",
               {"kicks": -1, "energy_error": lambda terms: terms["K"] - terms["U"]}),
    *(Hypothesis(cause or "drift-mass", f"The drift uses {name} in the place of M⁻¹.",
                 {"inverse_mass": matrix}) for name, (cause, matrix) in MATRICES.items()),
    Hypothesis("float32", "The step size is rounded to it.",
               {"step_size": lambda problem: _single(problem.step_size)}),
    Hypothesis("float32", "M⁻¹ is rounded to it.",
               {"inverse_mass": lambda problem: _single(problem.inverse_mass)}),
    Hypothesis("float32", "M is rounded to it.",
               {"inverse_mass": lambda problem: np.linalg.inv(_single(problem.mass))}),
    Hypothesis("float32", "Look for a cast in the gradient or the energy.",
               {"arithmetic": "float32"}),
    Hypothesis("drift-mass", "", {"has_unlisted_mass": True}),
    _scaling("num-steps", "It takes {}.", "num_steps", grid=_LENGTHS, valid=True),
    _scaling("step-size", "The step is {} times ε.", "drifts", "kicks", grid=_POSITIVE, valid=True),
    _scaling("step-size", "The drifts are {} times their size.", "drifts", valid=True),
    _scaling("step-size", "The kicks are {} times their size.", "kicks", valid=True),
    _scaling("step-size", "The kicks between drifts are {} times their size.", "interior",
             valid=True),
    _scaling("step-size", "Its drifts add up to {} times its kicks.", "drift_per_kick",
             grid=_POSITIVE, valid=True),
    Hypothesis("jitter", "The same arguments give different answers.", {"is_repeatable": False}),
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
    Hypothesis("flipped-momentum", "", {"flips_momentum": True}),
    Hypothesis("wall-force", "", {"at_wall": "other force"}),
    Hypothesis("non-finite-accepted", "In Python, min(0, nan) is 0.", {"at_wall": "accepted"}),
    Hypothesis("non-finite-accepted", "A path goes on after a NaN gradient, and is accepted.",
               {"at_wall": "skips NaN"}),
]

_TUNING = [
    Hypothesis("state-dependent-tuning", "Here it is the step size.", {"step_follows": "state"}),
    Hypothesis("state-dependent-tuning", "Here it is the length.", {"length_follows": "state"}),
    Hypothesis("endless-adaptation", "The step size follows how the last path fared.",
               {"step_follows": "past"}),
    Hypothesis("endless-adaptation", "The length follows how the last path fared.",
               {"length_follows": "past"}),
]

_MOMENTUM = [
    Hypothesis("stale-gradient", "", {"leaning": {"rejected gradient": -1}}),
    Hypothesis("half-kick", "The first uses the gradient at the chain's start.",
               {"leaning": {"first gradient": 1}}),
    Hypothesis("half-kick", "The first uses the gradient at the state before.",
               {"leaning": {"last gradient": 1}}),
    Hypothesis("momentum-mean", "Its normal draws have mean {}.",
               lambda mean: {"leaning": {"ones": mean}}),
    _keeping("momentum-persists", "Part of it is kept, and is flipped after a rejection.",
             1, -1, -1, valid=True),
    _keeping("momentum-persists", "Some or all of it is kept after a move.", 1, 0, 0),
    _keeping("momentum-persists", "Some or all of it is kept after a rejection.", 0, 1, 1),
    Hypothesis("momentum-persists", "Some or all of the last draw is kept.",
               {"kept": {"last draw": 1}}),
    _keeping("momentum-flip", "It is kept with the same sign after both.", 1, 1, 1),
    _keeping("momentum-flip", "The flip is missing where the energy is not finite.", 1, -1, 1),
    _refresh("1 - c²", lambda c: 1 - c**2),
    _refresh("1 - c", lambda c: 1 - c),
    _refresh("√(1 - c)", lambda c: np.sqrt(1 - c)),
    Hypothesis("refresh-scale", "Where it keeps c, it adds {} times √(1 - c²).",
               lambda factor: {"kept": FLIPPED, "fresh": lambda c: factor * np.sqrt(1 - c**2)},
               _POSITIVE),
    Hypothesis("momentum-shape", "Its normal draws are clipped.", {"noise": "clipped"}),
    Hypothesis("momentum-shape", "", {"noise": None}),
    _scaling("momentum-scale", "Its standard deviation is {} times the right one.", "scale",
             grid=_POSITIVE),
    Hypothesis("mass-inverted", "The momenta have covariance M⁻¹, not M.",
               {"covariance": lambda problem: problem.inverse_mass}),
    _covariance("transposed-factor", "CᵀC, where M = CCᵀ.", lambda problem: _gram(problem.root.T)),
    _covariance("transposed-factor", "L⁻¹L⁻ᵀ, where M⁻¹ = LLᵀ: draw L⁻ᵀz, not L⁻¹z.",
                lambda problem: _gram(np.linalg.inv(np.linalg.cholesky(problem.inverse_mass)))),
    _covariance("momentum-covariance", "M²: is the mass used as a standard deviation?",
                lambda problem: _gram(problem.mass)),
    _covariance("momentum-covariance", "the identity.", lambda problem: np.eye(problem.dimension)),
    _covariance("momentum-covariance", "M's diagonal.",
                lambda problem: np.diag(problem.mass.diagonal())),
    Hypothesis("momentum-covariance", "", {"covariance": None}),
    Hypothesis("stale-mass", "", {"has_stale_mass": True}),
]

_COUNTS_REFRESHES = "It counts what the refreshes change, and should sum the steps' errors."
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
    _tilt("wrong-energy", "It uses {} U + K.", lambda c, u, k: c * u + k),
    _kinetic("K is left out, or is the same at both ends.", K=0),
    _tilt("wrong-energy", "It uses U + {} K.", lambda c, u, k: c * k, "kinetic_change"),
    *(_sum(cause or "wrong-energy", f"The kinetic energy has {name} in the place of M⁻¹.",
           "kinetic_change", **{name: 1}) for name, (cause, _) in MATRICES.items()),
    _kinetic("The kinetic energy is given q in the place of p.", K_of_q=1),
    _kinetic("The start's kinetic energy is taken after the first half-kick.", K=1, first_kick=-1),
    _kinetic("The end's kinetic energy follows a kick with the start's gradient.",
             K=1, stale_kick=1),
    _sum("hastings-term", "It is left out.", "hastings_term", K=0),
    _tilt("hastings-term", "Its logarithm is multiplied by {}.", lambda c, u, k: c * k,
          "hastings_term"),
    _sum("hastings-term", "The way back uses the start's gradient.", "hastings_term",
         K=1, stale_kick=1),
    *(_sum("hastings-term", f"It has {name} in the place of M⁻¹.", "hastings_term", **{name: 1})
      for name in MATRICES),
    _sum("wrong-energy", _COUNTS_REFRESHES, "refresh_energy", inner_refreshes=1),
    _sum("wrong-energy", _COUNTS_REFRESHES, "refresh_energy", inner_refreshes=1, first_refresh=1),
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
    Hypothesis("start-returned", "", {"returns_start": True}),
    Hypothesis("transposed-draws", "", {"is_transposed": True}),
    Hypothesis("float32", "The float64 draws hold float32 values.", {"storage": "float32"}),
]

_TREE = [
    _scaling("tree-direction", "Each goes the way of the one before with chance {}.",
             "same_direction", grid=_SHARES),
    Hypothesis("subtree-unchecked", "Some draws come from such a doubling.",
               {"draws_from_turned": True}),
    Hypothesis("subtree-unchecked", "Only the whole tree is tested for a U-turn.",
               {"test": lambda tests: tests._replace(applies=tests.applies & tests.whole)}),
    _test("Subtrees are tested, and the whole tree is not.",
          lambda tests: tests._replace(applies=tests.applies & ~tests.whole)),
    Hypothesis("u-turn-rule", "It stops only when both ends have turned.",
               {"stops_at": np.maximum}, valid=True),
    Hypothesis("u-turn-rule", "Only the newest end is tested.", {"stops_at": lambda _, new: new}),
    Hypothesis("u-turn-rule", "Only the older end is tested.", {"stops_at": lambda old, _: old}),
    _test("It has momenta where it should have velocities M⁻¹p.",
          lambda tests: tests._replace(with_mass=True), valid=True),
    _test("The sum of the momenta leaves out the start's.",
          lambda tests: tests._replace(momentum_sum=tests.momentum_sum - tests.start_momentum)),
    _test("The sum of the momenta counts the start's twice.",
          lambda tests: tests._replace(momentum_sum=tests.momentum_sum + tests.start_momentum)),
    _test("A subtree's test takes its first end from the point before the subtree.",
          lambda tests: tests._replace(inner=tests.inner - tests.direction * ~tests.whole)),
    _test("The span is not reversed when the tree grows backwards.",
          lambda tests: tests._replace(direction=np.full_like(tests.direction, tests.forwards))),
    _test("In the test across the two halves, the old tree's sum already holds the new half.",
          lambda tests: tests._replace(momentum_sum=tests.momentum_sum + tests.new_half)),
    Hypothesis("tree-weights", "They are exp(-c ΔH), where c is {} and should be 1.",
               lambda c: {"weight": lambda error, step: np.exp(-c * error)}),
    Hypothesis("tree-weights", "They are min(1, exp(-ΔH)), and should be exp(-ΔH).",
               {"weight": lambda error, step: np.exp(-np.maximum(error, 0))}),
    Hypothesis("tree-weights", "The start's is {} times what it should be.",
               lambda c: {"weight": lambda error, step: np.where(step, np.exp(-error), c)},
               _POSITIVE),
    Hypothesis("tree-weights", "A subtree counts for its heavier half, and not for both.",
               {"subtree_total": np.maximum, "subtree_jump": favouring_new}),
    Hypothesis("tree-weights", "The tree's total is overwritten by each new half's.",
               {"total": lambda old, new: new}),
    Hypothesis("tree-weights", "The tree's total is never updated.", {"total": lambda old, _: old}),
    *_jumps("jump", "When the tree doubles"),
    *_jumps("subtree_jump", "Inside a subtree"),
    Hypothesis("depth-limit", "There the draw is the last point.", {"ends_at_limit": True}),
]

_WINDOW = [
    Hypothesis("one-way-window", "The start is always at an end.",
               {"placement": lambda behind, length: behind == 0}),
    Hypothesis("one-way-window", "The start is at an end {} times as often as at another place.",
               lambda c: {"placement": lambda behind, length: np.where(behind % length, 1, c)},
               _POSITIVE),
    _tilt("tree-weights", "In a window they are exp(-c H), where c is {} and should be 1.",
          lambda c, u, k: c * (u + k), "window_energy"),
    _tilt("tree-weights", "In a window they are exp(-U - c K), where c is {} and should be 1.",
          lambda c, u, k: u + c * k, "window_energy"),
]
# fmt: on

HYPOTHESES = [*_PATH, *_TUNING, *_MOMENTUM, *_ACCEPT, *_RECORDING, *_TREE, *_WINDOW]
