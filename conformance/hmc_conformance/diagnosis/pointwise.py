"""What an adapter's `integrate` and `accept_probability` show. They can be asked, and are exact.

The cause `float32` needs answers that are right to float32's precision, and are either too rough
for float64 or explained by a rounded ε or M.
"""

from collections.abc import Callable

import numpy as np

from hmc_conformance.causes import named
from hmc_conformance.checks.pointwise.cases import Case, halves, noise
from hmc_conformance.checks.pointwise.probe import Function, Probe
from hmc_conformance.checks.pointwise.rounding import SAFETY
from hmc_conformance.diagnosis.decisions import ACCEPT_STEP, terms
from hmc_conformance.diagnosis.exact import Exact, as_rounding, categorical, fit_exactly
from hmc_conformance.diagnosis.kernel import HypotheticalKernel
from hmc_conformance.diagnosis.paths import STEP
from hmc_conformance.findings import Finding
from hmc_conformance.numerics import UNIT_ROUNDOFF
from hmc_conformance.schema import Cause
from hmc_conformance.trace.whitening import whitening_of
from hmc_reference.arithmetic import Floats

# These are the fields that the end of a path shows.
_PATH = (*STEP, "drift_first", "num_steps", "opening", "closing", "first", "last", "final")
# Tolerances are the oracle's, and another integrator's path may be this many times less stable.
_SLACK = 16


def causes(probe: Probe, failures: list[Finding]) -> list[Cause]:
    """A valid change is a cause only where the claim is that of the reference's own kernel."""
    found = _causes(probe, failures)
    if any(failure.obligation in ("leapfrog", "acceptance") for failure in failures):
        return found
    return [cause for cause in found if not cause.valid and cause.id != "jitter"]


def _causes(probe: Probe, failures: list[Finding]) -> list[Cause]:
    functions: list[Function] = ["integrate", "accept_probability"]
    varies = any(probe.sampler.has(name) and probe.variation(name) for name in functions)
    if found := fit_exactly(categorical("is_repeatable", [[not varies]]), fewest_rows=1):
        return found
    if probe.sampler.has("integrate"):
        found += fit_exactly(categorical("flips_momentum", [[probe.flipped]]), fewest_rows=1)
        found += _fit(_ends(probe), probe, lambda case, z: probe.integrate(case.setup, z))
    if any(failure.obligation in ("acceptance", "detailed-balance") for failure in failures):
        fitted = _fit(_alphas(probe), probe, lambda case, z: np.r_[probe.alpha(case.setup, z)])
        found += fitted or [named(failure.hint) for failure in failures if failure.hint]
    return found


def _fit(views: list[Exact], probe: Probe, answer: Callable[[Case, Floats], Floats]) -> list[Cause]:
    """A small fault is smooth, and rounding is not."""

    def is_rough(case: Case) -> bool:
        roughness = noise(lambda z: answer(case, z), case)
        return bool((roughness > _SLACK * case.tolerance(UNIT_ROUNDOFF["float64"])).all())

    if found := fit_exactly(views):
        return found
    found = fit_exactly(as_rounding(views))
    return found if found and any(map(is_rough, filter(_is_fair, probe.cases))) else []


def _is_fair(case: Case) -> bool:
    return case.gentle if case.setup.generated else case.stable and case.inside


def _ends(probe: Probe) -> list[Exact]:
    """Of the paths that stayed near. The problems that tell most hypotheses apart come first."""

    def is_usable(case: Case) -> bool:
        return _is_fair(case) and case.is_near(probe.integrate(case.setup, case.start))

    def view(cases: list[Case]) -> Exact:
        problem = cases[0].setup.guide
        starts = np.array([case.start for case in cases])
        ends = np.array([probe.integrate(case.setup, case.start) for case in cases])
        allowed = _SLACK * np.array([case.tolerance(probe.unit("integrate")) for case in cases])

        def errors(kernel: HypotheticalKernel) -> Floats:
            return np.asarray((kernel.integrate(problem, *halves(starts)) - ends) / allowed)

        return Exact(_PATH, errors, problem=problem)

    def rank(cases: list[Case]) -> tuple[bool, int]:
        problem = cases[0].setup.guide
        return problem.num_steps == 1, -problem.dimension

    groups = (list(filter(is_usable, group)) for group in probe.search.groups())
    return [view(cases) for cases in sorted(filter(None, groups), key=rank)]


def _alphas(probe: Probe) -> list[Exact]:
    """Along the sampler's own path, if it shows it. All the problems must share one number."""
    shows_path = probe.sampler.has("integrate")
    unit = SAFETY * probe.unit("accept_probability")
    tables = []
    alphas = []
    energy_tolerances = []
    for case in (case for group in probe.search.groups("steep") for case in group):
        end = probe.integrate(case.setup, case.start) if shows_path else case.path[-1]
        if case.stable and case.inside and case.is_near(end):
            ends = np.array([[case.start], [end]])
            q, p = halves(ends)
            whitening = whitening_of(case.problem)
            points = whitening.points(q, 0)
            z = whitening.gradient(p)
            size = case.bounds.energy + abs(case.setup.energy(ends)).sum()
            tables.append(terms(case.problem, points.at(0), z[0], points.at(1), z[1]))
            alphas.append([probe.alpha(case.setup, case.start)])
            energy_tolerances.append([unit * size + case.target_noise[-1]])
    if not tables:
        return []
    joined = {name: np.array([table[name] for table in tables]) for name in tables[0]}
    allowed = _SLACK * (np.multiply(alphas, energy_tolerances) + unit)

    def errors(kernel: HypotheticalKernel) -> Floats:
        return np.asarray((kernel.accept_probability(joined) - alphas) / allowed)

    return [Exact(ACCEPT_STEP, errors, problem=case.problem)]
