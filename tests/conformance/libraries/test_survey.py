import importlib
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from hmc_conformance.samplers.loading import load_object, shipped

ROOT = Path(__file__).parents[3]
RUNS = runpy.run_path(str(ROOT / "tools" / "survey_runs.py"))["RUNS"]


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return importlib.import_module("survey")


def test_every_adapter_is_surveyed():
    examples = ROOT.glob("conformance/examples/libraries/*.py")
    adapters = {*shipped(), *(path.relative_to(ROOT).as_posix() for path in examples)}
    assert {run.adapter for run in RUNS.values()} == adapters


@pytest.mark.parametrize("name", shipped())
def test_every_kernel_and_driver_is_surveyed(adapter, name):
    variants = [*getattr(load_object(adapter(name)), "KERNELS", ()), "adapted"]
    assert {f"{name}:{variant}" for variant in variants} <= {*RUNS}


def test_the_page_shows_the_results_and_each_failure_is_confirmed(tool):
    results = json.loads(tool.RESULTS.read_bytes())
    assert tool.PAGE.read_text() == tool.page(results)
    assert {*results, *tool.CONFIRMATIONS} <= {*RUNS}
    assert [name for name, row in results.items() if not tool.settled(row)] == []


@pytest.mark.parametrize(
    ("verdict", "confirmation"),
    [
        ("invalid", None),
        ("differs", {"confirmed": False}),
        ("conforms", {"confirmed": True}),
        ("error", None),
    ],
)
def test_a_disagreement_is_not_settled(tool, verdict, confirmation):
    assert not tool.settled({"verdict": verdict, "confirmation": confirmation})


def test_a_rerun_replaces_its_row_and_keeps_the_others(tool, monkeypatch, tmp_path):
    pytest.importorskip("pyhmc")
    before = json.loads(tool.RESULTS.read_bytes())
    results, page = tmp_path / "results.json", tmp_path / "survey.md"
    results.write_text(json.dumps(before | {"pyhmc:hmc": {}}))
    suite = tool.suite
    monkeypatch.setattr(tool, "suite", lambda *words: suite(*words, "--budget", "100"))
    monkeypatch.setattr(tool, "RESULTS", results)
    monkeypatch.setattr(tool, "PAGE", page)
    monkeypatch.setattr(sys, "argv", ["survey.py", "--here", "pyhmc"])
    assert tool.main() == 0
    after = json.loads(results.read_bytes())
    assert after.pop("pyhmc:hmc")["verdict"] == "differs"
    assert after == {name: row for name, row in before.items() if name != "pyhmc:hmc"}
    assert "an inner kick is 0.500000" in page.read_text()


# pyhmc's script has run above, and CUQIpy cannot be installed beside the suite.
@pytest.mark.parametrize(
    ("script", "module"),
    [
        ("blackjax_forward_window", "blackjax"),
        ("blackjax_implicit_step", "blackjax"),
        ("cmdstan_reject", None),
        ("inference_tools_retries", "inference"),
        ("littlemcmc_nuts", "littlemcmc"),
        ("pints_u_turn", "pints"),
        ("ptmcmcsampler_hmc", "PTMCMCSampler"),
        ("ptmcmcsampler_mala", "PTMCMCSampler"),
        ("pymc_rejected_lp", "pymc"),
        ("pymc_step_size", "pymc"),
        ("torchebm_nan", "torchebm"),
    ],
)
def test_a_script_shows_its_fault_without_the_suite(script, module):
    if module:
        pytest.importorskip(module)
    elif "CMDSTAN" not in os.environ:
        pytest.skip("CMDSTAN is not set")
    path = ROOT / "tools" / "survey_confirm" / f"{script}.py"
    assert "hmc_" not in path.read_text()
    result = subprocess.run([sys.executable, path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
