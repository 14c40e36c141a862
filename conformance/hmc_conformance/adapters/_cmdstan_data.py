"""A problem as the files that CmdStan reads."""

import json
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import linalg, sparse

from hmc_conformance.bridges.mass import compact, is_identity
from hmc_conformance.errors import InputError

FAMILIES = ["quadratic", "quartic", "logistic", "student", "huber", "banana", "funnel"]
# Both kinds of NaN have one code, since Stan's way to say NaN is reject().
WALLS = {"inf": 1, "nan": 2, "nan-gradient": 2}


@lru_cache
def model_data(problem: Any) -> str:
    """The data block of cmdstan.stan."""
    if problem.description is None:
        raise InputError("CmdStan cannot run a target that is a Python object: use a problem file")
    target = problem.description["target"]
    d = problem.dimension

    def given(key: str, default: Any) -> Any:
        return np.asarray(default if target.get(key) is None else target[key], float)

    name = target["name"]
    transform = given("transform", np.ones(d))
    gaussian = name.endswith("gaussian")
    if gaussian:
        transform = _whitening(given("covariance", np.ones(d)))
    rows = sparse.csr_array(sparse.diags_array(transform) if transform.ndim == 1 else transform)
    return as_json(
        family=1 if gaussian else FAMILIES.index(name) + 1,
        wall=WALLS[target.get("wall") or "inf"] if np.isfinite(problem.bounds).any() else 0,
        shape=given("curvature", 0.5) if name == "banana" else given("scale", 3),
        constant=given("constant", 0),
        d=d,
        centre=given("mean", np.zeros(d)),
        least=problem.bounds[0],
        most=problem.bounds[1],
        entries=rows.nnz,
        values=rows.data,
        columns=rows.indices + 1,
        row_starts=rows.indptr + 1,
    )


def _whitening(covariance: Any) -> Any:
    if covariance.ndim == 1:
        return 1 / np.sqrt(covariance)
    root = np.linalg.cholesky(covariance)
    return linalg.solve_triangular(root, np.eye(len(root)), lower=True)


@lru_cache
def metric(problem: Any) -> tuple[str, dict[str, str]]:
    """The arguments that set the mass, and the file that they name."""
    inverse_mass = compact(problem.inverse_mass)
    if is_identity(inverse_mass):
        return "metric=unit_e", {}
    kind = "diag_e" if inverse_mass.ndim == 1 else "dense_e"
    files = {"metric.json": as_json(inv_metric=inverse_mass)}
    return f"metric={kind} metric_file=metric.json", files


def as_json(**values: Any) -> str:
    return json.dumps(values, default=lambda array: array.tolist())
