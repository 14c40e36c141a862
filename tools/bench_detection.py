"""How many transitions it takes to catch each biased fault, for the suite and for mcunit's method.

    python tools/bench_detection.py --peer-cache peer.json

The suite's cost is every transition that a whole fail-fast run asks for, on all of its standard
problems, as a median over seeds. The peer's is in mcunit_baseline.py. The cache is keyed by name,
so delete it after changing a fault or the baseline.
"""

import json
import math
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import mcunit_baseline
import research_kernels
from mcunit_baseline import Result

import hmc_conformance
from hmc_conformance import catalogue
from hmc_conformance.catalogue import Entry
from hmc_conformance.catalogue.nuts import NUTS

PLOT = Path(__file__).parents[1] / "conformance" / "docs" / "detection.png"


def research_entry(kernel: research_kernels.Kernel) -> Entry:
    def adapter() -> research_kernels.Kernel:
        return kernel

    adapter.claim = kernel.claim
    return Entry(adapter, "biased", None, (), None)


RESEARCH = {name: research_entry(kernel) for name, (kernel, _) in research_kernels.FAULTS.items()}
ENTRIES = catalogue.ENTRIES | RESEARCH


class Group(NamedTuple):
    """Some faults, and the settings of the suite for each column of their table."""

    title: str
    has: Callable[[Entry], bool]
    columns: dict[str, dict[str, Any]]


GROUPS = {
    "textbook": Group(
        "Textbook HMC, under hmc",
        lambda entry: entry.family == "hmc",
        {"audit": {}, "--no-trace": {"trace": False}},
    ),
    "other": Group(
        "Other kernels, under their own claim",
        lambda entry: entry.family != "hmc" and entry not in RESEARCH.values(),
        {"weak claim": {}},
    ),
    "research": Group(
        "Research kernels, under reversible",
        lambda entry: entry in RESEARCH.values(),
        {"weak claim": {}},
    ),
    "relatives": Group(
        "Relatives, under hmc-family",
        lambda entry: entry.family != "hmc" and entry.relative,
        {"hmc-family": {"claim": "hmc-family"}},
    ),
}
MARKS = {
    "audit": ("o", "#0072b2"),
    "--no-trace": ("D", "#009e73"),
    "weak claim": ("^", "#cc79a7"),
    "hmc-family": ("P", "#56b4e9"),
}


class Row(NamedTuple):
    """The suite's cost in a column is infinite where it misses the fault in half of the seeds."""

    name: str
    costs: dict[str, float]
    peer: Result


class Counted:
    """An adapter that counts the transitions that it is asked for."""

    def __init__(self, adapter: Any) -> None:
        self.adapter, self.transitions = adapter, 0

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.adapter, name)
        return self.counting(attribute) if name in ("sample", "sample_batch") else attribute

    def counting(self, sample: Callable[..., Any]) -> Callable[..., Any]:
        def counted(problem: Any, starts: Any, num_draws: int, rng: Any) -> Any:
            self.transitions += num_draws * math.prod(starts.shape[:-1])
            return sample(problem, starts, num_draws, rng)

        return counted


def suite_cost(entry: Entry, seeds: int, settings: dict[str, Any]) -> float:
    costs = []
    for seed in range(seeds):
        adapter = Counted(entry.adapter())
        report = hmc_conformance.check(adapter, seed=seed, fail_fast=True, **settings)
        costs.append(adapter.transitions if report.exit_code == 1 else math.inf)
    return statistics.median(costs)


def peer_cost(name: str, cache: Path | None, cap: int) -> Result:
    known = json.loads(cache.read_bytes()) if cache and cache.exists() else {}
    if name not in known:
        known[name] = mcunit_baseline.transitions_to_fail(ENTRIES[name], cap)._asdict()
        if cache:
            cache.write_text(json.dumps(known, indent=1))
    return Result(**known[name])


def line(name: str, cells: list[str], setting: str) -> str:
    return f"{name:37}{''.join(f'{cell:>11}' for cell in cells)}  {setting}".rstrip()


def table_line(row: Row) -> str:
    ours = ["missed" if math.isinf(cost) else f"{cost:,.0f}" for cost in row.costs.values()]
    peer = f"{'' if row.peer.caught else '>'}{row.peer.transitions:,}"
    return line(row.name, [*ours, peer], row.peer.setting)


def advantage(rows: list[Row], column: str) -> str:
    """A miss has no ratio. It is left out of the mean, and counted beside it."""
    caught = [row for row in rows if math.isfinite(row.costs[column])]
    if not caught:
        return "missed them all"
    mean = statistics.geometric_mean(row.peer.transitions / row.costs[column] for row in caught)
    bound = "" if all(row.peer.caught for row in caught) else "at least "
    summary = f"{bound}{mean:.1f}× fewer transitions, on the {len(caught)} of {len(rows)} it caught"
    if both := [row.peer.transitions / row.costs[column] for row in caught if row.peer.caught]:
        summary += f"; {statistics.geometric_mean(both):.1f}× on the {len(both)} that both caught"
        summary += f", of which the peer was quicker on {sum(ratio < 1 for ratio in both)}"
    if lost := sum(row.peer.caught for row in rows if row not in caught):
        return f"{summary}; mcunit's method caught {lost} of the rest"
    return summary


def measure(group: Group, names: list[str], seeds: int, cache: Path | None, cap: int) -> list[Row]:
    click.echo(line(group.title, [*group.columns, "mcunit"], "its best setting"))
    rows = []
    for name in names:
        costs = {key: suite_cost(ENTRIES[name], seeds, how) for key, how in group.columns.items()}
        rows.append(Row(name, costs, peer_cost(name, cache, cap)))
        click.echo(table_line(rows[-1]))
    for column in group.columns:
        click.echo(f"Geometric mean, {column}: {advantage(rows, column)}")
    click.echo()
    return rows


def draw(groups: dict[str, list[Row]], path: Path) -> None:
    from matplotlib.figure import Figure

    sizes = [len(rows) + 1 for rows in groups.values()]
    figure = Figure(figsize=(8, 1.5 + 0.2 * sum(sizes)), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=sizes)[:, 0]
    for axes, (title, rows) in zip(panels, groups.items(), strict=True):
        rows = sorted(rows, key=lambda row: -row.peer.transitions)
        caught = [row.peer.transitions if row.peer.caught else math.nan for row in rows]
        capped = [math.nan if row.peer.caught else row.peer.transitions for row in rows]
        ours = [([row.costs[key] for row in rows], *MARKS[key], key) for key in rows[0].costs]
        for costs, marker, colour, label in [
            *ours,
            (caught, "s", "#d55e00", "mcunit's method, at its best"),
            (capped, ">", "#d55e00", "the same, a lower bound"),
        ]:
            axes.plot(costs, [row.name for row in rows], marker, color=colour, ms=5, label=label)
        axes.set(xscale="log", title=title, ylim=(-0.7, len(rows) - 0.3))
        axes.tick_params(axis="y", labelsize=8)
        axes.grid(color="0.92")
    panels[-1].set_xlabel("transitions until the fault is caught (median; no mark is a miss)")
    legend = {marks.get_label(): marks for axes in panels for marks in axes.lines}
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


@click.command(help=__doc__)
@click.argument("faults", nargs=-1)
@click.option("--group", "chosen", type=click.Choice(list(GROUPS)), multiple=True)
@click.option("--seeds", type=click.IntRange(1), default=5, show_default=True)
@click.option("--every", default=1, help="Take only every so many faults of each group.")
@click.option("--cap", default=mcunit_baseline.CAP, help="The most transitions for the peer.")
@click.option("--peer-cache", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="By default the manual's figure, or none if FAULTS or groups are named.",
)
def main(
    faults: tuple[str, ...],
    chosen: tuple[str, ...],
    seeds: int,
    every: int,
    cap: int,
    peer_cache: Path | None,
    plot: Path | None,
) -> None:
    biased = [
        name
        for name, entry in ENTRIES.items()
        if entry.kind == "biased" and NUTS not in getattr(entry.adapter, "__mro__", ())
    ]
    if unknown := set(faults) - set(biased):
        raise click.UsageError(f"not a biased fixed-length fault: {', '.join(sorted(unknown))}")
    tables: dict[str, list[Row]] = {}
    for group in (GROUPS[key] for key in chosen or GROUPS):
        if names := [name for name in faults or biased if group.has(ENTRIES[name])]:
            tables[group.title] = measure(group, names[::every], seeds, peer_cache, cap)
    if not tables:
        raise click.UsageError("none of those faults is in those groups")
    if plot or not (faults or chosen):
        draw(tables, plot or PLOT)


if __name__ == "__main__":
    main()
