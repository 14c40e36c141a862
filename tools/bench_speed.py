"""Time each feature through each interface that users call.

    python tools/bench_speed.py              all but `family`, `libraries` and `long`: 3 minutes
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
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from score_catalogue import family_claim

from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.problem_file import build_problem
from hmc_conformance.samplers.loading import shipped

EXAMPLES = Path(__file__).resolve().parents[1] / "conformance/examples"
COMMAND = [sys.executable, "-c", "from hmc_conformance.cli import main; main()"]
PLAIN = "hmc_conformance.catalogue:Plain"
SMALL = 2000  # transitions, beside which starting up is most of a run
THREE_STAGES = """
def integrate(problem, q, p):
    h, a, b = problem.step_size, 0.296195, 0.118880
    for _ in range(problem.num_steps):
        for kick, drift in [(b, a), (0.5 - b, 1 - 2 * a), (0.5 - b, a)]:
            p = p - kick * h * problem.gradient(q)
            q = q + drift * h * (problem.inverse_mass @ p)
        p = p - b * h * problem.gradient(q)
    return q, p
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process
    report: dict

    @property
    def overhead(self) -> str:
        inside = self.report["sampler_seconds"]
        return f"{self.seconds:.1f} s, {self.seconds / inside:.2f}× the sampler's {inside:.1f} s"


def cost(*words: object, may_fail: bool = False) -> Cost:
    """Of a process, from its start. It may leave a report in report.json."""
    (report := Path("report.json")).unlink(missing_ok=True)
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if os.waitstatus_to_exitcode(status) not in ((0, 1) if may_fail else (0,)):
        sys.exit(f"failed: {words}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Cost(seconds, megabytes, json.loads(report.read_bytes()) if report.exists() else {})


@cache
def checked(*options: object, may_fail: bool = False) -> Cost:
    return cost(*COMMAND, "check", *options, "--json", "report.json", may_fail=may_fail)


def gaussian(dimension: int, num_steps: int = 2) -> dict:
    """Saved as problem.json too. It is none of the standard problems."""
    covariance = (np.eye(dimension) + 0.3).tolist()
    target = {"name": "gaussian", "mean": [1] * dimension, "covariance": covariance}
    description = {"target": target, "step_size": 1.3 / dimension**0.25, "num_steps": num_steps}
    Path("problem.json").write_text(json.dumps(description))
    return description


def commands():
    yield "--help", f"{min(cost(*COMMAND, '--help').seconds for _ in range(3)):.2f} s"
    Path("three_stages.py").write_text(THREE_STAGES)
    for words in (["explain", "momentum"], ["demo"], ["prove"], ["prove", "three_stages.py"]):
        yield " ".join(words), f"{cost(*COMMAND, *words).seconds:.1f} s"


def fronts():
    for budget in (SMALL, None):
        size, options = ("default", []) if budget is None else (budget, ["--budget", budget])
        yield f"check, {size}", (command := checked(PLAIN, *options)).overhead
        arguments = f"{PLAIN!r}, budget={budget}"
        save = f"open('report.json', 'w').write(check({arguments}).model_dump_json())"
        spent = cost(sys.executable, "-c", f"from hmc_conformance import check; {save}")
        yield f"check(), {size}", spent.overhead
        test = f"@parametrize_with_checks({arguments})\ndef test(check): check()"
        Path("test_it.py").write_text(
            f"from hmc_conformance import parametrize_with_checks\n{test}"
        )
        spent = cost(sys.executable, "-B", "-m", "pytest")._replace(report=command.report)
        yield f"pytest, {size}", spent.overhead
    files = "--html", "report.html", "--junit", "report.xml"
    yield f"check --html --junit, {SMALL}", checked(PLAIN, "--budget", SMALL, *files).overhead
    yield "check --html --junit, default", checked(PLAIN, *files).overhead


def modes():
    yield "check, with the oracle's checks", checked(PLAIN.replace(":", ":hooked.")).overhead
    yield "check --no-trace", checked(PLAIN, "--no-trace").overhead
    yield "check --claim nuts", checked("hmc_conformance.catalogue:NutsPlain").overhead
    yield "check --adapted", checked("hmc_conformance.catalogue:WindowedNuts").overhead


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
    for budget in (SMALL, 500_000):
        one, two = (
            checked(PLAIN, "--budget", budget),
            checked(PLAIN, "--budget", budget, "--jobs", 2),
        )
        assert one.report["checks"] == two.report["checks"]
        yield f"--jobs 2, {budget:,}", f"{one.seconds / two.seconds:.2f}× as fast"


def client():
    subprocess.run(["cc", "-O2", EXAMPLES / "clients/hmc.c", "-o", "hmc", "-lm"], check=True)
    for size, options in [(SMALL, ["--budget", SMALL]), ("default", [])]:
        foreign = checked("--exec", shlex.quote(str(Path("hmc").resolve())), *options)
        ratio = foreign.seconds / checked(PLAIN, *options).seconds
        yield f"the C client, {size}", f"{foreign.seconds:.1f} s, {ratio:.2f}× a NumPy run"


def draws(counts=(1000, 1_000_000)):
    """CSV files with all the digits, and a blank line after each chain of 1000."""
    problem, rng = build_problem(gaussian(10), "benchmark"), np.random.default_rng(0)
    for count in counts:
        with Path("draws.csv").open("w") as file:
            for _ in range(max(count // 100_000, 1)):
                starts = problem.target.draw(min(count // 1000, 100), rng)
                chains = problem.reference.chain(starts, 1000, rng)
                for chain in chains.swapaxes(0, 1):
                    np.savetxt(file, chain, "%.17g", ",", footer=" ", comments="")
        spent = cost(*COMMAND, "draws", "draws.csv", "--problem", "problem.json")
        yield f"{count:,} draws, d=10", f"{spent.seconds:.1f} s, {spent.megabytes:.0f} MB"


def family():
    """A default run of each valid relative."""
    for name, entry in ENTRIES.items():
        if entry.true_claim and family_claim(name):
            spent = checked(f"hmc_conformance.catalogue:{name}", "--claim", "hmc-family")
            yield name, spent.overhead


def libraries():
    """Each shipped adapter's default runs. A library may differ from its claim."""
    for name in shipped():
        for options in [[], ["--claim", "nuts"], ["--adapted"]][: 1 if name == "nutpie" else None]:
            spent = checked(name, *options, may_fail=True)
            yield " ".join([name, *options]), f"{spent.overhead}, {spent.megabytes:.0f} MB"


def long():
    for budget in (250_000, 2_500_000, 25_000_000):
        spent = checked(PLAIN, "--budget", budget)
        yield f"--budget {budget:,}", f"{spent.overhead}, {spent.megabytes:.0f} MB"
    yield from draws([10_000_000])


if __name__ == "__main__":
    usual = commands, fronts, modes, targets, trajectory, jax, jobs, client, draws
    parts = {part.__name__: part for part in (*usual, family, libraries, long)}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(f"{__doc__}\nThe parts are {', '.join(parts)}.")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in sys.argv[1:] or list(parts)[: len(usual)]:
            for title, figure in parts[part]():
                print(f"{title:42}{figure}", flush=True)
