"""The distinct points that each chain visited, in order."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmc_conformance.numerics import total
from hmc_reference.arithmetic import Floats


class GradientCalls(NamedTuple):
    """One row for each point, sorted by chain."""

    chain: NDArray[Any]
    q: Floats
    gradient: Floats


def distinct_calls(traces: Sequence[Iterable[bytes]], starts: Floats) -> GradientCalls:
    """From what each call recorded. Repeats, the start and non-finite points are dropped.

    The rows of a batch are dealt out to its chains in turn. If that is wrong, no path will fit.
    """
    dimension = starts.shape[1]
    width = len(starts) // len(traces)
    parts = [[b"".join(islice(trace, part, None, 2)) for trace in traces] for part in (0, 1)]
    sizes = np.array([list(map(len, part)) for part in parts])
    call_size = starts[:width].nbytes
    if (sizes % call_size).any() or (sizes[0] != sizes[1]).any():
        parts = [[], []]
        sizes = 0 * sizes
    q, gradient = (np.frombuffer(b"".join(part)).reshape(-1, dimension) for part in parts)
    firsts = np.repeat(np.arange(len(traces)) * width, sizes[0] // call_size)
    chain = (firsts[:, None] + np.arange(width)).ravel()
    keys = np.concatenate([_keys(np.arange(len(starts)), starts), _keys(chain, q)])
    rows = _first_of_each(keys)[len(starts) :] - len(starts)
    rows = rows[np.isfinite(total(q))[rows]]
    rows = rows[np.argsort(chain[rows], kind="stable")]
    return GradientCalls(chain[rows], q.take(rows, axis=0), gradient.take(rows, axis=0))


def _first_of_each(keys: NDArray[np.uint64]) -> NDArray[Any]:
    """As np.unique's return_index, without its slow stable sort."""
    order = np.argsort(keys)
    changes = np.diff(keys[order], prepend=~keys[order[:1]])
    return np.sort(np.minimum.reduceat(order, np.flatnonzero(changes)))


def _keys(chain: NDArray[Any], q: Floats) -> NDArray[np.uint64]:
    """A hash of each row's bits. A collision could only make a trace unreadable."""
    bits = np.ascontiguousarray(q).view(np.uint64)
    odd = np.arange(1, 2 * q.shape[1] + 2, 2, dtype=np.uint64) ** np.uint64(0x9E3779B97F4A7C15)
    mixed = (bits ^ (bits >> np.uint64(31))) @ odd[1:]
    return np.asarray(mixed + chain.astype(np.uint64) * np.uint64(0xD1B54A32D192ED03))
