import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.catalogue.hooks import with_hooks
from hmc_conformance.checks.pointwise.probe import probe_of
from hmc_conformance.diagnosis import causes
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.settings import Settings


@pytest.fixture(scope="session")
def tool():
    """The false-alarm tool, which runs the checks, plants faults and lowers the precision."""
    path = Path(__file__).parents[3] / "tools" / "false_alarms_pointwise.py"
    return SimpleNamespace(**runpy.run_path(str(path)))


@pytest.fixture
def findings(tool):
    """The findings for a catalogue name or a class: all of them, or those of the named checks."""

    def run(adapter, *only, problems=(), explain=False, **settings):
        adapter = ENTRIES[adapter].adapter if isinstance(adapter, str) else adapter
        sampler = Sampler(with_hooks(adapter), Settings(**settings), own_problems=problems)
        found = tool.run_checks(sampler, only or None)
        for name, finding in found.items():
            if explain and finding.status == "fail":
                with np.errstate(all="ignore"):
                    explained = causes([], [finding], False, probe_of(sampler))
                found[name] = SimpleNamespace(**vars(finding), causes=explained)
        return found

    return run
