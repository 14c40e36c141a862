"""A move that is out of balance: its witness, and the cause that its form shows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.balance.choices import Choice
from hmc_conformance.balance.comparison import Gap
from hmc_conformance.causes import CauseId

# A form must give each imbalance to within its error, and this fraction of its size.
_MISFIT = 1e-5


class Side(NamedTuple):
    """A move or its reverse. `choices` and `variates` are those of its likeliest course.

    It `has_one_weight` if every way of making it has the same noise energy and Jacobian.
    """

    start: list[float]
    probability: float
    choices: tuple[Choice, ...]
    potential: float
    noise_energy: float
    log_jacobian: float
    variates: dict[str, Any]
    has_one_weight: bool


class Imbalance(NamedTuple):
    problem: str
    step_size: float
    gap: Gap
    forth: Side
    back: Side
    is_retraced: bool
    # For each line that used a uniform as a float, whether an outcome of it was seen whole.
    floats: dict[str, bool]

    @property
    def log_ratio(self) -> float:
        return float(np.log(self.gap.backward / self.gap.forward))

    @property
    def needed(self) -> float:
        """The probability of the way back that would balance the move."""
        forth = self.forth
        back = self.back
        if self.gap.backward:
            return back.probability * self.gap.forward / self.gap.backward
        log_jacobian = np.nan_to_num(back.log_jacobian - forth.log_jacobian)
        climb = back.potential + back.noise_energy - forth.potential - forth.noise_energy
        return float(forth.probability * np.exp(climb + log_jacobian))

    def change(self, term: str) -> float:
        return float(getattr(self.back, term) - getattr(self.forth, term))

    def sentence(self) -> str:
        return (
            f"A move and its reverse are out of balance by {abs(self.gap.relative):.3%}. The "
            f"sampler makes the move with probability {self.forth.probability:.6g}, and returns "
            f"with probability {self.back.probability:.6g}, where balance needs {self.needed:.6g}."
        )

    def witness(self) -> dict[str, Any]:
        jacobians = np.exp([self.forth.log_jacobian, self.back.log_jacobian])
        return {
            "from": self.forth.start,
            "to": self.back.start,
            "step size": self.step_size,
            "choices of the move": _listed(self.forth.choices),
            "choices of the reverse": _listed(self.back.choices),
            "Jacobian": float(np.nan_to_num(jacobians[0] / jacobians[1], nan=1)),
            **{f"{kind} of the move": values for kind, values in self.forth.variates.items()},
            **{f"{kind} of the reverse": values for kind, values in self.back.variates.items()},
        }


def _listed(choices: Sequence[Choice]) -> str:
    return ", ".join(f"{probability:.4g} at {line}" for line, probability, _ in choices) or "none"


def _energy_change(found: Imbalance) -> float:
    """Metropolis's rule accepts with the probability min(1, exp(-this))."""
    return sum(map(found.change, ("potential", "noise_energy", "log_jacobian")))


def _always_accepted(found: Imbalance) -> float:
    """Any move whose probability is 1 both ways has this form, so there must be no decision."""
    return np.nan if found.forth.choices or found.back.choices else -_energy_change(found)


def _earlier_choices(found: Imbalance) -> list[float]:
    """The change in the log probability of the choices, with or without each side's last."""
    forth, back = (
        np.cumsum(np.log([1, *(choice.probability for choice in side.choices)]))[-2:]
        for side in (found.forth, found.back)
    )
    return [float(each) for each in np.subtract.outer(back, forth).ravel()]


def _ends_as_metropolis(found: Imbalance) -> bool:
    """Whether both sides end with the same decision, and just one of them is certain of it."""
    if not (found.forth.choices and found.back.choices):
        return False
    forth = found.forth.choices[-1]
    back = found.back.choices[-1]
    return forth.line == back.line and (forth.probability == 1) != (back.probability == 1)


type Form = Callable[[Imbalance], Any]

# Under each cause, the log of the backward flux over the forward one is one of the form's values.
_FIXED_FORMS: dict[CauseId, Form] = {
    "no-accept-step": _always_accepted,
    "hastings-term": lambda found: -found.change("noise_energy") - found.change("log_jacobian"),
    "choice-ignored": _earlier_choices,
}
# Or it is a multiple of the form's value, which is the same for every move.
_SCALED_FORMS: dict[CauseId, Form] = {
    "jacobian": lambda found: found.change("log_jacobian"),
    "noise-energy": lambda found: found.change("noise_energy"),
    "wrong-energy": lambda found: found.change("potential"),
    "tilted-accept": _energy_change,
    "accept-factor": lambda found: np.sign(found.log_ratio),
}


@np.errstate(all="ignore")
def cause(imbalances: Sequence[Imbalance]) -> CauseId | None:
    """The first that explains every move that has a way back."""
    returning = [each for each in imbalances if each.is_retraced and each.gap.backward]
    if not returning:
        return "no-way-back"
    has_one_weight = all(
        each.forth.has_one_weight and each.back.has_one_weight for each in returning
    )

    def explains(form: Form, factor: float = 1) -> bool:
        return has_one_weight and all(
            np.abs(factor * np.array(form(each)) - each.log_ratio).min()
            < each.gap.error / min(each.gap.forward, each.gap.backward)
            + _MISFIT * abs(each.log_ratio)
            for each in returning
        )

    for name, form in _FIXED_FORMS.items():
        if explains(form):
            return name
    # One move would fit any factor.
    if len(returning) < 2:
        return None
    largest = max(returning, key=lambda each: abs(each.log_ratio))
    for name, form in _SCALED_FORMS.items():
        if explains(form, np.divide(largest.log_ratio, form(largest))):
            return name
    return "accept-ratio" if all(map(_ends_as_metropolis, returning)) else None
