"""Asking for one obligation gives the result that the full run gives it."""

from functools import cache

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hmc_conformance import check
from hmc_conformance.catalogue import ENTRIES
from hmc_spec.claims import CLAIMS
from hmc_spec.obligations import OBLIGATIONS

BUDGET = 2500
# A statistical result near its threshold can fall either way, so the others are left out.
DECISIVE = ("leapfrog", "momentum", "acceptance", "tree", "selection", "transition", "involution")


@cache
def full_run(name):
    return check(ENTRIES[name].adapter, budget=BUDGET)


@st.composite
def questions(draw):
    name = draw(
        st.sampled_from([n for n, entry in ENTRIES.items() if CLAIMS[entry.family].fixed_step])
    )
    asked = [each for each in CLAIMS[ENTRIES[name].family].obligations if each in DECISIVE]
    return name, draw(st.sampled_from(asked))


@given(questions())
@example(("DriftKickDrift", "acceptance"))
@example(("HalfDrift", "momentum"))
@example(("KickThenDrift", "leapfrog"))
@example(("NoFirstHalfKick", "leapfrog"))
@example(("NoLastHalfKick", "leapfrog"))
@example(("NutsAliasedSum", "selection"))
@settings(max_examples=4, derandomize=True, deadline=None, database=None)
def test_only_agrees_with_the_full_run(question):
    name, obligation = question
    alone = check(ENTRIES[name].adapter, budget=BUDGET, only=obligation)
    assert alone[obligation].status == full_run(name)[obligation].status


@pytest.mark.parametrize(
    ("name", "obligation", "status"),
    [
        ("DriftKickDrift", "acceptance", "skip"),
        ("KickThenDrift", "leapfrog", "fail"),
        ("NoLastHalfKick", "leapfrog", "skip"),
    ],
)
def test_a_result_is_given_only_where_its_premises_hold(name, obligation, status):
    assert full_run(name)[obligation].status == status


def test_the_graph_names_only_obligations_and_premises_come_first():
    order = list(OBLIGATIONS)
    for name, obligation in OBLIGATIONS.items():
        assert {*obligation.confirmed_by, *obligation.implies} <= {*order}
        assert all(order.index(premise) < order.index(name) for premise in obligation.requires)
