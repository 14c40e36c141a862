"""What an earlier release wrote must open whole. Add files to `stored`, and never change one."""

import json
from pathlib import Path

import pytest

from hmc_conformance import Report
from hmc_conformance.problem_file import read_problem
from hmc_conformance.render import html

STORED = Path(__file__).parent / "stored"


def holds(new, old):
    """Whether nothing of `old` is lost or changed. A later release may add fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old, strict=False))
    return new == old


@pytest.mark.parametrize("path", sorted(STORED.glob("report-*.json")), ids=lambda path: path.name)
def test_a_stored_report_opens_whole(path):
    report = Report.model_validate_json(path.read_bytes())
    assert holds(report.model_dump(mode="json"), json.loads(path.read_bytes()))
    assert report.verdict in html.render(report)


@pytest.mark.parametrize("path", sorted(STORED.glob("problem-*.json")), ids=lambda path: path.name)
def test_a_stored_problem_opens_whole(path):
    stored = json.loads(path.read_bytes())
    stored.pop("format_version", None)
    assert holds(read_problem(path).description, stored)
