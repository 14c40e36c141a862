"""Chains that were run elsewhere."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmc_conformance.experiments.record import Precision, Record
from hmc_conformance.experiments.session import Session
from hmc_reference.arithmetic import Floats

# The first round has this many transitions.
_FIRST_TRANSITIONS = 16
# Rounds grow until they hold about this many numbers.
_MOST_NUMBERS = 40_000


class SavedRows(NamedTuple):
    states: Floats
    precision: Precision

    def run(self, session: Session, rng: np.random.Generator) -> Record:
        chains, length, _ = self.states.shape
        return Record("saved", 0, 1, self.states, self.precision, transitions=chains * (length - 1))


def in_rounds(chains: list[Floats]) -> Iterator[Floats]:
    """Runs of states that overlap by one. They grow, so the e-values learn from early ones."""
    size = _FIRST_TRANSITIONS
    for length, alike in itertools.groupby(sorted(chains, key=len, reverse=True), key=len):
        if length <= 1:
            continue
        while group := list(itertools.islice(alike, max(size // length, 1))):
            start = 0
            while start < length - 1:
                states = np.array([chain[start : start + size + 1] for chain in group], dtype=float)
                yield states
                start += size
                size = min(size * 3 // 2, _MOST_NUMBERS // states.shape[2] + _FIRST_TRANSITIONS)
