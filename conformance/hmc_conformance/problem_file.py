"""Problems as JSON. Decimals are taken exactly, and nothing in a file is ever evaluated."""

import json
from decimal import Decimal
from pathlib import Path
from typing import Any

from hmc_conformance.errors import InputError
from hmc_conformance.problem import Problem
from hmc_reference import Banana, Funnel, Gaussian, HalfGaussian, Product, Shifted
from hmc_reference.laws import LAWS
from hmc_reference.targets import ExactTarget

_TARGETS: dict[str, Any] = {
    "gaussian": Gaussian,
    "half-gaussian": HalfGaussian,
    "banana": Banana,
    "funnel": Funnel,
}


def _target(name: str, constant: Any = 0, **parameters: Any) -> ExactTarget:
    target = Product(name, **parameters) if name in LAWS else _TARGETS[name](**parameters)
    return Shifted(target, constant) if constant else target


def build_problem(description: dict[str, Any], name: str) -> Problem:
    """The problem for a description that is known to be well formed."""
    return Problem(
        _target(**description["target"]),
        description["step_size"],
        description["num_steps"],
        description.get("mass"),
        name=name,
        description=description,
    )


def read_problem(path: str | Path) -> Problem:
    try:
        description = json.loads(Path(path).read_bytes(), parse_float=Decimal)
        return build_problem(description, Path(path).name)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: {error}") from None
