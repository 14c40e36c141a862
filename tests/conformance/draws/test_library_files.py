"""Files that the real libraries write through ArviZ."""

import re

import numpy as np
import pytest

from hmc_conformance import check_draws
from hmc_conformance.problem_file import build_problem

arviz = pytest.importorskip("arviz")


@pytest.fixture
def judged(problem, tmp_path):
    def judge(data):
        data.to_netcdf(tmp_path / "draws.nc")
        return check_draws(tmp_path / "draws.nc", problem)

    return judge


def potential(problem, q):
    """For any library's arrays."""
    offset = q - np.array(problem.target.mean, dtype=float)
    return offset @ np.linalg.inv(problem.target.covariance.matrix) @ offset / 2


@pytest.fixture
def numpyro_run(problem):
    infer, jax = pytest.importorskip("numpyro.infer"), pytest.importorskip("jax")

    def run(kernel, extra_fields, num_warmup, **options):
        kernel = getattr(infer, kernel)(
            potential_fn=lambda z: potential(problem, z["q"]), **options
        )
        mcmc = infer.MCMC(kernel, num_warmup=num_warmup, num_samples=1500, progress_bar=False)
        mcmc.run(jax.random.key(0), init_params={"q": np.zeros(3)}, extra_fields=extra_fields)
        return arviz.from_numpyro(mcmc)

    return run


def test_numpyro_nuts(numpyro_run, judged):
    data = numpyro_run("NUTS", ("num_steps",), 200)
    report = judged(data)
    assert report.verdict == "inconclusive"
    assert "NUTS" in report.summary
    # By default, only this statistic is saved.
    data["sample_stats"] = data.sample_stats.dataset[["diverging"]]
    report = judged(data)
    assert not report.causes
    assert report.summary.index("NUTS") < report.summary.index("It is not the `hmc` kernel")


def test_numpyro_static_hmc_is_not_taken_for_nuts(numpyro_run, judged, problem):
    data = numpyro_run(
        "HMC",
        ("num_steps", "adapt_state.step_size"),
        0,
        step_size=problem.step_size,
        num_steps=problem.num_steps,
        trajectory_length=None,
        inverse_mass_matrix={("q",): problem.inverse_mass},
        dense_mass=[("q",)],
        adapt_step_size=False,
        adapt_mass_matrix=False,
    )
    assert "tree_depth" in data.sample_stats
    assert judged(data).verdict == "conforms"


def test_nutpie(judged, problem):
    pyfunc = pytest.importorskip("nutpie.compiled_pyfunc")
    model = pyfunc.from_pyfunc(
        3,
        lambda: lambda q: (-problem.potential(q), -problem.gradient(q)),
        lambda *_: lambda q: {"q": q.copy()},
        [np.dtype(float)],
        [(3,)],
        ["q"],
    )
    data = pytest.importorskip("nutpie").sample(model, chains=1, seed=0, progress_bar=False)
    report = judged(data)
    assert report.verdict == "inconclusive"
    assert "NUTS" in report.summary


@pytest.mark.parametrize(
    ("jitter", "verdict"), [({}, "inconclusive"), ({"step_rand": None}, "conforms")]
)
def test_pymc_is_judged_only_without_its_default_jitter(judged, problem, jitter, verdict):
    pymc = pytest.importorskip("pymc")
    with pymc.Model():
        pymc.Potential("target", -potential(problem, pymc.Flat("q", shape=3)))
        step = pymc.HamiltonianMC(
            path_length=(problem.num_steps + 0.2) * problem.step_size,
            scaling=problem.inverse_mass,
            is_cov=True,
            step_scale=problem.step_size * 3**0.25,
            adapt_step_size=False,
            **jitter,
        )
        quiet = {"progressbar": False, "compute_convergence_checks": False}
        data = pymc.sample(800, tune=0, chains=1, step=step, random_seed=0, **quiet)
    assert judged(data).verdict == verdict


def test_the_step_that_is_named_for_a_tuned_pymc_is_the_one_in_use(problem):
    pymc = pytest.importorskip("pymc")
    with pymc.Model():
        pymc.Potential("target", -potential(problem, pymc.Flat("q", shape=3)))
        step = pymc.HamiltonianMC(
            path_length=4, scaling=problem.inverse_mass, is_cov=True, step_rand=None
        )
        quiet = {"progressbar": False, "compute_convergence_checks": False}
        data = pymc.sample(800, tune=100, chains=1, step=step, random_seed=0, **quiet)
    advice = check_draws(data, problem).summary
    named = float(re.search(r"its step size is (\S+),", advice)[1])
    settings = {"step_size": named, "num_steps": int(data.sample_stats["n_steps"][0, 0])}
    advised = build_problem(problem.description | settings, "advised")
    assert check_draws(data, advised).verdict == "conforms"
