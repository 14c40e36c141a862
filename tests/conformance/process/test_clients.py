"""The example clients, run for real, as they are and with a fault planted in each."""

import shlex
import subprocess
from pathlib import Path
from shutil import which

import pytest

from hmc_conformance import catalogue, check
from hmc_conformance.process import ProcessAdapter

CLIENTS = Path(__file__).parents[3] / "conformance/examples/clients"
PROGRAMS = {"hmc.c": "cc", "hmc.R": "Rscript", "hmc.jl": "julia"}


def client(file, folder, old="", new=""):
    if not which(program := PROGRAMS[file]):
        pytest.skip(f"needs {program}")
    source = (CLIENTS / file).read_text()
    assert old in source
    (folder / file).write_text(source.replace(old, new))
    if program != "cc":
        return ProcessAdapter(shlex.join([program, str(folder / file)]))
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic"]
    subprocess.run([program, *flags, file, "-o", "hmc", "-lm"], cwd=folder, check=True)
    return ProcessAdapter(shlex.quote(str(folder / "hmc")))


@pytest.mark.parametrize("file", PROGRAMS)
def test_it_conforms_with_a_readable_trace(file, tmp_path):
    report = check(client(file, tmp_path), budget=6000)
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
    foreign = check(client(file, tmp_path, old, new), budget=20_000)
    native = check(entry.adapter if file == "hmc.c" else entry.hooked, budget=20_000)
    assert foreign.exit_code == 1
    assert foreign.verdict == native.verdict
    assert {cause.id for cause in foreign.causes} == {cause.id for cause in native.causes} != set()
