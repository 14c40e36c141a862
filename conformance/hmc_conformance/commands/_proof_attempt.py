"""An attempt at a proof, step by step, in the worker process that holds the adapter.

Floats come first, since they refute quickly. Then the code runs on symbols, and the map that this
gives is held against every call on floats at the same d and L. Only then is anything proved.

At one point for each d and L, floats may run no Python instruction that symbols skip, and the code
may catch no error that only symbols cause.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from hmc_conformance.commands._proof_floats import FloatExperiment
from hmc_conformance.commands._proof_trials import ORDINARY, Trial, plan
from hmc_conformance.commands._proving import DIMENSIONS, LENGTHS, MAX_DIMENSION
from hmc_conformance.errors import InputError
from hmc_conformance.samplers.executor import Watch
from hmc_conformance.samplers.sampler import Sampler
from hmc_conformance.settings import MassKind, Settings
from hmc_spec.symbolic import CannotRunError, Result
from hmc_spec.symbolic.polynomial import TooLargeError, Work
from hmc_spec.symbolic.runs import SUSPECTS, Run, Setting, place_of, run
from hmc_spec.symbolic.statements import BRIEF_ALLOWANCE, STATEMENTS, conclusions, uncancelled

# A trial has as many starts as fit into this many steps.
_STEPS_OF_A_TRIAL = 100
# It has at least this many starts.
_FEWEST_STARTS = 1
# It has at most this many.
_MOST_STARTS = 13
# The ordinary problems are then visited again, so that state has time to build up and to be
# overwritten by other problems. The first gets this many starts, which a fault in 1% of calls
# escapes with a chance of 2e-9.
_STARTS_OF_THE_FIRST = 1000
# Each of the others gets as many starts as fit into this many steps.
_STEPS_OF_A_REVISIT = 200


class ProofOutcome(NamedTuple):
    """`tested` is the number of calls on floats, with their largest d and L, if none refuted it.

    `obstacle` is the lines that say why there are no results.
    """

    mass: MassKind
    results: list[Result]
    tested: tuple[int, int, int] | None = None
    obstacle: tuple[str, ...] = ()


class Attempt:
    def __init__(
        self,
        name: str,
        settings: Settings,
        dimensions: Sequence[int],
        lengths: Sequence[int],
        watch: Watch,
    ) -> None:
        # The matrices are small, so more threads would not help.
        threadpool_limits(1, "blas")
        loaded = Sampler(name, settings, watch, needs_sample=False)
        self.close = loaded.close
        self._watch = watch
        self._integrate = _integrate(loaded.adapter)
        adapter = SimpleNamespace(integrate=self._integrate)
        self._sampler = Sampler(adapter, loaded.settings, watch, needs_sample=False)
        self._mass: MassKind = loaded.settings.mass or "dense"
        self._fixed_step = loaded.settings.claimed.fixed_step
        least = loaded.min_dimension
        self._dimensions = sorted({*dimensions}) or [d for d in DIMENSIONS if d >= least] or [least]
        if max(self._dimensions) > MAX_DIMENSION:
            raise InputError(f"min_dimension is {least}, and proofs stop at {MAX_DIMENSION}")
        self._lengths = sorted({*(lengths or LENGTHS)})
        self._plan = plan(self._dimensions, self._lengths)
        self._experiments: list[FloatExperiment] = []
        self._steps = enumerate(self._work(), 1)

    def advance(self, _: None) -> ProofOutcome | tuple[int, int]:
        """The outcome if this step ends the attempt, and otherwise the steps done and in all."""
        try:
            with np.errstate(all="ignore"):
                done, outcome = next(self._steps)
        except CannotRunError as error:
            place = [f"  {error.place}"] if error.place else []
            return ProofOutcome(self._mass, [], obstacle=(str(error), *place))
        runs = len(self._dimensions) * len(self._lengths)
        return outcome or (done, 2 * len(self._plan) + runs + len(STATEMENTS) + 1)

    def _work(self) -> Iterator[ProofOutcome | None]:
        for trial, refuted in self._trials():
            if refuted:
                yield ProofOutcome(self._mass, self._with_terms(refuted, trial))
            yield None
        self._require_a_map()
        runs = []
        settings = [Setting(dimension, self._mass) for dimension in self._dimensions]
        for setting, num_steps in product(settings, self._lengths):
            runs.append(self._run(setting, num_steps))
            self._require_agreement(runs[-1])
            yield None
        results = []
        for result in conclusions(runs, self._fixed_step):
            results.append(result)
            yield None
        calls = sum(len(experiment.calls) for experiment in self._experiments)
        dimensions, lengths, _ = zip(*self._plan, strict=True)
        yield ProofOutcome(self._mass, results, (calls, max(dimensions), max(lengths)))

    def _trials(self) -> Iterator[tuple[Trial, list[Result]]]:
        for number, (dimension, num_steps, regime) in enumerate(self._plan):
            seed = (self._sampler.settings.seed, number)
            trial = Trial(dimension, num_steps, regime, self._mass, seed)
            experiment = FloatExperiment(self._sampler, trial)
            self._experiments.append(experiment)
            count = min(max(_STEPS_OF_A_TRIAL // num_steps, _FEWEST_STARTS), _MOST_STARTS)
            yield trial, experiment.search(count)
            if experiment.error and number == 0:
                # The integrator cannot do even the simplest problem.
                return
        for number, experiment in enumerate(self._experiments):
            trial = experiment.trial
            count = _STEPS_OF_A_REVISIT // trial.num_steps if number else _STARTS_OF_THE_FIRST
            is_due = count > 0 and trial.regime == ORDINARY
            yield trial, experiment.round_trips([*trial.starts(count)]) if is_due else []

    def _require_a_map(self) -> None:
        """Each start has one end, though an unstable path may overflow, and a wall may stop one."""
        for experiment in self._experiments:
            trial = experiment.trial
            error = experiment.error
            if not trial.is_stable:
                continue
            where = f"at d = {trial.dimension}, L = {trial.num_steps}"
            where += ", with bounds" if trial.regime.is_bounded else ""
            if error:
                place = place_of(error.__cause__ or error, self._integrate)
                raise CannotRunError(f"on floats {where}, {error}", place)
            if experiment.varies:
                raise CannotRunError(
                    f"on floats {where}, integrate gives two ends for one start: it may be "
                    "random, or keep something from an earlier call"
                )
            if not trial.regime.is_bounded and not np.isfinite(experiment.calls).all():
                raise CannotRunError(f"on floats {where}, integrate returned inf or NaN")

    def _require_agreement(self, symbolic: Run) -> None:
        size = symbolic.setting.dimension, symbolic.num_steps
        for experiment in self._experiments:
            trial = experiment.trial
            if (trial.dimension, trial.num_steps) != size:
                continue
            start = experiment.departure(symbolic)
            if start is not None:
                why = "the proof is for no bounds" if trial.regime.is_bounded else SUSPECTS
                raise CannotRunError(
                    f"integrate does one thing on floats and another on symbols: {why}",
                    f"with {trial.witness(start)}",
                )

    def _run(self, setting: Setting, num_steps: int) -> Run:
        self._watch(f"symbols, d = {setting.dimension}, L = {num_steps}")
        try:
            return run(self._integrate, setting, num_steps)
        finally:
            self._watch(None)

    def _with_terms(self, refuted: list[Result], trial: Trial) -> list[Result]:
        """The counterexample stands alone, so what fails to cancel is added only if it is cheap."""
        if trial.dimension > max(DIMENSIONS) or trial.num_steps > max(LENGTHS):
            return refuted
        with suppress(CannotRunError, TooLargeError):
            with Work.allowance(BRIEF_ALLOWANCE):
                symbolic = self._run(Setting(trial.dimension, self._mass), trial.num_steps)
            terms = [uncancelled(result.name, symbolic, self._fixed_step) for result in refuted]
            return [
                result._replace(details=(*term, *result.details))
                for result, term in zip(refuted, terms, strict=True)
            ]
        return refuted


def _integrate(adapter: Any) -> Any:
    """The adapter's function, or the adapter itself if it is one, as in `file.py:three_stage`."""
    integrate = getattr(adapter, "integrate", adapter)
    if callable(integrate):
        return integrate
    found = [
        name
        for name, member in getattr(adapter, "__dict__", {}).items()
        if isinstance(member, type) and hasattr(member, "integrate")
    ]
    hint = f"; for its class, add :{found[0]} to the name" if found else ""
    raise InputError(f"the adapter has no function integrate(problem, q, p){hint}")
