"""A sampler in any language, as one long-lived process. The spec's protocol chapter defines it."""

from hmc_conformance.process.adapter import ProcessAdapter

__all__ = ["ProcessAdapter"]
