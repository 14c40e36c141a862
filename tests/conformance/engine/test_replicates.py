"""The replicates of the conditional randomisation test, against the paths of real samplers."""

import numpy as np
import pytest

from hmc_conformance import check
from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.checks.chains import randomisation


@pytest.mark.parametrize("name", ["GeometricLength", "TwoStageJittered", "PersistentThreeStage"])
def test_the_first_of_each_group_is_the_path_that_the_sampler_took(monkeypatch, name):
    gaps = []
    integrate = randomisation.replicates

    def compared(observation, history):
        table = observation.transitions
        if table.ending == "proposal":
            rows = np.flatnonzero(table.known & np.isfinite(table.refreshes.kept.sum(axis=1)))
            group = integrate(observation, rows, table.length[rows])
            assert (group.divergent[0] == table.divergent[rows]).all()
            stable = ~table.divergent[rows]
            errors = group.energy_errors[table.length[rows] - 1, 0, np.arange(len(rows))]
            gaps.extend(np.abs(errors - table.energy_error[rows])[stable])
        return iter(())

    monkeypatch.setattr(randomisation, "_test", lambda index, *seen: compared(*seen))
    check(ENTRIES[name].adapter, claim="hmc-family", budget=400, only="tuning")
    assert len(gaps) > 100
    assert max(gaps) < 1e-4
