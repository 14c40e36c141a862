import json
from fractions import Fraction

import numpy as np
import pytest
from click.testing import CliRunner

from hmc_conformance import problem_file
from hmc_conformance.cli import main
from hmc_conformance.errors import InputError
from hmc_conformance.problem_file import read_problem

GOOD = """{"target": {"name": "gaussian", "mean": [0, 0.1], "covariance": [[1, 0.5], [0.5, 2]]},
 "step_size": 0.9, "num_steps": 2, "mass": [[1, 0], [0, 3]]}"""
TARGET = GOOD[GOOD.index('{"name"') : GOOD.index("}") + 1]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "p.json").write_bytes(text.encode(encoding))
        return read_problem(tmp_path / "p.json")

    return read


def test_decimals_are_exact_and_the_description_is_plain(read):
    problem = read(GOOD)
    assert problem.reference.step_size == Fraction(9, 10)
    assert problem.target.mean[1] == Fraction(1, 10)
    assert json.loads(json.dumps(problem.description)) == json.loads(GOOD)
    assert type(problem.description["num_steps"]) is int


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_editors(read, encoding):
    assert read(GOOD.replace("\n", "\r\n"), encoding).description == json.loads(GOOD)


def test_optional_keys(read):
    problem = read(GOOD.replace('"num_steps": 2', '"num_steps": 2.0, "format_version": 1'))
    assert problem.num_steps == 2
    assert read(GOOD[:-1] + ', "start": [1, 2.5]}').start.tolist() == [1, 2.5]
    assert read(GOOD.replace("[[1, 0], [0, 3]]", "[1, 3]")).mass.tolist() == [[1, 0], [0, 3]]
    assert read(GOOD.replace("[[1, 0], [0, 3]]", "null")).mass.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("target", "potential"),
    [
        ('{"name": "half-gaussian", "mean": [1, 0], "wall": "nan", "constant": 7}', 7.5),
        ('{"name": "quartic", "mean": [1, 0], "transform": [[2, 0], [1, 1]]}', 4.25),
        ('{"name": "banana", "dimension": 2, "curvature": 2}', 2),
        ('{"name": "funnel", "scale": 2}', 0),
        ('{"name": "boxed-gaussian", "mean": [1, 0], "lower": [0.5, 0], "upper": [2, 1]}', np.inf),
    ],
)
def test_every_kind_of_target(read, target, potential):
    assert read(GOOD.replace(TARGET, target)).potential([0, 0]) == potential


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("step_size", "stepsize", 'unknown key "stepsize": the keys are target, step_size'),
        ('"mass"', '"inverse_mass"', 'unknown key "inverse_mass"'),
        ("covariance", "cov", 'unknown key "target.cov"'),
        ("covariance", "transform", 'unknown key "target.transform"'),
        ('"step_size": 0.9,', "", "step_size is missing"),
        ('"mean": [0, 0.1],', "", "target.mean is missing"),
        ('"gaussian"', '"__import__(1)"', "target.name must be one of gaussian"),
        ('"gaussian"', "[]", "target.name must be one of"),
        (TARGET, '"gaussian"', "target must be an object"),
        (TARGET, '{"name": "funnel", "dimension": 1e6}', "target.dimension must be a whole number"),
        (GOOD, "[1]", "the problem must be an object"),
        (GOOD, "", "line 1, column 1: not valid JSON"),
        pytest.param(GOOD, "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("0.1", "0," * 3_000_000 + "0", "more entries than a problem of", id="huge"),
        pytest.param("0.1", "[[[]]]," * 600_000 + "0", "more entries than", id="huge and hollow"),
        pytest.param("0.1", "0." + "1" * 10**6, "more than 1200 decimal places", id="digits"),
        ('"gaussian"', '"boxed-gaussian"', "target.lower is missing"),
        ('"gaussian"', '"half-gaussian", "wall": 1', "target.wall must be one of inf, nan, nan-"),
        ("0.9", "0,9", "line 2, column 17: not valid JSON"),
        ("0.9", '"0.9"', 'step_size must be a number, not "0.9"'),
        ("0.9", "true", "step_size must be a number, not true"),
        ("0.9", "[0.9]", "step_size must be a number, not a list"),
        ("0.9", "NaN", "step_size must be finite"),
        ("0.9", "0", "step_size must be positive"),
        ("0.9", "-0.9", "step_size must be positive"),
        ("0.9", "1e-400", "step_size must be positive in float64"),
        ("0.9", "1e999999999", "step_size must be finite"),
        ("0.9", "1e" + "9" * 30, "step_size must be finite"),
        ("0.1", "1e-999999999", r"target.mean\[1\] must be written in at most"),
        ("0.1", "0e999999999", r"target.mean\[1\] must be written in at most"),
        ("0.1", "null", r"target.mean\[1\] must be a number, not null"),
        ("0.9", '0.9, "step_size": 1', '"step_size" is given more than once'),
        ("0.9", '0.9, "format_version": 2, "new": 1', "format_version must be 1, not 2"),
        ("0.9", '0.9, "start": [0]', "the start has shape"),
        ('steps": 2', 'steps": 2.5', "num_steps must be a whole number from 1"),
        ('steps": 2', 'steps": 1e9', "num_steps must be a whole number from 1"),
        ('steps": 2', 'steps": true', "num_steps must be a number"),
        ("[0, 0.1]", "[]", "target.mean must have 1 to 1000 entries"),
        pytest.param("[0, 0.1]", str([0] * 1001), "must have 1 to 1000 entries", id="long"),
        ("[0, 0.1]", "[0, 0, 0]", "the covariance has shape"),
        ("[0, 3]", "[0]", r"mass\[1\] has length 1"),
        ("[0, 3]", "3", r"mass\[1\] must be a list"),
        ("[0, 3]", "[0, -3]", "the mass is not positive definite"),
        ("[0, 3]", "[1, 3]", "the mass is not symmetric"),
        ("[0, 3]", "[0, 1e-320]", "the mass has no inverse"),
    ],
)
def test_a_mistake_is_one_line_that_names_its_place(read, old, new, message):
    with pytest.raises(InputError, match=f"p.json: .*{message}") as caught:
        read(GOOD.replace(old, new))
    assert "\n" not in str(caught.value)


def test_files_that_cannot_be_read(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        read_problem(tmp_path / "absent.json")
    with pytest.raises(InputError, match="not UTF-8"):
        read(GOOD.replace("mass", "maß"), "latin-1")
    monkeypatch.setattr(problem_file, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        read(GOOD)


@pytest.mark.parametrize("mass", ["dense", "diagonal", "identity"])
def test_the_problem_to_start_from_rejects_often_and_is_far_from_resonance(read, mass):
    problem = read(CliRunner().invoke(main, ["problem", "--mass", mass]).stdout)
    assert np.count_nonzero(problem.mass) == (9 if mass == "dense" else 3)
    rng, kernel = np.random.default_rng(0), problem.reference
    q, p = problem.target.draw(2000, rng), kernel.momentum(rng.standard_normal((2000, 3)))
    assert 0.7 < kernel.accept_probability(q, p).mean() < 0.85
    squares = 1 / np.linalg.eigvals(problem.target.covariance.matrix @ problem.mass)
    turns = problem.num_steps * np.arccos(1 - problem.step_size**2 * squares / 2)
    assert np.abs(np.sin(turns)).min() > 0.8


def test_only_force_replaces_a_file(tmp_path):
    path = tmp_path / "p.json"
    path.write_text("mine")
    assert CliRunner().invoke(main, ["problem", str(path)]).exit_code == 2
    assert path.read_text() == "mine"
    assert CliRunner().invoke(main, ["problem", str(path), "--force"]).exit_code == 0
    assert read_problem(path).dimension == 3


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.stan", "parameters { real q; }", "a Stan program cannot be run"),
        ("model.jl", "using Turing", "not valid JSON"),
        ("problem.yaml", "step_size: 1", "not valid JSON"),
    ],
)
def test_a_file_of_another_kind_is_told_what_is_wanted(name, content, cause, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{cause}.*give a JSON problem file"):
        read_problem(tmp_path / name)
