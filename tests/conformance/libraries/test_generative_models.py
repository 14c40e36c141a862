"""A model's density against its own simulator, and the model as its user runs it."""

import numpy as np
import pytest

from hmc_conformance import check
from hmc_conformance.catalogue import NoAcceptStep, Plain

DATA = np.random.default_rng(0).normal(size=20)


def density(model):
    return check(Plain, problems=[model], only="density", budget=10)["density"]


@pytest.fixture
def pm():
    return pytest.importorskip("pymc")


@pytest.fixture
def numpyro():
    return pytest.importorskip("numpyro")


def test_pymc_passes_what_is_right_and_skips_what_may_differ(pm):
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        pm.ZeroSumNormal("zero_sum", scale, shape=3)
        pm.Uniform("bounded", -scale, scale)
        pm.Normal("sorted", [0, 1], transform=pm.distributions.transforms.ordered, initval=[0, 1])
        pm.Potential("penalty", -(pm.Flat("flat") ** 2))
        pm.Poisson("counts", scale, observed=[1, 0, 3])
        pm.Censored("censored", pm.Normal.dist(0, scale), -1, 1, observed=DATA.clip(-1, 1))
    found = density(model)
    assert found.status == "pass"
    assert "for scale, zero_sum, bounded, counts, censored. Skipped sorted" in found.summary
    assert "Skipped flat: it has no simulator" in found.summary


def test_pymc_names_a_wrong_jacobian_and_a_wrong_normaliser(pm):
    class Short(pm.logprob.transforms.LogTransform):
        def log_jac_det(self, value, *inputs):
            return 0.8 * value

    def logp(value, scale):
        return -((value / scale) ** 2) / 2 - pm.math.log(scale) / 2

    def random(scale, rng, size):
        return rng.normal(0, scale, size)

    with pm.Model() as model:
        pm.Gamma("rate", 2, 1, default_transform=Short())
        pm.CustomDist("y", pm.HalfNormal("scale"), logp=logp, random=random, observed=DATA)
    assert density(model).findings[0].witness == {"variables": ["rate", "y"]}


def test_pymc_starts_from_the_models_own_point(pm):
    with pm.Model() as model:
        pm.Uniform("serials", 0, pm.LogNormal("size", 5, 1), observed=[30.0, 90, 110])
    report = check("pymc", adapted=True, problems=[model], budget=1200)
    assert report.error is None
    assert report["leapfrog"].status == "pass"


def test_numpyro_passes_constrained_variables_and_loads_unusual_models(numpyro):
    import jax.numpy as jnp
    from numpyro.contrib.control_flow import scan

    dist = numpyro.distributions

    class NoSupport(dist.Distribution):
        def log_prob(self, value):
            return -(value**2)

    def model():
        numpyro.sample("factor", dist.LKJCholesky(2, 2.0))
        shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(3)))
        numpyro.sample("custom", NoSupport(), obs=DATA)

        def step(last, y):
            numpyro.sample("series", dist.Normal(last), obs=y)
            return shares[0] * y, None

        series = jnp.array(DATA, jnp.float32)
        scan(step, series[0], series[1:])

    assert density(model).summary.endswith(
        "for factor, shares, series. Skipped custom: it has no simulator."
    )


def test_numpyro_names_a_density_that_is_not_its_samplers_law(numpyro):
    class Tempered(numpyro.distributions.Normal):
        def log_prob(self, value):
            return 0.85 * super().log_prob(value)

    def model():
        numpyro.sample("right", numpyro.distributions.Normal())
        numpyro.sample("wrong", Tempered())

    report = check(Plain, problems=[model], budget=600)
    assert report.verdict == "differs"
    assert report["density"].findings[0].witness == {"variables": ["wrong"]}


@pytest.mark.parametrize("library", ["pymc", "numpyro"])
def test_a_models_prior_gives_exact_draws(library):
    module = pytest.importorskip(library)
    if library == "pymc":
        with module.Model() as model:
            module.Normal("y", module.Normal("mean"), module.HalfNormal("scale"), observed=DATA)
    else:
        dist = module.distributions

        def model():
            mean = module.sample("mean", dist.Normal())
            module.sample(
                "y", dist.Normal(mean, module.sample("scale", dist.HalfNormal())), obs=DATA
            )

    settings = {"problems": [model], "claim": "invariant", "fail_fast": True}
    assert check(Plain, budget=3000, **settings).verdict == "conforms"
    assert check(NoAcceptStep, **settings)["stationarity"].status == "fail"


def test_the_users_settings_reach_the_library(numpyro):
    def model():
        numpyro.sample("x", numpyro.distributions.Normal().expand([3]))

    options = {"dense_mass": True, "max_tree_depth": 2}
    report = check("numpyro", adapted=True, problems=[model], budget=1200, driver_options=options)
    assert (report.kernel.max_tree_depth, report.warmed[0].mass) == (2, "dense")
    assert [row.variable for row in report.convergence] == ["x"]


def test_float32_reaches_the_model(numpyro):
    dist = numpyro.distributions

    def model():
        offset = numpyro.sample("offset", dist.Normal(0, 1).expand([2]))
        numpyro.sample("times", dist.Normal(1.7e9 + 100 * offset[0], 10), obs=1.7e9 + 10 * DATA)

    verdicts = [
        check(
            "numpyro",
            adapted=True,
            problems=[model],
            budget=1500,
            dtype=dtype,
            driver_options={"max_tree_depth": 4},
        ).verdict
        for dtype in ("float64", "float32")
    ]
    assert verdicts[0] == "conforms"
    assert verdicts[1] in ("inconclusive", "differs")
