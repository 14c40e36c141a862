"""Every proof holds for the reference, and fails when the reference itself is broken."""

import inspect
import textwrap

import pytest

from hmc_reference import involutive, kernel, leapfrog, nuts, uturn
from hmc_spec.proofs import PROOFS, cells, trees

LATTICE = "lattice-balance lattice-stationarity"
TREES = "fair-growth orbit-balance"
FUNCTIONS = vars(nuts.LeapfrogOrbit) | vars(uturn) | vars(nuts) | vars(kernel) | vars(leapfrog)
FUNCTIONS |= {"proposal": involutive.proposal, "exchange": cells.exchange}

# A change to the source of one function, and proofs that must then fail.
BREAKS = {
    "half drift": (
        "steps", "(p), drift_time)", "(p), drift_time / 2)",
        "formula shears local-order energy-order",
    ),
    "no second kick": (
        "steps", "p = kick(p, gradient, kick_time)", "pass",
        f"reversibility involution {LATTICE}",
    ),
    "uneven kicks": (
        "steps", "gradient, kick_time)", "gradient, kick_time * 2)",
        f"reversibility involution local-order {LATTICE}",
    ),
    "stale gradient": (
        "steps", "            gradient = system.gradient(q)\n", "",
        "formula reversibility involution",
    ),
    "one step too many": ("steps", "num_steps)", "num_steps + 1)", "formula shears"),
    "a float": ("steps", "number(c)", "float(c)", "formula"),
    "damping": (
        "kick", "return p -", "return p * 99 / 100 -",
        "shears determinant symplectic reversibility",
    ),
    "a force that is no gradient": (
        "steps", "kick(p, gradient,", "kick(p, system.velocity(gradient),", "symplectic",
    ),
    "a clipped gradient": ("kick", "- gradient *", "- max(gradient, 9) *", "formula shears"),
    "no flip": ("flip", "q, -p", "q, p", "involution"),
    "the position flipped": ("flip", "q, -p", "-q, p", "involution even-energy"),
    "kinetic energy doubled": ("energy", ") / 2", ")", f"even-energy energy-order {LATTICE}"),
    "the start's energy left out": ("_proposal", " - start", "", "energy-error"),
    "ratio reversed": (
        "metropolis", "(-energy_error", "(energy_error",
        f"accept-rule balance involutive-balance {LATTICE}",
    ),
    "ratio shifted": (
        "metropolis", "(-energy_error", "(1 - energy_error",
        f"accept-rule balance {LATTICE}",
    ),
    "non-finite accepted": (
        "accept_probability", "number(0)", "number(1)", f"accept-rule {LATTICE}",
    ),
    "a tie accepted": ("_decide", "uniform < accept", "uniform <= accept", f"decision {LATTICE}"),
    "the threshold bent": (
        "_decide", "accept_probability(energy_error, system.arithmetic, rule)",
        "(a := accept_probability(energy_error, system.arithmetic, rule)) * (3 + 2 * a) / 5",
        f"decision {LATTICE} lattice-flip",
    ),
    "a second chance": ("_decide", "= uniform <", "= uniform < 0 or uniform <", "decision"),
    "the rule ignored": ("_decide", "arithmetic, rule)", "arithmetic)", "decision"),
    "Barker's rule reversed": ("barker", "return forward", "return back", "accept-rule balance"),
    "the Jacobian inverted": ("_proposal", "change - inv", "change + inv", "balance"),
    "the Jacobian left out": ("_proposal", "change - inv", "change - 0 * inv", "balance"),
    "no Jacobian in Green's ratio": (
        "proposal", " + involution.log_jacobian(system, q, v)", "", "involutive-balance",
    ),
    "Green's Jacobian inverted": (
        "proposal", "+ involution.", "- involution.", "involutive-balance",
    ),
    "no auxiliary density": ("proposal", " + log_auxiliary_ratio", "", "involutive-balance"),
    "the auxiliary density at the old position": (
        "proposal", "(system, new_q, new_v)", "(system, q, new_v)", "involutive-balance",
    ),
    "a bijection that is no involution": (
        "exchange", "number + 2", "number + 3", "involutive-balance",
    ),
    "no square root": ("refresh", 'arithmetic.function("sqrt")', "", "partial-refresh"),
    "the persistence squared": (
        "refresh", "p * persistence", "p * persistence**2", "partial-refresh",
    ),
    "no flip after a stay": ("move", "momentum, p)", "momentum, -p)", "lattice-flip"),
    "no flip at all": ("move", "return flip(", "return (", "lattice-flip"),
    "half a kick between points": (
        "predict", "gradient, step_size)", "gradient / 2, step_size)", "two-point",
    ),
    "stages in the wrong order": (
        "steps", "in stages:", "in stages[::-1]:", "shears reversibility",
    ),
    "subtrees not asked": ("_is_discarded", "(block[:half], block[half:])", "()", TREES),
    "a turned half kept": ("_is_discarded", "self.has_turned(block)", "False", TREES),
    "a wall walked into": (
        "_is_discarded", "not self.system", "False and self.system", "fair-growth",
    ),
    "a turned tree grown": ("grow", "orbit.has_turned(whole)", "False", TREES),
    "momenta that point backwards": ("_step", "q, p * sign)", "q, p)", TREES),
    "a bent coin": (
        "trees", "{1: forward, -1: 1 - forward}", "{1: forward / 2, -1: 1 - forward / 2}", TREES,
    ),
    "weights upside down": (
        "weight", "energy(0) - self.energy(i)", "energy(i) - self.energy(0)", "orbit-balance",
    ),
    "a jump by a coin": ("in_proportion", "new / (old + new)", "FAIR", "orbit-balance"),
    "too much favour": ("favouring_new", "new / old", "2 * new / old", "orbit-balance"),
    "a slice that keeps its weights": ("sliced", "i: start if", "i: w if", "orbit-balance"),
    "never moves": ("_decide", "proposal, q)", "q, q)", f"decision {LATTICE}"),
}  # fmt: skip


@pytest.mark.parametrize("name", PROOFS)
def test_the_reference_is_proved(name):
    assert PROOFS[name].objection() is None


@pytest.mark.parametrize("fault", BREAKS)
def test_a_broken_reference_is_not_proved(fault, monkeypatch):
    name, old, new, proofs = BREAKS[fault]
    function = FUNCTIONS[name]
    source, namespace = textwrap.dedent(inspect.getsource(function)), dict(function.__globals__)
    assert old in source
    exec(source.replace(old, new), namespace)
    monkeypatch.setattr(function, "__code__", namespace[name].__code__)
    for proof in proofs.split():
        reason = "the code did not run" if "clipped" in fault else "could not show"
        assert (PROOFS[proof].objection() or "").startswith(reason), proof


def test_every_proof_has_a_fault_that_it_must_fail_on():
    assert {proof for *_, proofs in BREAKS.values() for proof in proofs.split()} == set(PROOFS)


def test_the_closed_orbits_tell_most_rules_apart_and_reach_the_depth_limit():
    grown = {rule: [] for rule in uturn.RULES}
    for rule, _, views in trees.orbits():
        for orbit in views.values():
            grown[rule] += nuts.trees(orbit, trees.MAX_DEPTH)
    assert len({tuple(found) for found in grown.values()}) >= 6
    assert all(max(map(len, found)) == trees.MAX_DEPTH + 1 for found in grown.values())
