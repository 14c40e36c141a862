import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

# The matrices are small, and the tests already use every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _unskipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _unskipped((yield))


def _unskipped(report):
    """CI installs every optional library and program, so there a skip is a failure."""
    if report.skipped and os.environ.get("HMC_CONFORMANCE_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report


@pytest.fixture
def command():
    """It runs in a process of its own, since a fork of one that has loaded JAX may hang."""
    program = Path(sysconfig.get_path("scripts"), "hmc-conformance")
    return lambda *words: subprocess.run([program, *words], capture_output=True, text=True)
