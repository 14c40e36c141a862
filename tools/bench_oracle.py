"""How much faster certified digits are than an uncertified leapfrog in mpmath.

    python tools/bench_oracle.py [--digits 50] [--steps 10]

Every contender returns Φ, ΔH and α from decimal input, and has its matrices inverted beforehand.
The baselines are written the quick way: one gradient a step, `fdot` for dense products, and no
matrix where a diagonal will do. Their answers are compared with the certified one.
"""

import argparse
import functools
import itertools
import statistics
import time
import timeit

import mpmath
import numpy as np
from mpmath import fdot, matrix, mpf

from hmc_reference import HMC, Gaussian, Product

STEP_SIZE = "0.1"


def decimals(values):
    return np.char.mod("%.3f", values).tolist()


def positive_definite(dimension, rng):
    noise = rng.standard_normal((dimension, dimension)) / (4 * dimension**0.5)
    return decimals(np.eye(dimension) * 1.5 + noise + noise.T)


@functools.cache
def inverted(rows):
    return matrix(rows) ** -1


def list_solver(entries):
    if np.ndim(entries) == 1:
        inverse = [1 / mpf(entry) for entry in entries]
        return lambda x: [a * b for a, b in zip(inverse, x, strict=True)]
    rows = inverted(tuple(map(tuple, entries))).tolist()
    return lambda x: [fdot(row, x) for row in rows]


def on_lists(covariance, mass, num_steps):
    velocity, step = list_solver(mass), mpf(STEP_SIZE)
    gradient = list_solver(covariance) if covariance else lambda q: [x * x * x for x in q]
    half, degree = step / 2, 2 if covariance else 4

    def run(q, p):
        q, p = [mpf(x) for x in q], [mpf(x) for x in p]
        g = gradient(q)
        start = fdot(q, g) / degree + fdot(p, velocity(p)) / 2  # U = q·∇U / degree
        for _ in range(num_steps):
            p = [a - half * b for a, b in zip(p, g, strict=True)]
            q = [a + step * b for a, b in zip(q, velocity(p), strict=True)]
            g = gradient(q)
            p = [a - half * b for a, b in zip(p, g, strict=True)]
        error = fdot(q, g) / degree + fdot(p, velocity(p)) / 2 - start
        return q, p, error, mpmath.exp(min(0, -error))

    return run


def matrix_solver(entries):
    if np.ndim(entries) == 1:
        solve = list_solver(entries)
        return lambda x: matrix(solve(x))
    inverse = inverted(tuple(map(tuple, entries)))
    return lambda x: inverse * x


def on_matrices(covariance, mass, num_steps):
    velocity, step = matrix_solver(mass), mpf(STEP_SIZE)
    gradient = matrix_solver(covariance) if covariance else lambda q: q.apply(lambda x: x * x * x)
    half, degree = step / 2, 2 if covariance else 4

    def run(q, p):
        q, p = matrix(q), matrix(p)
        g = gradient(q)
        start = fdot(q, g) / degree + fdot(p, velocity(p)) / 2
        for _ in range(num_steps):
            p = p - g * half
            q = q + velocity(p) * step
            g = gradient(q)
            p = p - g * half
        error = fdot(q, g) / degree + fdot(p, velocity(p)) / 2 - start
        return q, p, error, mpmath.exp(min(0, -error))

    return run


def cpu_seconds(run, q, p):
    """The best of three batches, or one run if that already takes a second."""
    timer = timeit.Timer(lambda: run(q, p), timer=time.process_time)
    once = timer.timeit(1)
    count = max(1, round(0.03 / max(once, 1e-5)))
    return once if once > 1 else min(timer.repeat(3, count)) / count


def speedups(target, dimension, dense, digits, num_steps):
    rng = np.random.default_rng(dimension)
    covariance, mass = (
        positive_definite(dimension, rng) if dense else decimals(rng.uniform(0.5, 2, dimension))
        for _ in range(2)
    )
    q, p = decimals(rng.standard_normal((2, dimension)))
    if target == "gaussian":
        reference = Gaussian([0] * dimension, covariance)
    else:
        reference, covariance = Product(target, [0] * dimension), None
    hmc = HMC(reference, STEP_SIZE, num_steps, mass, digits)
    certified = hmc.certify(q, p)
    seconds = cpu_seconds(hmc.certify, q, p)
    ratios = []
    with mpmath.workdps(digits):
        for baseline in (on_lists, on_matrices):
            run = baseline(covariance, mass, num_steps)
            assert abs(run(q, p)[2] - certified.energy_error) < mpf(10) ** (-digits // 2)
            ratios.append(cpu_seconds(run, q, p) / seconds)
    return seconds, *ratios


def print_means(target, rows):
    lists, matrices = map(statistics.geometric_mean, zip(*rows, strict=True))
    print(f"{target:10}{'geometric mean':27}{lists:9.1f}{matrices:17.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--digits", type=int, default=50)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[2, 10, 100])
    options = parser.parse_args()
    print(f"{options.digits} digits, L = {options.steps}, mpmath on {mpmath.libmp.BACKEND}")
    print("target    d    mass      certified ms  × lists  × mpmath.matrix")
    everything = []
    for target in ("gaussian", "quartic"):
        rows = []
        for dimension, dense in itertools.product(options.dimensions, (False, True)):
            seconds, *ratios = speedups(target, dimension, dense, options.digits, options.steps)
            rows.append(ratios)
            label = f"{target:10}{dimension:<5}{'dense' if dense else 'diagonal':10}"
            print(f"{label}{seconds * 1e3:12.2f}{ratios[0]:9.1f}{ratios[1]:17.1f}", flush=True)
        print_means(target, rows)
        everything += rows
    print_means("both", everything)


if __name__ == "__main__":
    main()
