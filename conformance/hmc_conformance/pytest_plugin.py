"""The pytest options. Every pytest run imports this file, so it imports nothing of its own."""

import os

import pytest

# These are the runs in progress, innermost last, so that `assert_conforms` needs no fixture to find
# its options.
CONFIGS: list[pytest.Config] = []
# These are their standard errors, for the traceback of a timeout that ends the process.
UNCAPTURED = [2]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hmc-conformance")
    group.addoption("--hmc-seed", type=int, metavar="N", help="the seed of every random stream")
    group.addoption("--hmc-budget", type=int, metavar="N", help="the most transitions per sampler")


def pytest_configure(config: pytest.Config) -> None:
    CONFIGS.append(config)
    config.add_cleanup(lambda: CONFIGS.remove(config))
    UNCAPTURED.append(os.dup(2))
    config.add_cleanup(lambda: os.close(UNCAPTURED.pop()))
