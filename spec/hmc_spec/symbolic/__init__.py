"""Proofs about anyone's integrator, by running their own NumPy code on symbols.

`runs` calls the code, with the help of `number` and `stand_ins`, and gets back `polynomial`s.
`tracing` makes sure that floats take no other way through the code.
`statements` and `order` prove or refute each property from those, with the help of `calculus`.
`evaluation` gives the map's values in floats, to hold against the code's own.
"""

from hmc_spec.symbolic.runs import CannotRunError
from hmc_spec.symbolic.statements import prove
from hmc_spec.symbolic.wording import Result

__all__ = ["CannotRunError", "Result", "prove"]
