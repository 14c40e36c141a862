"""`parametrize_with_checks` and `assert_conforms`, in real pytest runs."""

import re

from hmc_spec.claims import CLAIMS

HMC = set(CLAIMS["hmc"].obligations)
HEADER = "from hmc_conformance import assert_conforms, parametrize_with_checks\nimport repaired\n"


def outcomes(result, test):
    found = re.findall(rf"::{test}\[(\S+)\] ([A-Z]+)", result.stdout)
    return dict(found)


def decorated(name, arguments):
    return f"@parametrize_with_checks({arguments})\ndef {name}(check):\n    check()\n"


def test_the_manuals_project_is_red_on_its_fault_and_green_on_the_repair(project):
    result = project.pytest("-v", "--hmc-budget", "2000")
    found = outcomes(result, "test_my_hmc")
    assert result.returncode == 1
    assert set(found) == HMC
    assert (found["momentum"], found["leapfrog"]) == ("FAILED", "PASSED")
    assert "rerun: hmc-conformance check my_hmc.py --seed 0" in result.stdout

    project.write("my_hmc.py", project.read("repaired.py"))
    assert project.pytest("--hmc-budget", "2000").returncode == 0


def test_the_sampler_runs_once_and_alike_with_and_without_xdist(project):
    project.write(
        "test_my_hmc.py",
        f"{HEADER}def sample(problem, start, num_draws, rng):\n"
        "    draws = repaired.sample(problem, start, num_draws, rng)\n"
        "    with open('calls', 'a') as calls:\n"
        "        print(num_draws, draws.sum(), file=calls)\n"
        f"    return draws\n{decorated('test_hmc', 'sample, budget=10**6')}",
    )
    logs = []
    for words in [(), ("-n", "2")]:
        project.write("calls", "")
        assert project.pytest("--hmc-budget", "1000", "--hmc-seed", "7", *words).returncode == 0
        logs.append(project.read("calls").splitlines())
    assert logs[0] == logs[1]
    assert 500 < sum(int(line.split()[0]) for line in logs[0]) <= 1000


def test_each_kind_of_result_has_its_outcome(project):
    project.write("pyproject.toml", "[tool.hmc-conformance]\nbudget = 1000\nseed = 5")
    known = "only='momentum', known_failures={'momentum': 'a ticket'}"
    tests = [
        decorated("test_known", f"'my_hmc.py', {known}"),
        decorated("test_mended", f"repaired, {known}"),
        decorated("test_raises", "lambda *_: 1 / 0, known_failures={'momentum': 'a ticket'}"),
        decorated("test_too_little", "repaired, budget=1"),
        decorated("test_untraced", "repaired, trace=False"),
        "def test_one():\n    assert assert_conforms(repaired).settings.seed == 6\n",
        "def test_one_error():\n    assert_conforms(lambda *_: None)\n",
    ]
    project.write("test_my_hmc.py", HEADER + "".join(tests))
    project.write("test_typo.py", HEADER + decorated("test", "repaired, known_failures={'x': 'y'}"))
    result = project.pytest("-v", "--hmc-seed", "6", "--continue-on-collection-errors")
    assert outcomes(result, "test_known") == {"momentum": "XFAIL"}
    assert outcomes(result, "test_mended") == {"momentum": "FAILED"}
    assert outcomes(result, "test_raises") == dict.fromkeys(HMC, "FAILED")
    assert outcomes(result, "test_too_little") == dict.fromkeys(HMC, "FAILED")
    untraced = outcomes(result, "test_untraced")
    assert (untraced["symplectic"], untraced["stationarity"]) == ("SKIPPED", "PASSED")
    assert re.search(r"^SKIPPED .*integrate", result.stdout, re.MULTILINE)
    for expected in ["test_one PASSED", "test_one_error FAILED", "ERROR test_typo.py"]:
        assert expected in result.stdout


def test_samplers_side_by_side_are_found_after_chdir_kept_apart_and_closed(project):
    adapter = (
        "import os\nfrom kernel import sample\n"
        "LOG = os.path.join(os.path.dirname(__file__), 'log')\n"
        "print('opened', file=open(LOG, 'a'), flush=True)\n"
        "def close(): print('closed', file=open(LOG, 'a'), flush=True)\n"
    )
    for side, kernel in [("a", "repaired.py"), ("b", "my_hmc.py")]:
        (project.folder / side).mkdir()
        project.write(f"{side}/adapter.py", adapter)
        project.write(f"{side}/kernel.py", project.read(kernel))
    project.write(
        "test_my_hmc.py",
        f"{HEADER}import pytest\n"
        "@pytest.fixture(autouse=True)\n"
        "def elsewhere(monkeypatch, tmp_path): monkeypatch.chdir(tmp_path)\n"
        "class Mine:\n"
        "    closed = False\n"
        "    def close(self): self.closed = True\n"
        "    def sample(self, *given): return None if self.closed else repaired.sample(*given)\n"
        "def test_one(): assert_conforms('a/adapter.py', only='momentum')\n"
        + decorated("test_a", "'a/adapter.py', only='momentum'")
        + decorated("test_b", "'b/adapter.py'")
        + decorated("test_mine", "Mine(), mass='identity'"),
    )
    result = project.pytest("-v", "--hmc-budget", "600")
    found = [outcomes(result, f"test_{name}")["momentum"] for name in ("a", "b", "mine")]
    assert found == ["PASSED", "FAILED", "PASSED"]
    assert "test_one PASSED" in result.stdout
    assert project.read("b/log").split() == ["opened", "closed"] * 2


def test_a_timeout_fails_its_tests_or_as_a_last_resort_ends_the_process(project):
    project.write("pyproject.toml", "[tool.hmc-conformance]\ntimeout = 0.3")
    project.write("slow_to_load.py", "import time; time.sleep(600)")
    project.write(
        "test_my_hmc.py",
        f"{HEADER}import itertools, time\n"
        "from hmc_conformance.samplers import alarm\n"
        "def stubborn(*_):\n"
        "    while True:\n"
        "        try: time.sleep(600)\n"
        "        except Exception: pass\n"
        + decorated("test_stubborn", "stubborn")
        + decorated("test_loading", "'slow_to_load.py'")
        + decorated("test_quick", "repaired, timeout=60, budget=1000, only='momentum'")
        + "def test_compiled():\n"
        "    alarm._GRACE_SECONDS = 0.1\n"
        "    assert_conforms(lambda *_: sum(itertools.repeat(0)))\n",
    )
    result = project.pytest("-v", "-k", "not compiled")
    for name in ("test_stubborn", "test_loading"):
        assert outcomes(result, name) == dict.fromkeys(HMC, "FAILED")
    assert outcomes(result, "test_quick") == {"momentum": "PASSED"}
    assert "no answer within 0.3 s" in result.stdout
    assert "in stubborn" in result.stdout
    result = project.pytest("-k", "compiled")
    assert result.returncode == 1
    assert "in <lambda>" in result.stderr
