import re
import runpy
from pathlib import Path

import pytest

from hmc_spec.obligations import OBLIGATIONS, STATEMENTS
from hmc_spec.proofs import PROOFS
from hmc_spec.sections import chapters, section, sections

ROOT = Path(__file__).parents[2]
INDEX, FOLDER = ROOT / "spec/README.md", ROOT / "spec/hmc_spec/chapters"
PAGES = {name: text for name, text in chapters().items() if name != "protocol.md"}
BLOCKS = {
    f"{name}-{number}": block
    for name, text in PAGES.items()
    for number, block in enumerate(
        re.findall(r"```python\n(.*?)```\n(?:```text\n(.*?)```)?", text, re.S)
    )
}


def quoted(text):
    return re.findall(r"`([a-z-]+)`", text)


def test_the_chapters_and_their_index_have_each_obligation_once():
    assert sorted(name for name, _ in sections()) == sorted(STATEMENTS)
    rows = [line for line in INDEX.read_text("utf-8").splitlines() if line.startswith("| [")]
    assert quoted("".join(rows)) == [name for name, _ in sections()]


@pytest.mark.parametrize("obligation", OBLIGATIONS)
def test_a_section_is_complete_and_names_its_proofs(obligation):
    text = section(obligation)
    parts = re.findall(r"^\*\*(\w+)\.\*\*", text, re.M)
    assert parts == ["Statement", "Assumptions", "Proof", "Check", "Counterexample"]
    assert "```python" in text.partition("**Counterexample.**")[2]
    assert {name for name in PROOFS if PROOFS[name].obligation == obligation} <= set(quoted(text))
    assert "](" not in text  # a section is shown alone, where links and figures do not work


def test_the_table_lists_exactly_the_proofs_that_exist():
    rows = re.findall(r"^\| `(.*?)` \|(.*?)\|", PAGES["8-proofs.md"], re.M)
    assert sorted(obligation for obligation, _ in rows) == sorted(OBLIGATIONS)
    listed = {(obligation, name) for obligation, cell in rows for name in quoted(cell)}
    assert listed == {(proof.obligation, proof.name) for proof in PROOFS.values()}


@pytest.mark.parametrize("name", BLOCKS)
def test_each_block_runs_alone_and_prints_what_the_page_says(name, capsys):
    code, printed = BLOCKS[name]
    exec(code, {})
    assert printed
    assert capsys.readouterr().out == printed


def test_links_lead_somewhere_and_the_index_leaves_no_chapter_out():
    def links(page):
        found = re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
        return {(page.parent / link).resolve() for link in found}

    assert {page.resolve() for page in FOLDER.glob("*.md")} <= links(INDEX)
    for page in [INDEX, *(FOLDER / name for name in PAGES)]:
        assert [link for link in links(page) if not link.exists()] == []


def test_the_tool_draws_the_figures_that_the_chapters_show(tmp_path):
    pytest.importorskip("matplotlib")
    runpy.run_path(str(ROOT / "tools/make_figures.py"))["draw"](tmp_path)
    shown = re.findall(r"figures/(.*?\.png)", "".join(PAGES.values()))
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(shown)
