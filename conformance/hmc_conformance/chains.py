"""Judge chains that were run elsewhere, by the same checks that judge a live sampler's draws."""

import time
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from hmc_conformance.checks.chains.twins import dither
from hmc_conformance.diagnosis import causes
from hmc_conformance.judging import judge, strays
from hmc_conformance.ledger import Ledger
from hmc_conformance.observation import Observation
from hmc_conformance.problem import Problem
from hmc_conformance.report import Plots, Report
from hmc_conformance.settings import Settings
from hmc_conformance.trace.frame import UNIT_ROUNDOFF, Frame, norm
from hmc_conformance.verdicts import Findings, build_report
from hmc_reference.arithmetic import Floats

_OBLIGATIONS = ("transition", "progress")
_LARGEST_PIECE = 40_000  # numbers


def judge_chains(
    problem: Problem,
    chains: list[Floats],
    rounding: tuple[float, Floats | float],
    name: str,
    settings: Settings,
) -> Report:
    """Each chain is (n, d). Each entry x is off by at most rounding[0] × |x| + rounding[1]."""
    started, settings = time.perf_counter(), settings.model_copy(update={"claim": "hmc"})
    ledger, frame = Ledger({problem.name: 1}, settings.false_alarm), Frame(problem)
    rng, roundoff = np.random.default_rng(settings.seed), max(rounding[0], UNIT_ROUNDOFF["float64"])
    spent, coarse, curve, looked_at = 0, 0, [], []
    with threadpool_limits(1, "blas"):
        for piece in _pieces(chains):
            seen = Observation(
                problem, frame, np.array([piece], dtype=float), roundoff, rng, rounding[1]
            )
            seen.past = ledger.tallies[problem.name]
            if _too_coarse(seen):
                coarse += len(piece) - 1
                continue
            ledger.add(
                problem.name, strays(seen) or judge(seen, {"draws", "no paths"}, _OBLIGATIONS)
            )
            spent += len(piece) - 1
            looked_at += [seen] * (spent < 5000)
            if not curve or spent > 1.05 * curve[-1][0] or ledger.failures:
                curve.append(
                    (spent, round(max(ledger.log_evidence("transition"), -99) / np.log(10), 2))
                )
            if ledger.failures:
                break
    notes = [
        f"{coarse:,} draws were left out: they are rounded too coarsely. Save more digits."
    ] * bool(coarse)
    plots = Plots(evidence={"transition": curve}, threshold=round(ledger.threshold / np.log(10), 2))
    found = causes(looked_at, ledger.failures) if ledger.failures else []
    findings = [*ledger.failures.values(), *ledger.passes()]
    report = build_report(
        name, settings, Findings(findings, spent, None, found, ledger.bounds(), notes, plots), None
    )
    report.checks = [
        check
        for check in report.checks
        if check.status != "skip" or check.obligation in _OBLIGATIONS
    ]
    report.seconds = time.perf_counter() - started
    return report


def _pieces(chains: list[Floats]) -> Iterator[Floats]:
    """Runs of states that overlap by one. They grow, so that the bets learn from the early ones."""
    size = 16
    for chain in chains:
        start = 0
        while start < len(chain) - 1:
            yield chain[start : start + size + 1]
            start, size = start + size, min(size * 3 // 2, _LARGEST_PIECE // chain.shape[1] + 16)


def _too_coarse(seen: Observation) -> bool:
    """Whether the noise that hides the rounding would hide a typical step as well."""
    noise = dither(seen, seen.states[0, 0]) @ np.abs(seen.problem.root)
    step = seen.problem.step_size * seen.problem.num_steps * np.sqrt(seen.problem.dimension)
    return bool(norm(noise) > min(step, np.sqrt(seen.problem.dimension) * step) / 4)
