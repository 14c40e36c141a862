"""`prove`, `explain` and `trajectory`."""

import json
from fractions import Fraction
from pathlib import Path

import pytest
from click.testing import CliRunner

from hmc_conformance.cli import main
from hmc_spec import proofs
from hmc_spec.obligations import OBLIGATIONS, STATEMENTS
from hmc_spec.sections import chapters, section

UNIT = {"name": "gaussian", "mean": [0]}
STALE = {"format_version": 1, "status": "certified", "message": "an earlier result"}


def run(*words, **variables):
    return CliRunner().invoke(main, words, env=variables)


@pytest.fixture
def trajectory(tmp_path, monkeypatch):
    """Runs the command over a stale result, and gives the outcome and the new JSON."""
    monkeypatch.chdir(tmp_path)

    def command(*words, target=UNIT, step_size=0.1, num_steps=1, path="out.json"):
        problem = {"target": target, "step_size": step_size, "num_steps": num_steps}
        Path("problem.json").write_text(json.dumps(problem))
        Path("out.json").write_text(json.dumps(STALE))
        result = run("trajectory", "--problem", "problem.json", "--json", path, *words)
        return result, json.loads(Path("out.json").read_text())

    return command


def test_prove_lists_every_proof(monkeypatch):
    quick = {name: proof._replace(argument=lambda: None) for name, proof in proofs.PROOFS.items()}
    monkeypatch.setattr(proofs, "PROOFS", quick)  # tests/spec runs each of them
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


LEAPFROG = """
import numpy as np
from numpy import asarray

def integrate(problem, q, p):
    print("a line of its own")
    q, eps = asarray(q, float), float(problem.step_size)
    for _ in range(problem.num_steps):
        p = p - 0.5 * eps * problem.gradient(q)
        q = q + eps * np.linalg.solve(problem.mass, p)
        p -= 0.5 * eps * problem.gradient(q)  # last
    return q, p

class Unit:
    mass, min_dimension = "identity", 3

    def integrate(self, problem, q, p):
        return integrate(problem, q, p)
"""


@pytest.fixture
def prove(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(name="mine.py", *words, change=("", "")):
        Path("mine.py").write_text(LEAPFROG.replace(*change))
        return run("prove", name, *words)

    return command


@pytest.mark.parametrize(
    ("words", "scope"),
    [
        (["mine.py"], "d = 1, 2, 3; L = 1, 2, 3, 4"),
        (["mine.py:Unit"], "d = 3; L = 1, 2, 3, 4"),
        (["mine:integrate", "--dimension", "1", "--steps", "7"], "d = 1; L = 7"),
    ],
)
def test_prove_says_where_an_integrator_is_proved(prove, words, scope):
    result = prove(*words)
    assert result.exit_code == 0
    assert f"proved  symplectic        {scope}\n" in result.stdout
    assert "to order 2." in result.stdout
    assert "its own" not in result.stdout


@pytest.mark.parametrize(
    ("kick", "code", "line"),
    [("0.5000001", 1, "FAILED  involution"), ("0.5000000000000001", 2, "unsure  involution")],
)
def test_prove_takes_a_literal_exactly(prove, kick, code, line):
    result = prove("mine.py", "--dimension", "1", change=("-= 0.5", f"-= {kick}"))
    assert (result.exit_code, line in result.stdout) == (code, True)


@pytest.mark.parametrize(
    "line",
    [
        "if p @ p < 0: break",
        "np.fft.fft(p)",
        "raise SystemExit(0)",
        "raise ValueError('\\x1b[2J')",
    ],
)
def test_prove_shows_the_line_that_it_cannot_run_and_points_to_check(prove, line):
    result = prove(change=("# last", f"\n        {line}"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"mine.py, line 12: {line}\n" in result.stderr
    assert "hmc-conformance check mine.py" in result.stderr
    assert "\x1b" not in result.stderr


@pytest.mark.parametrize(
    ("words", "change", "cause"),
    [
        (["mine.py"], ("\ndef integrate", "\ndef other"), "no function integrate(problem, q, p)"),
        (["mine.py"], ("import numpy as np", "import"), "SyntaxError"),
        (["mine.py"], ("return q, p\n\n", "return q\n\n"), "must return a pair"),
        (["absent.py"], ("", ""), "is not a file"),
        (["mine.py", "--dimension", "1000"], ("", ""), "not in the range"),
        (["--steps", "3"], ("", ""), "need an ADAPTER"),
    ],
)
def test_prove_names_what_is_wrong_with_its_input(prove, words, change, cause):
    result = prove(*words, change=change)
    assert (result.exit_code, cause in result.stderr) == (2, True)


@pytest.mark.parametrize("obligation", OBLIGATIONS)
def test_explain_writes_markdown_to_a_pipe_and_renders_it_on_a_terminal(obligation):
    assert run("explain", obligation, FORCE_COLOR=None).stdout == section(obligation)
    rendered = run("explain", obligation, FORCE_COLOR="1").stdout
    assert "Counterexample." in rendered
    assert "**Proof" not in rendered


@pytest.mark.parametrize("name", ["7", "limits", "7-limits"])
def test_explain_takes_a_chapter_by_number_or_name(name):
    assert run("explain", name, FORCE_COLOR=None).stdout == chapters()["7-limits.md"]
    assert "## " not in run("explain", name, FORCE_COLOR="1").stdout


def test_explain_lists_every_obligation_and_chapter_and_refuses_others():
    listed = [line.split()[0] for line in run("explain").stdout.splitlines()]
    shown = [run("explain", name, FORCE_COLOR=None).stdout for name in listed]
    assert shown == [*map(section, STATEMENTS), *chapters().values()]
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
