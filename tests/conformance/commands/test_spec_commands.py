"""`prove`, `explain` and `trajectory`."""

import json
from fractions import Fraction
from pathlib import Path

import pytest
from click.testing import CliRunner

from hmc_conformance.cli import main
from hmc_spec import proofs
from hmc_spec.obligations import OBLIGATIONS
from hmc_spec.sections import section

UNIT = {"name": "gaussian", "mean": [0]}


def run(*words, **variables):
    return CliRunner().invoke(main, words, env=variables)


@pytest.fixture
def trajectory(tmp_path, monkeypatch):
    """Runs the command over a stale result, and gives the outcome and the new JSON."""
    monkeypatch.chdir(tmp_path)

    def command(*words, target=UNIT, step_size=0.1, num_steps=1, path="out.json"):
        problem = {"target": target, "step_size": step_size, "num_steps": num_steps}
        Path("problem.json").write_text(json.dumps(problem))
        Path("out.json").write_text('{"status": "stale"}')
        result = run("trajectory", "--problem", "problem.json", "--json", path, *words)
        return result, json.loads(Path("out.json").read_text())

    return command


def test_prove_lists_every_proof():
    result = run("prove")
    assert result.exit_code == 0
    assert result.stdout.count("proved  ") == len(proofs.PROOFS)


def test_prove_fails_when_the_shipped_code_is_broken(monkeypatch):
    monkeypatch.setattr(proofs, "PROOFS", {n: proofs.PROOFS[n] for n in ("shears", "involution")})
    monkeypatch.setattr("hmc_reference.leapfrog.flip", lambda q, p: (q, p))
    result = run("prove")
    assert result.exit_code == 1
    assert "FAILED  involution" in result.stdout
    assert "1 of 2 proofs hold" in result.stdout


@pytest.mark.parametrize("obligation", OBLIGATIONS)
def test_explain_writes_markdown_to_a_pipe_and_renders_it_on_a_terminal(obligation):
    assert run("explain", obligation, FORCE_COLOR=None).stdout == section(obligation)
    rendered = run("explain", obligation, FORCE_COLOR="1").stdout
    assert "Counterexample." in rendered
    assert "**Proof" not in rendered


def test_explain_lists_the_obligations_and_refuses_others():
    assert [line.split()[0] for line in run("explain").stdout.splitlines()] == list(OBLIGATIONS)
    result = run("explain", "../README")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "unit-jacobian" in result.stderr


def test_trajectory_takes_decimals_exactly_and_returns_phi_before_the_flip(trajectory):
    result, written = trajectory("--position=-0.3", "--momentum=0.7", "--digits", "40")
    assert (result.exit_code, written["status"], written["format_version"]) == (0, "certified", 1)
    assert written["position"] == ["-0.2285" + "0" * 36]  # p½ = 0.715
    assert written["momentum"] == ["0.726425" + "0" * 34]
    assert Fraction(written["energy_error"]) == (Fraction("0.2285") ** 2 - Fraction("0.09")) / 800
    assert Fraction(written["accept_probability"]) == 1
    assert written["position"][0] in result.stdout


def test_trajectory_can_write_json_alone_to_standard_output(trajectory):
    result, _ = trajectory("--position=1/3", "--momentum=0", "--digits", "5000", path="-")
    assert json.loads(result.stdout)["position"] == ["0.331" + "6" * 4996 + "7"]


@pytest.mark.parametrize(
    ("status", "position", "problem"),
    [
        ("diverged", "10", {"target": UNIT | {"name": "quartic"}, "step_size": 0.5}),
        ("undefined", "-1", {"target": UNIT | {"name": "half-gaussian", "wall": "nan-gradient"}}),
        ("not-certified", "0.1", {"target": {"name": "half-gaussian", "mean": [0.1]}}),
    ],
)
def test_a_trajectory_without_digits_says_why(trajectory, status, position, problem):
    result, written = trajectory(f"--position={position}", "--momentum=1", num_steps=999, **problem)
    assert (result.exit_code, written["status"], written.get("position")) == (2, status, None)
    assert result.stderr == written["message"] + "\n"


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("--position=1,2", "the position has shape (2,), but the dimension is 1"),
        ("--momentum=2**3", "'2**3' is not a finite number"),
        ("--momentum=nan", "not a finite number"),
        ("--position=", "not a finite number"),
        ("--position=1e999999999", "exponent beyond"),
        ("--digits=0", "number of digits"),
        ("--digits=1000000000", "the limit"),
        ("--problem=missing.json", "missing.json"),
    ],
)
def test_bad_input_gets_one_line_and_replaces_a_stale_result(trajectory, word, cause):
    result, written = trajectory("--position=1", "--momentum=1", word)
    assert (result.exit_code, result.stderr.count("\n"), written["status"]) == (2, 1, "error")
    assert cause in result.stderr


def test_trajectory_does_not_overwrite_its_problem(trajectory):
    result, _ = trajectory("--position=1", "--momentum=1", path="problem.json")
    assert result.exit_code == 2
    assert "target" in Path("problem.json").read_text()
