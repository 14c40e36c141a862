"""The example clients, run for real, as they are and with a fault planted in each."""

import shlex
import subprocess
import sys
from pathlib import Path
from shutil import which

import numpy as np
import pytest

from hmc_conformance import catalogue, check
from hmc_conformance.errors import SamplerError, SamplerRaisedError
from hmc_conformance.problem_file import build_problem
from hmc_conformance.process import ProcessAdapter
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.settings import Settings

CLIENTS = Path(__file__).parents[3] / "conformance/examples/clients"
PROGRAMS = {"hmc.c": "cc", "hmc.R": "Rscript", "hmc.jl": "julia"}


def client(file, folder, old="", new="", path=None):
    if not which(program := PROGRAMS[file]):
        pytest.skip(f"needs {program}")
    source = (path or CLIENTS / file).read_text()
    assert old in source
    (folder / file).write_text(source.replace(old, new))
    if program != "cc":
        quick = ["-O0"] if program == "julia" else []  # most of its time goes to compiling
        return ProcessAdapter(shlex.join([program, *quick, str(folder / file)]))
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic"]
    subprocess.run([program, *flags, file, "-o", "hmc", "-lm"], cwd=folder, check=True)
    return ProcessAdapter(shlex.quote(str(folder / "hmc")))


@pytest.mark.parametrize("file", PROGRAMS)
def test_it_conforms_with_a_readable_trace(file, tmp_path):
    report = check(client(file, tmp_path), budget=2000)
    assert report.verdict == "conforms", report.summary
    methods = {found.method for found in report["leapfrog"].findings if found.status == "pass"}
    assert methods == ({"trace"} if file == "hmc.c" else {"trace", "oracle"})


@pytest.mark.parametrize(
    ("file", "old", "new", "twin"),
    [
        ("hmc.c", "log(uniform()) < -error", "isfinite(error)", "NoAcceptStep"),
        ("hmc.R", "t(chol(receive(d)))", "chol(receive(d))", "TransposedFactor"),
        ("hmc.jl", "min(1.0, exp(-e))", "1 / (1 + exp(e))", "Barker"),
    ],
)
def test_a_planted_fault_gets_the_same_diagnosis_as_in_python(file, old, new, twin, tmp_path):
    entry = catalogue.ENTRIES[twin]
    foreign = check(client(file, tmp_path, old, new), budget=4000)
    native = check(entry.adapter if file == "hmc.c" else entry.hooked, budget=4000)
    # A client draws a new seed in each call, so it cannot be shown to keep no hidden state.
    assert (foreign.verdict, native.exit_code) == ("differs", 1)
    assert {cause.id for cause in foreign.causes} == {cause.id for cause in native.causes} != set()


def test_a_client_of_the_first_release_still_conforms(tmp_path):
    stored = Path(__file__).parents[2] / "stored/client-1.c"
    assert check(client("hmc.c", tmp_path, path=stored), budget=2000).verdict == "conforms"


# ---- serve.py, in a Python that cannot import the suite

WITHOUT_THE_SUITE = (
    "import runpy, sys; sys.modules.update(hmc_conformance=None, hmc_reference=None, scipy=None); "
    "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
)
BOX = {"name": "boxed-gaussian", "mean": [0, 0], "lower": [-1, -2], "upper": [3, 4]}


def served(adapter):
    words = [sys.executable, "-c", WITHOUT_THE_SUITE, CLIENTS / "serve.py", adapter]
    return ProcessAdapter(shlex.join(map(str, words)))


def handout(mass):
    problem = build_problem(
        {"target": BOX, "step_size": 0.5, "num_steps": 2, "mass": mass}, "a box"
    )
    return problem.handout.restored()


def test_a_served_adapter_conforms_and_with_a_fault_does_not(tmp_path):
    source = (CLIENTS.parent / "hmc.py").read_text("utf-8")
    (tmp_path / "good.py").write_text(f"{source}\nprint('chatter')", "utf-8")
    (tmp_path / "bad.py").write_text(source.replace("@ root.T", "@ root"), "utf-8")
    report = check(served(tmp_path / "good.py"), budget=2000)
    assert report.verdict == "conforms", report.summary
    assert {found.method for found in report["leapfrog"].findings} >= {"trace", "oracle"}
    report = check(served(tmp_path / "bad.py"), budget=2000, only="momentum")
    assert report["momentum"].status == "fail"


def test_a_served_adapter_gets_its_problem_and_may_offer_only_sample_adapted(tmp_path):
    (tmp_path / "adapted.py").write_text("""
import numpy as np

class Adapter:
    min_dimension, versions, seen = 2, {"my library": "1.2"}, []

    def adapter_for(self, claim, dtype):
        self.claim, self.dtype = claim, dtype
        return self

    def sample_adapted(self, problem, num_warmup, num_draws, rng):
        assert (problem.name, problem.description["target"].pop("upper")) == ("a box", [3, 4])
        if num_warmup == 0:
            raise ValueError("no\\nwarm-up")
        self.seen += [problem]
        rows = [*problem.bounds, *problem.mass, problem.gradient([0.5, 1])]
        draws = np.array([rows, np.negative(rows)])
        problem.mass[:] = 0
        statistics = {"lp": np.full((2, 5), self.seen.count(problem)), "unknown": None}
        return (draws, statistics) if num_warmup > 1 else draws
""")
    client = served(f"{tmp_path}/adapted.py:Adapter").adapter_for(claim="nuts")
    assert (client.claim, client.min_dimension) == ("nuts", 2)
    assert client.versions == {"my-library": "1.2"}
    assert not hasattr(client, "sample")
    diagonal, dense, rng = handout([1, 2]), handout([[2, 1], [1, 3]]), np.random.default_rng(0)
    for problem, times_seen in [(diagonal, 1), (dense, 1), (diagonal, 2), (diagonal, 3)]:
        draws, statistics = client.sample_adapted(problem, 20, 5, rng)
        assert draws[0].tolist() == [[-1, -2], [3, 4], *problem.mass.tolist(), [0.5, 1]]
        assert np.array_equal(draws[1], -draws[0])
        assert {name: it.tolist() for name, it in statistics.items()} == {
            "lp": [[times_seen] * 5] * 2
        }
    with pytest.raises(SamplerRaisedError, match="ValueError: no warm-up"):
        client.sample_adapted(dense, 0, 5, rng)
    assert client.sample_adapted(dense, 1, 5, rng).shape == (2, 5, 2)
    with pytest.raises(SamplerError) as caught:
        client.sample_adapted(dense, 1, 4, rng)
    assert "returned shape (2, 5, 2), not (2, 4, 2)" in caught.value.detail


def test_a_served_driver_has_its_own_declarations_and_needs_no_axis_for_one_chain(tmp_path):
    (tmp_path / "both.py").write_text("""
claim, mass, budget = "hmc", "diagonal", 90_000
adapted = {"claim": "nuts", "budget": None}

def sample(problem, start, num_draws, rng): ...

def sample_adapted(problem, num_warmup, num_draws, rng):
    return rng.random((num_draws, 2)), {"lp": [1] * num_draws, "energy": None}
""")
    for adapted, wanted in [(False, ("hmc", 90_000)), (True, ("nuts", 14_000))]:
        sampler = Sampler(served(tmp_path / "both.py"), Settings(adapted=adapted))
        sampler.close()
        assert (sampler.settings.claim, sampler.settings.budget) == wanted
        assert sampler.settings.mass == "diagonal"
    client = served(f"{tmp_path}/both.py:sample_adapted").adapter_for()
    draws, statistics = client.sample_adapted(handout([1, 2]), 0, 5, np.random.default_rng(0))
    client.close()
    assert (draws.shape, list(statistics)) == ((1, 5, 2), ["lp"])
