"""Integrators as people write them are proved, broken ones refuted, and the rest left alone."""

import math
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import solve

from hmc_spec.symbolic import CannotRunError, prove

B3, A3 = 0.11888010966548, 0.29619504261126
ROOT = (3 - math.sqrt(3)) / 6
W1 = 1 / (2 - 2 ** (1 / 3))
W0 = 1 - 2 * W1


def splitting(*coefficients, velocity=lambda problem, p: problem.inverse_mass @ p, force=None):
    def integrate(problem, q, p):
        for _ in range(problem.num_steps):
            for k, coefficient in enumerate(coefficients):
                time = coefficient * problem.step_size
                if k % 2:
                    q = q + time * velocity(problem, p)
                else:
                    p = p - time * (force(problem, q) if force else problem.gradient(q))
        return q, p

    return integrate


def leapfrog(**parts):
    return splitting(0.5, 1, 0.5, **parts)


def in_place(problem, q, p, interior=1.0):
    q, p = np.array(q, dtype=float), np.asarray(p, float).astype(np.float64).copy()
    eps, velocity = float(problem.step_size), np.empty(problem.dimension)
    assert eps > 0
    assert isinstance(eps, float)
    p -= 0.5 * eps * problem.gradient(q)
    for i in range(int(problem.num_steps)):
        velocity[:] = np.dot(np.linalg.inv(problem.mass), p)
        q += eps * velocity
        if i != problem.num_steps - 1:
            p -= interior * eps * problem.gradient(q)
    p -= eps / 2.0 * problem.gradient(q)
    return q, p


def stacked(problem, q, p):
    path, h = np.zeros((problem.num_steps + 1, 2, len(q))), np.float64(problem.step_size)
    path[0], lu = np.stack([q, p], dtype=float), scipy.linalg.lu_factor(problem.mass)
    for i in range(round(h * problem.num_steps / h)):
        q, p = np.split(np.concatenate(path[i]).astype(float), 2)
        p -= h / 2 * problem.gradient(q)
        q += h * scipy.linalg.lu_solve(lu, p)
        path[i + 1] = q, p - h / 2 * problem.gradient(q)
    return path[-1]


def entry_by_entry(problem, q, p):
    q, p, h, axes = list(q), deepcopy(p), np.array(problem.step_size), range(problem.dimension)
    for _ in range(problem.num_steps):
        g = problem.gradient(q)
        q = [q[i] + sum(problem.inverse_mass[i][j] * (h * p[j] - h**2 / 2 * g[j]) for j in axes)
             for i in axes]  # fmt: skip
        p = p - h * np.mean(np.stack([g, problem.gradient(q)]), axis=0)
    return q, p


def whitened(problem, q, p):
    root = np.linalg.cholesky(problem.mass)
    x, y = root.T @ q, scipy.linalg.solve_triangular(root, p, lower=True)
    for _ in range(problem.num_steps):
        x = x + y * problem.step_size / 2
        y = y - solve(root, problem.gradient(solve(root.T, x))) * problem.step_size
        x = x + y * problem.step_size / 2
    return solve(root.T, x), np.einsum("ij,j->i", root, y)


def factored(problem, p):
    from scipy.linalg import cho_solve

    np.random.default_rng(0).standard_normal(100)  # compiled code that needs a true np.empty
    return cho_solve(scipy.linalg.cho_factor(problem.mass), p)


def force_gradient(problem, q, p):
    """The force is taken at a shifted point, which is reversible, but not symplectic."""

    def force(problem, q):
        shift = problem.inverse_mass @ problem.gradient(q) * problem.step_size**2 / 12
        return problem.gradient(q - shift)

    return leapfrog(force=force)(problem, q, p)


def rotated(problem, q, p):
    """Split HMC: the Gaussian part of U is followed exactly."""
    cos, sin = math.cos(problem.step_size), np.sin(problem.step_size)
    for _ in range(problem.num_steps):
        p = p - problem.step_size / 2 * (problem.gradient(q) - q)
        q, p = q * cos + p * sin, p * cos - q * sin
        p = p - problem.step_size / 2 * (problem.gradient(q) - q)
    return q, p


def damped(problem, q, p):
    q, p = leapfrog()(problem, q, p)
    return q, p * math.exp(-1e-7 * problem.step_size**2)


def swirl(problem, q):
    return problem.gradient(q) + problem.step_size * 1e-7 * np.roll(q, 1) * np.arange(len(q))


def results(integrate, dimensions=(1, 2), lengths=(1, 2), mass="dense"):
    return {result.name: result for result in prove(integrate, dimensions, lengths, mass)}


def with_status(found, status):
    return " ".join(name for name, result in found.items() if result.status == status)


VALID = {
    "in place": (in_place, 2),
    "stacked": (stacked, 2),
    "entry by entry": (entry_by_entry, 2),
    "whitened": (whitened, 2),
    "solve": (leapfrog(velocity=lambda problem, p: np.linalg.solve(problem.mass, p)), 2),
    "factored": (leapfrog(velocity=factored), 2),
    "two stages": (splitting(ROOT, 0.5, 1 - 2 * ROOT, 0.5, ROOT), 2),
    "three stages": (splitting(B3, A3, 0.5 - B3, 1 - 2 * A3, 0.5 - B3, A3, B3), 2),
    "triple jump": (splitting(W1 / 2, W1, (W0 + W1) / 2, W0, (W0 + W1) / 2, W1, W1 / 2), 4),
}


@pytest.mark.parametrize("name", VALID)
def test_a_valid_integrator_is_proved_with_its_order(name):
    integrate, order = VALID[name]
    found = results(integrate)
    assert with_status(found, "proved") == "involution unit-jacobian symplectic order"
    assert found["order"].statement.endswith(f"to order {order}.")
    assert found["involution"].scope == "d = 1, 2; L = 1, 2"


def transposed_factor(problem, p):
    root = np.linalg.cholesky(problem.mass)
    return solve(root.T @ root, p)


BROKEN = {
    "kick, then drift": (splitting(1, 1, 0), "involution", "d = 1; L = 1"),
    "one end": (splitting(0.5 + 1e-7, 1, 0.5), "involution order", "d = 1; L = 1"),
    "lopsided": (splitting(0.5 + 1e-12, 1, 0.5 - 1e-12), "involution", "d = 1; L = 1"),
    "the middle": (splitting(ROOT, 0.5, 1 - 2 * ROOT + 1e-7, 0.5, ROOT), "order", "d = 1; L = 1"),
    "between steps": (lambda *z: in_place(*z, interior=1 + 1e-7), "order", "d = 1; L = 2"),
    "damped": (damped, "involution unit-jacobian symplectic", "d = 1; L = 1"),
    "swirl": (leapfrog(force=swirl), "symplectic", "d = 2; L = 1"),
    "force gradient": (force_gradient, "symplectic", "d = 2; L = 1"),
    "mass inverted": (leapfrog(velocity=lambda x, p: x.mass @ p), "order", "d = 1; L = 1"),
    "diagonal": (leapfrog(velocity=lambda x, p: p / np.diag(x.mass)), "order", "d = 2; L = 1"),
    "transposed": (leapfrog(velocity=transposed_factor), "order", "d = 2; L = 1"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_integrator_is_refuted_with_a_term_and_a_witness(name):
    integrate, refuted, scope = BROKEN[name]
    found = results(integrate, lengths=[1, 2] if "L = 2" in scope else [1])
    assert with_status(found, "refuted") == refuted
    for result in map(found.get, refuted.split()):
        assert result.scope == scope
        assert "does not cancel" in result.details[0]
        assert result.details[1].startswith("Witness")


def test_the_term_and_the_witness_are_those_found_on_paper():
    # Kick then drift, there and back: q misses by -ε²M⁻¹U′(q′), where q′ = q + εM⁻¹(p - εU′(q)).
    result = results(splitting(1, 1, 0), [1], [1])["involution"]
    assert result.details[0] == "In q₁, this does not cancel: -1 ε² M⁻¹ ∂₁U(q)"
    assert "M = [[1.5625]], ε = 0.5, L = 1, q = [0.625], p = [-1.25]" in result.details[1]
    there = 0.625 + 0.5 / 1.5625 * (-1.25 - 0.5 * (0.625 + math.cos(0.625)))
    miss = 0.5 * abs(there + math.cos(there) - 0.625 - math.cos(0.625))  # that of p is larger
    assert result.details[1].endswith(f" {miss:.3g}.")


def test_a_declared_mass_is_the_only_kind_tried():
    diagonal = leapfrog(velocity=lambda problem, p: p / np.sqrt(np.diag(problem.mass)) ** 2)
    assert not with_status(results(diagonal, mass="diagonal"), "refuted")
    unit = leapfrog(velocity=lambda problem, p: p)
    assert with_status(results(unit, mass="diagonal"), "refuted") == "order"
    for integrate in (unit, rotated):
        assert {result.status for result in results(integrate, mass="identity").values()} == {
            "proved"
        }


def test_a_free_step_may_cover_another_time_but_must_kick_as_long_as_it_drifts():
    def order(*coefficients, fixed_step):
        return prove(splitting(*coefficients), [1, 2], [2], fixed_step=fixed_step)[-1]

    assert order(1.5, 3, 1.5, fixed_step=True).status == "refuted"
    assert order(1.5, 3, 1.5, fixed_step=False).order == 2
    assert order(1.5, 3 + 1e-7, 1.5, fixed_step=False).status == "refuted"
    assert order(0, 0, 0, fixed_step=False).status == "refuted"


def test_a_difference_of_one_rounding_is_neither_proved_nor_refuted():
    found = results(splitting(0.5, 1, math.nextafter(0.5, 1)))
    assert (with_status(found, "undecided"), with_status(found, "refuted")) == ("involution", "")
    assert "rounding" in found["involution"].details[0]


def test_an_identity_beyond_the_algebra_is_left_undecided():
    found = results(leapfrog(velocity=lambda x, p: np.tanh(p)), [1], [1])  # tanh is odd
    assert found["involution"].status == "undecided"
    assert found["symplectic"].status == "proved"


def clipped(problem, q):
    return np.clip(problem.gradient(q), -1e3, 1e3)


def clipped_quietly(problem, q):
    try:
        return clipped(problem, q)
    except TypeError:
        return problem.gradient(q)


def by_type(problem, q):
    return problem.gradient(q) * (1 if q.dtype == object else 1.001)


@pytest.mark.parametrize(
    ("force", "cause", "line"),
    [
        (clipped, "branches on a value", "np.clip"),
        (clipped_quietly, "branches on a value", None),
        (lambda x, q: x.gradient(q) if q[0] != 0 else q, "branches on a value", "q[0] != 0"),
        (lambda x, q: x.gradient(q).astype(np.float32), "into a float", "float32"),
        (lambda x, q: np.linalg.eigh(x.mass)[0], "cannot be run on symbols", "eigh"),
        (lambda x, q: x.no_such_thing, "fails on ordinary floats", "no_such_thing"),
        (lambda x, q: x.gradient(q)[None], r"must return a pair|shape", None),
        (lambda x, q: x.gradient(q) * np.random.default_rng().random(), "may be random", None),
        (by_type, "one thing on floats and another on symbols", None),
    ],
)
def test_code_that_needs_values_is_not_judged(force, cause, line):
    with pytest.raises(CannotRunError, match=cause) as raised:
        results(leapfrog(force=force))
    assert line is None or line in raised.value.place


def finite_quietly(problem, q):
    with suppress(Exception):
        q = np.clip(q, -1e30, 1e30) if np.isfinite(q).all() else q
    return problem.gradient(q)


def clipped_if_float(problem, q):
    return problem.gradient(np.clip(q, -1e30, 1e30) if q.dtype == float else q)


@pytest.mark.every_version
@pytest.mark.parametrize(
    ("force", "cause"),
    [(finite_quietly, "error that only symbols cause"), (clipped_if_float, "skips on symbols")],
)
def test_code_that_symbols_do_not_reach_is_not_proved_though_no_value_shows_it(force, cause):
    with pytest.raises(CannotRunError, match=cause) as raised:
        results(leapfrog(force=force))
    assert "np.clip" in raised.value.place


def test_state_that_is_too_faint_for_floats_is_seen_on_symbols():
    previous = {}

    def integrate(problem, q, p):
        trace = 1e-15 * (q - previous.get(problem, q))
        q, p = leapfrog()(problem, q, p + trace)
        previous[problem] = q
        return q, p

    with pytest.raises(CannotRunError, match="two ends for one start"):
        results(integrate, [1], [1])


def test_a_result_says_only_what_was_found():
    refuted = results(splitting(1, 1, 0), [1], [1])["involution"]
    undecided = results(splitting(0.5, 1, math.nextafter(0.5, 1)), [1], [1])["involution"]
    assert refuted.statement.startswith("It is not reversible")
    assert undecided.statement.startswith("It is not known whether it is reversible")


def test_numpy_and_the_users_module_are_left_as_they_were():
    before = np.float64, np.asarray, np.zeros, np.linalg.solve, math.exp, dict(globals())
    with pytest.raises(CannotRunError):
        results(leapfrog(force=clipped))
    assert before == (np.float64, np.asarray, np.zeros, np.linalg.solve, math.exp, globals())
