"""Ways to group rounds. A problem at another step size is another `Problem` of the same name."""

from collections.abc import Callable, Iterable

from hmc_conformance.trace.observation import Observation


def grouped[Member, Key](
    members: Iterable[Member], key: Callable[[Member], Key]
) -> dict[Key, list[Member]]:
    groups: dict[Key, list[Member]] = {}
    for member in members:
        groups.setdefault(key(member), []).append(member)
    return groups


def by_problem(rounds: Iterable[Observation]) -> list[list[Observation]]:
    return list(grouped(rounds, lambda observed: observed.problem).values())


def without_walls(rounds: Iterable[Observation]) -> list[Observation]:
    return [observed for observed in rounds if not observed.problem.wall]


def num_transitions(rounds: Iterable[Observation]) -> int:
    return sum(len(observed.moved) for observed in rounds)
