"""Whether a sampler's first transition, which is all that a script sees, is like its later ones."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hmc_conformance.balance.generator import ScriptedGenerator
from hmc_conformance.balance.measure import Attempt
from hmc_conformance.balance.script import Script, Variates
from hmc_conformance.errors import SamplerRaisedError
from hmc_conformance.experiments.resumed import Resume
from hmc_conformance.experiments.session import Session
from hmc_conformance.problems.starts import starts

# Each chain has this many draws, and at most four are run.
_DRAWS = 24
MOST_CALLS = 4 * _DRAWS


class Memory(NamedTuple):
    """A sampler that `is_repeatable` gives the same chain for the same script."""

    calls: int
    is_stateless: bool
    is_repeatable: bool


@np.errstate(all="ignore")
def find_memory(session: Session, attempt: Attempt) -> Memory:
    before = session.sampler.transitions
    rng = session.rng("memory")
    # At the problem's own step, or a smaller one, a chain moves often enough to tell.
    scale = min(attempt.scale, 1)
    resume = Resume(attempt.problem, scale, 1, _DRAWS, batch=False, generator=_scripted)
    is_stateless = resume.run(session, rng).stateless
    is_repeatable = is_stateless
    if not is_stateless:
        problem = session.problem(attempt.problem, attempt.scale)
        start = starts(session.problem(attempt.problem, 1), 1, rng)[0]
        with suppress(SamplerRaisedError):
            one, other = (
                session.sampler.sample(problem, start, _DRAWS, _scripted(0, unscripted_seed))
                for unscripted_seed in range(2)
            )
            is_repeatable = np.array_equal(one, other)
    return Memory(session.sampler.transitions - before, is_stateless, is_repeatable)


def _scripted(seed: int, unscripted_seed: int = 0) -> ScriptedGenerator:
    """A JAX sampler takes only its seed from an ordinary generator, but every variate from this."""
    variates = Variates.drawn(np.random.default_rng(seed), transitions=_DRAWS)
    return ScriptedGenerator(Script(variates, plain=True), unscripted_seed)
