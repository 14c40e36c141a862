"""Every adapter on its real library."""

import sys
from importlib.metadata import version

import numpy as np
import pytest

from hmc_conformance import Problem, check
from hmc_conformance.errors import InputError
from hmc_conformance.experiments.session import built
from hmc_conformance.problems.standard_problems import standard_problems
from hmc_conformance.samplers.loading import load_object, shipped
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.settings import Settings
from hmc_reference import Gaussian
from hmc_spec.claims import CLAIMS

FIXED = ["blackjax", "cmdstan", "mici", "numpyro", "pymc", "pyro"]  # those with a `sample`


def problems(keep):
    standard = standard_problems(CLAIMS["hmc"], "dense")
    return [built(row) for row in standard if keep(row.plan.name)]


def passed(report):
    findings = [finding for obligation in report.checks for finding in obligation.findings]
    return {(it.obligation, it.method) for it in findings if it.status == "pass"}


@pytest.mark.parametrize("name", ["blackjax", "mici"])
def test_conforms_on_the_standard_problems(adapter, name):
    report = check(adapter(name), budget=5000)
    assert report.verdict == "conforms", report
    assert report.versions[name] == version(name)
    others = [it.obligation for it in report.checks if it.status != "pass"]
    assert others == ["gradient", "density"], report  # which need a user's own problem


# These take one dimension only, since JAX compiles for each.
@pytest.mark.every_version
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("blackjax", "float32"),
        ("mici", None),
        ("numpyro", None),
        ("pymc", None),
        ("pymc", "float32"),
        ("pyro", None),
        ("pyro", "float32"),
        ("tfp", None),
        ("littlemcmc", None),
    ],
)
def test_static_hmc_conforms(adapter, name, dtype):
    chosen = problems(lambda title: title.startswith(("small Gaussian", "NaN-gradient wall")))
    report = check(adapter(name), problems=chosen, dtype=dtype, budget=1000)
    assert report.verdict == "conforms", report
    assert ("leapfrog", "trace") in passed(report)
    if name in shipped():
        assert {("leapfrog", "oracle"), ("acceptance", "oracle")} <= passed(report)


@pytest.mark.parametrize("name", [*FIXED, "tfp"])
def test_nuts_conforms(adapter, name):
    chosen = problems(lambda title: title.startswith(("small Gaussian", "NaN-gradient wall")))
    report = check(adapter(name), problems=chosen, claim="nuts", budget=1000)
    assert report.verdict == "conforms", report
    assert {("tree", "trace"), ("selection", "trace")} <= passed(report)


@pytest.mark.parametrize(
    ("name", "claim", "most", "where"),
    [
        ("littlemcmc", "nuts", 1999, ""),
        ("inference_tools", "hmc", 2000, ""),
        ("pyhmc", "hmc", 2000, ""),
        ("pints", "nuts", 2000, ""),
        ("ptmcmcsampler", "hmc", 2000, ""),
        ("torchebm", "hmc", 20_000, "NaN"),
        ("cmdstan", "hmc", 20_000, "NaN"),
    ],
)
def test_a_known_bug_is_found(adapter, name, claim, most, where):
    report = check(adapter(name), claim=claim, fail_fast=True)
    assert report.exit_code == 1, report
    assert report.transitions <= most
    failures = [it for each in report.checks for it in each.findings if it.status == "fail"]
    assert all(it.problem.startswith(where) for it in failures), report


def test_the_bias_of_ptmcmcsamplers_mala_is_found(adapter):
    report = check(f"{adapter('ptmcmcsampler')}:mala", fail_fast=True)
    assert report["stationarity"].status == "fail", report


@pytest.mark.parametrize("name", ["mici", "pymc", "pyro", "cmdstan", "littlemcmc", "pints"])
def test_all_randomness_comes_from_rng(adapter, name):
    sampler = Sampler(adapter(name), Settings(claim="nuts"))
    [problem] = problems(lambda title: title.startswith("small Gaussian"))
    before = np.random.get_state()[1]
    first, other, again = (
        sampler.sample(problem, np.zeros(3), 20, np.random.default_rng(seed)) for seed in (0, 1, 0)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.array_equal(before, np.random.get_state()[1])


@pytest.mark.parametrize("name", ["pymc", "pyro"])
def test_float32_is_the_librarys_own(adapter, name):
    chosen = load_object(adapter(name)).adapter_for(claim=None, dtype="float32")
    problem = Problem(Gaussian([0, 0]), 0.5, 2).handout
    assert chosen.sample(problem, np.ones(2), 2, np.random.default_rng(0)).dtype == np.float32


def test_float32_is_refused_where_there_is_none(adapter):
    with pytest.raises(InputError, match="mici computes only in float64"):
        check(adapter("mici"), dtype="float32")


@pytest.mark.parametrize("name", sorted({*shipped()} - {"cmdstan"}))  # that one is a program
def test_a_missing_library_gets_its_install_command(name, monkeypatch):
    for module in list(sys.modules):
        if module.startswith("hmc_conformance.adapters.") or module.split(".")[0] == name:
            monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=rf'pip install "\.\[{name}\]"'):
        check(name)


@pytest.mark.parametrize(
    ("name", "module"), [("blackjax", "jax.experimental.buffer_callback"), ("mici", "mici.states")]
)
def test_a_library_of_the_wrong_version_is_not_to_be_installed(adapter, name, module, monkeypatch):
    adapter(name)
    for ours in list(sys.modules):
        if ours.startswith(("hmc_conformance.adapters.", "hmc_conformance.bridges.")):
            monkeypatch.delitem(sys.modules, ours)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"too old or too new.*needs {name}>=") as refusal:
        check(name)
    assert "pip install" not in str(refusal.value)
