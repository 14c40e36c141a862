import ast
import json
import subprocess
import sysconfig
from pathlib import Path

import pytest
from click.testing import CliRunner

from hmc_conformance.catalogue.exercises import EXERCISES, Exercise
from hmc_conformance.cli import main
from hmc_spec.claims import CLAIMS

SAMPLERS = [name for name, exercise in EXERCISES.items() if isinstance(exercise, Exercise)]


def run(*words):
    return CliRunner().invoke(main, ["exercise", *map(str, words)])


def methods(source):
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    return {ast.unparse(function) for function in functions}


@pytest.fixture
def grade(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def graded(name, source, *words):
        Path("mine.py").write_text(source, "utf-8")
        return run(name, "--grade", "mine.py", "--fail-fast", *words)

    return graded


@pytest.mark.parametrize("name", EXERCISES)
def test_the_exercise_fails_whatever_it_declares(name, grade):
    Path("pyproject.toml").write_text('[tool.hmc-conformance]\nonly = ["progress"]')
    eased = 'claim, mass, dtype, budget, min_dimension = "invariant", "identity", "float32", 9, 5\n'
    result = grade(name, run(name).output + eased)
    assert (result.exit_code, "--claim" in result.output) == (1, False)


@pytest.mark.parametrize("name", ["runaway", "tree", "careful", "heading", "retry", "digits"])
def test_the_solution_passes(name, grade, monkeypatch):
    for claim in CLAIMS.values():
        monkeypatch.setitem(CLAIMS, claim.name, claim._replace(budget=3000))
    assert grade(name, run(name, "--solution").output).exit_code == 0


def test_raising_at_the_wall_is_no_repair(grade):
    old = "        end = self.propose(start)\n"
    source = run("wall").output.replace(old, f"{old}        assert math.isfinite(end.potential)\n")
    result = grade("wall", source)
    assert (result.exit_code, "AssertionError" in result.output) == (2, True)


def test_the_witness_of_an_imbalance_names_the_line_of_the_second_try(grade):
    source = run("retry").output
    line = source[: source.index("< self.second_probability")].count("\n") + 1
    report = json.loads(grade("retry", source, "--json", "-").stdout)
    (witness,) = (
        finding["witness"]
        for check in report["checks"]
        for finding in check["findings"]
        if finding["method"] == "scripted"
    )
    assert report["verdict"] == "invalid"
    assert f"mine.py:{line}" in witness["choices of the move"]


def test_an_integrator_of_lower_order_is_no_repair(grade):
    result = grade("digits", run("digits").output + "WEIGHTS = [1]\n")
    assert result.exit_code == 1
    assert "asks for order 4, and this has order 2" in result.stdout


def test_the_cause_can_be_withheld(grade):
    source = run("sluggish").output
    shown = json.loads(grade("sluggish", source, "--json", "-").stdout)
    findings = [finding for check in shown["checks"] for finding in check["findings"]]
    hints = [cause["text"] for cause in shown["causes"]] + [one["summary"] for one in findings]
    assert shown["causes"]
    result = grade("sluggish", source, "--no-cause", "--json", "report.json")
    assert (result.exit_code, "FAIL leapfrog" in result.stdout) == (1, True)
    withheld = str(json.loads(Path("report.json").read_text("utf-8")))
    assert [hint for hint in hints if hint in withheld] == []


@pytest.mark.parametrize("name", SAMPLERS)
def test_one_method_is_wrong_and_nothing_says_which(name):
    source, solution = run(name).output, run(name, "--solution").output
    assert len(methods(source) - methods(solution)) == 1
    fault = EXERCISES[name].fault
    for giveaway in filter(None, (fault.__name__, fault.__doc__, "hmc_conformance", "super()")):
        assert giveaway not in source


def test_the_list_and_the_manual_name_every_exercise():
    listed = run().output
    manual = (Path(__file__).parents[3] / "conformance/docs/exercises.md").read_text("utf-8")
    for name, exercise in EXERCISES.items():
        assert f"{name:10}{exercise.grade}" in listed
        assert f"| `{name}` | {exercise.grade} | {exercise.symptom} |" in manual


def test_a_file_is_never_overwritten(tmp_path):
    (mine := tmp_path / "mine.py").write_text("my work")
    result = run("wall", "--output", mine)
    assert (result.exit_code, mine.read_text()) == (2, "my work")
    assert "File exists" in result.stderr


@pytest.mark.parametrize("words", [["nonsense"], ["--solution"], ["--grade", "mine.py"]])
def test_a_wrong_name_gets_the_right_ones(words):
    result = run(*words)
    assert result.exit_code == 2
    assert "runaway, units" in result.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["wall", "--no-cause"], "need --grade"),
        (["wall", "--grade", "mine.py", "--solution"], "cannot be used with"),
        (["wall", "--grade", "absent.py"], "absent.py is not a file"),
        (["digits", "--grade", "mine.py", "--no-cause"], "graded by a proof"),
    ],
)
def test_options_that_make_no_sense_are_refused(words, cause):
    result = run(*words)
    assert (result.exit_code, cause in result.stderr) == (2, True)


@pytest.mark.parametrize("name", ["digits", "runaway"])
@pytest.mark.parametrize(
    "source",
    [
        "import os\nos._exit(0)",
        "import os\nsample = lambda a, b, c, d: os._exit(0)\nintegrate = lambda *_: os._exit(0)",
        "import sys\nsample = lambda a, b, c, d: sys.exit(0)\nintegrate = lambda *_: sys.exit(0)",
    ],
    ids=["on import", "when called", "politely"],
)
def test_a_submission_that_ends_its_process_is_an_error(name, source, tmp_path):
    (mine := tmp_path / "mine.py").write_text(source)
    program = Path(sysconfig.get_path("scripts"), "hmc-conformance")
    result = subprocess.run([program, "exercise", name, "--grade", mine], capture_output=True)
    assert result.returncode == 2
    assert b"exit" in (result.stdout + result.stderr).lower()
