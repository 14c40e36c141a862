"""Samplers that advance many chains at once."""

from typing import Any

import numpy as np

from hmc_conformance.catalogue.entry import entry
from hmc_conformance.catalogue.exact import SinglePrecision
from hmc_conformance.catalogue.plain import HMC, Array


@entry("exact")
class Batched(HMC):
    """Has `sample_batch` too, with one gradient call in each step for all the chains."""

    def sample_batch(
        self, problem: Any, starts: Array, num_draws: int, rng: np.random.Generator
    ) -> Array:
        self.begin(problem, rng)
        q = starts.astype(self.inverse_mass.dtype)
        draws = []
        potential = problem.potential(q)
        gradient = self.gradient(q)
        for _ in range(num_draws):
            p = (self.normals(q.shape) @ self.root.T).astype(q.dtype)
            energy = potential + self.kinetic(p)
            end = q
            end_gradient = gradient
            for _ in range(self.num_steps):
                end, p, end_gradient = self.step(end, p, end_gradient, self.step_size)
            end_potential = problem.potential(end)
            accepted = np.log(self.uniforms(len(q))) < energy - (end_potential + self.kinetic(p))
            q = np.where(accepted[:, None], end, q)
            gradient = np.where(accepted[:, None], end_gradient, gradient)
            potential = np.where(accepted, end_potential, potential)
            draws.append(q)
        return np.stack(draws, axis=1)

    def velocity(self, p: Array) -> Array:
        return p @ self.inverse_mass

    def kinetic(self, p: Array) -> Array:
        return np.asarray(np.vecdot(p, self.velocity(p)) / 2)

    def normals(self, shape: tuple[int, ...]) -> Array:
        return self.rng.standard_normal(shape)

    def uniforms(self, chains: int) -> Array:
        return self.rng.random(chains)


@entry("exact")
class BatchedFloat32(SinglePrecision, Batched):
    """Batched, and in float32, as JAX is by default."""


@entry("coupled", "coupled-chains", needs="batch")
class SharedUniform(Batched):
    """One accept draw serves all the chains. AdvancedHMC.jl PR 166."""

    def uniforms(self, chains: int) -> Array:
        return np.full(chains, self.rng.random())


@entry("coupled", "coupled-chains", needs="batch")
class SharedMomentum(Batched):
    """One momentum is broadcast to all the chains."""

    def normals(self, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(self.noise(), shape)


@entry("biased", "wrong-energy", needs="batch")
class BatchKineticAveraged(Batched):
    """In `sample_batch` alone, K is a mean over the coordinates and not a sum."""

    def kinetic(self, p: Array) -> Array:
        return np.asarray((p * self.velocity(p)).mean(axis=-1) / 2)


@entry("coupled", "coupled-chains", needs="batch")
class BatchSeedsOverlap(Batched):
    """Chain c draws its t-th momentum from seed + c + t, so it repeats its neighbour's last one."""

    def sample_batch(
        self, problem: object, starts: Array, num_draws: int, rng: np.random.Generator
    ) -> Array:
        self.streams = rng.standard_normal((len(starts) + num_draws, starts.shape[1]))
        return super().sample_batch(problem, starts, num_draws, rng)

    def normals(self, shape: tuple[int, ...]) -> Array:
        self.streams = self.streams[1:]
        return self.streams[: shape[0]]
