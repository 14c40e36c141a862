"""What a run put the sampler through, and what it did not: in a few lines, and by problem."""

from collections.abc import Iterator

from hmc_conformance.schema import Exercised, ReportData

TITLE = "What the run exercised"
# A line names at most this many problems.
_MOST_NAMED = 2
# Only gradient calls show these fields.
_EVENTS = {
    "divergences": ("divergences", "diverged"),
    "walls": ("walls", "left the target's support"),
    "depth_limits": ("depth limit", "reached it"),
}


def summary(report: ReportData) -> Iterator[tuple[str, str]]:
    rows = report.exercised
    rejections = sum(row.rejections for row in rows)
    count = sum(row.transitions for row in rows)
    yield "rejections", f"{rejections:,} of {count:,} transitions"
    unknown = []
    for field, (label, verb) in _events(report).items():
        values = [getattr(row, field) for row in rows]
        counts = [value for value in values if value is not None]
        if not counts:
            unknown.append(label)
        elif met := sum(counts):
            yield label, f"{met:,} {'path' if met == 1 else 'paths'} {verb}"
        else:
            yield label, f"not exercised: no path {verb}"
    yield "mixing", _mixing(rows)
    factors = sorted({row.step_size_factor for row in rows})
    span = " to ".join(dict.fromkeys(f"{factor:.3g}" for factor in (factors[0], factors[-1])))
    yield (
        "step sizes",
        "as the problems give them" if factors == [1] else f"{span} times those given",
    )
    if unknown:
        yield "unknown", f"{', '.join(unknown)}: only gradient calls that can be read show them"


def table(report: ReportData) -> tuple[list[str], list[list[str]]]:
    """The headings, and a row for each problem."""
    columns = {
        "transitions": "transitions",
        "rejections": "rejections",
        **{field: label for field, (label, _) in _events(report).items()},
        "forgets_start_in": "autocorrelation time",
    }
    rows = [
        [
            row.problem,
            *(_count(getattr(row, field)) for field in columns),
            f"× {row.step_size_factor:.3g}",
        ]
        for row in report.exercised
    ]
    return ["problem", *columns.values(), "step size"], rows


def _events(report: ReportData) -> dict[str, tuple[str, str]]:
    trees = report.settings.claimed.trajectory == "tree" or any(
        row.depth_limits for row in report.exercised
    )
    return {field: words for field, words in _EVENTS.items() if trees or field != "depth_limits"}


def _mixing(rows: list[Exercised]) -> str:
    draws = [row.forgets_start_in for row in rows if row.forgets_start_in]
    if not draws:
        return "no chain was seen to mix"
    sentence = f"the autocorrelation time was at most {max(draws)} draws"
    others = [row.problem for row in rows if not row.forgets_start_in]
    if not others:
        return sentence
    more = f"; and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
    names = "; ".join(others[:_MOST_NAMED])
    return f"{sentence}, on {len(draws)} of {len(rows)} problems. Not on: {names}{more}"


def _count(value: int | None) -> str:
    return "–" if value is None else f"{value:,}"
