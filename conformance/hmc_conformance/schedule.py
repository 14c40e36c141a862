"""Who gets the next transitions. Every choice uses only the past, so the evidence stays fair.

Rounds start small and grow, so that a gross fault ends a run early. They come in waves, and the
rounds of a wave do not depend on each other, so any number of workers gives the same result.
"""

import math
from dataclasses import dataclass

import numpy as np

from hmc_conformance.bench import Listing, Profile

_EARLY = 3000  # transitions in which the plans' early shares hold, and the waves grow slowly
_LARGEST_WAVE = 120_000
_LENGTHS = (16, 12, 24, 16, 8, 16, 100)
_LONGEST = 1200  # one such chain meets what a sampler does only every 100 or 1,000 draws


@dataclass
class Lane:
    """One problem, reached through `sample` or through `sample_batch`."""

    problem: int
    listing: Listing
    batch: bool
    audit: bool
    shrink: float | None  # None until a pilot has chosen the step size
    open: bool = True
    spent: int = 0
    rounds: int = 0
    credit: float = 0

    @property
    def name(self) -> str:
        return self.listing.plan.name


class Schedule:
    def __init__(self, profile: Profile) -> None:
        settings = profile.settings
        assert settings.budget is not None
        self.budget, self._trees = settings.budget, settings.claim == "nuts"
        exact = settings.claim in ("hmc", "nuts")
        self.lanes = [
            # A batch of trees goes on asking for gradients for the chains that have stopped.
            Lane(
                i,
                listing,
                batch,
                settings.trace and exact and not (batch and self._trees),
                1 if exact else None,
            )
            for batch in (False, True)[: 1 + ("sample_batch" in profile.functions)]
            for i, listing in enumerate(profile.problems)
            if not (batch and listing.plan.most)
        ]
        self._long_chain_done = self._trees

    def wave(
        self, spent: int, left: int, heat: dict[tuple[str, bool], float]
    ) -> list[tuple[Lane, int, int]]:
        """The next rounds, as (lane, chains, draws). `heat` is each lane's log evidence."""
        lanes = [lane for lane in self.lanes if lane.open]
        if not lanes or left <= 0:
            return []
        if not any(lane.spent for lane in self.lanes):
            return [self._charge(lanes[0], 1, min(2, left))]
        shares = self._shares(lanes, spent, heat)
        size = min(left, _LARGEST_WAVE, max(6, spent // 5 if spent < _EARLY else spent * 2 // 3))
        rounds: list[tuple[Lane, int, int]] = []
        if not self._long_chain_done and spent > self.budget / 4 and lanes[0].shrink:
            self._long_chain_done = True
            rounds.append(self._charge(lanes[0], 1, min(_LONGEST, left // 30 + 1)))
        for _ in range(8):  # until some lane has saved up enough for a round
            for lane, share in zip(lanes, shares, strict=True):
                lane.credit += size * share
                room = left - sum(chains * draws for _, chains, draws in rounds)
                least = 1 if size == left else max(2, size // 16)
                rounds += self._rounds(lane, room, min(least, 1000))
            if rounds:
                return rounds
            size = min(left, 2 * size)
        return []

    def _shares(
        self, lanes: list[Lane], spent: int, heat: dict[tuple[str, bool], float]
    ) -> np.ndarray:
        """The plan's shares, of which two thirds follow the evidence where there is any."""
        batched = any(lane.batch for lane in lanes)
        single = 1 if not batched else 0.5 if self._trees or spent < _EARLY else 0.1
        base = np.array(
            [
                (lane.listing.plan.early if spent < _EARLY else lane.listing.plan.late)
                * (1 - single if lane.batch else single)
                for lane in lanes
            ]
        )
        drawn = base * np.exp([min(max(heat[lane.name, lane.batch], 0), 12) for lane in lanes])
        return np.asarray(base / base.sum() / 3 + 2 * drawn / drawn.sum() / 3)

    def _rounds(self, lane: Lane, room: int, least: int) -> list[tuple[Lane, int, int]]:
        rounds, most = [], lane.listing.plan.most
        largest = min(4096, 100_000 // lane.listing.dimension + 1)
        while lane.open and (size := min(int(lane.credit), room, 2**30)) >= least:
            length = _LENGTHS[(lane.rounds + lane.problem) % len(_LENGTHS)]
            length = min(length, 16) if self._trees else length
            if lane.batch:
                chains = 2 * self._batch_size(lane)
                draws = min(length, 16, size // chains)
                if draws < min(2, least):
                    break
            elif most:
                chains, draws = min(size, most - lane.spent), 1
            else:
                size = min(size, largest)
                chains = math.ceil(size / min(length, max(4, math.isqrt(4 * size))))
                draws = size // chains
            rounds.append(self._charge(lane, chains, draws))
            room -= chains * draws
            least = max(least, size // 4 if size < largest else 0, 2)
        return rounds

    def _batch_size(self, lane: Lane) -> int:
        """One size for the whole run, because a compiled sampler compiles again for each."""
        wanted = self.budget / 512 / (16 if lane.listing.dimension > 50 else 1)
        return 2 ** min(max(int(math.log2(max(wanted, 1))), 3), 10)

    def _charge(self, lane: Lane, chains: int, draws: int) -> tuple[Lane, int, int]:
        lane.credit = max(lane.credit - chains * draws, 0)
        lane.spent += chains * draws
        lane.rounds += 1
        lane.open = lane.spent < (lane.listing.plan.most or math.inf)
        return lane, chains, draws
