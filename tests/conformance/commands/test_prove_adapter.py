"""`prove ADAPTER` gives no false proof and no false counterexample."""

from pathlib import Path
from textwrap import indent

import pytest
from click.testing import CliRunner

from hmc_conformance.cli import main
from hmc_conformance.commands import _progress

SOURCE = """
import os, random
import numpy as np
import scipy.linalg

memory, chance = {{}}, random.Random(0)

def integrate(problem, q, p):
    h, steps, force, d = problem.step_size, problem.num_steps, problem.gradient, problem.dimension
    velocity = lambda p: problem.inverse_mass @ p
    g = force(q)
{before}
    for _ in range(steps):
        p = p - h / 2 * g
        q = q + h * velocity(p)
{drifted}
        g = force(q)
        p = p - h / 2 * g
{after}
    return q, p
"""
SMALL = ("--dimension", "2", "--steps", "2")
FAMILY, DIAGONAL = ("--claim", "hmc-family"), ("--mass", "diagonal")
BY_DIAGONAL = "velocity = lambda p: p / np.diag(problem.mass)"
SHORTER_STEP = "h = h / d**0.25"


@pytest.fixture
def prove(tmp_path, monkeypatch):
    """Proves a leapfrog with some lines put before its loop, after its drift, or after its loop."""
    monkeypatch.chdir(tmp_path)

    def command(*words, before="", drifted="", after="", settings=""):
        Path("pyproject.toml").write_text(f"[tool.hmc-conformance]\n{settings}")
        source = SOURCE.format(
            before=indent(before, " " * 4),
            drifted=indent(drifted, " " * 8),
            after=indent(after, " " * 4),
        )
        Path("mine.py").write_text(source)
        return CliRunner().invoke(main, ["prove", "mine.py", *words])

    return command


def case(*words, **lines):
    return words, lines


STALE = {"before": "g = memory.get(problem, g)", "after": "memory[problem] = g"}
WRONG = {
    "stale gradient": ("involution", STALE),
    "stale for all problems": (
        "involution",
        {"before": "g = memory.get(d, g)", "after": "memory[d] = g"},
    ),
    "clips at bounds": (
        "involution",
        {"drifted": "if np.isfinite(problem.bounds).any(): q = np.clip(q, *problem.bounds)"},
    ),
    "clips inside a try": (
        "involution",
        {"after": "try: p = p.clip(-9, 9) if np.isfinite(p).all() else p\nexcept TypeError: pass"},
    ),
    "random": ("involution", {"after": "if chance.random() < 0.01: p = 1.01 * p"}),
    "random in large d": ("involution", {"after": "if d > 3 and chance.random() < 0.01: p = -p"}),
    "wears out": (
        "involution",
        {"after": "memory[problem] = n = memory.get(problem, 0) + 1\nif n > 500: p = 0.9 * p"},
    ),
    "by type": (
        "involution unit-jacobian symplectic",
        {"after": "p = p / (1 + (p.dtype == float))"},
    ),
    "huge momentum": ("involution", {"after": "if p.dtype == float: p = p.clip(-1e8, 1e8)"}),
    "large step": ("involution", {"after": "if h > 5: q = q + h * p"}),
    "light mass": (
        "involution unit-jacobian symplectic",
        {"after": "if problem.mass.max() < 1e-7: q = 2 * q"},
    ),
    "index slip": (
        "symplectic order",
        {"before": "force = lambda q: problem.gradient(q)[np.minimum(range(d), 1)]\ng = force(q)"},
    ),
    "wide": ("order", {"before": f"if d > 20: {BY_DIAGONAL}"}),
    "long": ("order", {"before": "steps = min(steps, 100)"}),
    "first mass for ever": (
        "order",
        {"before": "velocity = memory.setdefault(d, problem.inverse_mass).dot"},
    ),
    "diagonal for dense": ("order", {"before": BY_DIAGONAL}),
    "another step": ("order", {"before": SHORTER_STEP}),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_integrator_is_refuted_on_floats(prove, name):
    statements, lines = WRONG[name]
    result = prove(**lines)
    failed = [line.split()[1] for line in result.stdout.splitlines() if line.startswith("FAILED")]
    assert result.exit_code == 1
    assert failed
    assert set(failed) <= {*statements.split(), "order"}
    assert "refuted on floats" in result.stdout
    assert "It is reversible" not in result.stdout


CORRECT = {
    "factor by problem": case(
        before="if problem not in memory: memory[problem] = scipy.linalg.cho_factor(problem.mass)\n"
        "velocity = lambda p: scipy.linalg.cho_solve(memory[problem], p)"
    ),
    "inverse by id": case(
        before="try: inverse = memory[id(problem)]\n"
        "except KeyError: inverse = memory[id(problem)] = np.linalg.pinv(problem.mass)\n"
        "velocity = inverse.dot"
    ),
    "inverse on the problem": case(
        before="try: velocity = problem.own.dot\n"
        "except AttributeError: problem.own = np.linalg.inv(problem.mass)"
    ),
    "gradient by point": case(
        before="if problem in memory and (memory[problem][0] == q).all(): g = memory[problem][1]",
        after="memory[problem] = q.copy(), g",
    ),
    "pseudo-inverse": case(before="velocity = np.linalg.pinv(problem.mass).dot"),
    "overwrites the problem": case(after="problem.inverse_mass *= 2\nproblem.step_size = 0"),
    "converts if it must": case(before="if q.dtype != float: q = q.astype(float)"),
    "diagonal": case(*DIAGONAL, before=BY_DIAGONAL),
    "diagonal by setting": case(before=BY_DIAGONAL, settings="mass = 'diagonal'"),
    "option over setting": case(*DIAGONAL, before=BY_DIAGONAL, settings="mass = 'dense'"),
    "shorter step": case(*FAMILY, before=SHORTER_STEP),
    "shorter by setting": case(before=SHORTER_STEP, settings="claim = 'hmc-family'"),
    "unstable or chaotic": case(*FAMILY, before="h = 8 * h"),
}


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_integrator_is_proved_with_its_assumptions(prove, name):
    words, lines = CORRECT[name]
    result = prove(*SMALL, *words, **lines)
    assert result.exit_code == 0, result.output
    assert "Assumed: real arithmetic, a problem with no bounds" in result.stdout


REFLECT = """lower, upper = problem.bounds
if np.isfinite(problem.bounds).any():
    width = np.where(np.isfinite(upper - lower), upper - lower, 1e300)
    for i in np.flatnonzero((q < lower) | (q > upper)):
        wall, side = (lower[i], 1) if q[i] < lower[i] else (upper[i], -1)
        turns, rest = divmod(abs(q[i] - wall), width[i])
        q[i] = wall + side * (width[i] - rest if turns % 2 else rest)
        p[i] *= 1 if turns % 2 else -1"""
GIVE_UP = "if np.isfinite(problem.bounds).any() and problem.potential(q) == np.inf: break"
UNPROVABLE = {
    "reflects": ("no bounds", case(*DIAGONAL, drifted=REFLECT)),
    "gives up at a wall": ("no bounds", case(drifted=GIVE_UP)),
    "jitters": ("two ends", case(*FAMILY, before="h = h * chance.uniform(0.5, 1)")),
    "stale under another claim": ("two ends", case(*FAMILY, **STALE)),
    "swallows": ("only symbols cause", case(after="try: np.isfinite(p)\nexcept Exception: pass")),
    "out of reach": (
        "skips on symbols",
        case(after="if p.dtype == float and np.isnan(p).any(): p = 0 * p"),
    ),
    "doubles large steps": (
        "another on symbols",
        case(before="h = h * (1 + np.greater(getattr(h, 'real', 0), 5))"),
    ),
    "raises in large d": ("AssertionError", case(before="assert d < 50")),
    "NaN on long paths": ("inf or NaN", case(after="if steps > 100: p = p * np.nan")),
    "exits": ("exit code 0", case(before="os._exit(0)")),
    "exits on symbols": ("exit code 0", case(before="if q.dtype == object: os._exit(0)")),
    "never ends": ("timed out", case("--timeout", "0.5", before="while True: pass")),
    "never ends by setting": ("timed out", case(before="while 1: pass", settings="timeout = 0.5")),
    "never stops kicking": ("goes on asking", case(before="while True: force(q)")),
    "unknown mass": ("mass: ", case("--mass", "heavy")),
}


@pytest.mark.parametrize("name", UNPROVABLE)
def test_other_code_is_neither_proved_nor_refuted(prove, name):
    cause, (words, lines) = UNPROVABLE[name]
    result = prove(*SMALL, *words, **lines)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize("seed", [0, 4])
def test_rounding_that_an_unstable_path_amplifies_is_no_counterexample(prove, seed):
    rounded = "q, p = np.float32(q), np.float32(p)"
    result = prove(drifted=rounded, after=rounded, settings=f"seed = {seed}")
    assert (result.exit_code, "into a float" in result.stderr) == (2, True)


def test_a_refutation_on_floats_shows_the_term_that_is_in_the_way(prove):
    result = prove(after="p = p + h / 2 * g")
    assert result.exit_code == 1
    assert "It is not reversible" in result.stdout
    assert "this does not cancel" in result.stdout


def test_progress_is_shown(prove, monkeypatch):
    monkeypatch.setattr(_progress, "LINE_SECONDS", 0.001)
    assert " steps\n" in prove(*SMALL).stderr
