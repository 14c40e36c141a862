"""Runs the sampler in other processes, so that its crash or hang cannot take the run down."""
