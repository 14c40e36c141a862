"""The vectors, read as someone without our code would: by a sampler written from the schema."""

import json
import runpy
from importlib.resources import files
from pathlib import Path

import jsonschema
import numpy as np
import pytest

STORED = (files("hmc_spec") / "vectors/leapfrog-v1.json").read_text("ascii")
SCHEMA = json.loads((files("hmc_spec") / "schemas/vectors.schema.json").read_text("ascii"))
VECTORS = json.loads(STORED)
CASES = {case["id"]: case for case in VECTORS["cases"]}
LAWS = {
    "quartic": (lambda z: z**4 / 4, lambda z: z**3),
    "logistic": (lambda z: 2 * np.log(np.cosh(z / 2)), lambda z: np.tanh(z / 2)),
    "student": (lambda z: 3 * np.log1p(z**2 / 5), lambda z: 6 * z / (5 + z**2)),
    "huber": (lambda z: np.where(abs(z) < 1, z**2 / 2, abs(z) - 0.5), lambda z: z.clip(-1, 1)),
}


def decoded(value, dtype):
    if isinstance(value, dict):
        return {key: decoded(part, dtype) for key, part in value.items()}
    if "0x" not in str(value):
        return value
    numbers = np.vectorize(float.fromhex)(value)
    assert (numbers.astype(dtype) == numbers).all()
    return numbers.astype(dtype)[()]


def target(q, name, mean=None, covariance=None, transform=None, constant=0, wall=None, **rest):
    """U(q) and its gradient."""
    if name == "banana":
        bent = q[1] - rest["curvature"] * (q[0] ** 2 - 1)
        slope = q[0] - 2 * rest["curvature"] * q[0] * bent
        return (q[0] ** 2 + bent**2) / 2, np.array([slope, bent])
    if name == "funnel":
        (v, x), variance = q, rest["scale"] ** 2
        slopes = [v / variance + (1 - x**2 * np.exp(-v)) / 2, x * np.exp(-v)]
        return (v**2 / variance + x**2 * np.exp(-v) + v) / 2, np.array(slopes)
    if name in LAWS:
        z = transform @ (q - mean)
        return LAWS[name][0](z).sum(), transform.T @ LAWS[name][1](z)
    gradient = np.linalg.inv(covariance) @ (q - mean)
    if wall and q[0] > mean[0]:
        return np.inf if wall == "inf" else np.nan, q * np.nan if "-" in wall else gradient
    return (q - mean) @ gradient / 2 + constant, gradient


class Sampler:
    """Plain HMC. `twist` is a fault of the vectors' list, or a valid way to write it."""

    def __init__(self, problem, twist):
        self.problem, self.twist, self.hit_wall = problem, twist, False
        mass = problem["mass"]
        mass = np.diag(np.diag(mass)) if twist == "diagonal-only" else mass
        self.inverse = mass if twist == "mass-not-inverted" else np.linalg.inv(mass)

    def gradient(self, q):
        potential, gradient = target(q, **self.problem["target"])
        self.hit_wall |= np.isinf(potential)
        return {
            "gradient-sign": -gradient,
            "clipped-gradient": gradient.clip(-100, 100),
            "float32-gradient": gradient.astype("float32").astype(q.dtype),
        }.get(self.twist, gradient)

    def velocity(self, p):
        if self.twist == "cholesky":
            root = np.linalg.cholesky(self.problem["mass"])
            return np.linalg.solve(root.T, np.linalg.solve(root, p))
        return p if self.twist == "drift-ignores-mass" else self.inverse @ p

    def step(self, q, p, is_first, is_last):
        size, twist = self.problem["step_size"], self.twist
        if twist == "drift-kick-drift":
            q = q + size / 2 * self.velocity(p)
            p = p - size * self.gradient(q)
            return q + size / 2 * self.velocity(p), p
        before, after = {
            "kick-drift": (1, 0),
            "no-last-kick": (0.5, 0 if is_last else 0.5),
            "half-interior-kicks": (0.5 if is_first else 0, 0.5),
            "merged-kicks": (0.5 if is_first else 0, 0.5 if is_last else 1),
        }.get(twist, (0.5, 0.5))
        p = p - before * size * self.gradient(q)
        moved = q + size / (2 if twist == "half-drift" else 1) * self.velocity(p)
        p = p - after * size * self.gradient(q if twist == "stale-gradient" else moved)
        if twist == "nan-to-zero":
            return np.where(np.isnan(p), 0, moved), np.nan_to_num(p)
        return moved, p * (0.999 if twist == "damping" else 1)

    def energy(self, q, p):
        kinetic = p @ (p if self.twist == "kinetic-ignores-mass" else self.inverse @ p) / 2
        return target(q, **self.problem["target"])[0] + kinetic * (self.twist != "potential-only")

    def alpha(self, start, end):
        if self.twist == "nan-accepted":
            return min(1, np.exp(start - end))
        if not np.isfinite(end) or (self.twist == "rejects-mid-path" and self.hit_wall):
            return 0
        ratio = {
            "reversed-ratio": np.exp(end - start),
            "barker": 1 / (1 + np.exp(end - start)),
            "no-accept-step": 1,
            "shifted-ratio": np.exp(start - end + 0.1),
            "ratio-of-densities": np.exp(-end) / np.exp(-start),
        }.get(self.twist, np.exp(start - end))
        return np.minimum(1, ratio)

    def run(self, position, momentum, uniform=None):
        q, p = position, momentum
        count = self.problem["num_steps"] + (self.twist == "extra-step")
        for i in range(count):
            q, p = self.step(q, p, i == 0, i == count - 1)
        assert q.dtype == p.dtype == position.dtype
        start, end = self.energy(position, momentum), self.energy(q, p)
        alpha = self.alpha(start, end)
        result = {"energy_error": end - start, "accept_probability": alpha}
        if uniform is None:
            return result | {"position": q, "momentum": -p if "flipped" in self.twist else p}
        accepted = uniform <= alpha if self.twist == "accepts-on-tie" else uniform < alpha
        return result | {"position": q if accepted else position, "accepted": accepted}


def passes(case, dtype, twist, share=1):
    """Whether every output is within that share of its tolerance."""
    given = [
        decoded(case[key], dtype) for key in ("position", "momentum", "uniform") if key in case
    ]
    with np.errstate(all="ignore"):
        result = Sampler(decoded(case["problem"], dtype), twist).run(*given)

    def agrees(key, expected):
        if expected == "non-finite":
            return not np.isfinite(result[key])
        allowed = case["tolerance"][dtype]["state" if isinstance(expected, list) else "energy"]
        return np.all(abs(result[key] - np.array(expected, dtype=float)) <= share * allowed)

    return all(agrees(*entry) for entry in case["expected"].items())


def test_the_stored_vectors_are_what_the_tool_makes():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/make_vectors.py"))
    assert tool["vectors"]() == STORED, "run python tools/make_vectors.py"


def test_the_vectors_fit_the_schema_and_a_decimal_input_does_not():
    jsonschema.validate(VECTORS, SCHEMA)
    inexact = VECTORS | {"cases": [CASES["one-step"] | {"position": ["0.7"]}]}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(inexact, SCHEMA)


def test_ids_are_unique_and_every_fault_has_a_case():
    assert len(CASES) == len(VECTORS["cases"])
    assert {fault for case in CASES.values() for fault in case["catches"]} == set(VECTORS["faults"])


def test_transitions_cover_acceptance_rejection_and_non_finite_energy():
    expected = [case["expected"] for case in CASES.values() if case["kind"] == "transition"]
    kinds = {(one["accepted"], one["energy_error"] == "non-finite") for one in expected}
    assert kinds == {(True, False), (False, False), (False, True)}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("style", ["plain", "merged-kicks", "cholesky"])
def test_correct_samplers_use_under_a_quarter_of_each_tolerance(style, dtype):
    assert [name for name, case in CASES.items() if not passes(case, dtype, style, 1 / 4)] == []


@pytest.mark.parametrize(
    ("name", "fault"), [(name, fault) for name in CASES for fault in CASES[name]["catches"]]
)
def test_each_case_catches_the_faults_that_it_names(name, fault):
    assert not passes(CASES[name], "float64", fault)
    assert passes(CASES[name], "float32", fault) == (fault == "float32-gradient")
