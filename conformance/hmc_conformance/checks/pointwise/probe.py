"""The sampler as a black box. Calls are remembered, so that the checks share them.

An integrator counts as possibly implicit if it is not within 1% of kick-drift-kick or
drift-kick-drift, or, on a user's problem, within rounding error of them.
"""

import weakref
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from hmc_conformance.checks.pointwise.cases import COARSEST, Case, Reach, Setup, halves
from hmc_conformance.checks.pointwise.given import GivenSearch, wide_problems
from hmc_conformance.errors import SamplerRaisedError
from hmc_conformance.numerics import UNIT_ROUNDOFF
from hmc_conformance.samplers.sampler import Sampler
from hmc_reference import leapfrog
from hmc_reference.arithmetic import Floats
from hmc_reference.splitting import LEAPFROG, Splitting, palindrome

if TYPE_CHECKING:
    from hmc_conformance.checks.pointwise.search import Search

Function = Literal["integrate", "accept_probability"]

# An implicit integrator is never assumed to be solved to a tighter tolerance than this.
TIGHTEST_SOLVER = 1e-6
# A nonlinearity this large is not put down to a solver's tolerance.
LOOSEST_SOLVER = 1e-3
# This tolerance is assumed on a user's problem, where no Gaussian shows the true one.
_USUAL_SOLVER = 1e-5
# This many cases vote on whether `integrate` flips the momentum.
_CASES_FOR_FLIP = 5
# A problem from Hypothesis has at most this many dimensions.
_MOST_DRAWN_DIMENSIONS = 8


class Variation(NamedTuple):
    """Two different answers to one question."""

    function: Function
    setup: Setup
    start: Floats
    answers: tuple[Floats, Floats]
    allowed: Floats


class Probe:
    def __init__(self, sampler: Sampler) -> None:
        self.sampler = weakref.proxy(sampler)
        self.search = _search(sampler)
        self.generated = not isinstance(self.search, GivenSearch)
        # This says whether the sampler's metric varies. It is None until that has been asked.
        self.is_curved: bool | None = None
        # For each setup that seemed out of balance, this says whether another mass fits.
        self.other_masses: dict[Setup, bool] = {}
        self.cases = [case for group in self.search.groups() for case in group]
        self.raised: dict[tuple[Function, Setup], SamplerRaisedError] = {}
        self._answers: dict[tuple[Function, Setup], dict[bytes, Floats]] = {}
        # These functions have returned float32.
        self._single: set[str] = set()
        self._units: dict[Function, float] = {}

    def integrate(self, setup: Setup, z: Floats) -> Floats:
        """The sampler's Φ(z). It is NaN if the adapter raised, and `raised` then has the error."""
        end = self._ask("integrate", setup, z)
        return end * setup.flip if self.flipped else end

    def propose(self, setup: Setup, z: Floats) -> Floats:
        return self.integrate(setup, z) * setup.flip

    def alpha(self, setup: Setup, z: Floats) -> float:
        return float(self._ask("accept_probability", setup, z)[0])

    def unit(self, function: Function) -> float:
        """The unit roundoff. An α may be a Python float, so it has the coarsest of any function."""
        if function not in self._units:
            for case in self.cases:
                self._ask(function, case.setup, case.start)
            if function == "accept_probability" and self.sampler.has("integrate"):
                self.unit("integrate")
            single = function in self._single if function == "integrate" else self._single
            self._units[function] = UNIT_ROUNDOFF["float32" if single else "float64"]
        return self._units[function]

    def variation(self, function: Function, suspect: Setup | None = None) -> Variation | None:
        """Ask again: twice on each problem, or everything that was asked on a suspect one."""
        unit = self.unit(function)
        questions = [(group[0].setup, group[0].start) for group in self.search.groups()] * 2
        if suspect:
            asked = self._answers.get((function, suspect), {})
            questions = [(suspect, np.frombuffer(key)) for key in asked]
        for setup, z in questions:
            first = self._ask(function, setup, z)
            again = self._call(function, setup, z)
            # Parallel sums may round in another order each time.
            allowed = 1000 * unit * (abs(first) + (setup.scale if function == "integrate" else 1))
            if (abs(first - again) > allowed).any() or (np.isnan(first) != np.isnan(again)).any():
                return Variation(function, setup, z, (first, again), allowed)
        return None

    def is_fair(self, case: Case) -> bool:
        """A steep path has the large ΔH at which accept steps go wrong, but may defeat a solver."""
        return case.stable and case.inside and (self.is_leapfrog or case.gentle)

    def fair_groups(self, reach: Reach) -> list[list[Case]]:
        if isinstance(self.search, GivenSearch) and not self.is_leapfrog:
            return self.search.gentle_groups
        return self.search.groups(reach)

    @cached_property
    def flipped(self) -> bool:
        """Whether `integrate` returns F, so that to call it twice leads back with no flip."""

        def miss(case: Case, flip: Floats | float) -> float:
            there = self._ask("integrate", case.setup, case.start) * flip
            back = there
            if case.is_near(there):
                back = self._ask("integrate", case.setup, there) * flip
            return float(abs((back - case.start) / case.scale).max())

        cases = [case for case in self.cases if case.stable and case.inside][:_CASES_FOR_FLIP]
        votes = [miss(case, 1) < COARSEST * miss(case, case.setup.flip) for case in cases]
        return 2 * sum(votes) > len(votes)

    @cached_property
    def is_leapfrog(self) -> bool:
        """Whether every finite answer is nearly a leapfrog's. No solver's error is then excused."""
        cases = [
            case
            for case in self.cases
            if (case.gentle if self.generated else case.stable and case.inside)
        ]
        return bool(cases) and any(
            all(self._follows(splitting, case) for case in cases)
            for splitting in (LEAPFROG, palindrome(0))
        )

    def _follows(self, splitting: Splitting, case: Case) -> bool:
        """A user's step may be so short that every integrator is within 1% of every other."""
        system = replace(case.setup.guide.reference.system, splitting=splitting)
        end = self.integrate(case.setup, case.start)
        miss = abs(end - np.concatenate(leapfrog.integrate(system, *halves(case.start))))
        near = (
            COARSEST * case.scale if self.generated else 10 * case.tolerance(self.unit("integrate"))
        )
        return not (np.isfinite(end).all() and (miss > near).any())

    @cached_property
    def nonlinearity(self) -> float:
        """How far Φ is from linear on the standard normal, where every splitting is linear.

        An iteration that stops at a tolerance stops sooner on a smaller orbit, and shows it here.
        """
        setup = self.cases[0].setup
        z = self.cases[0].start
        end = self.integrate(setup, z)
        sizes = 0.4 ** np.arange(1, 13)
        return float(np.max([abs(self.integrate(setup, z * size) - end * size) for size in sizes]))

    def solver_error(self, case: Case) -> float:
        """What an implicit integrator may be off by on this path, as a share of the spread."""
        if self.is_leapfrog:
            return 0
        sizes = (1 + abs(case.path).max(axis=0)) * np.ones_like(case.path)
        if self.generated:
            tolerance = self.nonlinearity if self.nonlinearity < LOOSEST_SOLVER else 0
            errors = 8 * sizes * max(TIGHTEST_SOLVER, tolerance)
        else:
            errors = 2 * np.minimum(_USUAL_SOLVER * sizes, 10 * _USUAL_SOLVER * case.scale)
        return float((case.sensitivity.at_start(errors) / case.scale).max())

    def _ask(self, function: Function, setup: Setup, z: Floats) -> Floats:
        answers = self._answers.setdefault((function, setup), {})
        key = z.tobytes()
        if key not in answers:
            answers[key] = self._call(function, setup, z)
        return answers[key]

    def _call(self, function: Function, setup: Setup, z: Floats) -> Floats:
        try:
            answer = getattr(self.sampler, function)(setup.problem, *halves(z))
        except SamplerRaisedError as error:
            self.raised[function, setup] = error
            return np.full(len(z) if function == "integrate" else 1, np.nan)
        self._single |= {name for name, dtype in self.sampler.dtypes.items() if dtype == "float32"}
        return np.ravel(answer)


def _search(sampler: Sampler) -> Search | GivenSearch:
    seed = sampler.settings.seed
    mass = sampler.settings.mass or "dense"
    if sampler.own_problems:
        return GivenSearch(sampler.own_problems, seed)
    if sampler.min_dimension > _MOST_DRAWN_DIMENSIONS:
        return GivenSearch(wide_problems(sampler.min_dimension, mass != "identity"), seed)
    # This import is late because it loads Hypothesis, which is slow.
    from hmc_conformance.checks.pointwise.search import Search

    return Search(seed, mass, sampler.min_dimension)


_PROBES: weakref.WeakKeyDictionary[Sampler, Probe] = weakref.WeakKeyDictionary()


def probe_of(sampler: Sampler) -> Probe:
    """The sampler's one probe, which lives as long as it does."""
    if sampler not in _PROBES:
        _PROBES[sampler] = Probe(sampler)
    return _PROBES[sampler]
