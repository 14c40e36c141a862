"""Payoffs against the claim that vectors are N(0, I): likelihood ratios of other laws to it."""

import numpy as np
from scipy import special

from hmc_conformance.checks.registry import Tally
from hmc_conformance.observation import Tallies
from hmc_conformance.trace.frame import norm
from hmc_reference.arithmetic import Floats

_SHIFTS = np.array([0.6, -0.6, 2.2, -2.2])
_VARIANCES = np.array([1.6, 0.5])
_FAR = 5  # further out than this, float32's rounding is no longer rare beside the tail itself


def three(z: Floats) -> Floats:
    """The first, second and last coordinates, so that every dimension gives the same width."""
    return z[..., [0, 1 % z.shape[-1], -1]]


def radius(z: Floats) -> Floats:
    """|z|, mapped to N(0, 1)."""
    scores = special.ndtri(special.chdtr(z.shape[-1], np.einsum("...i,...i", z, z)))
    return np.asarray(np.clip(scores, -_FAR, _FAR))[..., None]


def along(z: Floats, direction: Floats) -> Floats:
    """z along a direction that was fixed before it, and NaN where there is none."""
    return np.asarray(np.einsum("...i,...i", z, direction) / norm(direction))[..., None]


def axes(z: Floats) -> Floats:
    """Three coordinates, their three diagonals, and the main diagonal."""
    chosen = three(np.eye(z.shape[-1]))
    directions = np.hstack([chosen, chosen + np.roll(chosen, 1, 1), np.ones((z.shape[-1], 1))])
    return np.asarray(z @ (directions / np.linalg.norm(directions, axis=0)))


def shifted(scores: Floats, strengths: int = 2) -> Floats:
    """Against a mean of 0. A NaN score is no bet."""
    s = np.clip(scores, -_FAR, _FAR)
    return _ratios([shift * s - shift**2 / 2 for shift in _SHIFTS[: 2 * strengths]])


def stretched(scores: Floats) -> Floats:
    """Against a variance of 1."""
    squares = np.minimum(scores**2, _FAR**2)
    return _ratios([(squares * (1 - 1 / v) - np.log(v)) / 2 for v in _VARIANCES])


def _ratios(logs: list[Floats]) -> Floats:
    stacked = np.concatenate(logs, axis=-1)
    stacked[np.isnan(stacked)] = 0
    return np.exp(stacked, out=stacked)


def misshapen(z: Floats) -> Floats:
    """Against the Gaussian shape of the coordinates: peak, skew, and long or cut tails."""
    dimension = z.shape[-1]
    columns = [np.einsum("...i,...i", z * z, z * z) / (3 * dimension)]
    for wave in (np.cos(2 * z) - np.exp(-2), np.sin(2 * z)):
        for strength in (0.8, -0.8):
            columns.append((1 + wave * (strength / dimension**0.4)).prod(axis=-1))
    largest = np.abs(z).max(axis=-1)
    columns += [(largest < cut) / (1 - 2 * special.ndtr(-cut)) ** dimension for cut in (2.1, 3.1)]
    return np.stack(columns, axis=-1)


def moments(name: str, z: Floats) -> Tally:
    """What `learned` needs: the count, the sum and the sum of products, in one matrix."""
    rows = np.clip(z.reshape(-1, z.shape[-1]), -30, 30)
    padded = np.hstack([rows, np.ones((len(rows), 1))])
    return Tally(name, padded.T @ padded)


def learned(z: Floats, past: Tallies, name: str) -> Floats:
    """The likelihood ratio of a Gaussian that was fitted to earlier rounds."""
    if name not in past:
        return np.ones((*z.shape[:-1], 1))
    count, identity = past[name][-1, -1], np.eye(z.shape[-1])
    mean = shrunk(past[name][-1, :-1] / count, np.full(len(identity), 1 / count))
    change = past[name][:-1, :-1] / count - identity
    overall = np.trace(change) / len(identity) * identity
    change = shrunk(change - overall, (1 + identity) / count) + overall * count / (count + 1)
    variances, vectors = np.linalg.eigh(identity + change)
    variances = np.maximum(variances, 0.1)
    whitened = (z - mean) @ (vectors / np.sqrt(variances))
    log_ratio = (norm(z) ** 2 - norm(whitened) ** 2 - np.log(variances).sum()) / 2
    return np.asarray(np.exp(np.fmin(log_ratio, 60)))[..., None]


def shrunk(estimates: Floats, variances: Floats) -> Floats:
    """James-Stein shrinkage toward 0, which spares the entries that stand out by themselves."""
    signal = estimates**2 / variances
    factor = max(0.0, 1 - signal.size / max(signal.sum(), 1e-300))
    return np.asarray(estimates * np.where(signal > 20, 1, factor))
