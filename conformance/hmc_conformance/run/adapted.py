"""The schedule for a sampler's own driver: each problem in turn, while the budget lasts."""

import itertools
from collections import defaultdict

from hmc_conformance.evidence.of_run import RunEvidence, Source
from hmc_conformance.experiments.driver import RunDriver
from hmc_conformance.experiments.session import Profile
from hmc_conformance.problems.adapted_problems import FULL_WARMUP, SHORT_WARMUP
from hmc_conformance.problems.plan import Plan
from hmc_conformance.run import convergence
from hmc_conformance.run.rounds import Outcome, Round, Schedule, ScheduleSummary
from hmc_conformance.schema import Warmed
from hmc_conformance.trace.driven import OPENING_MOVES
from hmc_conformance.trace.estimate import KernelEstimate

_FEWEST_DRAWS = 100
# The first round has this many calls, to show whether the driver uses its generator.
_FIRST_CALLS = 2
# Causes are sought in this many of the first rounds.
_KEPT_ROUNDS = 4
# Convergence is judged on the chains of at most this many calls, which bounds the memory.
_DIAGNOSED_CALLS = 16


class DriverSchedule(Schedule):
    """The budget counts a call's warm-up and draws once, however many chains it runs."""

    def __init__(self, profile: Profile) -> None:
        settings = profile.settings
        self._budget = settings.budget or settings.claimed.budget
        self._plans = profile.plans
        self._adapts_mass = settings.mass != "identity"
        self._open = dict(enumerate(profile.plans))
        self._turns = itertools.cycle(range(len(profile.plans)))
        self._rounds = 0
        self._refused: dict[int | None, str] = {}
        self._is_asked = "convergence" in (settings.only or settings.claimed.obligations)
        self._has_audit = bool(settings.trace and settings.claimed.audit)
        self._chains: dict[Plan, list[convergence.Chains]] = defaultdict(list)
        self._warmed: dict[Plan, list[Warmed]] = defaultdict(list)

    def next_rounds(self, evidence: RunEvidence, spent: int) -> list[Round]:
        failed = evidence.failures().keys()
        if failed & {"warm-up", "momentum"}:
            # Uneven scales would then be expensive, and show nothing new.
            self._open = {index: plan for index, plan in self._open.items() if not plan.uneven}
        for index in itertools.islice(self._turns, len(self._plans)):
            plan = self._plans[index]
            if self._is_wanted(index) and (
                experiment := self._afforded(index, self._budget - spent)
            ):
                self._rounds += 1
                keep = self._rounds <= _KEPT_ROUNDS
                summarise = convergence.Chains.of if plan.own and self._is_asked else None
                return [
                    Round(Source(plan.name), experiment, audit=True, keep=keep, summarise=summarise)
                ]
        return []

    def _is_wanted(self, index: int) -> bool:
        """Beside a user's problems, the easy one is run only for a kernel that has no audit."""
        is_stand_in = self._plans[0].own and not self._plans[index].own
        is_audited = self._has_audit and not self._lost_traces()
        return index in self._open and not (is_stand_in and is_audited)

    def _afforded(self, index: int, left: int) -> RunDriver | None:
        """Whole calls come first, since a compiled sampler compiles again for a new length."""
        plan = self._plans[index]
        warmup = plan.warmup or 0
        whole = plan.chain_length or _FEWEST_DRAWS
        twice = not self._rounds and left >= _FIRST_CALLS * (warmup + whole)
        calls = _FIRST_CALLS if twice else 1
        draws = min(whole, left // calls - warmup)
        least = whole if plan in self._warmed else _FEWEST_DRAWS
        return RunDriver(index, warmup, draws, calls) if draws >= least else None

    def update(self, task: Round, outcome: Outcome, estimate: KernelEstimate) -> None:
        assert isinstance(task.experiment, RunDriver)
        plan = self._plans[task.experiment.problem]
        if outcome.refusal and plan.warmup == FULL_WARMUP:
            raise outcome.refusal.error
        if outcome.refusal:
            self._refused[plan.warmup] = str(outcome.refusal.error)
            self._open = {
                index: other for index, other in self._open.items() if other.warmup != plan.warmup
            }
            self._rounds -= 1
        else:
            self._warmed[plan] += outcome.warmed
        if outcome.coarse:
            self._open = {index: plan for index, plan in self._open.items() if plan.fits_float32}
        if outcome.summary and len(self._chains[plan]) < _DIAGNOSED_CALLS:
            self._chains[plan].append(outcome.summary)

    def summary(self) -> ScheduleSummary:
        rows = {
            plan: convergence.diagnostics(plan.name, self._chains[plan]) for plan in self._chains
        }
        return ScheduleSummary(
            lost_traces=self._lost_traces(),
            notes=self._notes(),
            convergence=[row for plan in rows for row in rows[plan]],
            findings=[convergence.judged(rows[plan], self._chains[plan]) for plan in rows],
        )

    def _lost_traces(self) -> dict[str, str]:
        """One chain that cannot be read may be the faulty one, so it loses its problem's trace.

        On an extreme problem a correct sampler's paths may blow up where it is stuck. So there a
        trace is lost only if no chain can be read after a full warm-up.
        """
        return {
            plan.name: reasons[0]
            for plan, reasons in self._unread().items()
            if not plan.distant
            if not plan.extreme
            or (plan.warmup == FULL_WARMUP and len(reasons) == len(self._warmed[plan]))
        }

    def _notes(self) -> list[str]:
        notes = [
            f"A warm-up of {warmup} was refused, which is no fault: {error}"
            for warmup, error in self._refused.items()
        ]
        short = {
            chain.mass
            for chains in self._warmed.values()
            for chain in chains
            if chain.warmup == SHORT_WARMUP
        }
        if self._adapts_mass and short == {"identity"}:
            notes.append(
                f"A warm-up of {SHORT_WARMUP} leaves the mass at the identity. That is no fault, "
                "unless the library says that it adapts one so soon."
            )
        if not self._lost_traces():
            notes += [
                f"On {plan.name}, {len(reasons)} of {len(self._warmed[plan])} chains could not be "
                f"audited, so a fault in them would not be seen: {reasons[0]}."
                for plan, reasons in self._unread().items()
            ]
        for plan, chains in self._warmed.items():
            still = sum(chain.moves < OPENING_MOVES for chain in chains)
            if still and plan.warmup == FULL_WARMUP:
                notes.append(
                    f"On {plan.name}, {still} of {len(chains)} chains all but stood still."
                )
        return notes

    def _unread(self) -> dict[Plan, list[str]]:
        every = {
            plan: [chain.unread for chain in chains if chain.unread]
            for plan, chains in self._warmed.items()
        }
        return {plan: reasons for plan, reasons in every.items() if reasons}
