"""What a run put the sampler through, and what it did not: in a few lines, and by problem."""

from collections.abc import Iterator

from hmc_conformance.schema import Exercised, ReportData

TITLE = "What the run exercised"
_NAMED = 2  # problems, in a line
# The fields that only gradient calls show.
_EVENTS = {
    "divergences": ("divergences", "diverged"),
    "walls": ("walls", "left the target's support"),
    "depth_limits": ("depth limit", "reached it"),
}


def summary(report: ReportData) -> Iterator[tuple[str, str]]:
    rows = report.exercised
    stays, count = sum(it.rejections for it in rows), sum(it.transitions for it in rows)
    yield "rejections", f"{stays:,} of {count:,} transitions stayed put"
    unknown = []
    for field, (label, verb) in _events(report).items():
        counts = [n for it in rows if (n := getattr(it, field)) is not None]
        if not counts:
            unknown.append(label)
        elif met := sum(counts):
            yield label, f"{met:,} {'path' if met == 1 else 'paths'} {verb}"
        else:
            yield label, f"not exercised: no path {verb}"
    yield "mixing", _mixing(rows)
    factors = sorted({it.step_size_factor for it in rows})
    span = " to ".join(dict.fromkeys(f"{it:.3g}" for it in (factors[0], factors[-1])))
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
        "forgets_start_in": "draws to forget the start",
    }
    rows = [
        [
            it.problem,
            *(_count(getattr(it, field)) for field in columns),
            f"× {it.step_size_factor:.3g}",
        ]
        for it in report.exercised
    ]
    return ["problem", *columns.values(), "step size"], rows


def _events(report: ReportData) -> dict[str, tuple[str, str]]:
    trees = report.settings.claimed.trajectory == "tree" or any(
        it.depth_limits for it in report.exercised
    )
    return {field: words for field, words in _EVENTS.items() if trees or field != "depth_limits"}


def _mixing(rows: list[Exercised]) -> str:
    if not (draws := [it.forgets_start_in for it in rows if it.forgets_start_in]):
        return "no chain was seen to forget its start"
    sentence = f"chains forgot their start within {max(draws)} draws"
    if not (others := [it.problem for it in rows if not it.forgets_start_in]):
        return sentence
    more = f"; and {len(others) - _NAMED} more" if len(others) > _NAMED else ""
    names = "; ".join(others[:_NAMED])
    return f"{sentence}, on {len(draws)} of {len(rows)} problems. Not on: {names}{more}"


def _count(value: int | None) -> str:
    return "–" if value is None else f"{value:,}"
