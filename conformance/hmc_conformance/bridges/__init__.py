"""A problem's potential as a function that JAX or PyTorch can differentiate."""
