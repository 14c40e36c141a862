"""Derivatives, Taylor series in ε, and differential forms, all by the chain rule through atoms."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, reduce
from typing import Any

from flint import fmpq

from hmc_spec.symbolic.functions import STEP_SIZE, is_varying, moved, potential, slopes, symbol
from hmc_spec.symbolic.polynomial import ONE, ZERO, Atom, Monomial, Polynomial, term, times, total

# A form gives the coefficient of each da ∧ db ∧ ..., with the atoms in order of rank.
type Form = dict[tuple[Atom, ...], Polynomial]


def differential(x: Polynomial) -> dict[Atom, Polynomial]:
    """dx, in the differentials of those of its own atoms that depend on (q, p)."""
    parts: dict[Atom, dict[Monomial, Any]] = defaultdict(dict)
    for monomial, factor in x.terms.items():
        for atom, power in monomial:
            if is_varying(atom):
                parts[atom][times(monomial, [(atom, -1)])] = factor * power
    return {atom: Polynomial(terms) for atom, terms in parts.items()}


def _chain_rule(atom: Atom) -> dict[Atom, Polynomial]:
    """d(atom), in the differentials of the atoms of its arguments."""
    return _collected(
        (inner, slope * part)
        for slope, argument in zip(slopes(atom), atom.arguments, strict=True)
        for inner, part in differential(argument).items()
    )


def _collected(parts: Iterable[tuple[Any, Polynomial]]) -> dict[Any, Polynomial]:
    grouped = defaultdict(list)
    for key, part in parts:
        grouped[key].append(part)
    sums = {key: total(group) for key, group in grouped.items()}
    return {key: whole for key, whole in sums.items() if whole}


def rate(x: Polynomial, field: Mapping[Atom, Polynomial]) -> Polynomial:
    """dx/dt, where each coordinate of (q, p) changes at the rate that `field` gives."""

    def along(parts: Mapping[Atom, Polynomial]) -> Polynomial:
        return total(
            part * (along(_chain_rule(atom)) if atom.arguments else field[atom])
            for atom, part in parts.items()
        )

    return along(differential(x))


def with_power(x: Polynomial, n: int) -> Polynomial:
    """x εⁿ."""
    return x * term([(STEP_SIZE, n)])


def taylor(x: Polynomial, n: int) -> Polynomial:
    """The coefficient of εⁿ."""
    lowest = min((dict(monomial).get(STEP_SIZE, 0) for monomial in x.terms), default=0)
    if any(_taylor(x, k) for k in range(lowest, 0)):
        raise ZeroDivisionError("it has no limit as ε goes to 0")
    return _taylor(x, n)


@cache
def _taylor(x: Polynomial, n: int) -> Polynomial:
    def of_term(monomial: Monomial, factor: Any) -> Polynomial:
        powers = dict(monomial)
        remaining = n - powers.pop(STEP_SIZE, 0)
        if remaining < 0:
            return ZERO
        functions = tuple(a for a in powers if a.arguments for _ in range(powers[a]))
        symbols = term(((a, k) for a, k in powers.items() if not a.arguments), factor)
        return symbols * _taylor_of_product(functions, remaining)

    return total(of_term(*one) for one in x.terms.items())


@cache
def _taylor_of_product(atoms: tuple[Atom, ...], n: int) -> Polynomial:
    if len(atoms) == 1:
        return _taylor_of_atom(atoms[0], n)
    if not atoms:
        return ZERO if n else ONE
    return total(
        _taylor_of_product(atoms[:1], k) * _taylor_of_product(atoms[1:], n - k)
        for k in range(n + 1)
    )


def _taylor_of_atom(atom: Atom, n: int) -> Polynomial:
    """From f(x)′ = Σ ∂ᵢf(x) xᵢ′, with both sides as series."""
    if n == 0:
        return moved(atom, [taylor(x, 0) for x in atom.arguments])
    return total(
        _taylor(x, k).scaled(fmpq(k, n)) * _taylor(slope, n - k)
        for slope, x in zip(slopes(atom), atom.arguments, strict=True)
        for k in range(1, n + 1)
    )


def _wedge(form: Form, one_form: Mapping[Atom, Polynomial]) -> Form:
    def product(key: tuple[Atom, ...], atom: Atom) -> tuple[tuple[Atom, ...], Polynomial]:
        place = sum(other.rank < atom.rank for other in key)
        coefficient = (form[key] * one_form[atom]).scaled((-1) ** (len(key) - place))
        return (*key[:place], atom, *key[place:]), coefficient

    return _collected(product(key, atom) for key in form for atom in one_form if atom not in key)


def _products(products: Iterable[tuple[Polynomial, Sequence[Polynomial]]]) -> Form:
    def product(multiple: Polynomial, factors: Sequence[Polynomial]) -> Form:
        scalar: Form = {(): multiple}
        return reduce(_wedge, map(differential, factors), scalar)

    return _collected(part for one in products for part in product(*one).items())


def _without_kicks(form: Form) -> Form:
    """Σ dxᵢ ∧ d(∂ᵢU(x)) is 0, as the Hessian is symmetric, so any multiple of it may be taken off.

    A kick at x adds just such a multiple, which shows in dq₁ ∧ d(∂₁U(x)). So for a splitting this
    leaves nothing to expand, where the Jacobian itself doubles in length with every kick.
    """
    kicks = _products(
        (-multiple, (x, potential(key[1].arguments, i)))
        for key, multiple in form.items()
        if len(key) == 2 and key[0] is symbol("q", 0) and key[1].partials == (0,)
        for i, x in enumerate(key[1].arguments)
    )
    return _collected([*form.items(), *kicks.items()])


def wedges(products: Iterable[tuple[Polynomial, Sequence[Polynomial]]]) -> Form:
    """Σ multiple × dx ∧ dy ∧ ..., in dq and dp alone. The latest atom is expanded first."""
    form = _without_kicks(_products(products))
    while functions := {atom for key in form for atom in key if atom.arguments}:
        latest = max(functions, key=lambda atom: atom.rank)
        holding = [key for key in form if latest in key]
        # Moving its differential to the end passes one factor for each atom of higher rank.
        rest: Form = {
            tuple(a for a in key if a is not latest): form.pop(key).scaled(
                (-1) ** key[::-1].index(latest)
            )
            for key in holding
        }
        form = _collected([*form.items(), *_wedge(rest, _chain_rule(latest)).items()])
    return form
