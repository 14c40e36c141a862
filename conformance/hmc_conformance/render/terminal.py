"""The report as text, for a terminal or a log."""

import io
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TextIO

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from hmc_conformance.render import exercised, kernel, text
from hmc_conformance.schema import Check, Failure, ReportData

# Text has this width where there is no terminal.
WIDTH = 80
_STYLES = {"pass": "green", "fail": "bold red", "skip": "yellow", "error": "bold magenta"}
_FAIL = ("FAIL ", _STYLES["fail"])
_VERDICT_STYLES = {0: "bold green", 1: "bold red", 2: "bold yellow"}

# A plain string is printed as it is, however long, so that it can be pasted.
Block = RenderableType


def show(report: ReportData, stream: TextIO | None = None) -> None:
    """Print the report, in colour and at the terminal's width if there is a terminal."""
    stream = stream or sys.stdout
    console = Console(file=stream)
    width = max(40, min(console.width, 100)) if console.is_terminal else WIDTH
    colour = console.color_system is not None and not (console.no_color or console.legacy_windows)
    stream.write(_laid_out(_report(report), width, colour))
    stream.flush()


def render(report: ReportData) -> str:
    return _laid_out(_report(report))


def render_failure(report: ReportData, check: Check) -> str:
    return _laid_out([*_failure(check), _causes(report)])


def _laid_out(blocks: Iterable[Block], width: int = WIDTH, colour: bool = False) -> str:
    page = io.StringIO()
    console = Console(
        file=page,
        width=width,
        # Without a height, rich ignores the width when TERM is dumb.
        height=25,
        color_system="standard" if colour else None,
        force_jupyter=False,
        legacy_windows=False,
    )
    for block in blocks:
        if isinstance(block, str):
            page.write(text.visible_lines(block) + "\n")
        else:
            console.print(block)
    return text.log_safe("".join(line.rstrip() + "\n" for line in page.getvalue().splitlines()))


def _report(report: ReportData) -> Iterator[Block]:
    headline = _words(text.headline(report))
    headline.stylize(_VERDICT_STYLES[report.exit_code], 0, len(report.verdict))
    yield headline
    if report.causes:
        yield from ("", _causes(report))
    if report.error:
        yield from ("", *_error(report.error))
    consequences = defaultdict(list)
    for check in (check for check in report.checks if check.status == "fail"):
        if check.basis == "inferred":
            consequences[check.summary].append(check.obligation)
        else:
            yield from ("", *_failure(check))
    yield from [""] if consequences else []
    for reason, names in consequences.items():
        yield Text.assemble(_FAIL, _words(", ".join(names), "bold"), _words(f": {reason}"))
    if report.checks:
        yield from ("", _checks(report))
    if facts := list(kernel.side_by_side(report)):
        rows = [("", "old", "new"), *facts]
        yield from ("", _words(f"{kernel.TITLE}:"))
        yield _indented(_grid([*map(_words, row)] for row in rows))
    if report.exercised:
        yield from ("", _words(f"{exercised.TITLE}:"))
        yield _indented(_labelled(exercised.summary(report)))
    if report.convergence:
        table = [text.CONVERGENCE_COLUMNS, *text.convergence_rows(report)]
        yield from ("", _words(f"{text.CONVERGENCE_TITLE}:"))
        yield _indented(_grid([*map(_words, row)] for row in table))
    if report.warmed:
        yield from ("", *_warmed(report))
    if report.bounds:
        yield from ("", *_bounds(report))
    if remarks := list(text.remarks(report)):
        yield from ("", _labelled(("note", remark) for remark in remarks))
    yield from ("", _words(f"{text.subject(report)}: {text.footer(report)}", "dim"))


def _causes(report: ReportData) -> Table:
    return _labelled(("cause", cause.text) for cause in report.causes)


def _error(error: Failure) -> Iterator[Block]:
    yield Text.assemble(("ERROR ", _STYLES["error"]), _words(error.cause))
    if error.problem:
        yield _indented(_labelled([("problem", error.problem)]))
    if error.detail:
        yield "\n".join(f"  | {line}" for line in text.visible_lines(error.detail).split("\n"))


def _failure(check: Check) -> Iterator[Block]:
    basis = f" ({check.basis})" if check.basis else ""
    yield Text.assemble(_FAIL, _words(check.obligation, "bold"), basis)
    refuted = [finding for finding in check.findings if finding.status == "fail"]
    if not refuted:
        yield _indented(_words(check.summary))
    for finding in refuted:
        yield _indented(_words(finding.summary))
        if facts := list(text.facts(finding)):
            yield _indented(_labelled(facts), 4)
    for label, command in text.next_steps(check):
        yield f"  {label + ':':6} {text.visible(command)}"


def _checks(report: ReportData) -> Table:
    return _grid(
        [
            _words(check.status, "" if check.basis == "inferred" else _STYLES[check.status]),
            _words(check.obligation),
            _words(check.basis or "", "dim"),
            _words("See above." if check.status == "fail" else check.summary),
        ]
        for check in report.checks
    )


def _warmed(report: ReportData) -> Iterator[Block]:
    yield _words(f"{text.WARMED_TITLE}:")
    for problem, *cells in text.warmed_rows(report):
        pairs = zip(text.WARMED_COLUMNS[1:], cells, strict=True)
        yield _indented(_words(problem, "dim"))
        known = [f"{name} {cell}" for name, cell in pairs if cell != "-"]
        yield _indented(_words("; ".join(known)), 4)


def _bounds(report: ReportData) -> Iterator[Block]:
    yield _words(f"{text.bounds_title(report)}:")
    groups = defaultdict(list)
    for bound in report.bounds:
        title = f"On {bound.problem}, with {text.confidence(bound)} confidence"
        groups[title].append([_words(bound.quantity), _words(text.interval(bound))])
    for title, rows in groups.items():
        yield _indented(_words(title, "dim"))
        yield _indented(_grid(rows), 4)


def _labelled(pairs: Iterable[tuple[str, str]]) -> Table:
    return _grid(
        ([_words(label and f"{label}:", "bold"), _words(value)] for label, value in pairs), gap=1
    )


def _grid(rows: Iterable[list[Text]], gap: int = 2) -> Table:
    """Only a column with long cells wraps."""
    grid = Table.grid(padding=(0, gap))
    for row in rows:
        grid.add_row(*row)
    for column in grid.columns:
        column.overflow = "fold"
        column.no_wrap = all(len(str(cell)) <= 24 for cell in column.cells)
    return grid


def _indented(block: RenderableType, by: int = 2) -> Padding:
    return Padding(block, (0, 0, 0, by))


def _words(words: str, style: str = "") -> Text:
    """rich reads no markup or emoji codes in a Text."""
    return Text(text.visible(words), style)
