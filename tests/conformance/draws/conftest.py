import numpy as np
import pytest
from click.testing import CliRunner

from hmc_conformance.cli import main
from hmc_conformance.problem_file import read_problem


@pytest.fixture(scope="session")
def problem_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("problem") / "problem.json"
    CliRunner().invoke(main, ["problem", str(path)], catch_exceptions=False)
    return path


@pytest.fixture(scope="session")
def problem(problem_path):
    return read_problem(problem_path)


@pytest.fixture(scope="session")
def chain(problem):
    draws = problem.reference.chain(np.zeros(3), 3000, np.random.default_rng(0))
    draws.flags.writeable = False
    return draws
