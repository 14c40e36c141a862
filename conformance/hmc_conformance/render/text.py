"""Wording that the renderings share, and the rule that a sampler's text stays text."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hmc_conformance.schema import Bound, Check, FindingRecord, ReportData, Warmed

# GitHub Actions obeys a line that starts with `::`; it, Azure and TeamCity obey `##name[` anywhere.
_LOG_COMMAND = re.compile(r"^(?:[^\S\n]|\x1b\[[\d;]*m)*:(?=:)|##\w*(?=\[)", re.MULTILINE)
# This many entries of a long list are shown.
_SHOWN_ENTRIES = 4


METHODS = {
    "oracle": "values at single points",
    "trace": "the gradient calls",
    "twins": "paired chains",
    "exact starts": "chains that start at exact draws",
    "draws": "the draws",
    "driver": "the driver's chains",
    "scripted": "single moves",
    "simulator": "the model's simulator",
}


def visible(text: str) -> str:
    """One line, with every control, format or surrogate character written as its escape."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.replace("\r\n", "\n").expandtabs(4).rstrip().split("\n")))


def log_safe(output: str) -> str:
    """Break the commands that a CI service would read in its log. Apply it after wrapping."""
    return _LOG_COMMAND.sub(r"\g<0>\\", output)


def headline(report: ReportData) -> str:
    sentence = f"{report.verdict}: {report.summary}"
    if any(check.status == "pass" and report.surprises(check) for check in report.checks):
        return f"{sentence} A known failure now passes, which fails the run."
    if report.verdict != "conforms" and report.exit_code == 0:
        return f"{sentence} Every failure is a known one."
    return sentence


def subject(report: ReportData) -> str:
    comparison = report.comparison
    return f"{report.sampler} against {comparison.old}" if comparison else report.sampler


def footer(report: ReportData) -> str:
    settings = report.settings
    parts = [
        settings.claim and f"claim {settings.claim}",
        "adapted" if settings.adapted else None,
        f"seed {settings.seed}",
        f"{report.transitions:,} transitions",
        f"false-alarm bound {settings.false_alarm:g}",
    ]
    return ", ".join(filter(None, parts))


def remarks(report: ReportData) -> Iterator[str]:
    for ratio in report.comparison.efficiency_ratios if report.comparison else ():
        yield (
            f"On {ratio.problem}, the new gives {ratio.ratio:.3g} times the old's effective draws "
            f"for each {ratio.per} ({ratio.confidence:.0%} interval, {ratio.low:.3g} to "
            f"{ratio.high:.3g})."
        )
    if report.would_meet:
        yield (
            f"Nothing in this budget refutes the claim {report.would_meet}. "
            f"If the difference is meant, use --claim {report.would_meet}."
        )
    statuses = {check.obligation: check.status for check in report.checks}
    for obligation, reason in report.known_failures.items():
        yield expectation(obligation, statuses.get(obligation), reason)
    diverged = sum(chain.divergences or 0 for chain in report.warmed)
    if diverged and not report.convergence:
        yield (
            f"After warm-up, {diverged:,} of the audited transitions diverged. That is no fault of "
            "the kernel, but on those problems the chains may miss part of the target."
        )
    yield from report.notes


def expectation(obligation: str, status: str | None, reason: str) -> str:
    """What became of a known failure."""
    if status == "pass":
        return f"{obligation} passed unexpectedly. Take it off the known failures ({reason})."
    if status == "fail":
        return f"{obligation} is a known failure: {reason}"
    return f"{obligation} is listed as a known failure, but was not checked ({reason})."


def facts(finding: FindingRecord) -> Iterator[tuple[str, str]]:
    """What was measured, what was allowed and the witness, each with its label."""
    if finding.problem:
        yield "problem", finding.problem
    for label, value in [("measured", finding.measured), ("allowed", finding.allowed)]:
        if value is not None:
            yield label, f"{value:.4g} {finding.unit or ''}".rstrip()
    for index, (name, value) in enumerate(finding.witness.items()):
        yield "" if index else "witness", f"{name} = {_brief(value)}"


def _brief(value: Any) -> str:
    """Every digit of a number, but only the start of a long list: the JSON has the rest."""
    if not isinstance(value, list | tuple):
        return str(value)
    shown = [*map(_brief, value[:_SHOWN_ENTRIES])]
    rest = value[_SHOWN_ENTRIES:]
    return f"[{', '.join(shown)}{f', and {len(rest)} more' if rest else ''}]"


WARMED_TITLE = "What warm-up reached, in the median chain"
WARMED_COLUMNS = (
    *("problem", "step", "M⁻¹", "acceptance", "steps/draw", "warm-up gradients"),
    "divergences in all chains",
)


def warmed_rows(report: ReportData) -> Iterator[tuple[str, ...]]:
    """For each problem, the chain with the median step size. A dash is what was not seen."""
    for problem in dict.fromkeys(chain.problem for chain in report.warmed):
        chains = [chain for chain in report.warmed if chain.problem == problem]
        seen = [chain for chain in chains if chain.step_size]
        seen.sort(key=lambda chain: chain.step_size or 0)
        chain = seen[len(seen) // 2] if seen else chains[0]
        mass: str = chain.mass or "-"
        if chain.mass != "identity" and chain.inverse_mass:
            mass += f", {min(chain.inverse_mass):.2g} to {max(chain.inverse_mass):.2g}"
        stuck = f"{chain.moves}/{chain.draws}" if not (seen or chain.unread) else "-"
        yield (
            problem,
            _figure(chain.step_size, ".2g") + (f" ±{chain.jitter:.0%}" if chain.jitter else ""),
            mass,
            stuck if chain.acceptance is None else f"{chain.acceptance:.2f}",
            _figure(chain.steps_per_draw, ".1f"),
            _figure(chain.warmup_gradients, ","),
            "-" if report.convergence else _divergences(chains),
        )


def _divergences(chains: list[Warmed]) -> str:
    audited = sum(chain.audited for chain in chains)
    diverged = sum(chain.divergences or 0 for chain in chains)
    return f"{diverged:,} of {audited:,}" if audited else "-"


def _figure(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


CONVERGENCE_TITLE = "Convergence, for the worst coordinate of each variable"
CONVERGENCE_COLUMNS = ("variable", "R-hat", "bulk ESS", "tail ESS")


def convergence_rows(report: ReportData) -> Iterator[tuple[str, ...]]:
    has_several = len({row.problem for row in report.convergence}) > 1
    for row in report.convergence:
        name = f"{row.variable} in {row.problem}" if has_several else row.variable
        yield name, f"{row.r_hat:.3f}", f"{row.ess_bulk:,.0f}", f"{row.ess_tail:,.0f}"


def bounds_title(report: ReportData) -> str:
    title = "Bounds on the errors of the kernel"
    return f"{title}, and not of the posterior" if report.settings.adapted else title


def interval(bound: Bound) -> str:
    return f"[{bound.low:.3g}, {bound.high:.3g}]"


def confidence(bound: Bound) -> str:
    return f"{100 * bound.confidence:.10g}%"


def next_steps(check: Check) -> Iterator[tuple[str, str]]:
    yield "why", f"hmc-conformance explain {check.obligation}"
    if check.rerun:
        yield "rerun", check.rerun
