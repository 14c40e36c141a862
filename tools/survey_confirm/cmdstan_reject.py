"""After `reject()` the static engine goes on with the last gradient, negated, and can accept."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from z_test import departs

MODEL = """
data { int rejects; }
parameters { real q; }
model {
  if (q > 0) {
    if (rejects) reject("past the wall");
    target += negative_infinity();
  }
  q ~ std_normal();
}
"""
ARGUMENTS = """
    sample num_warmup=0 num_samples=20 adapt engaged=0 algorithm=hmc engine=static int_time=4.2
    metric=unit_e stepsize=1.2 data file=data.json init=init.json"""


def chain_means(folder, rejects):
    (folder / "data.json").write_text(f'{{"rejects": {rejects}}}')
    for seed, start in enumerate(-np.abs(np.random.default_rng(0).normal(size=500))):  # exact
        (folder / "init.json").write_text(f'{{"q": {start}}}')
        command = [folder / "wall", *ARGUMENTS.split(), "random", f"seed={seed}"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        yield np.loadtxt(folder / "output.csv", delimiter=",", comments=["#", "lp__"])[:, -1].mean()


with TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "wall.stan").write_text(MODEL)
    cmdstan = Path(os.environ["CMDSTAN"])
    compiler = [f"CXX={path}" for path in cmdstan.parent.glob("*-conda-*-c++")]  # conda's own
    subprocess.run(["make", *compiler, folder / "wall"], cwd=cmdstan, check=True, stdout=2)
    print("Half-normal, ε = 1.2, L = 3")
    control, fault = (
        departs(f"mean with {wall}", list(chain_means(folder, rejects)), -np.sqrt(2 / np.pi))
        for rejects, wall in enumerate(["a log density of -inf", "reject()"])
    )
sys.exit(0 if fault and not control else 1)
