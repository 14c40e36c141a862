"""Exercises: one fault each, in a file that stands alone and does not say where the fault is."""

import inspect
import math
from typing import Any, NamedTuple

from hmc_conformance.catalogue import faults, momentum_faults, nuts, nuts_faults, plain, shipped
from hmc_conformance.catalogue.plain import HMC, Array, Chain, Point

_FILE = '''\
"""{heading}

It is repaired when `hmc-conformance exercise {name} --grade` on this file says `conforms`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray


{definitions}

class Sampler:
{constants}
{methods}

claim = "{claim}"
sample = Sampler().sample
'''

_INTEGRATOR = '''\
"""{heading}

It is repaired when `hmc-conformance exercise {name} --grade` on this file proves all four
statements, and order {order}. `hmc-conformance prove` shows the terms that are in the way.
"""

WEIGHTS = {weights}


def integrate(problem, q, p):
    """Each step is three leapfrog steps, and the middle one goes backwards."""
    for _ in range(problem.num_steps):
        for weight in WEIGHTS:
            size = weight * problem.step_size
            p = p - size / 2 * problem.gradient(q)
            q = q + size * problem.inverse_mass @ p
            p = p - size / 2 * problem.gradient(q)
    return q, p
'''


class Exercise(NamedTuple):
    """The fault must replace methods of a plain class outright, with no call to `super`."""

    grade: str
    symptom: str
    fault: type[Chain]

    def source(self, name: str) -> str:
        return _standalone(self.fault, name, f"{self.symptom} One method is wrong.")

    def solution(self, name: str) -> str:
        return _standalone(self.fault.__mro__[1], name, "A correct sampler.")


class ProofExercise(NamedTuple):
    """A composition of leapfrog steps. Its weights are given as they stand in the file."""

    grade: str
    symptom: str
    order: int
    wrong: str
    right: str

    def source(self, name: str) -> str:
        return self._file(name, self.symptom, self.wrong)

    def solution(self, name: str) -> str:
        return self._file(name, "A correct integrator.", self.right)

    def _file(self, name: str, heading: str, weights: str) -> str:
        return _INTEGRATOR.format(name=name, heading=heading, order=self.order, weights=weights)


class _Persistent(HMC):
    claim = "hmc-family"
    kept = 0.8

    def first(self, q: Array) -> Point:
        return Point(q, self.momentum(), self.potential(q), self.gradient(q))

    def refresh(self, last: Point) -> Point:
        return last._replace(p=self.kept * last.p + math.sqrt(1 - self.kept**2) * self.momentum())

    def reject(self, start: Point, end: Point) -> Point:
        return start._replace(p=-start.p)


class _NoFlip(_Persistent):
    def reject(self, start: Point, end: Point) -> Point:
        return start


class _Jittered(HMC):
    claim = "hmc-family"

    def propose(self, start: Point) -> Point:
        return self.leapfrog(start, self.step_size * self.stretch(start), self.num_steps)

    def stretch(self, start: Point) -> float:
        return self.rng.uniform(0.5, 1.2)


class _StepFromState(_Jittered):
    def stretch(self, start: Point) -> float:
        steepness = start.gradient @ self.velocity(start.gradient) / len(start.q)
        return self.rng.uniform(0.5, 1.2) / math.sqrt(1 + steepness / 4)


class _DelayedRejection(HMC):
    claim = "reversible"

    def transition(self, last: Point) -> Point:
        start = self.refresh(last)
        first = self.propose(start)
        if self.accepts(start, first):
            return first
        second = self.leapfrog(start, self.step_size / 2, 2 * self.num_steps)
        if self.rng.random() < self.second_probability(start, first, second):
            return second
        return self.reject(start, second)

    def second_probability(self, start: Point, first: Point, second: Point) -> float:
        back = second._replace(p=-second.p)
        ghost = self.propose(back)
        rejections = (1 - self.probability(back, ghost)) / (1 - self.probability(start, first))
        if rejections == 0:
            return 0.0
        log_ratio = self.log_ratio(start, second) + math.log(rejections)
        return 0.0 if math.isnan(log_ratio) else math.exp(min(0.0, log_ratio))


class _NoGhost(_DelayedRejection):
    def second_probability(self, start: Point, first: Point, second: Point) -> float:
        return self.probability(start, second)


EXERCISES: dict[str, Exercise | ProofExercise] = {
    "runaway": Exercise("easy", "The draws are far too spread out.", faults.ReversedLogRatio),
    "units": Exercise(
        "easy", "It works until it is given a mass.", momentum_faults.MomentumFromInverse
    ),
    "sluggish": Exercise("easy", "The draws are right, but it mixes slowly.", shipped.HalfDrift),
    "skewed": Exercise("medium", "It needs tiny steps to come out right.", shipped.KickThenDrift),
    "dense": Exercise("medium", "It works with any diagonal mass.", shipped.TransposedFactor),
    "wall": Exercise("medium", "It works on every smooth target.", shipped.NanAccepted),
    "careful": Exercise(
        "medium", "Its step size varies, and its draws are too tight.", _StepFromState
    ),
    "heading": Exercise("medium", "It keeps its momentum, and is worst at large steps.", _NoFlip),
    "digits": ProofExercise(
        "medium",
        "This integrator should be reversible and of order 4, and very nearly is.",
        4,
        "[1.3512072, -1.7024144, 1.3512071]",
        "[outer := 1 / (2 - 2 ** (1 / 3)), 1 - 2 * outer, outer]",
    ),
    "memory": Exercise("hard", "Any chain of one draw is right.", faults.StaleGradient),
    "retry": Exercise("hard", "It tries again after a rejection, and is out of balance.", _NoGhost),
    "tree": Exercise("hard", "This NUTS is very slightly biased.", nuts_faults.NutsEarlyTurnTest),
}


def _standalone(adapter: type[Chain], name: str, heading: str) -> str:
    """The class with its bases merged in, so that the fault sits where the right method would."""
    members = {
        key: member
        for base in reversed(adapter.__mro__[:-1])
        for key, member in vars(base).items()
        if not key.startswith("__") and key != "claim"
    }
    trees: list[Any] = [nuts.Tree, nuts.join] if adapter.claim == "nuts" else []
    return _FILE.format(
        name=name,
        heading=heading,
        definitions="\n\n".join(map(inspect.getsource, [plain.Point, *trees])),
        constants="".join(
            f"    {key} = {member!r}\n" for key, member in members.items() if not callable(member)
        ),
        methods="\n".join(map(inspect.getsource, filter(callable, members.values()))),
        claim=adapter.claim,
    )
