"""The report as JUnit XML: a test case for each obligation, and one for the verdict."""

from collections import Counter
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from hmc_conformance.render import outcomes
from hmc_conformance.render.text import subject, visible
from hmc_conformance.schema import ReportData

_TAGS = {"fail": "failure", "error": "error", "skip": "skipped", "known": "skipped"}
# These settings change only how hard a sampler is tested, so they are not part of a test's name.
_EFFORT = {"budget", "false_alarm", "fail_fast"}


def render(report: ReportData) -> str:
    cases = {check.obligation: outcomes.of_check(report, check) for check in report.checks}
    cases["verdict"] = outcomes.of_run(report)
    counts = Counter(_TAGS.get(outcome.kind) for outcome in cases.values())
    totals = {
        "tests": str(len(cases)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "time": f"{report.seconds:.3f}",
    }
    # XML has no way to write most control characters.
    sampler = visible(_title(report))
    root = Element("testsuites", totals, name="hmc-conformance")
    suite = SubElement(root, "testsuite", totals, name=sampler, skipped=str(counts["skipped"]))
    properties = SubElement(suite, "properties")
    facts = {"verdict": report.verdict} | report.settings.model_dump(mode="json") | report.versions
    for name, value in facts.items():
        SubElement(properties, "property", name=visible(name), value=visible(str(value)))
    for name, outcome in cases.items():
        # One run feeds every obligation, so its time is counted once, under the verdict.
        time = totals["time"] if name == "verdict" else "0"
        case = SubElement(suite, "testcase", classname=sampler, name=name, time=time)
        if tag := _TAGS.get(outcome.kind):
            SubElement(case, tag, message=outcome.message).text = outcome.detail
        else:
            SubElement(case, "system-out").text = outcome.detail or outcome.message
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _title(report: ReportData) -> str:
    """The sampler with its settings, since GitLab keeps only one of the cases that share a name."""
    settings = report.settings.model_dump(mode="json", exclude_defaults=True, exclude=_EFFORT)
    words = [
        f"{name}={'+'.join(value) if isinstance(value, list) else value}"
        for name, value in settings.items()
    ]
    return f"{subject(report)} [{', '.join(words)}]" if words else subject(report)
