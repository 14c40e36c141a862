"""CmdStan has its own model of every target, and is a program to be found."""

import sys

import numpy as np
import pytest

from hmc_conformance import Problem, check
from hmc_conformance.errors import InputError
from hmc_conformance.problem_file import build_problem
from hmc_conformance.problems.standard_problems import standard_problems
from hmc_conformance.samplers.loading import load_object
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.settings import Settings
from hmc_reference import Gaussian
from hmc_spec.claims import CLAIMS


def test_stans_model_has_every_target(adapter):
    name = adapter("cmdstan")
    for row in standard_problems(CLAIMS["hmc"], "dense"):
        if "NaN" in row.plan.name:
            continue
        # A path of one step would not show the gradient.
        bent = build_problem(row.description() | {"num_steps": 3}, row.plan.name)
        report = check(name, problems=[bent], only="leapfrog", budget=600)
        assert report.verdict == "conforms", report
        assert ("trace", "pass") in [(it.method, it.status) for it in report["leapfrog"].findings]


def test_a_batch_of_stan_chains_keeps_its_order(adapter):
    sampler = Sampler(adapter("cmdstan"), Settings(claim="nuts"))
    # A step this long always diverges, so each chain stays at its start.
    about = {"target": {"name": "gaussian", "mean": [0]}, "step_size": 1e6, "num_steps": 1}
    starts = np.random.default_rng(0).normal(size=(101, 1))
    draws = sampler.sample(build_problem(about, "stuck"), starts, 2, np.random.default_rng(0))
    np.testing.assert_array_equal(draws, np.stack([starts, starts], axis=1))


@pytest.mark.parametrize("adapted", [False, True])
def test_stan_refuses_a_python_target_before_it_compiles(adapter, adapted, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(InputError, match="use a problem file"):
        check(adapter("cmdstan"), problems=[Problem(Gaussian([0]), 0.5, 2)], adapted=adapted)
    assert list(tmp_path.rglob("cmdstan-*")) == []


def test_cmdstan_is_found_or_the_error_says_how(adapter, monkeypatch, tmp_path):
    find = load_object(adapter("cmdstan")).find_cmdstan
    (tmp_path / "cmdstan").symlink_to(real := find())
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    with pytest.raises(InputError, match="is not a CmdStan folder"):
        find()
    monkeypatch.delenv("CMDSTAN")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find() == real
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="conda install -c conda-forge cmdstan"):
        find()


def test_stan_keeps_inside_a_box_of_extreme_scales(adapter):
    scales = np.array([1e-6, 1, 1e6])
    box = {"lower": list(-scales), "upper": list(scales / 2), "covariance": list(scales**2)}
    target = {"name": "boxed-gaussian", "mean": [0, 0, 0], **box}
    about = {"target": target, "step_size": 0.2, "num_steps": 3, "mass": list(scales**-2)}
    problem, sampler = build_problem(about, "box"), Sampler(adapter("cmdstan"), Settings())
    draws = sampler.sample(problem, np.zeros(3), 3000, np.random.default_rng(0)) / scales
    np.testing.assert_allclose([draws.min(0), draws.max(0)], [[-1] * 3, [0.5] * 3], atol=0.02)
    assert ((draws >= -1) & (draws <= 0.5)).all()


def test_an_old_cmdstan_is_refused_by_its_version(monkeypatch, tmp_path):
    (tmp_path / "src" / "cmdstan").mkdir(parents=True)
    (tmp_path / "makefile").write_text("CMDSTAN_VERSION := 2.32.2\n")
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"2\.32\.2 is too old.*needs 2\.33 or later"):
        check("cmdstan")
