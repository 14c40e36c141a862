"""Run the suite over the catalogue, at more length than the tests can afford.

Each command prints what went wrong, and then a count. It exits 1 on a false alarm, a false pass
or a wrong cause.
"""

import contextlib
import io
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import click

from hmc_conformance import Report, check
from hmc_conformance.catalogue import ENTRIES
from hmc_spec.claims import CLAIMS

EXACT, FAMILY = ("hmc", "nuts"), "hmc-family"
JOBS = click.option("--jobs", default=2, show_default=True)


def run(task: tuple[str, dict]) -> Report:
    with contextlib.redirect_stdout(io.StringIO()):
        return check(ENTRIES[task[0]].adapter, **task[1])


def runs(tasks: list[tuple[str, dict]], jobs: int):
    with ProcessPoolExecutor(jobs) as pool:
        yield from zip(tasks, pool.map(run, tasks), strict=True)


@click.group(help=__doc__)
def main() -> None:
    pass


def family_claim(name: str) -> list[str]:
    """`hmc-family`, if the sampler is a relative for which no exact claim is meant or met."""
    entry = ENTRIES[name]
    strongest = entry.true_claim or entry.family
    return [FAMILY] if entry.relative and strongest not in EXACT else []


@main.command()
@click.option("--seed", default=0)
@click.option("--most", default=250_000, help="A limit on each claim's default budget.")
@JOBS
def faults(seed: int, most: int, jobs: int) -> None:
    """Every sampler that is not the claimed kernel."""
    counts: dict[str, Counter] = {}
    tasks = [
        (name, {"seed": seed, "claim": claim, "budget": min(most, CLAIMS[claim].budget)})
        for name, entry in ENTRIES.items()
        if entry.kind != "exact"
        for claim in [entry.family, *([] if entry.true_claim else family_claim(name))]
    ]
    for (name, settings), report in runs(tasks, jobs):
        entry, given = ENTRIES[name], {cause.id for cause in report.causes}
        cause = "wrong cause" if given - {*entry.causes} else "right cause" if given else "no cause"
        kind = "valid" if entry.kind == "differs" else entry.kind
        accused = kind == "valid" and report.verdict == "invalid"
        marks = ["samplers", report.verdict, cause, *["ACCUSED"] * accused]
        counts.setdefault(f"{settings['claim']}: {kind}", Counter()).update(marks)
        outcome = f"{report.verdict:13}{cause:13}{' '.join(sorted(given))}"
        click.echo(f"{name:32}{settings['claim']:12}{kind:9}{outcome}")
    for title, count in sorted(counts.items()):
        click.echo(f"{title}: {dict(count)}")
    total = sum(counts.values(), Counter())
    caught = total["invalid"] + total["differs"] == total["samplers"]
    sys.exit(not caught or bool(total["wrong cause"] + total["ACCUSED"]))


@main.command()
@click.option("--seeds", default=20, show_default=True)
@click.option("--budget", type=int)
@JOBS
def valid(seeds: int, budget: int | None, jobs: int) -> None:
    """Every valid sampler: it conforms to the claims that it meets. `faults` tries the others."""
    tasks = [
        (name, {"claim": claim, "seed": seed, "budget": budget})
        for seed in range(seeds)
        for name, entry in ENTRIES.items()
        if entry.true_claim
        for claim in dict.fromkeys([entry.true_claim, *family_claim(name)])
    ]
    wrong = 0
    for done, ((name, settings), report) in enumerate(runs(tasks, jobs), 1):
        if report.verdict != "conforms":
            wrong += 1
            click.echo(f"{name} {settings}: {report.verdict}. {report.summary}")
        click.echo(f"{done} of {len(tasks)}\r", nl=False, err=True)
    click.echo(f"{wrong} wrong verdicts in {len(tasks)} runs of {len(dict(tasks))} samplers")
    sys.exit(bool(wrong))


@main.command()
@click.option("--seeds", default=200, show_default=True)
@click.option("--bound", default=0.05, show_default=True)
@JOBS
def alarms(seeds: int, bound: float, jobs: int) -> None:
    """How often correct samplers fail when the false-alarm bound is loosened."""
    for name, settings in [
        ("Batched", {}),
        ("BatchedFloat32", {"trace": False}),
        ("MALA", {"claim": "reversible"}),
        ("NutsShallow", {}),
        ("PersistentThreeStage", {"claim": FAMILY}),
        ("DriftingUniform", {"claim": FAMILY}),
    ]:
        loose = {"false_alarm": bound, "budget": 2000, "fail_fast": True} | settings
        tasks = [(name, loose | {"seed": seed}) for seed in range(seeds)]
        failed = sum(report.exit_code != 0 for _, report in runs(tasks, jobs))
        click.echo(f"{name} {settings}: {failed} of {seeds} runs failed, at a bound of {bound}")


if __name__ == "__main__":
    main()
