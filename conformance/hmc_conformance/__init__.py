"""A test oracle for Hamiltonian Monte Carlo samplers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hmc_conformance.api import check as check
    from hmc_conformance.api import compare as compare
    from hmc_conformance.draws import check_draws as check_draws
    from hmc_conformance.problems.problem import Problem as Problem
    from hmc_conformance.replay_moves import replay as replay
    from hmc_conformance.report import Report as Report
    from hmc_conformance.testing import assert_conforms as assert_conforms
    from hmc_conformance.testing import parametrize_with_checks as parametrize_with_checks

# These are imported on first use, so that `--help` and unrelated pytest runs do not pay for NumPy
# or sympy.
_HOMES = {
    "Problem": "problems.problem",
    "Report": "report",
    "assert_conforms": "testing",
    "check": "api",
    "check_draws": "draws",
    "compare": "api",
    "parametrize_with_checks": "testing",
    "replay": "replay_moves",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
