"""Judge a chain that was run elsewhere, from its draws alone."""

from hmc_conformance.draws.judge import check_draws

__all__ = ["check_draws"]
