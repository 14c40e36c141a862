"""The optional functions of an adapter, made from the methods that its `sample` uses."""

from typing import Any

import numpy as np

from hmc_conformance.catalogue.plain import HMC, Array, Chain, Point


class Unhookable(Chain):
    """Its proposal is no fixed map of q and a momentum from N(0, M), so no hook describes it."""


class Integrates(Chain):
    def integrate(self, problem: Any, q: Array, p: Array) -> tuple[Array, Array]:
        end = self.propose(self.given(problem, q, p))
        return end.q, end.p

    def given(self, problem: Any, q: Array, p: Array) -> Point:
        # One seed, so that a sampler that jitters shows the same map in every call.
        self.begin(problem, np.random.default_rng(0))
        start = self.first(q)
        return start._replace(p=p.astype(start.q.dtype))


class Accepts(Integrates, HMC):
    def accept_probability(self, problem: Any, q: Array, p: Array) -> Any:
        start = self.given(problem, q, p)
        return start.q.dtype.type(self.probability(start, self.propose(start)))


def with_hooks(adapter: type[Chain]) -> type[Chain]:
    hooks = Accepts if issubclass(adapter, HMC) else Integrates
    if issubclass(adapter, (hooks, Unhookable)):
        return adapter
    bases = (hooks,) if issubclass(hooks, adapter) else (adapter, hooks)
    return type(adapter.__name__, bases, {})
