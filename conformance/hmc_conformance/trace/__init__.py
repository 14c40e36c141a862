"""Reading a sampler's paths from the points at which it asked for the gradient."""
