"""The random parts of a kernel whose paths were read: its momentum, its draw and its settings.

Two departures can make up for each other. A hot momentum is valid with a kinetic energy to match,
and a length that follows the state is valid with a term for it in the accept step. So a fault is
named only if its part is the only one that fails.
"""

from collections.abc import Callable

from hmc_conformance.diagnosis import decisions, momenta, picks, settings, stops, windows
from hmc_conformance.diagnosis.likelihood import Fit, fit_likeliest, jointly
from hmc_conformance.diagnosis.rounds import without_walls
from hmc_conformance.schema import Cause
from hmc_conformance.trace.observation import Observation
from hmc_spec.claims import Ending

# These causes in the momenta are named whatever the other parts show. A wrong first half-kick makes
# the reader misread those parts, and no accept step can make up for a missing flip.
_CONCLUSIVE = ("half-kick", "stale-gradient", "momentum-flip")


def _fit_trees(rounds: list[Observation]) -> Fit:
    """The picks can be read only once the directions and the stopping rule are known."""
    rounds = without_walls(rounds)
    if not rounds or not all(observed.forest for observed in rounds):
        return Fit(departs=bool(rounds))
    fits = (fit(rounds) for fit in (stops.fit_directions, stops.fit_stopping_rule, picks.fit_picks))
    return next((fit for fit in fits if fit.departs), Fit())


# Each part is fitted to the rounds whose paths have this ending, or to all of them.
_PARTS: tuple[tuple[Callable[[list[Observation]], Fit], Ending | None], ...] = (
    (momenta.fit_momenta, None),
    (decisions.fit_decisions, "proposal"),
    (_fit_trees, "tree"),
    (windows.fit_windows, "window"),
    (settings.fit_settings, None),
)


def causes(rounds: list[Observation]) -> list[Cause]:
    departing: list[Fit] = []
    for fit_part, ending in _PARTS:
        own = [observed for observed in rounds if ending in (None, observed.transitions.ending)]
        fit = fit_part(own) if own else Fit()
        if fit_part is momenta.fit_momenta and fit.cause and fit.cause.id in _CONCLUSIVE:
            return fit.causes
        if fit.departs:
            departing.append(fit)
    faults = [fit for fit in departing if not (fit.cause and fit.cause.valid)]
    if len(faults) > 1:
        return _compensated(rounds)
    if faults and not faults[0].cause:
        return []
    return [cause for fit in departing for cause in fit.causes]


def _compensated(rounds: list[Observation]) -> list[Cause]:
    """The valid change that shows in both the momenta and the decisions, if it explains them."""
    if any(observed.transitions.ending != "proposal" for observed in rounds):
        return []
    tables = [table for group in decisions.decisions_of(rounds).values() for table in group]
    views = [momenta.view(momenta.momenta_of(rounds), ()), decisions.view(tables, ())]
    fit = fit_likeliest(jointly(views, ["drift_per_kick", "scale", "kinetic_change"]))
    return [cause for cause in fit.causes if cause.valid]
