"""The report as one page that needs no network and no script, and as a table for a notebook."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from hmc_conformance.render import charts, exercised, kernel, text
from hmc_conformance.schema import ReportData
from hmc_spec.obligations import STATEMENTS
from hmc_spec.sections import section

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
# Links are dropped, since they lead to chapters, which do not travel with a page.
for _rule in ("link_open", "link_close"):
    _MARKDOWN.add_render_rule(_rule, lambda *_: "")


def render(report: ReportData) -> str:
    return _TEMPLATES.get_template("page.html").render(report=report)


def table(report: ReportData) -> str:
    return _TEMPLATES.get_template("table.html").render(report=report)


def _specification(obligation: str) -> Markup:
    _heading, _, body = section(obligation).partition("\n")
    return Markup(_MARKDOWN.render(body))


def _prose(words: str) -> Markup:
    """Escaped, and with what is between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text.visible_lines(words)))))


def _as_text(value: Any) -> Any:
    """Applied to every value that a template shows, before it is escaped."""
    return text.visible_lines(value) if type(value) is str else value


_TEMPLATES = Environment(
    loader=PackageLoader("hmc_conformance.render"),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["prose"] = _prose
_TEMPLATES.globals.update(
    text=text,
    exercised=exercised,
    charts=charts,
    statements=STATEMENTS,
    kernel=kernel,
    specification=_specification,
)
