"""CmdStan: the `static` and `nuts` engines, on one model that takes the target as data."""

import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np

from hmc_conformance.adapters._cmdstan_build import compiled_model, find_cmdstan, version
from hmc_conformance.adapters._cmdstan_data import as_json, metric, model_data
from hmc_conformance.adapters._driver import num_chains, seed
from hmc_conformance.adapters._library import require_float64
from hmc_conformance.adapters._table import Choice, Kernel
from hmc_conformance.errors import SamplerError

# One run has at most this many chains, since each holds files open.
CHAINS_AT_ONCE = 100
STATISTICS = {
    "lp__": "lp",
    "energy__": "energy",
    "n_leapfrog__": "n_steps",
    "treedepth__": "tree_depth",
    "divergent__": "diverging",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
}


def static(problem: Any) -> str:
    # L is floored, so the path is given half a step to spare.
    return f"engine=static int_time={(problem.num_steps + 0.5) * problem.step_size}"


KERNELS = {
    "hmc": Kernel(static, "hmc", budget=90_000),
    "nuts": Kernel(lambda problem: "engine=nuts", "nuts"),
}


def suffixes(first: int, chains: int) -> list[str]:
    """What CmdStan adds to the name of each chain's files."""
    return [f"_{first + i}" for i in range(chains)] if chains > 1 else [""]


def run(
    cmdstan: Path, problem: Any, arguments: str, files: dict[str, str], chains: list[str]
) -> tuple[Any, dict[str, Any], Any]:
    """The draws, their statistics, and every point at which Stan took a gradient."""
    data = model_data(problem)  # A problem that Stan cannot run is refused before the compile.
    model = compiled_model(cmdstan)
    command = f"""
        sample num_chains={len(chains)} {arguments}
        data file=data.json output file=draws.csv sig_figs=18 refresh=0"""
    with TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in (files | {"data.json": data}).items():
            (folder / file).write_text(text)
        result = subprocess.run([model, *command.split()], cwd=folder, capture_output=True)
        if result.returncode:
            detail = result.stderr[-4000:].decode(errors="replace")
            raise SamplerError(f"CmdStan exited with {result.returncode}", detail=detail)
        paths = [folder / f"draws{suffix}.csv" for suffix in chains]
        headers, tables = zip(*map(read, paths), strict=True)
        points = np.fromfile(folder / "points.bin").reshape(-1, problem.dimension)
    table = np.stack(tables)
    statistics = {
        STATISTICS[heading]: table[..., column]
        for column, heading in enumerate(headers[0])
        if heading in STATISTICS
    }
    return table[..., -problem.dimension :], statistics, points


def read(path: Path) -> tuple[list[str], Any]:
    header, *rows = (line for line in path.read_text().splitlines() if not line.startswith("#"))
    return header.split(","), np.loadtxt(rows, delimiter=",", ndmin=2)


def run_fixed(
    cmdstan: Path,
    kernel: Kernel,
    problem: Any,
    starts: Any,
    num_draws: int,
    rng: np.random.Generator,
) -> tuple[Any, dict[str, Any], Any]:
    first = seed(rng)
    mass, files = metric(problem)
    chains = suffixes(first, len(starts))
    inits = {f"init{suffix}.json": as_json(q=q) for suffix, q in zip(chains, starts, strict=True)}
    arguments = f"""
        num_warmup=0 num_samples={num_draws} adapt engaged=0
        algorithm=hmc {kernel.build(problem)} {mass} stepsize={problem.step_size}
        id={first} init=init.json random seed={seed(rng)}"""
    return run(cmdstan, problem, arguments, files | inits, chains)


def sample_adapted(
    cmdstan: Path,
    nuts: bool,
    problem: Any,
    num_warmup: int,
    num_draws: int,
    rng: np.random.Generator,
    delta: float = 0.8,
    max_depth: int = 10,
    metric: str = "diag_e",
) -> tuple[Any, dict[str, Any]]:
    engine = f"nuts max_depth={max_depth}" if nuts else "static"
    # CmdStan refuses to adapt with no warm-up, and its static engine refuses num_chains.
    arguments = f"""
        num_warmup={num_warmup} num_samples={num_draws} adapt engaged={int(num_warmup > 0)}
        delta={delta} algorithm=hmc engine={engine} metric={metric} random seed={seed(rng)}"""
    draws, statistics, points = run(
        cmdstan, problem, arguments, {}, suffixes(1, num_chains(problem) if nuts else 1)
    )
    problem.gradient(points)
    return draws, statistics


def adapter_for(claim: str | None, dtype: str | None, name: str | None = None) -> SimpleNamespace:
    require_float64("CmdStan", dtype)
    choice = Choice(KERNELS, name, claim)
    cmdstan = find_cmdstan()
    stan = partial(run_fixed, cmdstan, choice.kernel)

    def sample(problem: Any, start: Any, num_draws: int, rng: np.random.Generator) -> Any:
        chains, _, points = stan(problem, [start], num_draws, rng)
        # Stan has its own gradient, so this call only feeds the trace.
        problem.gradient(points)
        return chains[0]

    def sample_batch(problem: Any, starts: Any, num_draws: int, rng: np.random.Generator) -> Any:
        groups = np.split(starts, range(CHAINS_AT_ONCE, len(starts), CHAINS_AT_ONCE))
        return np.concatenate([stan(problem, group, num_draws, rng)[0] for group in groups])

    return choice.adapter(
        versions={"cmdstan": version(cmdstan)},
        sample=sample,
        sample_batch=sample_batch if choice.name == "nuts" else None,
        sample_adapted=partial(sample_adapted, cmdstan, choice.driven == "nuts"),
    )
