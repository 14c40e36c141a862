"""The shortcuts in sorting a trace into paths change nothing."""

import numpy as np
import pytest

from hmc_conformance import check
from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.trace import links, trajectories


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("NutsPlain", "nuts"),
        ("GeometricLength", "hmc-family"),
        ("FixedDuration", "hmc-family"),
        ("TwoStageWindow", "hmc-family"),
        ("NutsTwoStageJittered", "hmc-family"),
    ],
)
def test_cuts_and_whole_runs_give_the_paths_that_single_steps_do(monkeypatch, name, claim):
    real, compared = trajectories.Paths.of, []

    def recorded(chains, table, found):
        paths = real(chains, table, found)
        compared.append(paths and (paths.transition, found.place[paths.kept]))
        return paths

    def paths_found(short):
        compared.clear()
        monkeypatch.setattr(links, "_SHORT", short)
        check(ENTRIES[name].adapter, claim=claim, budget=300)
        return np.hstack([it for it in compared if it])

    monkeypatch.setattr(trajectories.Paths, "of", recorded)
    by_runs, by_steps = paths_found(2), paths_found(10**9)
    assert by_steps.shape[1] > 300
    assert np.array_equal(by_runs, by_steps)
