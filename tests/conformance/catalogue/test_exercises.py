import ast
from pathlib import Path

import pytest
from click.testing import CliRunner

import hmc_conformance
from hmc_conformance.catalogue.exercises import EXERCISES
from hmc_conformance.cli import main


def run(*words):
    return CliRunner().invoke(main, ["exercise", *map(str, words)])


def methods(source):
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    return {ast.unparse(function) for function in functions}


@pytest.mark.parametrize("name", EXERCISES)
def test_the_exercise_fails(name, tmp_path):
    assert run(name, "--output", tmp_path / "mine.py").exit_code == 0
    assert hmc_conformance.check(str(tmp_path / "mine.py"), fail_fast=True).exit_code == 1


@pytest.mark.parametrize("name", ["runaway", "tree"])
def test_the_repair_conforms(name, tmp_path):
    assert run(name, "--solution", "--output", tmp_path / "mine.py").exit_code == 0
    assert hmc_conformance.check(str(tmp_path / "mine.py"), budget=2000).verdict == "conforms"


@pytest.mark.parametrize("name", EXERCISES)
def test_one_method_is_wrong_and_nothing_says_which(name):
    source, solution = run(name).output, run(name, "--solution").output
    assert solution in (EXERCISES["runaway"].solution(), EXERCISES["tree"].solution())
    assert len(methods(source) - methods(solution)) == 1
    fault = EXERCISES[name].fault
    for giveaway in (fault.__name__, fault.__doc__, "hmc_conformance", "super()"):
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


@pytest.mark.parametrize("words", [["nonsense"], ["--solution"]])
def test_a_wrong_name_gets_the_right_ones(words):
    result = run(*words)
    assert result.exit_code == 2
    assert "runaway, units" in result.stderr
