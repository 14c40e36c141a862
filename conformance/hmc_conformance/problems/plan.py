"""What the schedule needs to know about a problem, before that problem is built."""

from typing import Literal, NamedTuple

# Of a sampler. The first two: it reads `problem.bounds`, or moves only some coordinates at a time.
Trait = Literal["bounds", "blocks", "kept momentum", "varying length", "dependent decisions"]


class Plan(NamedTuple):
    """`early` and `late` are its shares of the first transitions, and of the rest."""

    name: str
    early: float = 1
    late: float = 1
    most: int | None = None  # transitions, where each is dear
    draws: int | None = None  # of each chain, where they are to be long
    lengths: tuple[int, ...] = ()  # of its chains in turn, where they are to be short
    moves: float = 0.7  # the share of moves to aim at, where the step size is free
    float32: bool = True  # whether float32 can do it
    extreme: bool = False  # a correct sampler may be stuck on it
    reserve: bool = False  # it is run only once the draws alone must show a bias
    suits: tuple[Trait, ...] = ()
    dimension: int = 1
    num_steps: int = 1
    wall: bool = False
    warmup: int | None = None  # draws, where the sampler's own driver is run
    uneven: bool = False  # its scales differ, so it is dear until a mass is adapted
    exact: bool = True  # whether it has exact draws
    normal: bool = True  # whether they have a known map to N(0, I)
    periodic: bool = False  # whether paths return to their own points, which a trace hides

    @property
    def pooled(self) -> bool:
        """A sampler may refuse a wall or a short warm-up, or be stuck. The pool must not see it."""
        return not (self.wall or (self.extreme and self.warmup is not None))
