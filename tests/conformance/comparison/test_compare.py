"""Two samplers: one kernel in two forms, and two kernels."""

import json
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from hmc_conformance import Problem, assert_conforms, check, compare
from hmc_conformance import catalogue as c
from hmc_conformance.comparison import facts, figures
from hmc_conformance.errors import InputError
from hmc_conformance.render import html, junit
from hmc_conformance.run.efficiency import ChainSummary, efficiency
from hmc_conformance.schema import Kernel
from hmc_reference import Functions, Gaussian

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def pairs():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "tools")
        found = runpy.run_path(str(ROOT / "tools" / "bench_compare.py"))
    return found["SAME"] | found["DIFFERENT"]


@pytest.mark.parametrize(
    "name",
    [
        "NUTS, two streams",
        "GHMC, two streams",
        "log-normal step, two streams",
        "a biased GIST, two streams",
        "HMC, either direction",
        "HMC, float32",
        "NUTS, no cache",
        "HMC, a wrapped uniform",
    ],
)
def test_one_kernel_in_two_forms_is_the_same(pairs, name):
    report = compare(*pairs[name], budget=2000)
    assert report.verdict == "conforms", report


@pytest.mark.parametrize(
    ("name", "fact"),
    [
        ("depth limit 10 and 9", "max_tree_depth"),
        ("selection", "selection"),
        ("U-turn rule", "u_turn_rule"),
        ("Barker's rule", "accept_rule"),
        ("a jitter of 10%", "step_size"),
    ],
)
def test_a_part_that_differs_is_named(pairs, name, fact):
    report = compare(*pairs[name], budget=2500)
    assert report.exit_code == 1
    assert [each.fact for each in report.comparison.differences] == [fact]


def test_a_flipped_sign_is_found_with_its_cause(pairs):
    report = compare(*pairs["no flip"], budget=8000)
    assert report.exit_code == 1
    assert "Of the new sampler alone: A kept momentum is not flipped" in " ".join(report.notes)


@pytest.mark.parametrize(
    ("name", "method"), [("α too large by 1e-4", "scripted"), ("MAMS, d for d - 1", "twins")]
)
def test_a_biased_twin_differs_in_law(pairs, name, method):
    report = compare(*pairs[name], fail_fast=True, trace=method == "scripted")
    assert [finding.method for finding in report["same-law"].findings] == [method]
    assert (report.exit_code, report["same-law"].status) == (1, "fail")


def test_drivers_differ_in_their_tuning_only_if_their_targets_do():
    class Low(c.WindowedHMC):
        target = 0.5

    problem = Problem(Functions(2, lambda q: q @ q / 2, lambda q: q))
    settings = {"problems": [problem], "budget": 6000}
    assert compare(c.WindowedHMC, c.WindowedHMC, **settings).verdict == "conforms"
    assert compare(c.WindowedHMC, Low, **settings)["same-tuning"].status == "fail"


def test_samplers_that_ignore_their_seeds_cannot_be_compared():
    def sample(problem, start, num_draws, rng):
        return c.Plain().sample(problem, start, num_draws, np.random.default_rng(0))

    assert compare(c.Plain, sample, budget=3000).verdict == "inconclusive"


def test_too_few_transitions_are_inconclusive():
    assert compare(c.Plain, c.Plain, budget=100).verdict == "inconclusive"


def test_the_poorer_mass_is_used_for_both():
    report = compare(c.Plain, c.DiagonalOnly, budget=1000)
    assert (report.verdict, report.settings.mass) == ("conforms", "diagonal")


def test_two_checkouts_of_a_package_keep_their_own_modules(tmp_path):
    for checkout, name in (("old", "Plain"), ("new", "Barker")):
        package = tmp_path / checkout / "my_package"
        package.mkdir(parents=True)
        (package / "__init__.py").write_text("")
        (package / "kernel.py").write_text(f"from hmc_conformance.catalogue import {name} as K")
        (package.parent / "adapter.py").write_text(
            "def sample(problem, start, num_draws, rng):\n"
            "    from my_package.kernel import K\n"
            "    return K().sample(problem, start, num_draws, rng)\n"
        )
    old, new = (tmp_path / checkout / "adapter.py" for checkout in ("old", "new"))
    path = list(sys.path)
    assert compare(old, new, budget=1500).exit_code == 1
    assert sys.path == path
    assert "my_package" not in sys.modules


def test_a_report_holds_the_kernel_and_null_for_what_was_not_seen():
    tree = check(c.NutsShallow, budget=1500).kernel
    assert (tree.max_tree_depth, tree.ending, tree.accept_rule) == (3, "tree", None)
    assert tree.u_turn_rule == ["the momentum sum, with cross checks"]
    assert check(c.Plain, budget=600).kernel.splitting == [0.5, 1, 0.5]
    assert check(c.Plain, claim="reversible", budget=600).kernel == Kernel()


def test_a_stored_report_is_a_baseline(tmp_path):
    stored = tmp_path / "baseline.json"
    stored.write_text(check(c.NutsCrossChecks, budget=3200).model_dump_json())
    same = assert_conforms(c.NutsUncached, baseline=stored)
    assert "the weaker test" in same.summary
    assert len(same.comparison.efficiency_ratios) == 1
    with pytest.raises(AssertionError, match="depth limit"):
        assert_conforms(c.NutsShallow, baseline=stored)
    with pytest.raises(InputError, match="the baseline has nuts"):
        compare(stored, c.Plain, claim="hmc")
    with pytest.raises(InputError, match="on other problems"):
        compare(stored, c.NutsPlain, problems=[Problem(Gaussian([0]), 0.9)], budget=100)
    with pytest.raises(InputError, match="must be the report of a `check`"):
        compare(same, c.NutsPlain)


def test_a_baseline_with_no_facts_is_inconclusive():
    released = check(c.Plain, budget=600).model_copy(update={"kernel": Kernel()})
    assert compare(released, c.Barker).verdict == "inconclusive"


def test_the_command_takes_a_client_on_either_side(tmp_path, command):
    examples = ROOT / "conformance" / "examples"
    client = shlex.join(
        [sys.executable, str(examples / "clients/serve.py"), str(examples / "hmc.py")]
    )
    files = {kind: str(tmp_path / kind) for kind in ("json", "html")}
    words = ["compare", "--exec", client, "hmc_conformance.catalogue:Plain", "--budget", "1000"]
    result = command(*words, "--json", files["json"], "--html", files["html"])
    assert result.returncode == 0, result.stdout
    assert json.loads(Path(files["json"]).read_text())["comparison"]["old"] == client


def test_more_workers_give_the_same_comparison(command):
    words = ["compare", *(f"hmc_conformance.catalogue:{name}" for name in ("Plain", "Barker"))]
    one, two = (command(*words, "--budget", "800", "--jobs", jobs) for jobs in "12")
    assert (two.returncode, two.stdout) == (1, one.stdout)


@pytest.mark.parametrize(
    "words",
    [["compare", "one"], ["check", "hmc_conformance.catalogue:Plain", "--only", "same-law"]],
)
def test_a_mistake_exits_2(words, command):
    assert command(*words).returncode == 2


def test_each_format_shows_the_difference():
    report = compare(c.Plain, c.Barker, budget=1000, only="same-parts")
    assert [each.obligation for each in report.checks] == ["same-parts", "independence"]
    for page in (html.render(report), junit.render(report)):
        assert "Barker" in page
        assert "accept rule" in page


def test_a_setting_that_rarely_varies_is_no_difference():
    constant = Kernel(transitions=5000, step_size=(1, 1))
    rare = Kernel(transitions=5000, step_size=(0.5, 1), unusual_paths=2)
    assert facts.differences(constant, rare) == []
    assert facts.differences(constant, rare.model_copy(update={"unusual_paths": 200}))


def test_the_interval_for_the_efficiency_ratio_covers_the_truth():
    rng = np.random.default_rng(0)

    def of_autoregression(correlation, cost):
        draws = rng.standard_normal((100, 30, 6))
        for t in range(1, 100):
            draws[t] = correlation * draws[t - 1] + np.sqrt(1 - correlation**2) * draws[t]
        return efficiency("", [ChainSummary.of(x, cost, np.eye(6)) for x in draws.swapaxes(0, 1)])

    # At a correlation of 1/2, three draws are worth one.
    ratios = [
        figures.efficiency_ratio(of_autoregression(0.5, 1), of_autoregression(0, 6))
        for _ in range(100)
    ]
    assert sum(ratio.low < 1 / 2 < ratio.high for ratio in ratios) >= 85
    assert all(ratio.high < 1.1 for ratio in ratios)
