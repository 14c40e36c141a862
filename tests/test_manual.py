"""Run the manual's code and commands, and follow its links."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from hmc_conformance.causes import CAUSES
from hmc_spec.obligations import OBLIGATIONS

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "conformance/docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "spec/README.md", *MANUAL]
OPTIONAL_LIBRARIES = {"models.md": ("blackjax", "pymc"), "tutorial-model.md": ("numpyro", "nutpie")}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run(words, folder):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONUTF8": "1"}
    return subprocess.run(words, cwd=folder, env=environment, capture_output=True, encoding="utf-8")


def wording(text):
    return " ".join(re.sub(r"-?\d[\d.,e+-]*", "#", text).split())


def run_console(block, folder):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
        result = run(shlex.split(command, comments=True), folder)
        expected = int(command.partition("# exits ")[2] or 0)
        assert result.returncode == expected, f"{command}\n{result.stdout}{result.stderr}"
        for line in shown.splitlines():
            assert line == "..." or wording(line) in wording(result.stdout)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") + blocks(page, "console")],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_a_page_runs(page, tmp_path, monkeypatch):
    for library in OPTIONAL_LIBRARIES.get(page.name, ()):
        pytest.importorskip(library)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace, text = {}, page.read_text("utf-8")
    for language, block in re.findall(r"^```(python|console)\n(.*?)^```", text, re.M | re.S):
        if language == "console":
            run_console(block, tmp_path)
        elif name := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / name[1]).write_text(block, "utf-8")
        else:
            exec(block, namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in MANUAL if f"docs/{page.name}" not in readme] == []


def test_the_page_on_verdicts_lists_every_obligation_and_cause():
    quoted = set(
        re.findall(r"`([\w-]+)`", (ROOT / "conformance/docs/verdicts.md").read_text("utf-8"))
    )
    assert quoted >= {*OBLIGATIONS, *CAUSES}


def test_the_example_adapter_passes_every_check(tmp_path):
    example = ROOT / "conformance/examples/hmc.py"
    result = run(["hmc-conformance", "check", example, "--budget", "3000"], tmp_path)
    assert result.returncode == 0
    assert re.findall(r"^skip +(\S+)", result.stdout, re.M) == ["gradient", "density"]


def test_help_imports_nothing_heavy(tmp_path):
    code = "import sys, hmc_conformance.cli; print({'numpy', 'sympy', 'pydantic'} & {*sys.modules})"
    assert run([sys.executable, "-c", code], tmp_path).stdout.strip() == "set()"
