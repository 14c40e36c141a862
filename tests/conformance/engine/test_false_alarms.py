"""The false-alarm bound, tested at its root and at its end."""

from collections import defaultdict

import numpy as np
import pytest
from scipy import stats

from hmc_conformance import check
from hmc_conformance.catalogue import ENTRIES
from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.acceptance import BARKER, DRIFTING, METROPOLIS
from hmc_conformance.checks.chains.transition import WAYS
from hmc_conformance.checks.registry import CHAINWISE, EValues
from hmc_conformance.evalues import normality
from hmc_conformance.evidence.eprocess import LogMartingales, confidence_interval

FAMILY = {"claim": "hmc-family", "budget": 8000}


def e_values_of_a_run(monkeypatch, name, **settings):
    """Every e-value that the checks offered, by label."""
    offered = defaultdict(list)
    variants = np.atleast_1d(settings.get("variant", next(iter(WAYS))))

    def recording(name, run):
        def recorded(observation, history):
            for event in run(observation, history):
                if isinstance(event, EValues) and {"", *variants} & {*event.variants}:
                    for label, rows in event.by_label.items():
                        offered[name, label].append(
                            rows * np.exp(-event.penalties.get(label, 0) / max(rows.shape[1], 1))
                        )
                yield event

        return recorded

    for key, each in CHAINWISE.items():
        monkeypatch.setitem(CHAINWISE, key, each._replace(run=recording(key, each.run)))
    options = {key: value for key, value in settings.items() if key != "variant"}
    check(ENTRIES[name].adapter, **{"budget": 30_000} | options)
    joined = {label: np.hstack(parts) for label, parts in offered.items()}
    return {label: rows for label, rows in joined.items() if rows.shape[1] > 1}


def largest_excess(e_values):
    """In standard errors. Cutting off large e-values can only lower their mean."""
    cut = [np.minimum(rows, 30) for rows in e_values.values()]
    # A loss that comes once in all the observations may not have come yet.
    errors = [np.hypot(stats.sem(rows, axis=1), 1 / rows.shape[1]) for rows in cut]
    return max(((rows.mean(1) - 1) / error).max() for rows, error in zip(cut, errors, strict=True))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Batched", {}),
        ("BatchedFloat32", {}),
        ("Batched", {"trace": False}),
        ("BatchedFloat32", {"trace": False}),
        ("NutsPlain", {"variant": "multinomial weights, favouring the new half"}),
        ("RejectsAtWall", {"trace": False, "variant": "giving it up"}),
        ("NutsNaive", {"variant": "slice weights, drawn uniformly"}),
        ("FixedDuration", FAMILY | {"variant": (METROPOLIS, "metropolis")}),
        ("GeometricLength", FAMILY | {"variant": DRIFTING, "budget": 4000}),
        ("MALT", FAMILY | {"variant": DRIFTING, "budget": 4000}),
        ("DriftingUniform", FAMILY | {"variant": DRIFTING}),
        ("PersistentBarker", FAMILY | {"variant": BARKER}),
        ("TwoStageWindow", FAMILY | {"variant": "multinomial weights, drawn uniformly"}),
        ("NutsOriginal", {"variant": "slice weights, favouring the new half"}),
    ],
)
def test_no_e_value_has_a_mean_above_one(monkeypatch, name, settings):
    e_values = e_values_of_a_run(monkeypatch, name, **settings)
    assert len(e_values) > 10
    assert largest_excess(e_values) < 4.5


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_an_e_value_along_the_gradient_of_a_path_that_blew_up_is_valid(size):
    z, direction = np.random.default_rng(0).standard_normal((2, 20_000, 3))
    with np.errstate(all="ignore"):
        e_values = normality.stretched(normal.along(z, size * direction))
    assert e_values.mean(axis=1).max() < 1.01


def test_a_fault_does_raise_the_mean_of_an_e_value(monkeypatch):
    assert largest_excess(e_values_of_a_run(monkeypatch, "HotMomentum")) > 4.5


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Batched", {}),
        ("Batched", {"trace": False}),
        ("MALA", {"claim": "reversible"}),
        ("PersistentThreeStage", {"claim": "hmc-family", "budget": 600}),
        ("NutsShallow", {"only": ("tree", "selection")}),
    ],
)
def test_seeded_runs_do_not_fail_even_at_a_loose_bound(name, settings):
    """With --fail-fast, so that the rounds are many and the budget follows the evidence.

    Ville's inequality is far from tight for a mixture of many martingales, so the true rate is
    far below this bound. A second failure in these runs points to an invalid e-value.
    """
    runs = 20
    settings = {"false_alarm": 0.05, "budget": 1000, "fail_fast": True} | settings
    reports = [check(ENTRIES[name].adapter, seed=seed, **settings) for seed in range(runs)]
    assert sum(report.exit_code == 2 for report in reports) <= 2  # so few draws may not mix
    assert sum(report.exit_code == 1 for report in reports) <= 1


@pytest.mark.parametrize(("mean", "low", "high"), [(1, 0, 0.05), (1.1, 0.9, 1)])
def test_the_evidence_obeys_villes_inequality_and_grows_on_an_unfair_game(mean, low, high):
    rng, crossed = np.random.default_rng(0), []
    for _ in range(400):
        total = None
        highest = -np.inf
        for e_values in rng.exponential(mean, (30, 1, 100)):
            evidence = LogMartingales.of({"high": e_values})
            total = total.then(evidence) if total else evidence
            highest = max(highest, total.log_value())
        crossed.append(highest >= np.log(1 / 0.05))
    assert low <= np.mean(crossed) <= high


@pytest.mark.parametrize("e_value", [np.nan, -0.5])
def test_a_broken_e_value_is_never_a_pass(e_value):
    with pytest.raises(FloatingPointError):
        LogMartingales.of({"broken": np.array([[1, e_value]])})


def test_a_confidence_sequence_holds_the_mean_at_all_times_and_narrows():
    values = np.random.default_rng(0).uniform(-0.6, 1, 100_000)
    sums = np.cumsum([np.ones_like(values), values, values**2], axis=1)
    intervals = np.array([confidence_interval(each, 1, 0.95) for each in sums.T[::100]])
    assert (intervals[:, 0] <= 0.2).all()
    assert (intervals[:, 1] >= 0.2).all()
    assert np.ptp(intervals[-1]) < 0.015
