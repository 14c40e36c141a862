"""From a sampler and its problems to a report: scheduling, evidence and the verdict."""
