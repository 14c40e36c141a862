"""The order in which the views are asked, and the premises on which each of them rests."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from hmc_conformance.causes import named
from hmc_conformance.checks.pointwise.probe import Probe
from hmc_conformance.diagnosis import (
    draws,
    momenta,
    parts,
    paths,
    pointwise,
    recordings,
    settings,
    walls,
)
from hmc_conformance.diagnosis.likelihood import Fit
from hmc_conformance.diagnosis.rounds import grouped, num_transitions, without_walls
from hmc_conformance.findings import Finding
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.transitions import Unreadable

# A round in more dimensions than this is expensive to fit, and is left out if there are others.
_MOST_DIMENSIONS = 200
# In fewer transitions than this, a false hypothesis about a random part may leave no pattern.
_FEWEST_TRANSITIONS = 300
# No hidden state at the start of a chain can explain a failure of these obligations.
_NOT_FROM_START_UP = {"independence", "tree", "selection"}


@dataclass
class FailedRun:
    """The rounds and the failures of a run, and the premises that they support."""

    rounds: list[Observation]
    failures: list[Finding]

    @cached_property
    def failed(self) -> set[str]:
        return {failure.obligation for failure in self.failures}

    @cached_property
    def inside(self) -> list[Observation]:
        """The rounds whose draws all lie in the support."""
        return [observed for observed in self.rounds if not observed.outside.any()]

    @cached_property
    def traced(self) -> list[Observation]:
        return [observed for observed in self.inside if observed.traced and observed.trajectory]

    @cached_property
    def read(self) -> list[Observation]:
        return [observed for observed in self.traced if observed.readable]

    @cached_property
    def fixed(self) -> list[Observation]:
        """The traced rounds of a sampler that claims L steps."""
        return [observed for observed in self.traced if observed.trajectory == "fixed"]

    @cached_property
    def is_family(self) -> bool:
        """Whether the claim leaves the kernel open, so that a valid change is no cause."""
        return any(observed.trajectory == "any" for observed in self.rounds)

    @cached_property
    def is_ample(self) -> bool:
        return num_transitions(self.traced) >= _FEWEST_TRANSITIONS

    @cached_property
    def inner_refreshes(self) -> Fit:
        return momenta.fit_inner_refreshes(self.traced)

    @cached_property
    def has_known_paths(self) -> bool:
        """Whether the paths are the claimed ones, so that their momenta and energies are right.

        A path of one step can be read whatever the integrator, so the longer ones must vouch for
        it. Another force can be read as refreshes within a path, so those must be valid ones.
        """
        longer = [
            observed
            for observed in without_walls(self.traced)
            if observed.trajectory == "tree" or observed.problem.num_steps > 1
        ]
        lost = [
            observed
            for observed in longer
            if isinstance(observed.trace, Unreadable) and observed.trace.for_good
        ]
        are_read = num_transitions(lost) <= (1 - paths.NEARLY_ALL) * num_transitions(longer)
        return are_read and not self.inner_refreshes.departs


def _hints(run: FailedRun) -> list[Cause]:
    """A check that saw the cause itself needs no fit."""
    hints = [failure.hint for failure in run.failures if failure.method != "oracle"]
    return [named(hint) for hint in hints if hint]


def _sure_hints(run: FailedRun) -> list[Cause]:
    """Two kinds wait until nothing has fitted.

    A wrong integrator can freeze a chain too, and a fit says more than the form of an imbalance.
    """
    sure = replace(run, failures=[each for each in run.failures if each.method != "scripted"])
    return [cause for cause in _hints(sure) if cause.id != "frozen"]


def _layout(run: FailedRun) -> list[Cause]:
    """Every later view takes the draws to be the chain's states, in order."""
    unread = [observed for observed in run.rounds if observed not in run.read]
    return draws.order(unread) or draws.first_draws(run.inside) or draws.storage(run.inside)


def _integrator(run: FailedRun) -> list[Cause]:
    """A relative whose paths cannot be read is held against the problem's own leapfrog."""
    smooth = without_walls(run.traced)
    if not run.is_family:
        return paths.integrator(smooth)
    unread = [replace(observed, trajectory="fixed") for observed in smooth if not observed.readable]
    found = paths.integrator(unread)
    return [cause for cause in found if not cause.valid and cause.id != "jitter"]


def _recording(run: FailedRun) -> list[Cause]:
    """The paths are the leapfrog's, and the draws are not the states that they leave from."""
    return recordings.recording(without_walls(run.fixed))


def _refreshes(run: FailedRun) -> list[Cause]:
    """A wrong refresh can make the reader doubt its paths, so it is fitted to those too."""
    if not (run.is_family and run.is_ample):
        return []
    if run.inner_refreshes.departs:
        return run.inner_refreshes.causes
    doubted = [observed for observed in run.traced if observed.paths and not observed.readable]
    found = momenta.fit_momenta(doubted).causes
    return [cause for cause in found if cause.id in ("momentum-flip", "refresh-scale")]


def _random_parts(run: FailedRun) -> list[Cause]:
    """The paths must be known. Batches may run other code, so they are fitted apart."""
    if not (run.has_known_paths and run.is_ample):
        return []
    kinds = grouped(run.read, lambda observed: observed.kind)
    found = _first(parts.causes(rounds) for rounds in kinds.values())
    # Of the valid changes, the family rules out only unequal totals of the kicks and the drifts.
    return [
        cause for cause in found if not (run.is_family and cause.valid) or cause.id == "step-size"
    ]


def _walls(run: FailedRun) -> list[Cause]:
    """Away from the walls, the sampler shows no cause."""
    found = walls.paths_beyond(run.fixed) if run.has_known_paths else []
    return found or walls.draws_beyond(run.rounds)


def _rejections(run: FailedRun) -> list[Cause]:
    """The sampler claims the reference's moves, so the draws alone imply their momenta."""
    is_claimed = run.failed & {"transition", "acceptance"} and not run.is_family
    return draws.missing_rejections(run.inside) if is_claimed else []


# The first stage that names a cause is the only one to speak, since it would mislead the others.
_STAGES: tuple[Callable[[FailedRun], list[Cause]], ...] = (
    _sure_hints,
    _layout,
    _integrator,
    _recording,
    _refreshes,
    _random_parts,
    _walls,
    _rejections,
    _hints,
)


def causes(
    rounds: list[Observation], refutations: list[Finding], fades: bool, probe: Probe | None
) -> list[Cause]:
    """`probe` is there if a pointwise check failed. Its answers are exact, so they come first."""
    narrow = [observed for observed in rounds if observed.problem.dimension <= _MOST_DIMENSIONS]
    run = FailedRun(narrow or rounds, refutations)
    exact = [failure for failure in refutations if failure.method == "oracle"]
    found = pointwise.causes(probe, exact) if probe else []
    found += _first(stage(run) for stage in _STAGES)
    # A fitted fault explains an error better than the course of that error does.
    if fades and _may_be_start_up(run) and all(cause.valid for cause in found):
        found.insert(0, named("start-up"))
    return _distinct(found)


def causes_of_driver(rounds: list[Observation], refutations: list[Finding]) -> list[Cause]:
    """Its paths were found by their being the leapfrog's, so only the random parts are fitted."""
    run = FailedRun(rounds, refutations)
    found = _hints(run)
    audit = {failure.obligation for failure in refutations if failure.method == "trace"}
    audit -= {"fixed-kernel"}
    if audit or "statistics" in run.failed:
        shows = ["has_stale_mass", "scale"]
        stale = momenta.fit_momenta(run.read if "momentum" in audit else [], shows).causes
        kernel = [cause for cause in stale if cause.id == "stale-mass"]
        kernel = kernel or parts.causes(run.read)
        # Statistics are held against the claimed kernel, so those of another may be truthful.
        found = [cause for cause in found if cause.id != "false-statistic" or not (audit or kernel)]
        found += kernel
    return _distinct(found)


def causes_of_varying_settings(rounds: list[Observation]) -> list[Cause]:
    """Why the step size or the length varies, from rounds that were read as a relative's."""
    run = FailedRun(rounds, [])
    # The other parts are slow to fit, and could only take this cause away.
    found = _random_parts(run) if settings.fit_settings(run.read).cause else []
    tuning = ("state-dependent-tuning", "endless-adaptation")
    return [cause for cause in found if cause.id in tuning]


def _may_be_start_up(run: FailedRun) -> bool:
    stationarity = [failure for failure in run.failures if failure.obligation == "stationarity"]
    persists = stationarity and not stationarity[0].transient
    is_transient = any(failure.transient for failure in run.failures)
    return is_transient and not (persists or run.failed & _NOT_FROM_START_UP)


def _first(explanations: Iterable[list[Cause]]) -> list[Cause]:
    return next(filter(None, explanations), [])


def _distinct(found: list[Cause]) -> list[Cause]:
    return [first for first, *_ in grouped(found, lambda cause: cause.id).values()]
