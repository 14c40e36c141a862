"""The chapters, cut into one section for each obligation."""

import re
from functools import cache
from importlib.resources import files

# An obligation's section opens with "## `its-id`: a title" and runs to the next such level.
_SECTION = re.compile(r"^## `([a-z-]+)`.*?(?=^## |\Z)", re.MULTILINE | re.DOTALL)


@cache
def chapters() -> dict[str, str]:
    """The Markdown of every chapter, by file name, in reading order."""
    pages = sorted((files("hmc_spec") / "chapters").iterdir(), key=lambda page: page.name)
    return {page.name: page.read_text("utf-8") for page in pages if page.name.endswith(".md")}


def sections() -> list[tuple[str, str]]:
    """Every obligation's ID and Markdown, in reading order."""
    found = (match for text in chapters().values() for match in _SECTION.finditer(text))
    return [(match[1], match[0].rstrip() + "\n") for match in found]


def section(obligation: str) -> str:
    """The statement, assumptions, proof, check and counterexample of one obligation."""
    return dict(sections())[obligation]
