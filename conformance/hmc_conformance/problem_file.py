"""Problems as JSON. Decimals are taken exactly, and nothing in a file is ever evaluated."""

import json
import math
from collections import Counter
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, InstanceOf, TypeAdapter, ValidationError, create_model

from hmc_conformance.errors import InputError
from hmc_conformance.problems.problem import Problem
from hmc_reference import Banana, BoxedGaussian, Funnel, Gaussian, HalfGaussian, Product, Shifted
from hmc_reference.laws import LAWS
from hmc_reference.targets import ExactTarget

# A problem file may have at most this many bytes.
MAX_BYTES = 64 * 2**20
# Its target may have at most this many dimensions.
MAX_DIMENSION = 1000
# A banana or a funnel may have fewer, since sympy differentiates it coordinate by coordinate.
MAX_SYMBOLIC_DIMENSION = 100
# A path may have at most this many steps.
MAX_STEPS = 100_000
# A number may have this many decimal places. The smallest double, written in full, has 1074.
MAX_DIGITS = 1200
# This many entries are enough for two matrices, their rows and some vectors.
MAX_ENTRIES = 2 * MAX_DIMENSION**2 + 10 * MAX_DIMENSION


def _must_be(wanted: str, holds: Callable[[Decimal], bool]) -> AfterValidator:
    def check(number: Decimal) -> Decimal:
        if not holds(number):
            raise ValueError(f"must be {wanted}, not {{shown}}")
        return number

    return AfterValidator(check)


def _whole(least: int, most: int) -> Any:
    wanted = f"a whole number from {least} to {most}" if least < most else str(least)
    within = _must_be(wanted, lambda number: least <= number <= most and number == int(number))
    return Annotated[_Number, within, AfterValidator(int)]


def _square(rows: list[Any]) -> list[Any]:
    for i, row in enumerate(rows):
        if len(row) != len(rows):
            raise ValueError(f"has {len(rows)} rows, but {{place}}[{i}] has length {len(row)}")
    return rows


def _matrix_or_diagonal(value: Any) -> Any:
    has_rows = isinstance(value, list) and any(isinstance(row, list) for row in value)
    return TypeAdapter(_Matrix if has_rows else _Vector).validate_python(value)


_ENTRIES = Field(min_length=1, max_length=MAX_DIMENSION, fail_fast=True, strict=True)
_Number = Annotated[
    InstanceOf[Decimal],
    _must_be("finite in float64", math.isfinite),
    _must_be(
        f"written in at most {MAX_DIGITS} decimal places",
        lambda x: abs(int(x.as_tuple().exponent)) <= MAX_DIGITS,
    ),
]
_Positive = Annotated[_Number, _must_be("positive in float64", lambda number: float(number) > 0)]
_Vector = Annotated[list[_Number], _ENTRIES]
_Matrix = Annotated[list[_Vector], _ENTRIES, AfterValidator(_square)]
_MatrixOrDiagonal = Annotated[Any, AfterValidator(_matrix_or_diagonal)]

# These tables give each target and the types of its keys. Those in _REQUIRED have no default.
_GAUSSIAN: dict[str, Any] = {"mean": _Vector, "covariance": _MatrixOrDiagonal}
_DIMENSION = _whole(2, MAX_SYMBOLIC_DIMENSION)
_TARGETS: dict[str, tuple[Callable[..., ExactTarget], dict[str, Any]]] = {
    "gaussian": (Gaussian, _GAUSSIAN),
    "half-gaussian": (HalfGaussian, _GAUSSIAN | {"wall": Literal["inf", "nan", "nan-gradient"]}),
    "boxed-gaussian": (BoxedGaussian, _GAUSSIAN | {"lower": _Vector, "upper": _Vector}),
    "banana": (Banana, {"dimension": _DIMENSION, "curvature": _Number}),
    "funnel": (Funnel, {"dimension": _DIMENSION, "scale": _Positive}),
    **{law: (partial(Product, law), {"mean": _Vector, "transform": _Matrix}) for law in LAWS},
}
_KEYS = {
    "target": Any,
    "step_size": _Positive,
    "num_steps": _whole(1, MAX_STEPS),
    "mass": _MatrixOrDiagonal,
    "start": _Vector,
    "format_version": _whole(1, 1),
}
_WANTED = "give a JSON problem file, such as `hmc-conformance problem` writes"
_REQUIRED = {"target", "step_size", "num_steps", "name", "mean", "lower", "upper"}
# These templates are keyed by the type of pydantic's error. Our own validators raise such templates
# too.
_COMPLAINTS = {
    "missing": "is missing",
    "is_instance_of": "must be a number, not {shown}",
    "list_type": "must be a list, not {shown}",
    "literal_error": "must be one of {choices}, not {shown}",
    "too_short": f"must have 1 to {MAX_DIMENSION} entries, not 0",
    "too_long": f"must have 1 to {MAX_DIMENSION} entries, not {{actual_length}}",
}


def build_problem(description: dict[str, Any], name: str) -> Problem:
    """The problem for a description that is known to be well formed."""
    parameters = dict(description["target"])
    make = _TARGETS[parameters.pop("name")][0]
    constant = parameters.pop("constant", 0)
    target = Shifted(make(**parameters), constant) if constant else make(**parameters)
    given: Any = {key: description.get(key) for key in ("step_size", "num_steps", "mass", "start")}
    return Problem(target, **given, name=name, description=description)


def read_problem(path: str | Path) -> Problem:
    """The problem in a user's file. Any mistake is an InputError that names its place."""
    if ".py" in Path(path).suffix:
        raise InputError(f"{path}: this needs a JSON problem file; only `check` takes a Python one")
    if Path(path).suffix.lower() == ".stan":
        raise InputError(f"{path}: a Stan program cannot be run as a problem; {_WANTED}")
    try:
        with open(path, "rb") as file, np.errstate(all="ignore"):
            description = _description(_parse(file.read(MAX_BYTES + 1)))
            problem = build_problem(description, Path(path).name)
        if not np.isfinite(problem.inverse_mass).all():
            raise InputError("the mass has no inverse within the range of float64")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    problem.description = _plain(description)
    return problem


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    return np.array(value, dtype=float).tolist() if isinstance(value, list | Decimal) else value


def _parse(content: bytes) -> Any:
    if len(content) > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB")
    # Entries are counted before parsing, since each would then take 100 bytes.
    if sum(map(content.count, b",[{")) > MAX_ENTRIES:
        raise InputError(f"it has more entries than a problem of {MAX_DIMENSION} dimensions")
    try:
        return json.loads(
            content,
            parse_float=_decimal,
            parse_int=_decimal,
            parse_constant=_decimal,
            object_pairs_hook=_without_repeats,
        )
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        cause = f"{place}: not valid JSON: {error.msg.removesuffix(' at')}"
        is_of_another_kind = not error.doc.lstrip().startswith("{")
        raise InputError(f"{cause}; {_WANTED}" if is_of_another_kind else cause) from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None


def _decimal(literal: str) -> Decimal:
    if len(literal) > 2 * MAX_DIGITS:
        raise InputError(f"a number has more than {MAX_DIGITS} decimal places: {literal[:20]}...")
    try:
        return Decimal(literal)
    except InvalidOperation:
        # The exponent has 19 digits or more. `_Number` then refuses this value.
        return Decimal("Infinity")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(f"the key {_shown(key)} is given more than once")
    return dict(pairs)


def _description(value: Any) -> dict[str, Any]:
    # The version decides which keys there are, and so does a target's name.
    _fields(value, "", {"format_version": _KEYS["format_version"]}, others=True)
    fields = _fields(value, "", _KEYS)
    names = {"name": Literal[tuple(_TARGETS)]}
    name = _fields(fields["target"], "target.", names, others=True)["name"]
    keys = names | _TARGETS[name][1] | {"constant": _Number}
    return fields | {"target": _fields(fields["target"], "target.", keys)}


def _fields(value: Any, prefix: str, types: dict[str, Any], others: bool = False) -> dict[str, Any]:
    """The object's keys that have these types, checked. A null counts as absent."""
    if not isinstance(value, dict):
        raise InputError(f"{prefix[:-1] or 'the problem'} must be an object, not {_shown(value)}")
    unknown = [key for key in value if key not in types]
    if unknown and not others:
        raise InputError(
            f"unknown key {_shown(prefix + unknown[0])}: the keys are {', '.join(types)}"
        )
    fields: Any = {key: (kind, ... if key in _REQUIRED else None) for key, kind in types.items()}
    given = {key: part for key, part in value.items() if key in types and part is not None}
    try:
        checked = create_model("Object", **fields).model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        key, *indices = first["loc"]
        place = f"{prefix}{key}{''.join(f'[{i}]' for i in indices)}"
        facts = first.get("ctx", {})
        choices = facts.get("expected", "").replace("'", "").replace(" or ", ", ")
        template = str(facts.get("error") or _COMPLAINTS[first["type"]])
        facts |= {"place": place, "choices": choices, "shown": _shown(first["input"])}
        raise InputError(f"{place} {template.format(**facts)}") from None
    return {key: getattr(checked, key) for key in given}


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = str(value) if isinstance(value, Decimal) else json.dumps(value)
    return text if len(text) <= 40 else text[:40] + "..."
