"""What it costs to check a sampler that is not in Python.

python tools/bench_outside.py client          a default run on the C client, against NumPy
python tools/bench_outside.py draws [N ...]   CSV files of N draws in 10 dimensions
"""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hmc_conformance.problem_file import build_problem

CLIENT = Path(__file__).parents[1] / "conformance/examples/clients/hmc.c"
PROBLEM = {
    "target": {"name": "gaussian", "mean": [1] * 10, "covariance": (np.eye(10) + 0.3).tolist()},
    "step_size": 0.8,
    "num_steps": 2,
}


def measure(title: str, *words: str | Path) -> float:
    """Run the command, which must conform. Print what it took, and return its wall time."""
    command = [sys.executable, "-c", "from hmc_conformance.cli import main; main()", *words]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{title}: the verdict was not conforms")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{title}: {seconds:.1f} s, {cpu:.1f} s of CPU, {megabytes:.0f} MiB", flush=True)
    return seconds


def client(folder: Path) -> None:
    subprocess.run(["cc", "-O2", CLIENT, "-o", folder / "hmc", "-lm"], check=True)
    native = measure("NumPy", "check", "hmc_conformance.catalogue:Plain")
    foreign = measure("C client", "check", "--exec", shlex.quote(str(folder / "hmc")))
    print(f"ratio: {foreign / native:.2f}")


def draws(folder: Path, count: int) -> None:
    """Chains of 1000 draws, all digits, in one file with a blank line after each."""
    problem, rng = build_problem(PROBLEM, "benchmark"), np.random.default_rng(0)
    (folder / "problem.json").write_text(json.dumps(PROBLEM))
    with (folder / "draws.csv").open("w") as file:
        for _ in range(count // 100_000):
            chains = problem.reference.chain(problem.target.draw(100, rng), 1000, rng)
            for chain in chains.swapaxes(0, 1):
                np.savetxt(file, chain, "%.17g", ",", footer=" ", comments="")
    measure(f"{count:,} draws", "draws", folder / "draws.csv", "--problem", folder / "problem.json")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        match sys.argv[1:]:
            case ["client"]:
                client(Path(name))
            case ["draws", *counts]:
                for count in counts or ["1000000"]:
                    draws(Path(name), int(count))
            case _:
                sys.exit(__doc__)
