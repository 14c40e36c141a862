"""What the schedule needs to know about a problem, before that problem is built."""

from enum import Enum, auto
from typing import NamedTuple


class Behaviour(Enum):
    """Something that a sampler is seen to do, which makes some problem the first to try."""

    READS_BOUNDS = auto()
    UPDATES_IN_BLOCKS = auto()


class Plan(NamedTuple):
    name: str
    # Its prior weight is 1/rank. A sampler that shows the behaviour `when` makes its rank 1.
    rank: int = 1
    when: Behaviour | None = None
    # The length of its chains, if the problem is there for very long or very short ones.
    chain_length: int | None = None
    # It is run only once the draws alone must show a bias.
    reserve: bool = False
    # A correct sampler may be stuck on it.
    extreme: bool = False
    fits_float32: bool = True
    dimension: int = 1
    step_size: float = 1
    num_steps: int = 1
    wall: bool = False
    # It has exact draws, and those have a known map to N(0, I).
    exact: bool = True
    normal: bool = True
    # Its paths return to their own points, which a trace hides.
    periodic: bool = False
    # It is one of the user's own.
    own: bool = False
    # It is a model that has its own simulator.
    generative: bool = False
    # Efficiency is measured on it.
    for_efficiency: bool = False
    # The length of the warm-up, where the sampler's own driver is run.
    warmup: int | None = None
    # Any useful driver mixes on it, so its draws can be tested.
    easy: bool = False
    # It is there to see whether warm-up reaches it. Rounding may hide its paths from the audit.
    distant: bool = False
    # Its scales differ, so it is expensive until a mass is adapted.
    uneven: bool = False

    @property
    def pooled(self) -> bool:
        """Whether its evidence is pooled with that of other problems.

        A sampler may refuse a wall or a short warm-up, which would void the pool's evidence too.
        """
        return not (self.wall or (self.extreme and self.warmup is not None))
