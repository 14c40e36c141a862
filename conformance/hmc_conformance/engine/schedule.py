"""Who gets the next transitions. Every choice uses only the past, so the evidence stays fair.

Rounds start small and grow, so that a gross fault ends a run early. They come in waves, and the
rounds of a wave do not depend on each other, so any number of workers gives the same result.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmc_conformance.engine.bench import Listing, Profile
from hmc_reference.arithmetic import Floats

_EARLY = 3000  # transitions in which the plans' early shares hold, and the waves grow slowly
_LARGEST_WAVE = 120_000
_LARGEST_ROUND, _LARGEST_ROUND_NUMBERS = 4096, 100_000
_SINGLE_BUDGET = 250_000  # beyond this, more budget goes to batches alone
_LONG = 120  # the shortest chain that counts as long
_LENGTHS = (24, 16, 32, 20, 12, 24, 48)


@dataclass
class Lane:
    """One problem, reached through `sample` or through `sample_batch`."""

    problem: int
    listing: Listing
    batch: bool
    traceable: bool
    audit: bool  # every trace so far could be read
    shrink: float | None  # of the step size; None until a pilot has chosen it
    open: bool = True
    spent: int = 0
    kept: int = 0
    rounds: int = 0
    credit: float = 0

    @property
    def name(self) -> str:
        return self.listing.plan.name


class Slot(NamedTuple):
    lane: Lane
    chains: int
    draws: int

    @property
    def size(self) -> int:
        return self.chains * self.draws


class Schedule:
    def __init__(self, profile: Profile) -> None:
        settings = profile.settings
        assert settings.budget is not None
        self.budget, self._trees = settings.budget, settings.claim == "nuts"
        self.lanes: list[Lane] = []
        self._thrifty = settings.fail_fast  # small rounds save transitions, and cost our own time
        leapfrog = settings.claim in ("hmc", "nuts")
        for batch in (False, True) if "sample_batch" in profile.functions else (False,):
            # A batch of trees goes on asking for gradients for the chains that have stopped.
            traced = settings.trace and leapfrog and not (batch and self._trees)
            for i, listing in enumerate(profile.problems):
                if not batch or _batchable(listing):
                    audit = traced and not listing.periodic
                    self.lanes.append(
                        Lane(i, listing, batch, audit, audit, 1 if leapfrog else None)
                    )

    def wave(self, spent: int, left: int, heat: Callable[[Lane], float]) -> list[Slot]:
        """The next rounds. Each lane saves up its share until it can afford one."""
        lanes = [lane for lane in self.lanes if lane.open]
        if not lanes or left <= 0:
            return []
        if not any(lane.spent for lane in self.lanes):
            return [_charged(lanes[0], 1, min(2, left))]
        slots: list[Slot] = []
        shares = self._shares(lanes, spent, heat)
        thrifty = max(6, spent // 5 if spent < _EARLY else spent // 2)
        size = min(left, _LARGEST_WAVE, thrifty if self._thrifty else max(300, 3 * spent))
        least = 1 if size == left else min(max(2, size // 12), 1000)
        for _ in range(100):
            for lane, share in zip(lanes, shares, strict=True):
                lane.credit += size * share
                slots += self._afforded(lane, left - sum(slot.size for slot in slots), least)
            if slots:
                break
        return slots

    def _shares(self, lanes: list[Lane], spent: int, heat: Callable[[Lane], float]) -> Floats:
        """The plans' shares, of which two thirds follow the evidence where there is any."""
        early = spent < (_EARLY if self._thrifty else _EARLY / 10)
        planned = np.array(
            [lane.listing.plan.early if early else lane.listing.plan.late for lane in lanes]
        )
        # Where batches can do the work, `sample` gets enough to show a fault of its own.
        if any(lane.batch for lane in lanes) and not (early or self._trees):
            single = np.array([0.1 if _batchable(lane.listing) else 1 for lane in lanes])
            single *= min(1, _SINGLE_BUDGET / self.budget)
            planned = planned * np.where([lane.batch for lane in lanes], 1, single)
        drawn = planned * np.exp(np.clip([heat(lane) for lane in lanes], 0, 12))
        return np.asarray(planned / planned.sum() / 3 + 2 * drawn / drawn.sum() / 3)

    def _afforded(self, lane: Lane, room: int, least: int) -> Iterator[Slot]:
        largest = min(_LARGEST_ROUND, _LARGEST_ROUND_NUMBERS // lane.listing.dimension + 1)
        if lane.listing.plan.most or not (lane.spent or lane.batch or self._thrifty):
            lane.credit, least = (
                max(lane.credit, 2 * (not lane.spent and not self._thrifty)),
                min(least, 2),
            )
        if lane.listing.plan.draws:
            least, largest = max(least, min(_LONG, room)), 4 * largest  # dear to read, so few
        while lane.open and (size := min(int(lane.credit), room)) >= min(least, largest):
            length = _LENGTHS[(lane.rounds + lane.problem) % len(_LENGTHS)]
            length = min(length, 12 if self._trees else 16) if self._trees or lane.batch else length
            if most := lane.listing.plan.most:
                chains, draws = min(size, most - lane.spent), 1
            elif lane.batch:
                chains = 2 * self._batch_size(lane)
                draws = min(length, size // chains, 2 * _LARGEST_ROUND // chains)
                if draws < min(2, least):
                    return
            elif longest := lane.listing.plan.draws:
                size = min(size, largest)
                draws = min(size, longest // 5 if self._trees else longest)
                chains = size // draws
            else:
                size = min(size, largest)
                chains = math.ceil(size / min(length, max(4, math.isqrt(4 * size))))
                draws = size // chains
            yield _charged(lane, chains, draws)
            room, least = room - chains * draws, max(least, chains * draws // 2, 2)

    def _batch_size(self, lane: Lane) -> int:
        """One size for the whole run, because a compiled sampler compiles again for each."""
        wanted = self.budget / 512 / (16 if lane.listing.dimension > 50 else 1)
        return int(2 ** np.clip(int(math.log2(wanted)), 3, 6 if lane.listing.dimension > 50 else 9))


def _batchable(listing: Listing) -> bool:
    return not (listing.plan.most or listing.plan.draws)


def _charged(lane: Lane, chains: int, draws: int) -> Slot:
    lane.credit = max(lane.credit - chains * draws, 0)
    lane.spent, lane.rounds = lane.spent + chains * draws, lane.rounds + 1
    lane.open = lane.spent < (lane.listing.plan.most or math.inf)
    return Slot(lane, chains, draws)
