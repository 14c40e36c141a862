"""Fit the law of the momenta that the paths began with."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hmc_conformance.checks.chains.momentum import memories
from hmc_conformance.diagnosis.grouping import by_problem
from hmc_conformance.observation import Observation
from hmc_conformance.problem import Problem
from hmc_conformance.report import Cause
from hmc_conformance.trace.frame import norm
from hmc_reference.arithmetic import Floats

_SURE = 6  # standard errors
_PAST = ("last draw", "rejected draw", "last momentum")


def _inverse_factor(problem: Problem) -> Floats:
    return np.asarray(np.linalg.inv(np.linalg.cholesky(problem.inverse_mass)))


# (cause, what to say, the covariance that it gives)
_COVARIANCES: list[tuple[str, str, Callable[[Problem], Floats]]] = [
    (
        "mass-inverted",
        "M⁻¹, not M. Was the inverse mass passed as the mass?",
        lambda p: p.inverse_mass,
    ),
    (
        "transposed-factor",
        "CᵀC, where M = CCᵀ: the Cholesky factor is transposed.",
        lambda p: p.root.T @ p.root,
    ),
    (
        "transposed-factor",
        "L⁻¹L⁻ᵀ, where M⁻¹ = LLᵀ: the draw should be L⁻ᵀz, not L⁻¹z.",
        lambda p: _inverse_factor(p) @ _inverse_factor(p).T,
    ),
    (
        "momentum-covariance",
        "M², not M. Was the mass used as a standard deviation?",
        lambda p: p.mass @ p.mass,
    ),
    ("momentum-covariance", "I: the draw ignores the mass.", lambda p: np.eye(p.dimension)),
    (
        "momentum-covariance",
        "diag(M): the draw ignores the correlations.",
        lambda p: np.diag(np.diag(p.mass)),
    ),
]


class Sample(NamedTuple):
    problem: Problem
    z: Floats
    regressors: dict[str, Floats]


def causes(rounds: list[Observation]) -> Iterator[Cause]:
    samples = [_sample(group) for group in by_problem(rounds)]
    if not samples:
        return
    fitted = _leanings(samples)
    yield from _leaning_causes(fitted)
    if fitted.keys() - {"mean"}:
        return  # what is left is not the fresh draw, unless the fit is exact
    samples = [s._replace(z=s.z - fitted.get("mean", 0) * s.regressors["mean"]) for s in samples]
    yield from list(_covariance(samples)) or _shape(samples)


def _sample(group: list[Observation]) -> Sample:
    problem, remembered = group[0].problem, [memories(seen) for seen in group]
    z = np.concatenate([seen.paths.walk.start_momentum for seen in group if seen.paths])
    regressors = {
        name: np.concatenate([each[name] for each in remembered]) for name in remembered[0]
    }
    for name in ("gradient", "rejected gradient"):  # in units of a half-kick
        regressors[name] = regressors[name] * problem.step_size / 2
    tame = norm(np.hstack(list(regressors.values()))) < 30 * np.sqrt(problem.dimension)
    regressors["mean"] = np.ones_like(z)
    return Sample(problem, z[tame], {name: values[tame] for name, values in regressors.items()})


def _regression(samples: list[Sample]) -> tuple[Floats, Floats]:
    """One coefficient for each regressor, with errors that hold whatever the covariance is."""
    designs = [np.stack(list(s.regressors.values()), axis=-1) for s in samples]
    inverse = np.linalg.pinv(sum(np.einsum("nik,nil->kl", x, x) for x in designs))
    fitted = inverse @ sum(
        np.einsum("nik,ni->k", x, s.z) for x, s in zip(designs, samples, strict=True)
    )
    scores = np.vstack(
        [
            np.einsum("nik,ni->nk", x, s.z - x @ fitted)
            for x, s in zip(designs, samples, strict=True)
        ]
    )
    robust = np.sqrt(np.diag(inverse @ scores.T @ scores @ inverse))
    spread = max(
        np.sqrt(np.mean((s.z - x @ fitted) ** 2))
        for x, s in zip(designs, samples, strict=True)
        if len(x)
    )
    # With few transitions the robust error is too hopeful.
    plain = np.sqrt(np.diag(inverse)) * (spread if len(scores) < 200 else 0)
    errors = np.maximum(robust, plain)
    return fitted, np.where(errors > 0, errors, np.inf)


def _leanings(samples: list[Sample]) -> dict[str, float]:
    """The coefficients that are surely not 0. NaN for one that differs between the problems."""
    samples = [sample for sample in samples if len(sample.z)]
    if sum(len(sample.z) for sample in samples) < 8:
        return {}
    fitted, errors = _regression(samples)
    sure = np.abs(fitted) > _SURE * errors
    for sample in samples:
        if len(sample.z) > 200 and sure.any():
            own, own_errors = _regression([sample])
            fitted = np.where(np.abs(own - fitted) > _SURE * (own_errors + errors), np.nan, fitted)
    return {name: fitted[k] for k, name in enumerate(samples[0].regressors) if sure[k]}


def _leaning_causes(fitted: dict[str, float]) -> Iterator[Cause]:
    if abs(fitted.get("rejected gradient", 0) + 1) < 0.25:
        text = "After a rejection, the first kick uses the gradient at the rejected point."
        yield Cause(id="stale-gradient", text=text)
    elif past := [abs(fitted[name]) for name in _PAST if name in fitted]:
        share = f": about {max(past):.2g} of it is carried over" if np.isfinite(past).all() else ""
        yield Cause(id="momentum-persists", text=f"The momentum is not drawn afresh{share}.")
    elif np.isfinite(fitted.get("gradient", np.nan)):
        size = 1 - fitted["gradient"]
        what = "missing" if abs(size) < 0.1 else f"{size:.2g} times its size"
        yield Cause(id="half-kick", text=f"The first half-kick is {what}.")
    elif fitted.keys() == {"mean"}:
        yield Cause(
            id="momentum-mean", text="The normal draws behind the momentum do not have mean 0."
        )


def _covariance(samples: list[Sample]) -> Iterator[Cause]:
    variance = sum((s.z**2).sum() for s in samples) / sum(s.z.size for s in samples)
    scaled = f"{variance:.3g} M: their scale is {np.sqrt(variance):.3g} times what it should be."
    rivals = [("momentum-scale", scaled, lambda p: variance * p.mass), *_COVARIANCES]
    usual, usual_fits = _fit(samples, lambda p: p.mass)
    ranked = sorted(((*_fit(samples, law), name, text) for name, text, law in rivals), reverse=True)
    likelihood, fits, name, text = ranked[0]
    runner_up = next(entry[0] for entry in ranked if entry[2] != name)
    if fits and likelihood > max(usual + _SURE**2 / 2, runner_up + 8):
        # A scale is a loose description, so it needs enough draws for a shape to have shown.
        if name != "momentum-scale" or sum(s.z.size for s in samples) > 400:
            yield Cause(id=name, text=f"The momenta have covariance {text}")
            yield from _shape(samples) if name == "momentum-scale" else ()
    elif not usual_fits and not fits and not list(_shape(samples)):
        worst = max(samples, key=lambda s: _misfit(s.z))
        if len(worst.z) > 20 * worst.problem.dimension:
            low, high = np.linalg.eigvalsh(worst.z.T @ worst.z / len(worst.z))[[0, -1]]
            text = (
                f"The momenta do not have covariance M. On {worst.problem.name}, their variance is "
                f"from {low:.3g} to {high:.3g} times what it should be, depending on the direction."
            )
            yield Cause(id="momentum-covariance", text=text)


def _fit(samples: list[Sample], law: Callable[[Problem], Floats]) -> tuple[float, bool]:
    """The log likelihood of a covariance, and whether it fits on every problem."""
    likelihood, fits = 0.0, True
    for problem, z, _ in samples:
        root = problem.inverse_root @ np.linalg.cholesky(law(problem))
        whitened = np.linalg.solve(root, z.T).T
        likelihood -= (whitened**2).sum() / 2 + len(z) * np.linalg.slogdet(root).logabsdet
        fits &= _misfit(whitened) < _SURE
    return likelihood, fits


def _misfit(z: Floats) -> float:
    """How many standard errors the covariance is from I, in its trace or in its entries."""
    count, dimension = z.shape
    if count < 2:
        return 0
    squares = norm(z) ** 2
    overall = abs(squares.sum() - z.size) / np.sqrt(2 * z.size)
    # |S - I|², without the terms that pair a draw with itself, has mean 0.
    pairs = ((z.T @ z) ** 2).sum() - (squares**2).sum() - 2 * (count - 1) * squares.sum()
    pairs += count * (count - 1) * dimension
    entries = pairs / (2 * np.sqrt(count * (count - 1) * dimension * (dimension + 1)))
    return float(max(overall, entries / 2))


def _shape(samples: list[Sample]) -> Iterator[Cause]:
    """Each coordinate is standardised first, so that a wrong variance is not taken for a shape."""
    columns = [(s.z - s.z.mean(axis=0)) / s.z.std(axis=0) for s in samples if len(s.z) >= 200]
    if not columns:
        return
    kurtosis = sum((z**4).sum() - 3 * z.size * (len(z) - 1) / (len(z) + 1) for z in columns)
    skewness, count = sum((z**3).sum() for z in columns), sum(z.size for z in columns)
    if abs(kurtosis) > 1.5 * _SURE * np.sqrt(24 * count) or abs(skewness) > _SURE * np.sqrt(
        6 * count
    ):
        text = (
            f"The momenta are not Gaussian: their skewness is {skewness / count:.2f}, and their "
            f"excess kurtosis {kurtosis / count:.2f}."
        )
        yield Cause(id="momentum-shape", text=text)
