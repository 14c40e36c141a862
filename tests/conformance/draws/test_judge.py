import json

import numpy as np
import pytest
from click.testing import CliRunner

from hmc_conformance import check_draws
from hmc_conformance.cli import main
from hmc_conformance.errors import InputError


def without_rejections(chain):
    return chain[np.r_[True, np.diff(chain, axis=0).any(axis=1)]]


@pytest.mark.parametrize("digits", ["%.17g", "%.6g", "%.6f", "%.4g"])
def test_rounding_neither_fails_a_correct_chain_nor_hides_a_fault(chain, problem, tmp_path, digits):
    np.savetxt(tmp_path / "good", chain, digits)
    np.savetxt(tmp_path / "bad", without_rejections(chain), digits)
    assert check_draws(tmp_path / "good", problem).verdict == "conforms"
    assert check_draws(tmp_path / "bad", problem).exit_code == 1


def test_arrays(chain, problem_path):
    report = check_draws(chain.astype(np.float32).reshape(3, -1, 3), problem_path)
    assert (report.verdict, report.transitions) == ("conforms", len(chain) - 3)


@pytest.mark.parametrize("spoil", [without_rejections, lambda chain: chain[::2]])
def test_a_bare_table_gets_no_cause_that_a_correct_sampler_would_explain(chain, problem, spoil):
    report = check_draws(spoil(chain), problem)
    assert (report.verdict, report.causes) == ("differs", [])
    assert report.summary.startswith("The draws do not show that this test applies")


@pytest.mark.parametrize(
    "remark",
    [
        lambda moved, far: "" if moved else "# rejected\n",
        lambda moved, far: "" if moved else "\n",
        lambda moved, far: "# accepted, ΔH = 0.3\n" if moved else "",
        lambda moved, far: "# accepted\n" if moved else "# rejected\n",
        lambda moved, far: "# a long jump\n" if far else "",
        lambda moved, far: "# chain 1: big jump\n" if far else "",
        lambda moved, far: "# the chain moved\n" if far else "",
        lambda moved, far: "# walker 3\n# big jump (seed 12)\n" if far else "",
    ],
)
def test_remarks_on_transitions_do_not_cut_a_chain(chain, problem, tmp_path, remark):
    jumps = np.linalg.norm(np.diff(chain, axis=0, prepend=0), axis=1)
    far = np.quantile(jumps, 0.8)
    rows = [
        remark(jump > 0, jump > far) + ",".join(map(str, row)) + "\n"
        for jump, row in zip(jumps, chain, strict=True)
    ]
    (tmp_path / "draws").write_text("".join([*rows[:1200], "# chain 2\n", *rows[1200:]]), "utf-8")
    report = check_draws(tmp_path / "draws", problem)
    assert (report.verdict, report.transitions) == ("conforms", len(chain) - 2)


def chains_from(problem, seeds, length, spread=1):
    starts = spread * np.random.default_rng(0).standard_normal((len(seeds), 3))
    rngs = map(np.random.default_rng, seeds)
    return [problem.reference.chain(q, length, rng) for q, rng in zip(starts, rngs, strict=True)]


@pytest.mark.parametrize(("seeds", "spread"), [([1] * 16, 0), ([1] * 16, 3), ([1, 2, 3] * 3, 1)])
def test_one_chain_of_those_that_share_a_seed_is_judged(problem, seeds, spread):
    chains = chains_from(problem, seeds, 600, spread)
    report = check_draws(chains, problem)
    assert (report.verdict, report.transitions) == ("conforms", 599 * len(set(seeds)))
    assert "share a seed" in report.summary
    assert check_draws(list(map(without_rejections, chains)), problem).exit_code == 1


def test_short_or_overlapping_chains_that_share_a_seed(problem, chain):
    report = check_draws(chains_from(problem, [1] * 200, 6), problem)
    assert report.verdict == "inconclusive"
    assert "199 seem to share a seed" in report.summary
    assert check_draws([chain[k:] for k in range(0, 80, 5)], problem).transitions == len(chain) - 1


@pytest.mark.parametrize(("count", "length"), [(2, 500), (40, 100), (1000, 3)])
def test_independent_chains_from_one_far_start_are_all_judged(problem, count, length):
    chains = problem.reference.chain(np.full((count, 3), 4.0), length, np.random.default_rng(0))
    report = check_draws(list(chains.swapaxes(0, 1).round(4)), problem)
    assert (report.verdict, report.transitions) == ("conforms", count * (length - 1))


@pytest.mark.parametrize("count", [0, 1, 2, 10])
def test_too_few_draws(chain, problem, count):
    assert check_draws(chain[:count], problem).verdict == "inconclusive"


def test_a_chain_that_never_leaves_a_round_start(problem):
    assert check_draws(np.zeros((2000, 3)), problem).verdict == "differs"


@pytest.mark.parametrize("digits", ["%.17g", "%.6g"])
def test_a_chain_that_blows_up_is_not_taken_for_a_rounded_one(chain, problem, digits):
    growing = chain * 1.05 ** np.arange(len(chain))[:, None]
    assert check_draws(np.char.mod(digits, growing).astype(float), problem).exit_code == 1


def test_too_few_digits(chain, problem):
    assert check_draws(chain.round(), problem).verdict == "inconclusive"


def test_only_fixed_length_hmc_can_be_claimed(chain, problem):
    with pytest.raises(InputError, match="only the claim hmc"):
        check_draws(chain, problem, claim="nuts")


def test_the_command(chain, problem_path, tmp_path, monkeypatch):
    def run(*words):
        result = CliRunner().invoke(main, ["draws", "--json", "report.json", *map(str, words)])
        return result.exit_code, json.loads((tmp_path / "report.json").read_text())["verdict"]

    monkeypatch.chdir(tmp_path)
    np.savetxt("first", chain[:1500])
    np.save("second.npy", chain[1500:])
    np.savetxt("bad", without_rejections(chain))
    assert run("first", "second.npy", "--problem", problem_path, "--seed", 3) == (0, "conforms")
    assert run("bad", "--problem", problem_path)[0] == 1
    assert run("first", "--problem", problem_path, "--columns", "3,2,1")[0] == 1
    assert run("absent", "--problem", problem_path) == (2, "error")
    assert run("first", "--problem", "first") == (2, "error")
    assert run("first") == (2, "error")
    assert run("first", "--problem", problem_path, "--json", "first")[0] == 2
    assert len(np.loadtxt("first")) == 1500
