"""`density`: a generative model's log density, against the model's own simulator."""
