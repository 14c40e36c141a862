"""Time each feature through each interface that users call.

    python tools/bench_speed.py              every part but `long`, in about five minutes
    python tools/bench_speed.py client long  those parts

Each figure that has a target is a ratio within the one run. Use a quiet machine.
"""

import json
import os
import shlex
import subprocess
import sys
import time
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from hmc_conformance.problem_file import build_problem

EXAMPLES = Path(__file__).resolve().parents[1] / "conformance/examples"
COMMAND = [sys.executable, "-c", "from hmc_conformance.cli import main; main()"]
PLAIN = "hmc_conformance.catalogue:Plain"


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process
    report: dict

    @property
    def overhead(self) -> str:
        inside = self.report["sampler_seconds"]
        return f"{self.seconds:.1f} s, {self.seconds / inside:.2f}× the sampler's {inside:.1f} s"


def cost(*words: object) -> Cost:
    """Of a process that must succeed, from its start. It may leave a report in report.json."""
    (report := Path("report.json")).write_text("{}")
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"failed: {words}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Cost(seconds, megabytes, json.loads(report.read_text("utf-8")))


def checked(*options: object) -> Cost:
    return cost(*COMMAND, "check", *options, "--json", "report.json")


def gaussian(dimension: int, num_steps: int = 2) -> dict:
    """Saved as problem.json too. It is none of the standard problems."""
    covariance = (np.eye(dimension) + 0.3).tolist()
    target = {"name": "gaussian", "mean": [1] * dimension, "covariance": covariance}
    description = {"target": target, "step_size": 1.3 / dimension**0.25, "num_steps": num_steps}
    Path("problem.json").write_text(json.dumps(description))
    return description


def fronts():
    yield "--help", f"{min(cost(*COMMAND, '--help').seconds for _ in range(3)):.2f} s"
    for words in (["demo"], ["prove"], ["explain", "momentum"]):
        yield words[0], f"{cost(*COMMAND, *words).seconds:.1f} s"
    yield "check, default", (command := checked(PLAIN)).overhead
    save = f"open('report.json', 'w').write(check({PLAIN!r}).model_dump_json())"
    yield (
        "check(), default",
        cost(sys.executable, "-c", f"from hmc_conformance import check; {save}").overhead,
    )
    test = f"@parametrize_with_checks({PLAIN!r})\ndef test(check): check()"
    Path("test_it.py").write_text(f"from hmc_conformance import parametrize_with_checks\n{test}")
    yield (
        "pytest, default",
        cost(sys.executable, "-m", "pytest")._replace(report=command.report).overhead,
    )
    yield "check, with the oracle's checks", checked(PLAIN.replace(":", ":hooked.")).overhead
    yield "check --no-trace", checked(PLAIN, "--no-trace").overhead
    yield "check --claim nuts", checked("hmc_conformance.catalogue:NutsPlain").overhead
    yield "check --budget 2000", f"{checked(PLAIN, '--budget', 2000).seconds:.1f} s"


def targets():
    for dimension in (3, 200):
        problem = build_problem(gaussian(dimension), "benchmark")
        mean, q = np.ones(dimension), np.linspace(0, 1, dimension)
        precision = np.linalg.inv(problem.target.covariance.matrix)
        by_hand = {
            "potential": lambda q: (x := q - mean) @ precision @ x / 2,  # noqa: B023
            "gradient": lambda q: precision @ (q - mean),  # noqa: B023
        }
        for name, theirs in by_hand.items():
            ours = getattr(problem.handout.restored(trace=[]), name)
            times = [
                min(timeit.repeat("f(q)", globals={"f": f, "q": q}, number=2000))
                for f in (ours, theirs)
            ]
            yield f"problem.{name}, d={dimension}", f"{times[0] / times[1]:.2f}× by hand"


def trajectory():
    for dimension, steps, digits in [(2, 10, 50), (100, 100, 100)]:
        gaussian(dimension, steps)
        point = [f"--{name}={','.join(['0.5'] * dimension)}" for name in ("position", "momentum")]
        spent = cost(
            *COMMAND, "trajectory", "--problem", "problem.json", *point, "--digits", digits
        )
        yield f"trajectory, d={dimension}, L={steps}, {digits} digits", f"{spent.seconds:.1f} s"


def jax():
    gaussian(3, 5)
    spent = checked("blackjax", "--problem", "problem.json", "--no-trace", "--budget", 5_000_000)
    ours = 1 - spent.report["sampler_seconds"] / spent.seconds
    rate = spent.report["transitions"] / spent.seconds
    yield (
        "BlackJAX, draws only, d=3",
        f"{rate:,.0f} transitions a second, {ours:.0%} of the time ours",
    )


def jobs():
    one, two = (checked(PLAIN, "--budget", 1_000_000, "--jobs", n) for n in (1, 2))
    assert one.report["checks"] == two.report["checks"]
    yield "--jobs 2", f"{one.seconds / two.seconds:.2f}× as fast"


def client():
    subprocess.run(["cc", "-O2", EXAMPLES / "clients/hmc.c", "-o", "hmc", "-lm"], check=True)
    foreign = checked("--exec", shlex.quote(str(Path("hmc").resolve())))
    yield "the C client", f"{foreign.seconds / checked(PLAIN).seconds:.2f}× a NumPy run"


def draws(counts=(100_000, 1_000_000)):
    """CSV files with all the digits, and a blank line after each chain of 1000."""
    problem, rng = build_problem(gaussian(10), "benchmark"), np.random.default_rng(0)
    for count in counts:
        with Path("draws.csv").open("w") as file:
            for _ in range(count // 100_000):
                chains = problem.reference.chain(problem.target.draw(100, rng), 1000, rng)
                for chain in chains.swapaxes(0, 1):
                    np.savetxt(file, chain, "%.17g", ",", footer=" ", comments="")
        spent = cost(*COMMAND, "draws", "draws.csv", "--problem", "problem.json")
        yield f"{count:,} draws, d=10", f"{spent.seconds:.1f} s, {spent.megabytes:.0f} MB"


def long():
    for budget in (250_000, 2_500_000, 25_000_000):
        spent = checked(PLAIN, "--budget", budget)
        yield f"--budget {budget:,}", f"{spent.overhead}, {spent.megabytes:.0f} MB"
    yield from draws([10_000_000])


if __name__ == "__main__":
    parts = {f.__name__: f for f in (fronts, targets, trajectory, jax, jobs, client, draws, long)}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(f"{__doc__}\nThe parts are {', '.join(parts)}.")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in sys.argv[1:] or list(parts)[:-1]:
            for title, figure in parts[part]():
                print(f"{title:42}{figure}", flush=True)
