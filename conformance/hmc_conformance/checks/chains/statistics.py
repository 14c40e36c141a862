"""What a sampler reports for each draw, against what its trace shows.

Libraries define some statistics differently. One definition must hold for the whole run.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hmc_conformance.checks.chains.step_ranges import (
    EXACT,
    FREE,
    WIDEST_FACTOR,
    Range,
    left_by_jitter,
    left_by_mass,
)
from hmc_conformance.checks.registry import Events, History, Passed, SufficientStatistics, chainwise
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import Flags, total
from hmc_conformance.trace.chains import STATE_ROUNDING
from hmc_conformance.trace.driven import Audit
from hmc_conformance.trace.driver import DriverRun
from hmc_conformance.trace.trees import DIVERGENT
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import accept_probability, barker

# A statistic may have been through six digits, or float32, which gives this relative error.
_PRINTED = 2e-5
# A definition is refuted by this many draws that disagree with it.
_FEWEST_MISSES = 3
# This energy error is beyond any library's threshold.
_SURELY_DIVERGENT = 1e6
# A slice sampler adds the logarithm of a uniform to the energy error, which is within this.
_SLICE = 40
_STEP_SIZES = ("step_size", "step_size_bar")
# The mass cancels in this ratio, so it needs no assumption.
_RATIO = " / ".join(_STEP_SIZES)


class Definition(NamedTuple):
    """The statistic under one definition, for each draw: NaN where that does not say.

    `limit` ends the sentence "It is checked only ...", if the comparison leaves something free.
    """

    meaning: str
    value: Any
    tolerance: Any = 0
    limit: str = ""


@dataclass(frozen=True)
class Misses(SufficientStatistics):
    """By statistic and definition, the draws that were compared and those that disagree.

    `limited` counts those that were compared within a limit, and has that as a third key.
    """

    shared = True
    compared: Counter[tuple[str, str]] = field(default_factory=Counter)
    missed: Counter[tuple[str, str]] = field(default_factory=Counter)
    limited: Counter[tuple[str, str, str]] = field(default_factory=Counter)

    def meanings(self) -> dict[str, list[str]]:
        """Of each statistic that has been compared."""
        meanings: dict[str, list[str]] = {}
        for name, meaning in +self.compared:
            if name != _RATIO:
                meanings.setdefault(name, []).append(meaning)
        return meanings

    def nearest(self, name: str, meanings: Iterable[str]) -> str:
        """The commonest definition comes first, and is named unless another is much nearer."""
        misses = {meaning: self.missed[name, meaning] for meaning in meanings}
        fewest = min(misses.values())
        enough = 2 * fewest if fewest >= _FEWEST_MISSES else _FEWEST_MISSES - 1
        return next(meaning for meaning, count in misses.items() if count <= enough)


class _Comparison(NamedTuple):
    name: str
    chain: int
    first_draw: int
    reported: Floats
    definitions: list[Definition]


@chainwise("statistics", needs="driver", is_statistical=False)
def statistics(run: DriverRun, history: History) -> Events:
    these = Misses()
    witnesses = {}
    meanings: dict[str, list[str]] = {}
    for name, chain, first_draw, reported, definitions in _comparisons(run):
        for definition in definitions:
            meaning, value, _, limit = definition
            meanings.setdefault(name, []).append(meaning)
            count = int(np.isfinite(value).sum())
            wrong = _misses(reported, definition)
            these.compared[name, meaning] += count
            these.limited[name, meaning, limit] += count if limit else 0
            these.missed[name, meaning] += int(wrong.sum())
            for i in np.flatnonzero(wrong)[:1].tolist():
                where = {"statistic": name, "chain": chain + 1, "draw": first_draw + i + 1}
                seen = {
                    "reported": f"{reported[i]:.8g}",
                    "by its gradient calls": f"{value[i]:.8g}",
                }
                witnesses[name, meaning] = where | seen
    yield these
    whole = history.of(Misses) + these
    nearest = {name: whole.nearest(name, allowed) for name, allowed in meanings.items()}
    false = {key[0]: key for key in nearest.items() if whole.missed[key] >= _FEWEST_MISSES}
    if false.keys() & _STEP_SIZES:
        false.pop(_RATIO, None)  # It is known which of the two is at fault.
    if false:
        sentences = [
            f"`{name}` is not {meaning}, in {whole.missed[name, meaning]:,} "
            f"of {whole.compared[name, meaning]:,} draws."
            for name, meaning in false.values()
        ]
        # A step fits its definition only within a factor, so it is not vouched for here.
        sentences += _unusual(whole, whole.meanings().keys() - {*false, *_STEP_SIZES})
        yield Finding(
            " ".join(sentences),
            witnesses.get(next(iter(false.values())), {}),
            hint="false-statistic",
        )
    elif these.compared.total():
        remarks = _remarks(whole, run.driven.statistics)
        yield Passed(max(these.compared.values()), " ".join(remarks))


def _misses(reported: Floats, definition: Definition) -> Flags:
    """However rough the true value is, if it is finite then NaN and infinity are not it."""
    _, value, tolerance, _ = definition
    far = np.abs(reported - value) > tolerance + _PRINTED * np.abs(np.float64(value))
    return np.asarray(np.isfinite(value) & (far | ~np.isfinite(reported)))


def _remarks(whole: Misses, reported: Iterable[str]) -> Iterator[str]:
    """What a pass has checked, and what it has left free."""
    meanings = whole.meanings()
    yield f"It reports {', '.join(meanings)}."
    yield from _unusual(whole, meanings)
    names_within: dict[str, list[str]] = {}
    for name, allowed in meanings.items():
        if limits := "; and ".join(_limits(whole, name, whole.nearest(name, allowed))):
            names_within.setdefault(limits, []).append(f"`{name}`")
    for limits, names in names_within.items():
        yield f"{' and '.join(names)} {'are' if names[1:] else 'is'} checked only {limits}."
    if unchecked := [f"`{name}`" for name in reported if name not in meanings]:
        yield f"Not checked: {', '.join(unchecked)}."


def _unusual(whole: Misses, names: Container[str]) -> Iterator[str]:
    """Those statistics that fit a definition other than the commonest."""
    for name, allowed in whole.meanings().items():
        if name in names and (meaning := whole.nearest(name, allowed)) != allowed[0]:
            yield f"`{name}` is {meaning}."


def _limits(whole: Misses, name: str, meaning: str) -> Iterator[str]:
    compared = whole.compared[name, meaning]
    for (*key, limit), count in (+whole.limited).items():
        if key == [name, meaning]:
            yield limit + (f", in {count:,} of {compared:,} draws" if count < compared else "")


def _comparisons(run: DriverRun) -> Iterator[_Comparison]:
    reported = run.driven.statistics
    if "lp" in reported:
        every = _log_density(run, reported["lp"])
        for chain, lp in enumerate(reported["lp"]):
            own_part = every._replace(value=every.value[chain], tolerance=every.tolerance[chain])
            yield _Comparison("lp", chain, 0, lp, [own_part])
    for chain, audit in run.audits.items():
        if not audit.observation.transitions.ending:
            continue
        own = {name: values[chain, audit.draws] for name, values in reported.items()}
        definitions = {
            name: define(audit, own[name]) for name, define in _OF.items() if name in own
        }
        if steps := {name: own[name] for name in _STEP_SIZES if name in own}:
            mass = left_by_mass(run, chain, list(steps.values()))
            definitions |= {name: _step_size(audit, own[name], mass) for name in steps}
        if len(steps) == len(_STEP_SIZES):
            own[_RATIO] = own["step_size"] / own["step_size_bar"]
            definitions[_RATIO] = _step_ratio(audit, own[_RATIO])
        for name, found in definitions.items():
            if listed := list(found):
                yield _Comparison(name, chain, int(audit.draws.start), own[name], listed)


def _shifted(meaning: str, value: Floats, tolerance: Floats, reported: Floats) -> Definition:
    """Up to a constant, as a density is."""
    gaps = (reported - value)[np.isfinite(reported - value)]
    shift = np.median(gaps) if len(gaps) else 0
    sizes = tolerance + _PRINTED * (np.abs(reported) + np.abs(value))
    typical = np.median(np.where(np.isfinite(reported), np.nan_to_num(sizes), 0))
    return Definition(meaning, value + shift, tolerance + 2 * typical, "up to a constant")


def _log_density(run: DriverRun, reported: Floats) -> Definition:
    """Of all the chains, which share one density and so one constant."""
    q = run.draws
    potential = run.potentials
    terms = np.abs(potential) + total(np.abs(q * run.problem.gradient(q))) + q.shape[-1]
    rounding = STATE_ROUNDING * run.record.precision.roundoff * terms
    return _shifted("the log density of the draw", -potential, rounding, reported)


def _energy(audit: Audit, reported: Floats) -> Iterator[Definition]:
    observation = audit.observation
    table = audit.observation.transitions
    trajectories = table.trajectories
    start = observation.starts.potential + total(table.start_momentum**2) / 2
    drawn = np.flatnonzero(trajectories.step == table.selected[trajectories.transition])
    change = np.zeros(len(start))
    tolerance = np.fmin.reduceat(trajectories.energy_tolerance, table.first)
    change[trajectories.transition[drawn]] = trajectories.energy_error[drawn]
    tolerance[trajectories.transition[drawn]] = trajectories.energy_tolerance[drawn]
    yield _shifted("the energy at the draw", start + change, tolerance, reported)
    if not _has_trees(audit):
        proposed = np.where(table.divergent, np.nan, start + table.energy_error)
        yield _shifted("the energy of the proposal", proposed, table.tolerance, reported)


def _n_steps(audit: Audit, reported: Floats) -> Iterator[Definition]:
    """A path that blew up has points missing from the trace, and may not count its last step."""
    table = audit.observation.transitions
    length = np.where(table.divergent, np.nan, table.length)
    yield Definition("the number of leapfrog steps taken", length)


def _tree_depth(audit: Audit, reported: Floats) -> Iterator[Definition]:
    if not _has_trees(audit):
        return
    tried = np.full(len(reported), np.nan)
    least, most = np.zeros((2, len(reported)))
    for group in audit.observation.forest:
        tried[group.transition] = group.depth
        least[group.transition] = ~group.whole | group.discarded[1].all(axis=1)
        most[group.transition] = ~group.whole | group.discarded[0].any(axis=1) | group.diverged
    tried[audit.observation.transitions.divergent] = np.nan
    yield Definition("the number of doublings tried", tried)
    yield Definition("the number of doublings kept", tried - (least + most) / 2, (most - least) / 2)


def _diverging(audit: Audit, reported: Floats) -> Iterator[Definition]:
    """The threshold is the sampler's own, so only the clear cases are judged."""
    table = audit.observation.transitions
    trees = _has_trees(audit)
    errors = np.nan_to_num(table.trajectories.energy_error, nan=np.inf)
    largest = np.maximum.reduceat(np.abs(errors), table.first)
    decisive = errors[table.first + table.length - 1]
    flagged = largest[(reported == 1) & (largest > DIVERGENT) & table.known]
    surely = decisive > min(_SURELY_DIVERGENT, 2 * flagged.min(initial=np.inf) + _SLICE)
    for group in audit.observation.forest if trees else ():
        surely[group.transition] |= group.diverged & ~group.whole & ~group.turned.any(axis=1)
    value = np.select([~table.known, largest < DIVERGENT, surely], [np.nan, 0, 1], np.nan)
    limit = "where the energy error is far from any usual threshold"
    yield Definition("whether the energy error passed a threshold", value, limit=limit)


def _acceptance_rate(audit: Audit, reported: Floats) -> Iterator[Definition]:
    table = audit.observation.transitions
    trajectories = table.trajectories
    blank = np.where(table.divergent | ~table.known, np.nan, 1)
    if table.ending == "proposal":
        alpha = accept_probability(table.energy_error, FLOAT64)
        ratio = np.exp(-table.energy_error)
        yield Definition("min(1, exp(-ΔH))", alpha * blank, table.tolerance)
        yield Definition("exp(-ΔH)", ratio * blank, table.tolerance * ratio)
        barkers = accept_probability(table.energy_error, FLOAT64, barker)
        yield Definition("1/(1 + exp(ΔH))", barkers * blank, table.tolerance)
        return
    # For a window there is no usual definition.
    if table.ending == "window":
        return
    alpha = accept_probability(trajectories.energy_error, FLOAT64)
    symmetric = 2 * accept_probability(np.abs(trajectories.energy_error), FLOAT64, barker)
    place = np.arange(len(alpha)) - table.first[trajectories.transition] + 1
    newest = np.frexp(place)[1] == np.frexp(table.length)[1][trajectories.transition]
    tolerance = 2 * np.maximum.reduceat(trajectories.energy_tolerance, table.first)
    for meaning, values, weights in [
        ("the mean of min(1, exp(-ΔH)) over the tree", alpha, np.ones(len(alpha))),
        ("that mean over the last doubling", alpha, 1.0 * newest),
        ("that mean with weights exp(-ΔH)", alpha, np.exp(-trajectories.energy_error)),
        ("the mean of 2 min(1, r)/(1 + r), with r = exp(-ΔH)", symmetric, np.ones(len(alpha))),
    ]:
        sums = np.add.reduceat([values * weights, weights], table.first, axis=1)
        yield Definition(meaning, sums[0] / sums[1] * blank, tolerance)


def _step_size(audit: Audit, reported: Floats, mass: Range) -> Iterator[Definition]:
    steps = audit.observation.transitions.step_size
    limit = "" if mass == EXACT else "up to a factor that each chain's mass could absorb"
    if mass not in (EXACT, FREE):
        limit = f"to within about {WIDEST_FACTOR} times the step that a usual mass would give"
    for meaning, value in [
        ("the step size in use", steps),
        ("the next draw's step size", np.append(steps[1:], np.nan)),
    ]:
        yield _scaled(audit, Definition(meaning, value, limit=limit), reported, mass)
    nominal = Definition(
        "the step size before jitter or rounding",
        np.full(len(steps), audit.observation.problem.step_size),
        limit=limit or "to within the jitter or the rounding",
    )
    yield _scaled(audit, nominal, reported, mass.times(left_by_jitter(audit)))


def _step_ratio(audit: Audit, reported: Floats) -> Iterator[Definition]:
    """Both are the nominal step, or else `step_size` is that step jittered or rounded."""
    steps = audit.observation.transitions.step_size / audit.observation.problem.step_size
    nominal = left_by_jitter(audit)
    factors = Range(1 / nominal.most, 1 / nominal.least)
    yield Definition("1", np.ones(len(steps)), _PRINTED)
    for meaning, value in [
        ("this draw's jitter", steps),
        ("the next draw's jitter", np.append(steps[1:], np.nan)),
    ]:
        yield _scaled(audit, Definition(meaning, value), reported, factors)


def _scaled(audit: Audit, step: Definition, reported: Floats, factors: Range) -> Definition:
    """Times the one factor in that range which fits best."""
    ratios = reported / step.value
    ratios = ratios[np.isfinite(ratios) & (ratios > 0)]
    errors = _step_errors(audit)
    slack = 1 + np.median(errors)
    fitted = np.median(ratios) if len(ratios) else 1
    factor = np.clip(fitted, factors.least, factors.most)
    value = step.value * (fitted if 1 / slack < fitted / factor < slack else factor)
    return step._replace(value=value, tolerance=value * errors)


def _step_errors(audit: Audit) -> Floats:
    """Relative, for each draw's step and for the next one's."""
    errors = audit.observation.transitions.trajectories.step_error
    errors = np.maximum(errors, np.roll(errors, -1))
    rounding = STATE_ROUNDING * audit.record.precision.roundoff
    return np.asarray(errors + np.median(errors) + rounding + _PRINTED)


def _has_trees(audit: Audit) -> bool:
    return audit.observation.transitions.ending == "tree"


_OF: dict[str, Callable[[Audit, Floats], Iterator[Definition]]] = {
    "energy": _energy,
    "n_steps": _n_steps,
    "tree_depth": _tree_depth,
    "diverging": _diverging,
    "acceptance_rate": _acceptance_rate,
}
