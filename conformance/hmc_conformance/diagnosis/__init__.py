"""Say what a failed sampler really does, by fitting the table of hypotheses to what was observed.

A cause is named only if it explains the observations and its rivals do not. It never sets a status.
"""

from collections.abc import Iterator
from dataclasses import replace

from hmc_conformance.causes import named
from hmc_conformance.checks.pointwise.probe import Probe
from hmc_conformance.diagnosis import (
    decisions,
    drivers,
    momenta,
    paths,
    picks,
    pointwise,
    relatives,
    stops,
    symptoms,
)
from hmc_conformance.findings import Finding
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation

# Dimensions, and gradient calls for each draw. Beyond these a round is dear to fit, and is left out
# if there are others.
_WIDEST, _LONGEST = 200, 100
_SMALLEST = 1 / 5  # of the largest round on its problem, for a round to be fitted
_LEAPFROGS = ("fixed", "path", "tree")  # the trajectories that have the problem's step
_NO_START_UP = {"independence", "tree", "selection"}  # failures that no hidden state explains
_FIRST_KICK = ("half-kick", "stale-gradient")


def causes(
    rounds: list[Observation], refutations: list[Finding], fades: bool, probe: Probe | None
) -> list[Cause]:
    """`probe` is there if a pointwise check failed. Its answers are exact, so they come first."""
    failures = {finding.obligation: finding for finding in reversed(refutations)}
    exact = {it.obligation: it for it in refutations if it.method == "oracle"}
    lasts = "stationarity" in failures and not failures["stationarity"].transient
    early = any(it.transient for it in refutations) and not (
        lasts or failures.keys() & _NO_START_UP
    )
    departs = any(
        (it.obligation, it.method) == ("leapfrog", "trace") and not it.is_statistical
        for it in refutations
    )
    found = [
        *(pointwise.causes(probe, exact) if probe else []),
        *next(filter(None, map(list, _explanations(rounds, failures, departs))), []),
    ]
    # A fitted fault explains an error better than the course of that error does.
    if early and fades and all(it.valid or it.id == "momentum-persists" for it in found):
        found.insert(0, named("start-up"))
    return [it for i, it in enumerate(found) if all(it.id != other.id for other in found[:i])]


def causes_of_driver(rounds: list[Observation], refutations: list[Finding]) -> list[Cause]:
    """Its paths were found by their being the leapfrog's, so only what they lead to is fitted."""
    found = list(drivers.causes(rounds, refutations))
    failures = {it.obligation: it for it in refutations if it.method == "trace"}
    departs, ids = failures.keys() - {"fixed-kernel"}, {it.id for it in found}
    if (departs or "false-statistic" in ids) and "stale-mass" not in ids:
        kernel = list(_of_paths([it for it in rounds if it.trajectory in _LEAPFROGS], [], failures))
        # Statistics are held against the claimed kernel, so those of another may be truthful.
        found = [it for it in found if it.id != "false-statistic" or not (departs or kernel)]
        found += kernel
    return list({cause.id: cause for cause in found}.values())


def _explanations(
    rounds: list[Observation], failures: dict[str, Finding], departs: bool
) -> Iterator[Iterator[Cause]]:
    """The first that finds a cause is the only one to speak: it would mislead those after it."""
    rounds = _worth_reading(rounds)
    sound = [it for it in rounds if not it.outside.any()]
    every = [it for it in sound if it.traced and it.trajectory in _LEAPFROGS]
    traced = [it for it in every if len(it.visited[0]) <= _LONGEST * len(it.moved)] or every
    smooth = by_problem([it for it in traced if not it.problem.wall])
    yield symptoms.shared_randomness(traced, failures)
    yield symptoms.transposed(
        [it for it in rounds if it not in every or (it in traced and not it.readable)]
    )
    yield symptoms.slips(sound, failures)
    yield paths.integrator(smooth)
    yield paths.bookkeeping(smooth)
    # A path of one step is readable whatever the integrator, so the longer ones must vouch for it.
    longer = [it for it in traced if it.trajectory == "tree" or it.problem.num_steps > 1]
    if not departs and (not longer or any(it.readable for it in longer)):
        for kind in dict.fromkeys(it.kind for it in traced):  # batches may be different code
            read = [it for it in traced if it.readable and it.kind == kind]
            yield _of_paths(read, [it for it in every if it not in traced], failures)
    yield from _of_relatives([it for it in sound if it.trajectory == "any"], failures)
    yield paths.beyond_walls(traced)
    yield symptoms.strays(rounds)
    yield symptoms.never_rejects(sound if failures.keys() & {"transition", "acceptance"} else [])
    yield symptoms.never_moves(rounds)


def _of_paths(
    rounds: list[Observation], long: list[Observation], failures: dict[str, Finding]
) -> Iterator[Cause]:
    yield from (found := list(momenta.momentum(by_problem(rounds))))
    if any(cause.id in _FIRST_KICK for cause in found):
        return  # it is read as part of the momentum, and so the energies are misread too
    yield from decisions.accept_step(by_problem([it for it in rounds if it.trajectory != "tree"]))
    trees = [it for it in rounds if it.trajectory == "tree" and not it.problem.wall]
    yield from _of_trees(trees, long, failures)


def _of_trees(
    trees: list[Observation], long: list[Observation], failures: dict[str, Finding]
) -> Iterator[Cause]:
    if found := list(stops.directions(trees)):
        yield from found
    elif trees and "tree" in failures:
        yield from stops.stopping_rule(by_problem(trees))
    elif trees and "selection" in failures:
        yield from picks.selection(trees, long)


def _worth_reading(rounds: list[Observation]) -> list[Observation]:
    """A small round costs nearly as much to read as a large one."""
    rounds = [it for it in rounds if it.problem.dimension <= _WIDEST] or rounds
    most = {
        (it.problem, it.kind): len(it.moved) for it in sorted(rounds, key=lambda it: len(it.moved))
    }
    return [it for it in rounds if len(it.moved) >= _SMALLEST * most[it.problem, it.kind]]


def _of_relatives(
    every: list[Observation], failures: dict[str, Finding]
) -> Iterator[Iterator[Cause]]:
    """What the claim leaves free, such as Barker's rule, is no cause."""
    rounds = [it for it in every if it.readable]
    smooth = [it for it in rounds if not it.problem.wall]
    proposals = [it for it in rounds if it.transitions.ending == "proposal"]
    yield relatives.splitting(rounds)
    odd = [it for it in every if it.traced and not (it.readable or it.problem.wall)]
    textbook = paths.integrator(by_problem([replace(it, trajectory="fixed") for it in odd]))
    yield (it for it in textbook if not it.valid and it.id != "jitter")
    yield decisions.unequal_totals(proposals if "acceptance" in failures else [])
    yield relatives.tuning(by_problem(smooth))
    yield relatives.refresh(by_problem(every))
    if not relatives.keeps_momentum(every):
        hiding = {it.problem for it in rounds if it.transitions.censored.any()}
        whole = by_problem([it for it in rounds if it.problem not in hiding])
        # A trace does not show which way is forwards, so a window's placement can mimic a kick.
        branches = any(it.transitions.ending in ("window", "tree") for it in rounds)
        yield (it for it in momenta.momentum(whole) if not (branches and it.id in _FIRST_KICK))
    if "acceptance" in failures:
        yield relatives.counted_refreshes(proposals)
        found = (it for it in decisions.accept_step(by_problem(proposals)) if not it.valid)
        one_step = all((it.transitions.length == 1).all() for it in proposals)
        yield map(relatives.of_one_step, found) if one_step else found
    yield relatives.window(smooth, set(failures))
    yield _of_trees([it for it in smooth if it.forest], [], failures)


def by_problem(rounds: list[Observation]) -> list[list[Observation]]:
    problems = dict.fromkeys(it.problem for it in rounds)
    return [[it for it in rounds if it.problem is problem] for problem in problems]
