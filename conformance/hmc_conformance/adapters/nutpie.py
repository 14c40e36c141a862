"""nutpie: `nutpie.sample`. Its mass cannot be set, so it is checked only with its warm-up."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from hmc_conformance.adapters._driver import from_arviz, num_chains, random_start, seed
from hmc_conformance.adapters._library import importing, installed, require_float64

with importing("nutpie"):
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

RENAMED = {"logp": "lp", "depth": "tree_depth", "mean_tree_accept": "acceptance_rate"}
# With tune=0 it panics. The nearest thing is one draw, with the step held at its first value.
NO_WARMUP = {"tune": 1, "step_size_adapt_method": "0.1"}


def model(problem: Any) -> Any:
    def start(seed: int) -> Any:
        return random_start(problem, np.random.default_rng(seed))

    return from_pyfunc(
        problem.dimension,
        make_logp_fn=lambda: lambda q: (-float(problem.potential(q)), -problem.gradient(q)),
        make_expand_fn=lambda *seeds: lambda q: {"q": q},
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(problem.dimension,)],
        expanded_names=["q"],
        make_initial_point_fn=None if problem.initial_point is None else start,
    )


def sample_adapted(
    problem: Any, num_warmup: int, num_draws: int, rng: np.random.Generator, **options: Any
) -> tuple[Any, dict[str, Any]]:
    data = nutpie.sample(
        model(problem),
        draws=num_draws,
        chains=num_chains(problem),
        cores=1,
        seed=seed(rng),
        progress_bar=False,
        **({"tune": num_warmup} if num_warmup else NO_WARMUP) | options,
    )
    draws, statistics = from_arviz(data)
    return draws, {RENAMED.get(name, name): values for name, values in statistics.items()}


def adapter_for(claim: str | None, dtype: str | None) -> SimpleNamespace:
    require_float64("nutpie", dtype)
    return SimpleNamespace(
        versions=installed("nutpie"), claim="nuts", mass="diagonal", sample_adapted=sample_adapted
    )
