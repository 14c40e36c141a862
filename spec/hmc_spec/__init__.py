"""What a sampler must do for π to be stationary: obligations, chapters, proofs, vectors."""
