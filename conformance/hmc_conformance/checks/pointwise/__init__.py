"""The deterministic checks, of an adapter's `integrate` and `accept_probability`.

Importing this package registers them. Hypothesis is imported only when one of them runs.
"""

from hmc_conformance.checks.pointwise import acceptance, balance, involution, jacobian, leapfrog

__all__ = ["acceptance", "balance", "involution", "jacobian", "leapfrog"]
