"""`involution`: F(F(z)) = z, for the sampler's own F."""

import numpy as np

from hmc_conformance.checks.pointwise.cases import COARSEST, NOISE_MARGIN, Case, noise
from hmc_conformance.checks.pointwise.judge import (
    CaseResult,
    Measurement,
    Rule,
    is_excess,
    named,
    non_finite,
)
from hmc_conformance.checks.pointwise.probe import Probe
from hmc_conformance.checks.pointwise.rounding import SAFETY
from hmc_conformance.checks.registry import pointwise
from hmc_conformance.findings import Finding
from hmc_conformance.samplers.sampler import Sampler
from hmc_reference.arithmetic import Floats

ON_ITS_OWN_STATES = (
    "The sampler keeps to a smaller space, such as momenta of one length. "
    "There, proposing twice returned to the start"
)
# To show that, this many starts must all be off that space, and all be taken to it.
_WITNESSES = 8


def round_trip(probe: Probe, case: Case) -> CaseResult:
    measurement = _miss(probe, case, projected=False)
    if is_excess(measurement) and _projects(probe, case):
        again = _miss(probe, case, projected=True)
        return again and again._replace(remark=ON_ITS_OWN_STATES)
    return measurement


def _projects(probe: Probe, case: Case) -> bool:
    """Whether no start returns, and yet each start's proposal is moved and then returns."""
    if probe.is_leapfrog:
        return False
    returned = 0
    for other in probe.search.others(case.setup, _WITNESSES):
        first, second = (_miss(probe, other, projected) for projected in (False, True))
        if (first and not first.fails) or (second and (second.fails or not second.informative)):
            return False
        returned += second is not None
    return returned > 0


def _miss(probe: Probe, case: Case, projected: bool) -> Measurement | None:
    """From the case's start, or from the proposal that is made there."""

    def trip(z: Floats) -> Floats:
        points = [z]
        for _ in range(3 if projected else 2):
            last = points[-1]
            points.append(probe.propose(case.setup, last) if case.is_near(last) else last)
        return np.concatenate(points[-3:])

    if not probe.is_fair(case):
        return None
    start, there, back = np.split(trip(case.start), 3)
    witness = named("proposed", there) | named("returned", back)
    if not np.isfinite(back).all():
        return non_finite(probe, case, **witness)
    if not case.is_near(there):
        return None
    allowed = SAFETY * probe.unit("integrate") * case.bounds.round_trip
    if (abs(back - start) > allowed).any():
        if probe.sampler.has("accept_probability") and probe.alpha(case.setup, start) == 0:
            # A sampler may check its own reverse path, and refuse the move.
            return None
        # An error beyond the oracle's rounding bound fails only if the sampler's own noise and the
        # error of its solver cannot explain it either.
        own = (noise(trip, case).reshape(3, -1) / case.scale).max()
        allowed = allowed + (NOISE_MARGIN * own + probe.solver_error(case)) * case.scale
    measurement = Measurement.worst(back - start, allowed, **witness)
    moved = bool((abs(there - start) > allowed).any())
    conclusive = (allowed < COARSEST * case.scale).all() or measurement.is_gross
    return measurement._replace(informative=moved) if conclusive else None


@pointwise("involution", needs=("integrate",))
def involution(sampler: Sampler) -> Finding:
    return Rule(
        "involution",
        ("integrate",),
        round_trip,
        unit="error in a coordinate",
        holds="Proposing twice returned to the start",
        broken="Integrating, flipping the momentum and integrating again misses the start.",
    ).judge(sampler)
