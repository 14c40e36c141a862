"""Sums of products of atoms, with exact coefficients. Equal values must be written alike.

An atom is a symbol, or a function of polynomials that is left undefined. So ∇U at a point is one
short name however long the path to it was, and two calls at the same point give the same atom.
Where the two sides of an identity cancel here, it holds whatever the atoms stand for.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import count
from typing import Any

from flint import fmpq

from hmc_reference.arithmetic import ratio


class TooLargeError(Exception):
    """The algebra has used up its allowance of work."""


class Work:
    """A count of the terms that may still be written, so that no proof runs away."""

    left = float("inf")

    @classmethod
    def spend(cls, terms: int) -> None:
        cls.left -= terms
        if cls.left < 0:
            raise TooLargeError

    @classmethod
    @contextmanager
    def allowance(cls, terms: int) -> Iterator[None]:
        """One that is within another is drawn from it."""
        before = cls.left
        cls.left = granted = min(terms, before)
        try:
            yield
        finally:
            cls.left = before - (granted - cls.left)


@dataclass(frozen=True, eq=False)
class Atom:
    """`partials` say which derivative of U it is. It outranks the atoms in its arguments."""

    name: str
    arguments: tuple[Polynomial, ...]
    partials: tuple[int, ...]
    rank: int = field(default_factory=count().__next__)


# A monomial is a set of atoms with their powers. A symbol's power may be negative.
type Monomial = frozenset[tuple[Atom, int]]


class Polynomial:
    def __init__(self, terms: Mapping[Monomial, Any]) -> None:
        Work.spend(len(terms))
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms))

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __neg__(self) -> Polynomial:
        return self.scaled(-1)

    def __add__(self, other: Polynomial) -> Polynomial:
        return total([self, other])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial) -> Polynomial:
        Work.spend(len(self.terms) * len(other.terms))
        terms: dict[Monomial, Any] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = _remembered_times(left, right)
                terms[monomial] = terms[monomial] + a * b if monomial in terms else a * b
        return Polynomial(terms)

    def scaled(self, number: Any) -> Polynomial:
        return Polynomial({monomial: factor * number for monomial, factor in self.terms.items()})

    def above(self, size: float) -> Polynomial:
        """The terms whose coefficients are larger than this."""
        return Polynomial({m: x for m, x in self.terms.items() if abs(float(x)) > size})

    @property
    def atoms(self) -> set[Atom]:
        return {atom for monomial in self.terms for atom, _ in monomial}

    @property
    def number(self) -> Any:
        """Its value if it has no atoms, and otherwise None."""
        return None if any(self.terms) else self.terms.get(frozenset(), fmpq(0))


def times(left: Monomial, right: Iterable[tuple[Atom, int]]) -> Monomial:
    powers = dict(left)
    for atom, power in right:
        combined = powers.pop(atom, 0) + power
        if combined:
            powers[atom] = combined
    return frozenset(powers.items())


# Products are cached, since the same few recur at every step.
_remembered_times = lru_cache(2**16)(times)


def total(parts: Iterable[Polynomial]) -> Polynomial:
    terms: dict[Monomial, Any] = {}
    for part in parts:
        for monomial, factor in part.terms.items():
            terms[monomial] = terms[monomial] + factor if monomial in terms else factor
    return Polynomial(terms)


def constant(value: Any) -> Polynomial:
    """A float stands for its binary value."""
    return Polynomial({frozenset(): fmpq(*ratio(value))})


def term(powers: Iterable[tuple[Atom, int]], factor: Any = 1) -> Polynomial:
    return Polynomial({times(frozenset(), powers): fmpq(factor)})


def of(atom: Atom) -> Polynomial:
    return term([(atom, 1)])


_interned = cache(Atom)


def atom(name: str, arguments: Iterable[Polynomial] = (), partials: Iterable[int] = ()) -> Atom:
    """Sorting makes mixed partials equal, so the Hessian of U is symmetric."""
    return _interned(name, tuple(arguments), tuple(sorted(partials)))


ZERO = constant(0)
ONE = constant(1)
