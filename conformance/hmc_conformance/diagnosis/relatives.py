"""The causes that only a relative of HMC can have: in its splitting, tuning, refresh or window."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hmc_conformance.causes import named
from hmc_conformance.checks.chains import normal
from hmc_conformance.checks.chains.acceptance import judged
from hmc_conformance.checks.chains.tuning import LEAST_SPREAD, SETTINGS, features, settings
from hmc_conformance.diagnosis.likelihood import DECISIVE, SURE, is_pattern
from hmc_conformance.numerics import Flags, norm, total
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation
from hmc_conformance.trace.refreshes import Products, Refreshes
from hmc_reference.arithmetic import FLOAT64, Floats
from hmc_reference.kernel import accept_probability

_LEAST_KEPT = 0.15  # a wrong kick alone can make it seem that less than this is kept
_FEWEST = 30  # coordinates, to which a share and a spread are fitted
_LEAD = 2  # times as much of a setting's variance as the other kind of cause explains
_ROWS_A_FEATURE, _RANGES = 3, 16
_BLOCK = 12  # leading coordinates, in which a refresh is searched for any trace of the gradient
_TELLING = 0.1  # of the decisions' variance, which a rough fit of their rule would not leave
_MOST_HIDDEN = 0.1  # of a problem's paths, beyond which leaving them out could make a pattern


def splitting(rounds: list[Observation]) -> Iterator[Cause]:
    for scheme in (it.transitions.trajectories.splitting for it in rounds[:1]):
        if not scheme.is_palindrome:
            yield named("lopsided-splitting", f"Each step is {scheme.description}.")


def tuning(groups: list[list[Observation]]) -> Iterator[Cause]:
    """Which foretells a setting better: the present state and momentum, or the last decision."""
    for index, setting in enumerate(SETTINGS):
        present, past = sum((_gains(group, index) for group in groups), np.zeros(2))
        if present > max(2 * DECISIVE, _LEAD * past):
            yield named("state-dependent-tuning", f"Here it is the {setting}.")
        elif past > max(2 * DECISIVE, _LEAD * present):
            yield named("endless-adaptation", f"The {setting} follows how the last path fared.")


def _gains(group: list[Observation], index: int) -> Floats:
    """In log likelihood, beyond chance, over a fit to the last value of the setting alone."""
    hidden = [it.transitions.censored | (it.transitions.divergent & bool(index)) for it in group]
    if np.concatenate(hidden).mean() > _MOST_HIDDEN:
        return np.zeros(2)
    parts = zip(*(_regressors(it, index) for it in group), strict=True)
    setting, last, present, past = (np.concatenate(part, axis=-1) for part in parts)
    # What a path of one point hides is filled in with the mean, which foretells nothing.
    present, past = (np.where(np.isnan(it), _mean(it), it) for it in (present, past))
    base, rows = _course(last), np.isfinite(setting + present.sum(axis=0)) & ~np.isnan(last)
    few = rows.sum() < _ROWS_A_FEATURE * (len(base) + len(present))
    if few or np.ptp(setting[rows]) < LEAST_SPREAD:
        return np.zeros(2)

    setting, base, present, past = (it[..., rows] for it in (setting, base, present, past))
    gains = [
        _unexplained(setting, base) - _unexplained(setting, base, it) for it in (present, past)
    ]
    free = rows.sum() - len(base) - len(present)
    return np.asarray((free * np.array(gains) - [len(present), len(past)]) / 2)


def _unexplained(values: Floats, *regressors: Any) -> float:
    """The log of the variance that least squares leaves."""
    design = np.vstack(regressors).T
    return float(np.log(np.var(values - design @ np.linalg.lstsq(design, values)[0]) + 1e-12))


def _course(last: Floats) -> Floats:
    """A setting may follow any course of its own, so each range of its last value has a mean.

    `last` is infinite at the start of a chain.
    """
    values = np.unique(last[np.isfinite(last)])
    ranges = np.searchsorted(values[:: len(values) // _RANGES + 1], last, "right")
    own = np.where(np.isfinite(last), last, 0)
    return np.vstack([np.equal.outer(np.unique(ranges), ranges), np.isinf(last), own])


def _mean(rows: Floats) -> Floats:
    known = ~np.isnan(rows)
    return np.asarray(rows.sum(1, where=known) / known.sum(1).clip(1))[:, None]


def _regressors(observation: Observation, index: int) -> tuple[Floats, ...]:
    table, previous = observation.transitions, observation.previous
    z, later = table.start_momentum, previous(table.length > 0)
    cut_short = table.divergent & bool(index)
    setting = np.where(cut_short, np.nan, settings(observation)[index])
    downhill = normal.along(z, observation.starts.gradient)
    present = [features(observation.starts), normal.three(z), norm(z), downhill, np.sign(downhill)]
    alpha = accept_probability(table.energy_error, FLOAT64) * np.where(table.known, 1, np.nan)
    past = np.array([previous(alpha), previous(observation.moved)])
    return setting, np.where(later, previous(setting), np.inf), np.vstack(present), past


def refresh(groups: list[list[Observation]]) -> Iterator[Cause]:
    """Paths count even if their momenta seemed too odd for them to be audited."""
    rounds = [it for group in groups for it in group]
    after_move = [_after(group, lambda moved, _: moved) for group in groups]
    moved = _products([it for group in after_move for it in group])
    for event, rows in [
        ("a rejection", _after(rounds, lambda moved, wild: ~moved & ~wild)),
        ("a wall or a divergence", _after(rounds, lambda moved, wild: ~moved & wild)),
    ]:
        if _keeps(moved) and _differ(moved, other := _products(rows)):
            text = f"It keeps {moved.slope:.2f} after a move, and {other.slope:.2f} of the flipped"
            yield named("momentum-flip", f"{text} one after {event}.")
            return
    yield from _fresh_part(after_move) or _fresh_part(list(map(_within, groups)))


def counted_refreshes(rounds: list[Observation]) -> Iterator[Cause]:
    """No rule can be fitted, since a refresh before the first step or after the last is unseen."""
    columns = [np.zeros((3, 0))]
    for it in (it for it in rounds if it.transitions.trajectories.inner):
        table, error = it.transitions, it.transitions.energy_error
        kinetic = (norm(table.end_momentum) ** 2 - norm(table.start_momentum) ** 2) / 2
        heat = table.end.potential - it.starts.potential + kinetic - error
        columns.append(np.array([it.moved, error, heat])[:, judged(it)])
    moved, error, heat = np.hstack(columns)
    base = [np.ones_like(error), error > 0, *(np.tanh(error * it) for it in (1 / 4, 1, 4))]
    if len(moved) > _ROWS_A_FEATURE * len(base):
        gain = _unexplained(moved, *base) - _unexplained(moved, *base, np.tanh(heat))
        if gain > max(_TELLING, 4 * DECISIVE / len(moved)):
            text = "It counts what the refreshes within the path change, and should be the sum"
            yield named("wrong-energy", f"{text} of the steps' errors.")


def keeps_momentum(rounds: list[Observation]) -> bool:
    return _keeps(_products(_after(rounds, lambda moved, _: moved)))


def _after(rounds: list[Observation], event: Callable[[Flags, Flags], Flags]) -> list[Refreshes]:
    """`event` is told whether each transition moved, and whether it was wild."""
    return [
        rows.at(it.previous(event(it.moved, it.paths.divergent)) & rows.known)
        for it in rounds
        if it.paths and (rows := it.paths.refreshes)
    ]


def _within(rounds: list[Observation]) -> list[Refreshes]:
    return [
        it.paths.trajectories.inner for it in rounds if it.paths and it.paths.trajectories.inner
    ]


def _products(refreshes: list[Refreshes]) -> Products:
    return sum((it.products.summed() for it in refreshes), Products())


def _keeps(it: Products) -> bool:
    return bool(it.count and it.slope**2 > max(_LEAST_KEPT**2, SURE**2 * it.spread / it.kk))


def _differ(one: Products, other: Products) -> bool:
    """Whether the second share is surely nearer to 0, or beyond it, than to the first."""
    if not other.count:
        return False
    gap, noise = one.slope - other.slope, one.spread * (1 / one.kk + 1 / other.kk)
    return bool(gap**2 > SURE**2 * noise and gap / one.slope > 1 / 2)


def _fresh_part(groups: list[list[Refreshes]]) -> list[Cause]:
    """A wrong kick or another mass also changes its size, but then it follows the gradient.

    Each group may keep a share of its own.
    """
    fits = [(fit, it) for it in groups if (fit := _products(it)).count > _FEWEST and _keeps(fit)]
    if sum(fit.misfit - 1 for fit, _ in fits) < DECISIVE:
        return []
    pairs = [(it.momentum - fit.slope * it.kept, it.gradient) for fit, rows in fits for it in rows]
    lean = np.nan_to_num(np.concatenate([total(fresh * g) / norm(g) for fresh, g in pairs]))
    blocks = [(fresh[:, :_BLOCK].T, g[:, :_BLOCK]) for fresh, g in pairs]
    if is_pattern(lean.sum(), lean @ lean) or any(
        is_pattern(z @ g, z**2 @ g**2) for z, g in blocks
    ):
        return []
    worst = max((fit for fit, _ in fits), key=lambda fit: fit.misfit)
    text = f"It keeps {worst.slope:.3g}, and adds {worst.spread**0.5:.3g} where √(1 - c²) is"
    return [named("refresh-scale", f"{text} {max(1 - worst.slope**2, 0) ** 0.5:.3g}.")]


def window(rounds: list[Observation], failures: set[str]) -> Iterator[Cause]:
    """A sampler that falls back on an earlier point only at a wall reads as one, but is none."""
    tables = [it.transitions for it in rounds if it.transitions.ending == "window"]
    if not any(
        (~it.divergent & (it.selected != 0) & (it.selected != it.proposal)).any() for it in tables
    ):
        return
    if "window" in failures:
        length = np.concatenate([it.length[~it.divergent] for it in tables])
        turns = (
            np.logical_or.reduceat(it.trajectories.step < 0, it.first)[~it.divergent]
            for it in tables
        )
        seen, due = 1 - np.concatenate([*turns]).mean(), np.mean(2 / (length + 1))
        # A tree stops only after a pair of leaves, and one that never turns reads as a window.
        if seen == 1 and (length % 2).all() and any(np.ptp(it.length) for it in tables):
            yield named("tree-direction", "All of them go the same way.")
        else:
            text = f"The start is at an end of {seen:.0%} of them, for {due:.0%}."
            yield named("one-way-window", text)
    elif "selection" in failures:
        yield named("tree-weights", "In a window they should be exp(-H).")


def of_one_step(cause: Cause) -> Cause:
    """MALA is written with no momentum, and what is ΔK here is its Hastings term."""
    if cause.id != "wrong-energy":
        return cause
    detail = cause.text.removeprefix(named(cause.id).text).strip()
    return named("hastings-term", f"In a path of one step that term is the change in K. {detail}")
