"""What an adapter's `integrate` and `accept_probability` show. They can be asked, and are exact."""

from collections.abc import Callable, Iterator

import numpy as np

from hmc_conformance.causes import named
from hmc_conformance.checks.pointwise.acceptance import NOT_REJECTED
from hmc_conformance.checks.pointwise.cases import Case, halves, noise
from hmc_conformance.checks.pointwise.probe import Function, Probe
from hmc_conformance.checks.pointwise.rounding import SAFETY
from hmc_conformance.diagnosis.decisions import ACCEPT_STEP, terms
from hmc_conformance.diagnosis.exact import Exact, fit_exactly, float32_rounding
from hmc_conformance.diagnosis.paths import STEP
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import UNIT_ROUNDOFF
from hmc_conformance.schema import Cause
from hmc_conformance.trace.whitening import whitening_of
from hmc_reference.arithmetic import Floats

_PATH = (*STEP, "drift_first", "num_steps", "opening", "closing", "first", "last", "final")
# Tolerances are the oracle's, and another integrator's path may be this much less stable.
_SLACK = 16


def causes(probe: Probe, failures: dict[str, Finding]) -> Iterator[Cause]:
    """A valid change is a cause only where the claim is that of the reference's own kernel."""
    exact = failures.keys() & {"leapfrog", "acceptance"}
    for cause in _causes(probe, failures):
        yield from [cause] if exact or not (cause.valid or cause.id == "jitter") else []


def _causes(probe: Probe, failures: dict[str, Finding]) -> Iterator[Cause]:
    functions: list[Function] = ["integrate", "accept_probability"]
    if any(probe.sampler.has(it) and probe.variation(it) for it in functions):
        yield named("jitter", "The same arguments give different answers.")
        return
    if probe.sampler.has("integrate"):
        yield from [named("flipped-momentum")] if probe.flipped else []
        yield from _fit(_ends(probe), probe, lambda case, z: probe.integrate(case.setup, z))
    if failure := failures.get("acceptance") or failures.get("detailed-balance"):
        found = _fit(_alphas(probe), probe, lambda case, z: np.r_[probe.alpha(case.setup, z)])
        yield from found
        if failure.summary == NOT_REJECTED and not found:
            yield named("non-finite-accepted", f"There, α is {failure.witness['alpha']:.3g}.")


def _fit(views: list[Exact], probe: Probe, answer: Callable[[Case, Floats], Floats]) -> list[Cause]:
    """A small fault is smooth, and rounding is not."""

    def is_rough(case: Case) -> bool:
        scatter = noise(lambda z: answer(case, z), case)
        return bool((scatter > _SLACK * case.tolerance(UNIT_ROUNDOFF["float64"])).all())

    rounded = float32_rounding(views)
    return fit_exactly(views) or (
        rounded if rounded and any(map(is_rough, filter(_is_fair, probe.cases))) else []
    )


def _is_fair(case: Case) -> bool:
    return case.gentle if case.setup.generated else case.tame and case.inside


def _ends(probe: Probe) -> list[Exact]:
    """Of the paths that stayed near. The problems that tell most hypotheses apart come first."""

    def view(cases: list[Case]) -> Exact:
        problem, starts = cases[0].setup.guide, np.array([case.start for case in cases])
        ends = np.array([probe.integrate(case.setup, case.start) for case in cases])
        allowed = _SLACK * np.array([it.tolerance(probe.unit("integrate")) for it in cases])
        return Exact(
            _PATH,
            problem,
            lambda kernel: (kernel.integrate(problem, *halves(starts)) - ends) / allowed,
        )

    groups = [
        [it for it in group if _is_fair(it) and it.is_near(probe.integrate(it.setup, it.start))]
        for group in probe.search.groups()
    ]
    views = [view(group) for group in groups if group]
    return sorted(views, key=lambda it: (it.problem.num_steps == 1, -it.problem.dimension))


def _alphas(probe: Probe) -> list[Exact]:
    """Along the sampler's own path, if it shows it. All the problems must share one number."""
    own, unit = probe.sampler.has("integrate"), SAFETY * probe.unit("accept_probability")
    tables, alphas, errors = [], [], []
    for case in (case for group in probe.search.groups("steep") for case in group):
        end = probe.integrate(case.setup, case.start) if own else case.path[-1]
        if case.tame and case.inside and case.is_near(end):
            ends, whitening = np.array([[case.start], [end]]), whitening_of(case.problem)
            (q, p), size = halves(ends), case.bounds.energy + abs(case.setup.energy(ends)).sum()
            points, z = whitening.points(q, 0), whitening.gradient(p)
            tables.append(terms(case.problem, points.at(0), z[0], points.at(1), z[1]))
            alphas.append([probe.alpha(case.setup, case.start)])
            errors.append([unit * size + case.target_noise[-1]])
    if not tables:
        return []
    table = {name: np.array([each[name] for each in tables]) for name in tables[0]}
    allowed = _SLACK * (np.multiply(alphas, errors) + unit)
    return [Exact(ACCEPT_STEP, case.problem, lambda it: (it.chance(table) - alphas) / allowed)]
