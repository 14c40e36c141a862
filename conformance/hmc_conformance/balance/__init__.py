"""Detailed balance of single moves, computed exactly by scripting the sampler's generator.

A transition is then a function of its start q, its continuous noise z and its discrete choices. So

    flux(q → y) = π(q) Σ φ(z) P(y | q, z) / |det ∂y/∂z|,

summed over the z that lead from q to y, and balance says that this equals flux(y → q).
"""
