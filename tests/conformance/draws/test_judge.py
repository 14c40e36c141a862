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


def test_a_failure_mentions_thinning_and_warm_up(chain, problem):
    report = check_draws(chain[::2], problem)
    assert report.exit_code == 1
    assert any("Thinning" in note and "warm-up" in note for note in report.notes)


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
