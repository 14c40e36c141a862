"""The sampler, its problems and the random streams, on the side where the sampler runs."""

import zlib
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from hmc_conformance.errors import InputError
from hmc_conformance.experiments.own_problems import driver_plans, load_problem, plans
from hmc_conformance.problem_file import build_problem
from hmc_conformance.problems.adapted_problems import adapted_problems
from hmc_conformance.problems.models import with_prior
from hmc_conformance.problems.plan import Plan
from hmc_conformance.problems.problem import Problem
from hmc_conformance.problems.scores import scorer
from hmc_conformance.problems.standard_problems import Row, standard_problems
from hmc_conformance.problems.starts import validate
from hmc_conformance.problems.tuning import tuned
from hmc_conformance.samplers.executor import Watch
from hmc_conformance.samplers.sampler import OPTIONAL, Sampler
from hmc_conformance.settings import MassKind, Settings


class Profile(NamedTuple):
    """What the runner needs to know about a session. `functions` is None if there is no adapter."""

    settings: Settings
    functions: frozenset[str] | None
    versions: dict[str, str]
    plans: list[Plan]
    min_dimension: int = 1


class Session:
    """With no sampler, there are only saved draws to judge. With no problems, the standard ones."""

    def __init__(self, settings: Settings, own: list[Problem], sampler: Sampler | None) -> None:
        self._sampler = sampler
        self._own = own
        self._tuned = cache(tuned)
        standard = adapted_problems if settings.adapted else standard_problems
        least = sampler.min_dimension if sampler else 1
        self.configure(settings, least, partial(standard, settings.claimed))
        # Freeing one large block makes glibc keep its heap between rounds. Otherwise a quarter
        # of the checks' time goes to faulting the same pages in again.
        np.empty(30 << 20, dtype=np.uint8)

    @np.errstate(all="ignore")
    def configure(
        self, settings: Settings, least: int, standard: Callable[[MassKind], list[Row]]
    ) -> None:
        """Choose the problems, of `least` dimensions or more."""
        self.settings = settings
        mass = settings.mass or "dense"
        own = self._own
        for problem in own:
            if problem.dimension < least:
                raise InputError(
                    f"{problem.name} has dimension {problem.dimension}, "
                    f"and the sampler needs {least}"
                )
        if self._sampler:
            own = [self._tuned(problem, mass != "identity") for problem in own]
            self._sampler.own_problems = own
        self.own_problems = own
        rows = [row for row in standard(mass) if row.dimension >= least]
        if own:
            # If a driver's kernel cannot be audited, only a Gaussian can show its draws right.
            rows = [row for row in rows if row.plan.easy]
        if not (own or rows):
            raise InputError(f"no standard problem has {least} dimensions: give one of your own")
        self.is_traced = bool(self._sampler and settings.trace and settings.claimed.trajectory)
        own_plans = driver_plans(own) if settings.adapted else plans(own, mass, self.is_traced)
        self.plans = [*own_plans, *(row.plan for row in rows)]
        self._sources: Sequence[Problem | Row] = [*own, *rows]
        # Adapters cache by a problem's identity, so each is made once and kept.
        self.problem = cache(self._problem)
        self.scorer = cache(lambda index: scorer(self.problem(index, 1)))

    def add_priors(self, sound: Collection[str]) -> None:
        """Run the priors of those models too, since their exact draws can test stationarity."""
        self._own = [
            each
            for problem in self._own
            for each in (with_prior(problem) if problem.name in sound else [problem])
        ]
        self.configure(self.settings, self.sampler.min_dimension, lambda _: [])

    @classmethod
    def of_adapter(
        cls, adapter: Any, settings: Settings, problems: Sequence[Any] | None, watch: Watch
    ) -> Self:
        # The user's code may set NumPy to raise. Leaving this block undoes that.
        with np.errstate(all="ignore"):
            own = [load_problem(problem, settings.dtype or "float64") for problem in problems or ()]
            for problem in own:
                validate(problem)
        sampler = Sampler(adapter, settings, watch, own)
        try:
            return cls(sampler.settings, own, sampler)
        except BaseException:
            sampler.close()
            raise

    @property
    def sampler(self) -> Sampler:
        assert self._sampler, "an experiment on saved draws calls no sampler"
        return self._sampler

    @property
    def seconds(self) -> float:
        """Spent inside the sampler so far."""
        return self._sampler.seconds if self._sampler else 0

    @property
    def widens(self) -> bool:
        return bool(self._sampler and self._sampler.widens)

    def close(self) -> None:
        if self._sampler:
            self._sampler.close()

    def profile(self, _: None = None) -> Profile:
        if not self._sampler:
            return Profile(self.settings, None, {}, self.plans)
        functions = frozenset(filter(self._sampler.has, OPTIONAL))
        sampler = self._sampler
        return Profile(
            self.settings, functions, sampler.versions, self.plans, sampler.min_dimension
        )

    def rng(self, *work: Any) -> np.random.Generator:
        """A stream that depends on the seed and the name of the work, and not on who does it."""
        return np.random.default_rng(
            [self.settings.seed, *(zlib.crc32(str(word).encode()) for word in work)]
        )

    def _problem(self, index: int, scale: float) -> Problem:
        """A listed problem, with its step size multiplied by `scale`."""
        if scale != 1:
            whole = self.problem(index, 1)
            return whole.with_step_size(whole.step_size * scale)
        source = self._sources[index]
        return source if isinstance(source, Problem) else built(source)


def built(row: Row) -> Problem:
    """Arrays of floats are far quicker to take exactly than lists, which adapters get."""
    description = row.description()
    problem = build_problem(description, row.plan.name)
    problem.description = _listed(description)
    return problem


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(part) for key, part in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
