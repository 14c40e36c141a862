"""Regenerate spec/hmc_spec/vectors/leapfrog-v1.json: python tools/make_vectors.py

Inputs are rounded to float32, so both precisions read them exactly. Outputs are certified.
"""

import json
import math
from pathlib import Path

import numpy as np

from hmc_conformance.problem_file import build_problem

FILE = Path(__file__).parent.parent / "spec/hmc_spec/vectors/leapfrog-v1.json"
DIGITS = 40
ROUNDING = {"float32": 2.0**-24, "float64": 2.0**-53}

FAULTS = {
    "half-drift": "The drift lasts ε/2.",
    "drift-kick-drift": "A step is a half drift, a kick and a half drift.",
    "kick-drift": "A step is a full kick and then a drift.",
    "no-last-kick": "The last half-kick is missing.",
    "half-interior-kicks": "The merged kicks inside the path last ε/2 and not ε.",
    "stale-gradient": "A step's second kick uses the gradient from before its drift.",
    "extra-step": "The path has L + 1 steps.",
    "flipped-momentum": "The result is F and not Φ.",
    "gradient-sign": "The kicks use the gradient of the log density.",
    "clipped-gradient": "Each entry of the gradient is clipped to ±100.",
    "float32-gradient": "The gradient is rounded to float32. Only a float64 run can show it.",
    "damping": "Each step multiplies the momentum by 0.999.",
    "mass-not-inverted": "M is used where M⁻¹ belongs.",
    "drift-ignores-mass": "The drift uses p and not M⁻¹p.",
    "diagonal-only": "Only the diagonal of a dense M is used.",
    "kinetic-ignores-mass": "The kinetic energy is pᵀp/2.",
    "reversed-ratio": "α is min(1, exp(ΔH)).",
    "barker": "α is 1/(1 + exp(ΔH)).",
    "no-accept-step": "Every proposal is accepted.",
    "shifted-ratio": "0.1 is added to the log of the acceptance ratio.",
    "potential-only": "ΔH leaves out the kinetic energy.",
    "ratio-of-densities": "α is a quotient of two exp(-H), which underflow.",
    "accepts-on-tie": "The proposal is accepted when u ≤ α, and not only when u < α.",
    "nan-accepted": "α is computed with a min that drops NaN.",
    "nan-to-zero": "A NaN in the path is replaced by 0.",
    "rejects-mid-path": "The proposal is rejected if any point on the way has infinite energy.",
}

MASS = [[2, 0.6], [0.6, 0.8]]
UNIT = {"name": "gaussian", "mean": [0], "covariance": [[1]]}
TILTED = {"name": "gaussian", "mean": [1, -0.5], "covariance": [[1, -0.4], [-0.4, 2]]}
SOLID = {
    "name": "gaussian",
    "mean": [0.3, -1, 2],
    "covariance": [[1, 0.3, -0.2], [0.3, 2, 0.5], [-0.2, 0.5, 0.7]],
}
SOLID_MASS = [[1.5, -0.4, 0.1], [-0.4, 0.9, 0.3], [0.1, 0.3, 2]]
BANANA = {"name": "banana", "dimension": 2, "curvature": 0.5}
FUNNEL = {"name": "funnel", "dimension": 2, "scale": 3}
Q, P = [0.7, -1.1], [0.9, 0.4]


def law(name):
    return {"name": name, "mean": [0.2, -0.3], "transform": [[1, 0.4], [-0.2, 0.8]]}


def wall(kind):
    return UNIT | {"name": "half-gaussian", "wall": kind}


# The ID, the faults that it catches, the target, ε, L, the mass, q, p, and for a transition u.
# fmt: off
CASES = [
    ("one-step", "half-drift flipped-momentum", UNIT, 0.3, 1, [[1]], [0.7], [0.9]),
    ("odd-length", "drift-kick-drift extra-step", TILTED, 0.6, 3, np.eye(2), Q, P),
    ("even-length", "no-last-kick half-interior-kicks", TILTED, 0.4, 6, np.eye(2), Q, P),
    ("half-period", "extra-step", UNIT, 1, 3, [[1]], [0.7], [0.9]),
    ("diagonal-mass", "mass-not-inverted drift-ignores-mass",
     TILTED, 0.3, 4, np.diag([3, 0.4]), Q, P),
    ("dense-mass", "diagonal-only mass-not-inverted",
     SOLID, 0.4, 5, SOLID_MASS, [1, 0.2, 1.4], [-0.6, 1.2, 0.8]),
    ("quartic", "stale-gradient", law("quartic"), 0.3, 4, MASS, Q, P),
    ("steep-quartic", "clipped-gradient", law("quartic"), 0.02, 2, MASS, [5.5, 1], P),
    ("logistic", "gradient-sign", law("logistic"), 0.7, 3, MASS, Q, P),
    ("student", "float32-gradient", law("student"), 0.5, 3, MASS, Q, P),
    ("across-a-kink", "damping", law("huber"), 0.5, 5, MASS, Q, [2.5, 0.4]),
    ("banana", "kick-drift", BANANA, 0.2, 4, MASS, Q, P),
    ("funnel", "kinetic-ignores-mass", FUNNEL, 0.3, 4, MASS, Q, P),
    ("downhill", "reversed-ratio", UNIT, 1.3, 1, [[1]], [1.5], [0.8], 0.99),
    ("uphill-accepted", "barker potential-only", TILTED, 0.9, 2, MASS, Q, [0.9, -1.5], 0.56),
    ("uphill-rejected", "no-accept-step shifted-ratio", TILTED, 0.9, 2, MASS, Q, [0.9, -1.5], 0.62),
    ("large-constant", "ratio-of-densities",
     UNIT | {"constant": 1000}, 1.3, 1, [[1]], [0.1], [1.2], 0.2),
    ("infinite-wall", "accepts-on-tie", wall("inf"), 0.5, 2, [[1]], [-0.3], [1.2], 0),
    ("nan-wall", "nan-accepted", wall("nan"), 0.5, 2, [[1]], [-0.3], [1.2], 0.5),
    ("nan-gradient", "nan-to-zero", wall("nan-gradient"), 0.5, 3, [[1]], [-0.3], [1.2], 0.1),
    ("back-from-the-wall", "rejects-mid-path", wall("inf"), 0.7, 6, [[1]], [-0.3], [1.2], 0.5),
    ("overflow", "nan-accepted", law("quartic"), 0.5, 10, MASS, [10, 3], P, 0.5),
]
# fmt: on


def converted(value, convert):
    """The description with `convert` applied to each real number, once it is a float32."""
    if isinstance(value, dict):
        kept = ("name", "wall", "dimension", "num_steps")
        return {key: x if key in kept else converted(x, convert) for key, x in value.items()}
    if np.ndim(value):
        return [converted(entry, convert) for entry in value]
    return convert(float(np.float32(value)))


def tolerances(problem, q, p):
    """32 roundings a step, of the largest coordinate or energy, up to the next power of two.

    That is no theorem. It suits these short, stable paths, and the tests run it on other samplers.
    """
    oracle = problem.oracle(DIGITS)
    path = oracle.path(q, p)
    state = max(1, *(abs(x) for point in path for vector in point for x in vector))
    energy = max(state**2, abs(oracle.energy(q, p)))
    return {
        dtype: {
            name: 2.0 ** math.ceil(math.log2(32 * rounding * problem.num_steps * float(scale)))
            for name, scale in [("state", state), ("energy", energy)]
        }
        for dtype, rounding in ROUNDING.items()
    }


def case(name, faults, target, step_size, num_steps, mass, q, p, uniform=None):
    description = {"target": target, "step_size": step_size, "num_steps": num_steps, "mass": mass}
    given = {"problem": description, "position": q, "momentum": p}
    given |= {} if uniform is None else {"uniform": uniform}
    exact = converted(given, float)
    problem, q, p = build_problem(exact["problem"], name), exact["position"], exact["momentum"]
    trajectory = problem.reference.certify(q, p, DIGITS)
    expected = trajectory.decimals()
    if expected["energy_error"] in ("inf", "nan"):
        expected["energy_error"] = "non-finite"
        tolerance = {dtype: {"state": 0, "energy": 0} for dtype in ROUNDING}
    else:
        tolerance = tolerances(problem, q, p)
    if uniform is not None:
        margin = trajectory.accept_probability - exact["uniform"]
        assert abs(margin) >= 2 * tolerance["float32"]["energy"], f"{name}: u is too close to α"
        del expected["momentum"]
        expected["accepted"] = bool(margin > 0)
        if not expected["accepted"]:
            expected["position"] = [f"{x:.{DIGITS}g}" for x in q]
    kind = "trajectory" if uniform is None else "transition"
    heading = {"id": name, "kind": kind, "catches": faults.split()}
    return heading | converted(given, float.hex) | {"expected": expected, "tolerance": tolerance}


def vectors():
    cases = [case(*row) for row in CASES]
    content = {"format_version": 1, "digits": DIGITS, "faults": FAULTS, "cases": cases}
    return json.dumps(content, indent=1) + "\n"


if __name__ == "__main__":
    FILE.write_text(vectors(), "ascii")
