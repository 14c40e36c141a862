"""Wording that the renderings share, and the rule that a sampler's text stays text."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hmc_conformance.report import Check, Finding, Report

# GitHub Actions obeys a line that starts with `::`; it, Azure and TeamCity obey `##name[` anywhere.
_LOG_COMMAND = re.compile(r"^(?:[^\S\n]|\x1b\[[\d;]*m)*:(?=:)|##\w*(?=\[)", re.MULTILINE)
_SHOWN_ENTRIES = 12


def visible(text: str) -> str:
    """One line, with every control, format or surrogate character written as its escape."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.replace("\r\n", "\n").expandtabs(4).rstrip().split("\n")))


def log_safe(output: str) -> str:
    """Break the commands that a CI service would read in its log. Apply it after wrapping."""
    return _LOG_COMMAND.sub(r"\g<0>\\", output)


def headline(report: "Report") -> str:
    return f"{report.verdict}: {report.summary}"


def footer(report: "Report") -> str:
    settings = report.settings
    parts = [
        settings.claim and f"claim {settings.claim}",
        f"seed {settings.seed}",
        f"{report.transitions:,} transitions",
        f"false-alarm bound {settings.false_alarm:g}",
        f"{report.seconds:.1f} s",
    ]
    return ", ".join(filter(None, parts))


def remarks(report: "Report") -> Iterator[str]:
    if report.would_meet:
        yield f"Nothing refutes the claim {report.would_meet}: try --claim {report.would_meet}."
    for check in report.checks:
        if reason := report.known_failures.get(check.obligation):
            yield _expectation(check, reason)
    yield from report.notes


def _expectation(check: "Check", reason: str) -> str:
    if check.status == "pass":
        return f"{check.obligation} passed unexpectedly. Take it off the known failures ({reason})."
    outcome = "is a known failure" if check.status == "fail" else "is listed, but was not checked"
    return f"{check.obligation} {outcome}: {reason}"


def facts(finding: "Finding") -> Iterator[tuple[str, str]]:
    """What was measured, what was allowed and the witness, each with its label."""
    if finding.problem:
        yield "problem", finding.problem
    for label, value in [("measured", finding.measured), ("allowed", finding.allowed)]:
        if value is not None:
            yield label, f"{value:.4g} {finding.unit or ''}".rstrip()
    if finding.witness:
        yield "witness", ", ".join(f"{k} = {_brief(v)}" for k, v in finding.witness.items())


def _brief(value: Any) -> str:
    """Every digit of a number, but only the start of a long list: the JSON has the rest."""
    if not isinstance(value, list | tuple):
        return str(value)
    nested = bool(value) and isinstance(value[0], list | tuple)
    shown = 3 if nested else _SHOWN_ENTRIES
    rest = [f"... {len(value) - shown} more"] if len(value) > shown else []
    return f"[{', '.join([*map(_brief, value[:shown]), *rest])}]"


def next_steps(check: "Check") -> Iterator[tuple[str, str]]:
    yield "why", f"hmc-conformance explain {check.obligation}"
    if check.rerun:
        yield "rerun", check.rerun
