"""Wording that the renderings share, and the rule that a sampler's text stays text."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hmc_conformance.report import Bound, Check, Finding, Report

# GitHub Actions obeys a line that starts with `::`; it, Azure and TeamCity obey `##name[` anywhere.
_LOG_COMMAND = re.compile(r"^(?:[^\S\n]|\x1b\[[\d;]*m)*:(?=:)|##\w*(?=\[)", re.MULTILINE)
_SHOWN_ENTRIES = 4


def visible(text: str) -> str:
    """One line, with every control, format or surrogate character written as its escape."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.replace("\r\n", "\n").expandtabs(4).rstrip().split("\n")))


def log_safe(output: str) -> str:
    """Break the commands that a CI service would read in its log. Apply it after wrapping."""
    return _LOG_COMMAND.sub(r"\g<0>\\", output)


def headline(report: "Report") -> str:
    sentence = f"{report.verdict}: {report.summary}"
    if any(check.status == "pass" and report.surprises(check) for check in report.checks):
        return f"{sentence} A known failure now passes, which fails the run."
    if report.verdict != "conforms" and report.exit_code == 0:
        return f"{sentence} Every failure is a known one."
    return sentence


def footer(report: "Report") -> str:
    settings = report.settings
    parts = [
        settings.claim and f"claim {settings.claim}",
        f"seed {settings.seed}",
        f"{report.transitions:,} transitions",
        f"false-alarm bound {settings.false_alarm:g}",
    ]
    return ", ".join(filter(None, parts))


def remarks(report: "Report") -> Iterator[str]:
    if report.would_meet:
        yield (
            f"Nothing in this budget refutes the claim {report.would_meet}. "
            f"If the difference is meant, use --claim {report.would_meet}."
        )
    statuses = {check.obligation: check.status for check in report.checks}
    for obligation, reason in report.known_failures.items():
        yield expectation(obligation, statuses.get(obligation), reason)
    yield from report.notes


def expectation(obligation: str, status: str | None, reason: str) -> str:
    """What became of a known failure."""
    if status == "pass":
        return f"{obligation} passed unexpectedly. Take it off the known failures ({reason})."
    if status == "fail":
        return f"{obligation} is a known failure: {reason}"
    return f"{obligation} is listed as a known failure, but was not checked ({reason})."


def facts(finding: "Finding") -> Iterator[tuple[str, str]]:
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
    shown, rest = [*map(_brief, value[:_SHOWN_ENTRIES])], value[_SHOWN_ENTRIES:]
    return f"[{', '.join(shown)}{f', and {len(rest)} more' if rest else ''}]"


def bounds_title(report: "Report") -> str:
    unseen = report.verdict == "conforms"
    return "How large an error could have gone unseen" if unseen else "Bounds on its errors"


def interval(bound: "Bound") -> str:
    return f"[{bound.low:.3g}, {bound.high:.3g}]"


def confidence(bound: "Bound") -> str:
    return f"{100 * bound.confidence:.10g}%"


def next_steps(check: "Check") -> Iterator[tuple[str, str]]:
    yield "why", f"hmc-conformance explain {check.obligation}"
    if check.rerun:
        yield "rerun", check.rerun
