"""The map that was found on symbols, in float64, for any U and at many points at once."""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any

import numpy as np

from hmc_reference.arithmetic import Floats
from hmc_reference.targets import Field
from hmc_spec.symbolic.functions import POTENTIAL, RECIPROCAL, STEP_SIZE
from hmc_spec.symbolic.polynomial import Atom, Polynomial
from hmc_spec.symbolic.runs import Run


def evaluate(
    run: Run,
    field: Field,
    step_size: float,
    root: Floats,
    starts: Floats,
    disturb: Callable[[Any], Any],
) -> Floats:
    """Φ at starts of shape (..., 2d), for the mass whose Cholesky factor is `root`.

    The value of every atom goes through `disturb`, which can show how far rounding would carry.
    """
    given: dict[Atom, Any] = {STEP_SIZE: np.float64(step_size)}
    given |= {entry: root[place] for place, entry in run.setting.root.items()}
    given |= dict(zip(run.setting.coordinates, np.moveaxis(starts, -1, 0), strict=True))

    @cache
    def of_polynomial(x: Polynomial) -> Any:
        terms = (
            float(factor) * prod(power(*part) for part in monomial)
            for monomial, factor in x.terms.items()
        )
        return sum(terms, np.zeros(starts.shape[:-1]))

    @cache
    def power(atom: Atom, exponent: int) -> Any:
        return disturb(of_atom(atom)) if exponent == 1 else power(atom, 1) ** exponent

    def of_atom(atom: Atom) -> Any:
        arguments = [of_polynomial(x) for x in atom.arguments]
        if not arguments:
            return given[atom]
        if atom.name == POTENTIAL:
            q = np.stack(arguments, axis=-1)
            return field.gradient(q)[..., atom.partials[0]] if atom.partials else field.potential(q)
        return 1 / arguments[0] if atom.name == RECIPROCAL else getattr(np, atom.name)(*arguments)

    return np.stack([of_polynomial(x) for x in run.end], axis=-1)
