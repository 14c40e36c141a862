"""The report as JUnit XML: a test case for each obligation, and one for the verdict."""

from collections import Counter
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from hmc_conformance.render import outcomes
from hmc_conformance.render.text import visible
from hmc_conformance.report import Report

_TAGS = {"fail": "failure", "error": "error", "skip": "skipped", "known": "skipped"}


def render(report: Report) -> str:
    cases = {check.obligation: outcomes.of_check(report, check) for check in report.checks}
    cases["verdict"] = outcomes.of_run(report)
    counts = Counter(_TAGS.get(outcome.kind) for outcome in cases.values())
    totals = {
        "tests": str(len(cases)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "time": f"{report.seconds:.3f}",
    }
    sampler = visible(report.sampler)  # XML has no way to write most control characters
    root = Element("testsuites", totals, name="hmc-conformance")
    suite = SubElement(root, "testsuite", totals, name=sampler, skipped=str(counts["skipped"]))
    properties = SubElement(suite, "properties")
    facts = {"verdict": report.verdict} | report.settings.model_dump(mode="json") | report.versions
    for name, value in facts.items():
        SubElement(properties, "property", name=visible(name), value=visible(str(value)))
    for name, outcome in cases.items():
        case = SubElement(suite, "testcase", classname=sampler, name=name)
        if tag := _TAGS.get(outcome.kind):
            SubElement(case, tag, message=outcome.message).text = outcome.detail
        else:
            SubElement(case, "system-out").text = outcome.detail or outcome.message
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
