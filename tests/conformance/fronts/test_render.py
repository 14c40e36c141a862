"""The renderings, on reports built by hand so that every field holds something awkward."""

import io
import json
import math
import re
from importlib.resources import files
from itertools import pairwise
from xml.etree import ElementTree

import jsonschema
import numpy as np
import pytest

from hmc_conformance import check
from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.render import charts, html, junit, terminal
from hmc_conformance.render import json as json_format
from hmc_conformance.report import Report
from hmc_conformance.schema import Bound, Cause, Check, Exercised, Failure, FindingRecord, Plots
from hmc_conformance.settings import Settings

AWKWARD = (
    "<script>alert(1)</script> ]]> [bold]x[/nope] :smile: {{ 7 * 7 }} \x1b[2J\x00\r\x9b\u202e\udc80"
    "\n::error::one ##[error]two " + "::stop-commands::three " * 12
)
RERUN = "hmc-conformance check " + "long/" * 30 + "hmc.py --only momentum --seed 0"
SCHEMA = json.loads((files("hmc_spec") / "schemas/report.schema.json").read_text())


def failing(words="Some words."):
    finding = FindingRecord(
        obligation="momentum",
        method="trace",
        status="fail",
        summary=words,
        problem=words,
        measured=math.inf,
        allowed=1e6,
        witness={"q": [0.1 + 0.2] * 200, "p": np.array([math.nan]), words: words},
    )
    momentum = {"obligation": "momentum", "findings": [finding], "rerun": RERUN}
    return Report(
        verdict="differs",
        summary=words,
        sampler=words,
        settings=Settings(claim="hmc"),
        versions={words: words},
        checks=[
            Check(obligation="leapfrog", status="pass", basis="measured", summary=words),
            Check(obligation="involution", status="pass", basis="inferred", summary=words),
            Check(obligation="symplectic", status="skip", basis=None, summary=words),
            Check(status="fail", basis="measured", summary=words, **momentum),
        ],
        causes=[Cause(id="mass-inverted", text=words)],
        would_meet="reversible",
        bounds=[Bound(quantity=words, problem=words, low=-math.inf, high=1, confidence=0.99)],
        exercised=[Exercised(problem=words, transitions=9, rejections=1)],
        notes=[words],
        error=Failure(cause=words, problem=words, detail=words),
    )


def test_the_published_schema_is_current():
    assert json_format.schema() == SCHEMA, "run python tools/generate_report_schema.py"
    jsonschema.Draft202012Validator.check_schema(SCHEMA)


def test_json_is_strict_follows_the_schema_and_reads_back():
    written = json_format.render(failing(AWKWARD))
    document = json.loads(written, parse_constant=pytest.fail)
    jsonschema.validate(document, SCHEMA)
    assert Report.model_validate_json(written)["momentum"].findings[0].measured == math.inf
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"verdict": "fine"}, SCHEMA)


def test_the_terminal_leads_with_the_verdict_and_wraps_all_but_commands_and_tracebacks():
    lines = str(failing("Many words. " * 30)).splitlines()
    assert lines[0].startswith("differs: Many words.")
    assert [line for line in lines if len(line) > 80][1:] == [f"  rerun: {RERUN}"]
    shown = "\n".join(lines)
    for part in ["measured: inf", "allowed:  1e+06", "0.30000000000000004", "196 more", "inferred"]:
        assert part in shown
    assert "hmc-conformance explain momentum" in shown
    assert "--claim reversible" in shown


@pytest.mark.parametrize("on_a_terminal", [False, True])
def test_a_samplers_text_is_inert_in_a_terminal_or_log(on_a_terminal, monkeypatch):
    monkeypatch.setattr("os.environ", {"TERM": "xterm"})
    stream = io.StringIO()
    stream.isatty = lambda: on_a_terminal
    terminal.show(failing(AWKWARD), stream)
    shown, colours = re.subn(r"\x1b\[[\d;]*m", "", stream.getvalue())
    assert bool(colours) == on_a_terminal
    assert "[bold]x[/nope] :smile:" in shown
    assert "##[" not in shown
    for line in shown.split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith("::")


def test_failures_that_follow_from_another_share_one_line():
    report = failing()
    inferred = [
        Check(obligation=name, status="fail", basis="inferred", summary="From `momentum`.")
        for name in ("transition", "unit-jacobian")
    ]
    report = report.model_copy(update={"checks": report.checks + inferred})
    assert [line for line in str(report).splitlines() if line.startswith("FAIL")] == [
        "FAIL momentum (measured)",
        "FAIL transition, unit-jacobian: From `momentum`.",
    ]


def test_what_was_not_exercised_is_told_from_what_could_not_be_seen():
    exercised = [
        Exercised(
            problem="easy",
            transitions=900,
            rejections=7,
            forgets_start_in=4,
            walls=0,
            divergences=31,
        ),
        Exercised(problem="hard", transitions=300, rejections=5, step_size_factor=0.25, walls=0),
    ]
    report = failing().model_copy(
        update={"settings": Settings(claim="nuts"), "exercised": exercised}
    )
    shown = " ".join(str(report).split())
    for part in [
        "12 of 1,200 transitions",
        "31 paths diverged",
        "walls: not exercised",
        "at most 4 draws, on 1 of 2 problems. Not on: hard",
        "0.25 to 1 times",
        "unknown: depth limit",
    ]:
        assert part in shown
    cells = re.findall("<td>(.*?)</td>", html.render(report))
    assert cells[8:16] == ["hard", "300", "5", "–", "0", "–", "–", "× 0.25"]


def test_the_evidence_crosses_its_threshold_where_the_witness_says():
    report = check(ENTRIES["TransposedFactor"].adapter, budget=600)
    spent = report["momentum"].findings[0].witness["transitions"]
    chart = charts.charts(report)[0]
    level = chart.series[0].points[0][1]
    (curve,) = (it for it in chart.series if it.label == f"momentum, at {spent:,}")
    (crossing,) = ((a, b) for a, b in pairwise(curve.points) if b[1] <= level < a[1])
    assert {x for x, _ in crossing} == {chart.axes[0].place(math.log10(spent))}


@pytest.mark.parametrize("render", [html.render, Report._repr_html_])
def test_backticks_become_code_and_what_they_hold_stays_text(render):
    page = render(failing("Add `<b>integrate</b>`.").model_copy(update={"error": None}))
    assert "Add <code>&lt;b&gt;integrate&lt;/b&gt;</code>." in page
    assert "<b>" not in page


def test_junit_is_well_formed_and_counts_its_cases():
    suite = ElementTree.fromstring(junit.render(failing(AWKWARD)).encode()).find("testsuite")
    assert {case.get("name"): case[0].tag for case in suite.iter("testcase")} == {
        "leapfrog": "system-out",
        "involution": "system-out",
        "symplectic": "skipped",
        "momentum": "failure",
        "verdict": "error",
    }
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("5111")
    assert suite.get("name").startswith("<script>")
    assert sum(float(case.get("time")) for case in suite.iter("testcase")) == float(
        suite.get("time")
    )


def test_junit_names_differ_between_claims_and_dtypes_but_not_budgets():
    def names(**settings):
        report = failing("hmc.py").model_copy(update={"settings": Settings(**settings)})
        cases = ElementTree.fromstring(junit.render(report).encode()).iter("testcase")
        return {(case.get("classname"), case.get("name")) for case in cases}

    plain = names(claim="hmc")
    assert plain == names(claim="hmc", budget=5)
    assert plain.isdisjoint(names(claim="nuts") | names(claim="hmc", dtype="float32"))


@pytest.mark.parametrize("render", [html.render, Report._repr_html_])
def test_a_samplers_text_is_inert_in_html(render):
    page = render(failing(AWKWARD))
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "{{ 7 * 7 }}" in page
    assert "<table>" in page
    assert page.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "path",
    [
        [(0, 0)],
        [(1e9, 5), (1e9, 5)],
        [(1, 1), (1 + 1e-15, 1)],
        [(1, 2), (math.nan, 0), (math.inf, 1), (-1e308, 1e308), (1e90, -3)],
    ],
)
def test_any_path_is_drawn_inside_the_frame(path):
    report = failing().model_copy(update={"plots": Plots(sampler_path=path)})
    *unobserved, chart = charts.charts(report)
    assert not any(other.axes for other in unobserved)
    assert chart.series[1].points
    for x, y in chart.series[1].points:
        assert charts.LEFT <= x <= charts.RIGHT
        assert charts.TOP <= y <= charts.BOTTOM


@pytest.mark.parametrize(
    ("verdict", "statuses", "known", "broke_off", "code"),
    [
        ("conforms", "pass pass", "", False, 0),
        ("conforms", "pass pass", "leapfrog", False, 1),
        ("conforms", "skip pass", "leapfrog", False, 0),
        ("invalid", "fail pass", "", False, 1),
        ("invalid", "fail pass", "leapfrog", False, 0),
        ("invalid", "fail fail", "leapfrog", False, 1),
        ("invalid", "fail pass", "leapfrog momentum", False, 1),
        ("invalid", "fail pass", "", True, 1),
        ("invalid", "fail pass", "leapfrog", True, 2),
        ("invalid", "fail error", "leapfrog", False, 2),
        ("inconclusive", "skip skip", "leapfrog", False, 2),
        ("error", "error error", "leapfrog momentum", True, 2),
    ],
)
def test_known_failures_decide_the_exit_code_and_junit_agrees(
    verdict, statuses, known, broke_off, code
):
    report = Report(
        verdict=verdict,
        summary="",
        sampler="hmc.py",
        settings=Settings(),
        checks=[
            Check(obligation=name, status=status, basis=None, summary="")
            for name, status in zip(["leapfrog", "momentum"], statuses.split(), strict=True)
        ],
        known_failures=dict.fromkeys(known.split(), "a reason"),
        error=Failure(cause="it crashed") if broke_off else None,
    )
    assert report.exit_code == code
    assert bool(re.search("<failure|<error", junit.render(report))) == bool(code)
