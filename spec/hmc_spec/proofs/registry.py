"""A proof is a function that returns if its statement holds, and raises if it does not."""

from collections.abc import Callable
from typing import Any, NamedTuple

import sympy


class NotProvedError(Exception):
    """A step of a proof does not hold. The message names the step."""


class Proof(NamedTuple):
    name: str
    obligation: str
    statement: str
    scope: str
    argument: Callable[[], None]

    def objection(self) -> str | None:
        """None if the proof goes through, and otherwise the step that fails."""
        try:
            self.argument()
        except NotProvedError as error:
            return str(error)
        except Exception as error:
            # Code that cannot run on symbols is not proved.
            return f"the code did not run on exact values: {error!r}"
        return None


PROOFS: dict[str, Proof] = {}


def proof(obligation: str, scope: str) -> Callable[[Callable[[], None]], Callable[[], None]]:
    """Register a proof. Its docstring is its statement."""

    def register(argument: Callable[[], None]) -> Callable[[], None]:
        name = argument.__name__.replace("_", "-")
        PROOFS[name] = Proof(name, obligation, argument.__doc__ or name, scope, argument)
        return argument

    return register


def require(holds: Any, step: str) -> None:
    if not holds:
        raise NotProvedError(f"could not show that {step}")


def require_equal(left: Any, right: Any, step: str) -> None:
    """Two sequences of expressions are equal term by term, with no rounding on the way."""
    require(not sympy.Tuple(*left).has(sympy.Float), f"{step} without floating point")
    require(all(sympy.expand(a - b) == 0 for a, b in zip(left, right, strict=True)), step)
