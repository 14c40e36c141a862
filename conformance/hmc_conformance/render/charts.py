"""The report's figures, as points and ticks for an SVG template to draw."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hmc_conformance.schema import ReportData

Point = tuple[float, float]
# These are the edges of the frame, in the SVG's coordinates.
LEFT = 56
RIGHT = 440
TOP = 10
BOTTOM = 250
# A path that has blown up is drawn as far as this.
_FARTHEST = 1e100
# A smaller imbalance than this is drawn at this size.
_LEAST_IMBALANCE = 1e-12


class Series(NamedTuple):
    label: str
    points: Sequence[Point]
    # This names classes of page.css.
    style: str
    line: bool = True
    dots: bool = False


class Axis:
    """Runs from `start` to `end` on the page, over round ticks that span the values.

    If they are `logarithms`, the ticks are whole and are named as powers of ten.
    """

    def __init__(
        self, label: str, values: Sequence[float], start: int, end: int, logarithms: bool = False
    ) -> None:
        low = min(values)
        high = max(values)
        span = max(high - low, 1e-3 * abs(high), 1e-12) if high > low else abs(high) or 1
        power = 10.0 ** math.floor(math.log10(span / 5))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if 6 * power * factor >= span)
        step = max(step, 1) if logarithms else step
        self._logarithms = logarithms
        first = math.floor(low / step)
        last = max(first + 1, math.ceil(high / step))
        self.label = label
        self.ticks = [k * step for k in range(first, last + 1)]
        self._start = start
        self._scale = (end - start) / ((last - first) * step)

    def place(self, value: float) -> float:
        return round(self._start + (value - self.ticks[0]) * self._scale, 1)

    def name(self, tick: float) -> str:
        return f"{10**tick:,.0f}" if self._logarithms else f"{tick:,g}"


class Chart(NamedTuple):
    title: str
    caption: str
    series: list[Series]
    axes: tuple[Axis, Axis]


def charts(report: ReportData) -> list[Chart]:
    """Those that the run could observe."""
    return list(filter(None, _every_chart(report)))


def _every_chart(report: ReportData) -> Iterator[Chart | None]:
    yield _warm_up(report)
    yield _evidence(report)
    yield _balance(report)
    yield _acceptance(report)
    plots = report.plots
    yield _chart(
        "Momenta against a normal distribution",
        "The momenta are recovered from the gradient calls, and scaled so that the mass is 1.",
        ("quantile of N(0, 1)", "quantile of the momenta"),
        _against_diagonal(_observed(report, "momentum", plots.momenta)),
    )
    across, up = plots.path_coordinates or ("first coordinate", "second coordinate")
    oracle = Series("reference", plots.oracle_path, "oracle", dots=True)
    yield _chart(
        "The sampler's path over the reference's",
        "One trajectory from the same position and momentum. It is one that departs, if any does.",
        (across, up),
        [oracle, _observed(report, "leapfrog", plots.sampler_path)._replace(line=True)],
    )


def _warm_up(report: ReportData) -> Chart | None:
    """Of the longest warm-ups, the first on each problem."""
    plotted = [chain for chain in report.warmed if chain.steps]
    longest = max((chain.warmup for chain in plotted), default=0)
    chains = {chain.problem: chain for chain in reversed(plotted) if chain.warmup == longest}
    series = []
    for tint, (problem, chain) in enumerate(reversed(chains.items())):
        calls = max(chain.steps[-1][0], 1)
        points = [(100 * at / calls, math.log10(step)) for at, step in chain.steps if step > 0]
        points += [(x, math.log10(chain.step_size or 1)) for x in (100, 115)]
        series.append(Series(problem, points, f"tint{tint % 6 + 1}"))
    return _chart(
        "The step size through warm-up",
        "Running medians from one chain's gradient calls, measured against the mass that warm-up "
        "ended with. Beyond 100% is the step that made the draws.",
        ("% of warm-up's gradient calls", "log₁₀ of the step size"),
        series,
    )


def _evidence(report: ReportData) -> Chart | None:
    refuted = _refuted(report)
    threshold = report.plots.threshold
    # Curves are cut off here, or one would flatten all the others.
    most = 3 * abs(threshold or _FARTHEST)
    series = []
    for name, curve in report.plots.evidence.items():
        points = _stairs([(math.log10(n), max(-most, min(e, most))) for n, e in curve if n > 0])
        crossing = next((n for n, e in curve if threshold is not None and e >= threshold), None)
        if name in refuted:
            label = f"{name}, at {crossing:,}" if crossing else name
            series.append(Series(label, points, f"refuted tint{refuted.index(name) % 5}"))
        elif not crossing:
            # A curve that crossed without a failure is left out. A premise failed, so it is void.
            series.append(Series("not refuted", points, "held"))
    if series and threshold is not None:
        end = max(x for each in series for x, _ in each.points)
        series.insert(0, Series("threshold", [(0, threshold), (end, threshold)], "expected"))
    return _chart(
        "Evidence against the sampler",
        "An obligation fails where its curve crosses the dashed line. "
        "Curves are cut off at three times that height.",
        ("transitions", "log₁₀ of the e-value"),
        series,
        log_x=True,
    )


def _stairs(points: list[Point]) -> list[Point]:
    """Evidence starts at 0, and is counted only at the end of a round."""
    stairs = [(0.0, 0.0)]
    for x, y in points:
        stairs += [(x, stairs[-1][1]), (x, y)]
    return stairs


def _acceptance(report: ReportData) -> Chart | None:
    bins = report.plots.acceptance
    chance = []
    for alpha, _, count in bins:
        spread = 2 * math.sqrt(abs(alpha * (1 - alpha)) / max(count, 1))
        ends = [(alpha, max(alpha - spread, 0)), (alpha, min(alpha + spread, 1))]
        chance.append(Series("±2 standard errors", ends, "oracle"))
    seen = _observed(report, "acceptance", [(alpha, share) for alpha, share, _ in bins])
    return _chart(
        "Acceptance against the reference's",
        "Proposals are grouped by the probability that the reference gives them. "
        "Each group should be accepted that often.",
        ("the reference's acceptance probability", "acceptance rate"),
        [*chance, *_against_diagonal(seen)],
    )


def _balance(report: ReportData) -> Chart | None:
    def logarithm(value: float) -> float:
        return math.log10(max(abs(value), _LEAST_IMBALANCE))

    moves = list(enumerate(report.plots.imbalances, 1))
    allowed = [(number, logarithm(most)) for number, (_, most) in moves]
    seen = [(number, logarithm(imbalance)) for number, (imbalance, _) in moves]
    return _chart(
        "The imbalance of single moves",
        "Each dot compares the probability flux of a move with that of its reverse. "
        "It should lie below the dashed line.",
        ("move", "log₁₀ of the relative difference"),
        [Series("allowed", allowed, "expected"), _observed(report, "detailed-balance", seen)],
    )


def _observed(report: ReportData, obligation: str, points: Sequence[Point]) -> Series:
    style = "refuted" if obligation in _refuted(report) else "held"
    return Series("sampler", points, style, line=False, dots=True)


def _against_diagonal(seen: Series) -> list[Series]:
    return [Series("expected", sorted((x, x) for x, _ in seen.points), "expected"), seen]


def _chart(
    title: str, caption: str, labels: tuple[str, str], series: list[Series], log_x: bool = False
) -> Chart | None:
    series = [each._replace(points=list(filter(_drawable, each.points))) for each in series]
    points = [point for each in series for point in each.points]
    if not points:
        return None
    x = Axis(labels[0], [x for x, _ in points], LEFT, RIGHT, log_x)
    y = Axis(labels[1], [y for _, y in points], BOTTOM, TOP)
    placed = [
        each._replace(points=[(x.place(a), y.place(b)) for a, b in each.points]) for each in series
    ]
    return Chart(title, caption, placed, (x, y))


def _drawable(point: Point) -> bool:
    # This is false for NaN too.
    return all(abs(coordinate) <= _FARTHEST for coordinate in point)


def _refuted(report: ReportData) -> list[str]:
    return [check.obligation for check in report.checks if check.status == "fail"]
