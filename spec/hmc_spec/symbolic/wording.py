"""A result, and its terms and witness as text."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from hmc_spec.symbolic.functions import POTENTIAL, RECIPROCAL, STEP_SIZE, subscript
from hmc_spec.symbolic.polynomial import Atom, Monomial, Polynomial, of
from hmc_spec.symbolic.runs import Run
from hmc_spec.symbolic.witness import potential_text

# This many terms of a sum are shown.
_SHOWN_TERMS = 3
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

Status = Literal["proved", "refuted", "undecided"]

# Each statement is listed with its negation.
_STATEMENTS = {
    "involution": (
        "is reversible: integrate, flip p, integrate and flip again is the identity",
        "is not reversible: integrate, flip p, integrate and flip again misses the start",
    ),
    "unit-jacobian": ("keeps volume: det J = 1", "does not keep volume: det J ≠ 1"),
    "symplectic": ("is symplectic: JᵀΩJ = Ω", "is not symplectic: JᵀΩJ ≠ Ω"),
    "order": ("follows Hamilton's equations", "does not follow Hamilton's equations"),
}
ORDER_ZERO = (
    "So a smaller step does not bring the path nearer to the true one. That alone does not bias "
    "the draws."
)


class Result(NamedTuple):
    name: str
    status: Status
    scope: str
    statement: str
    details: tuple[str, ...] = ()
    # In the result on the order, this is the order that is proved. The true one may be higher.
    order: int = 0


def statement(name: str, status: Status, fixed_step: bool = False) -> str:
    """A sentence that is true of an integrator with that result."""
    holds, fails = _STATEMENTS[name]
    ending = " for a time Lε." if name == "order" and fixed_step else "."
    if status == "undecided":
        return f"It is not known whether it {holds}{ending}"
    return f"It {holds if status == 'proved' else fails}{ending}"


def left_over(place: str, x: Polynomial) -> str:
    return f"In {place}, this does not cancel: {terms(x)}"


def power(base: str, exponent: int) -> str:
    if base.startswith("√") and exponent % 2 == 0:
        return power(base[1:], exponent // 2)
    return base if exponent == 1 else base + str(exponent).translate(_SUPERSCRIPTS)


def terms(x: Polynomial) -> str:
    """The largest few."""
    parts = sorted((-abs(factor), _monomial(m), float(factor)) for m, factor in x.terms.items())
    shown = [f"{factor:.6g} {text}".rstrip() for _, text, factor in parts[:_SHOWN_TERMS]]
    if len(parts) > _SHOWN_TERMS:
        shown.append(f"{len(parts) - _SHOWN_TERMS} more")
    return " + ".join(shown).replace("+ -", "- ")


def _monomial(monomial: Monomial) -> str:
    factors = sorted(
        (atom is not STEP_SIZE, bool(atom.arguments), _atom(atom), n) for atom, n in monomial
    )
    return " ".join(power(name, n) for *_, name, n in factors)


def _atom(atom: Atom) -> str:
    if not atom.arguments:
        return atom.name
    if atom.name == POTENTIAL:
        at_start = all(len(x.terms) == 1 for x in atom.arguments)
        return "".join("∂" + subscript(i) for i in atom.partials) + ("U(q)" if at_start else "U(…)")
    inside = (
        terms(atom.arguments[0]) if not any(a.arguments for a in atom.arguments[0].atoms) else "…"
    )
    return f"(1/({inside}))" if atom.name == RECIPROCAL else f"{atom.name}({inside})"


def scope(runs: Iterable[Run]) -> str:
    dimensions, lengths = zip(*((r.setting.dimension, r.num_steps) for r in runs), strict=True)
    return f"d = {_listed(dimensions)}; L = {_listed(lengths)}"


def _listed(values: Iterable[Any]) -> str:
    return ", ".join(map(str, sorted({*values})))


def problem(run: Run) -> str:
    setting = run.setting
    floats = run.setting.witness.floats
    q, p = floats(setting.start).reshape(2, -1).tolist()
    return (
        f"U = {potential_text(setting.dimension)}, M = {floats(setting.mass).tolist()}, "
        f"ε = {floats(of(STEP_SIZE))}, L = {run.num_steps}, q = {q}, p = {p}"
    )
