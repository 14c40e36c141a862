"""The distinct points that each chain visited, in order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmc_reference.arithmetic import Floats


class Visits(NamedTuple):
    """One row for each point, sorted by chain."""

    chain: NDArray[Any]
    q: Floats
    gradient: Floats

    def at(self, index: Any) -> "Visits":
        return Visits(*(field[index] for field in self))


def visits(traces: list[list[bytes]], starts: Floats) -> Visits:
    """From what each call recorded. Repeats, the start and non-finite points are dropped.

    A batch is read only if each of its gradient calls had one row for each chain.
    """
    dimension, width = starts.shape[1], len(starts) // len(traces)
    row_bytes = starts[:width].nbytes
    sizes = {len(record) for trace in traces for record in trace}
    if any(size != row_bytes if width > 1 else size % row_bytes for size in sizes):
        traces = [[] for _ in traces]

    def rows(records: list[bytes]) -> Floats:
        return np.frombuffer(b"".join(records)).reshape(-1, width, dimension).swapaxes(0, 1)

    q, gradient = ([rows(trace[part::2]) for trace in traces] for part in (0, 1))
    counts = np.repeat([calls.shape[1] for calls in q], width)
    seen = Visits(
        np.repeat(np.arange(len(starts)), counts),
        *(np.concatenate(part, axis=None).reshape(-1, dimension) for part in (q, gradient)),
    )
    keys = np.concatenate([_keys(np.arange(len(starts)), starts), _keys(seen.chain, seen.q)])
    fresh = np.sort(np.unique(keys, return_index=True)[1])[len(starts) :] - len(starts)
    return seen.at(fresh[np.isfinite(seen.q.sum(axis=1))[fresh]])


def _keys(chain: NDArray[Any], q: Floats) -> NDArray[np.uint64]:
    """A hash of each row's bits. A collision could only make a trace unreadable."""
    bits = np.ascontiguousarray(q).view(np.uint64)
    odd = np.arange(1, 2 * q.shape[1] + 2, 2, dtype=np.uint64) ** np.uint64(0x9E3779B97F4A7C15)
    mixed = (bits ^ (bits >> np.uint64(31))) @ odd[1:]
    return np.asarray(mixed + chain.astype(np.uint64) * np.uint64(0xD1B54A32D192ED03))
