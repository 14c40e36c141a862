"""The check of exact balance, on the kernels of research_kernels.py."""

import statistics

import click
from research_kernels import FAULTS, VALID

from hmc_conformance import check
from hmc_conformance.balance.comparison import Gap
from hmc_conformance.balance.measure import measure
from hmc_conformance.experiments.session import Session
from hmc_conformance.run.exact_balance import BalanceSchedule
from hmc_conformance.settings import Settings


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--seed", default=0)
@click.option("--budget", default=250_000)
def faults(seed: int, budget: int) -> None:
    """The calls that each fault takes to fail, with the check and from the draws alone."""
    ratios = []
    named = 0
    for name, (adapter, _) in FAULTS.items():
        exact, draws = (
            check(adapter, seed=seed, budget=budget, fail_fast=True, trace=trace)
            for trace in (True, False)
        )
        ratios.append(draws.transitions / exact.transitions)
        named += bool(exact.causes)
        costs = (f"{each.transitions:,} ({each.verdict})" for each in (exact, draws))
        print(name, *costs, *(cause.id for cause in exact.causes), sep=" | ", flush=True)
    print(f"At least {statistics.geometric_mean(ratios):.1f} times fewer calls.")
    print(f"A cause for {named} of {len(FAULTS)}.")


@main.command()
@click.option("--seeds", default=20)
@click.option("--budget", default=1800, help="The check takes a third of it.")
def valid(seeds: int, budget: int) -> None:
    """The moves of valid kernels that were measured, and those that were out of balance."""
    for name, adapter in VALID.items():
        gaps = [gap for seed in range(seeds) for gap in measured(adapter, seed, budget)]
        false = sum(not gap.is_closed for gap in gaps)
        print(f"{name} | {len(gaps)} moves | {false} out of balance", flush=True)


def measured(adapter: object, seed: int, budget: int) -> list[Gap]:
    """The check alone, with no chains beside it."""
    session = Session.of_adapter(adapter, Settings(seed=seed, budget=budget), None, lambda _: None)
    schedule = BalanceSchedule(session.profile())
    while attempt := schedule.next_attempt(budget // 2, "float64", has_audit=False):
        schedule.moves.add(measure(session, attempt))
    return schedule.moves.gaps


if __name__ == "__main__":
    main()
