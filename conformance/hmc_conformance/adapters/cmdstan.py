"""CmdStan: the `static` and `nuts` engines, on one model that takes the target as data."""

import json
import subprocess
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from hmc_conformance.adapters._cmdstan_build import compiled_model, find_cmdstan, version
from hmc_conformance.adapters._library import require_float64
from hmc_conformance.errors import InputError, SamplerError

FAMILIES = ["quadratic", "quartic", "logistic", "student", "huber", "banana", "funnel"]
WALLS = {"inf": 1, "nan": 2, "nan-gradient": 2}  # Stan's way to say NaN is reject()
CHAINS_AT_ONCE = 100  # each holds files open


def model_data(target: dict[str, Any], d: int) -> dict[str, Any]:
    """The data block of cmdstan.stan."""

    def given(key: str, default: Any) -> Any:
        return np.asarray(default if target.get(key) is None else target[key], float)

    name, transform = target["name"], given("transform", np.eye(d))
    if name.endswith("gaussian"):
        covariance = given("covariance", np.ones(d))
        root = np.linalg.cholesky(np.diag(covariance) if covariance.ndim == 1 else covariance)
        transform = linalg.solve_triangular(root, np.eye(d), lower=True)
    rows = sparse.csr_array(transform)
    return {
        "family": 1 if name.endswith("gaussian") else FAMILIES.index(name) + 1,
        "wall": WALLS[target.get("wall", "inf")] if name == "half-gaussian" else 0,
        "shape": given("curvature", 0.5) if name == "banana" else given("scale", 3),
        "constant": given("constant", 0),
        "d": d,
        "centre": given("mean", np.zeros(d)),
        "entries": rows.nnz,
        "values": rows.data,
        "columns": rows.indices + 1,
        "row_starts": rows.indptr + 1,
    }


@lru_cache
def inputs(problem: Any) -> tuple[str, dict[str, str]]:
    """The kind of metric, and the files that are the same for every chain."""
    if problem.description is None:
        raise InputError("CmdStan cannot run a target that is a Python object: use a problem file")
    diagonal = np.count_nonzero(problem.mass) == problem.dimension
    metric = np.diag(problem.inverse_mass) if diagonal else problem.inverse_mass
    data = model_data(problem.description["target"], problem.dimension)
    files = {"data.json": as_json(**data), "metric.json": as_json(inv_metric=metric)}
    return "diag_e" if diagonal else "dense_e", files


def as_json(**values: Any) -> str:
    return json.dumps(values, default=lambda array: array.tolist())


def run(
    model: Path, nuts: bool, problem: Any, starts: Any, num_draws: int, rng: np.random.Generator
) -> tuple[Any, Any]:
    """The chains, and every point at which Stan took a gradient."""
    metric, files = inputs(problem)
    seed, first = rng.integers(1, 2**30, size=2)
    labels = [f"_{first + i}" for i in range(len(starts))] if len(starts) > 1 else [""]
    inits = {f"init{label}.json": as_json(q=q) for label, q in zip(labels, starts, strict=True)}
    # L is floored, so the path is given half a step to spare.
    engine = "nuts" if nuts else f"static int_time={(problem.num_steps + 0.5) * problem.step_size}"
    arguments = f"""
        sample num_warmup=0 num_samples={num_draws} num_chains={len(starts)} adapt engaged=0
        algorithm=hmc engine={engine} metric={metric} metric_file=metric.json
        stepsize={problem.step_size} id={first} data file=data.json init=init.json
        random seed={seed} output file=draws.csv sig_figs=18 refresh=0"""
    with TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in (files | inits).items():
            (folder / file).write_text(text)
        result = subprocess.run([model, *arguments.split()], cwd=folder, capture_output=True)
        if result.returncode:
            detail = result.stderr[-4000:].decode(errors="replace")
            raise SamplerError(f"CmdStan exited with {result.returncode}", detail=detail)
        tables = [
            np.loadtxt(folder / f"draws{label}.csv", delimiter=",", comments=["#", "lp__"], ndmin=2)
            for label in labels
        ]
        points = np.fromfile(folder / "points.bin").reshape(-1, problem.dimension)
    return np.stack(tables)[..., -problem.dimension :], points


def adapter_for(claim: str | None, dtype: str | None) -> SimpleNamespace:
    require_float64("CmdStan", dtype)
    nuts, cmdstan = claim == "nuts", find_cmdstan()
    stan = partial(run, compiled_model(cmdstan), nuts)

    def sample(problem: Any, start: Any, num_draws: int, rng: np.random.Generator) -> Any:
        chains, points = stan(problem, [start], num_draws, rng)
        problem.gradient(points)  # Stan has its own gradient: this only feeds the trace
        return chains[0]

    def sample_batch(problem: Any, starts: Any, num_draws: int, rng: np.random.Generator) -> Any:
        groups = np.split(starts, range(CHAINS_AT_ONCE, len(starts), CHAINS_AT_ONCE))
        return np.concatenate([stan(problem, group, num_draws, rng)[0] for group in groups])

    return SimpleNamespace(
        versions={"cmdstan": version(cmdstan)},
        budget=None if nuts else 90_000,
        sample=sample,
        sample_batch=sample_batch if nuts else None,  # the static engine refuses num_chains
    )
