"""Which instructions an adapter runs, and what it raises on the way, on floats or on symbols.

A proof covers only what the symbols went through. Code that only floats reach, behind a test of a
type or a `try`, may do anything at values that no trial has.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, NamedTuple

# These rightly treat the two number types differently, or flush what the adapter prints.
_TRUSTED = {
    *("hmc_spec", "hmc_reference", "numpy", "scipy", "mpmath", "flint"),
    *("hmc_conformance", "click"),
    *sys.stdlib_module_names,
}
# A miss in a cache and the end of a loop are not the symbols' doing.
_CONTROL_FLOW = (LookupError, StopIteration, GeneratorExit)


class Instruction(NamedTuple):
    code: CodeType
    offset: int
    line: int


class Trace:
    """The dictionaries keep the order in which the instructions were first reached."""

    def __init__(self) -> None:
        self.executed: dict[Instruction, None] = {}
        self.raised: dict[Instruction, BaseException] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        earlier = sys.gettrace()
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(earlier)

    def _enter(self, frame: FrameType, event: str, argument: Any) -> Any:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        # The constructor of a named tuple, such as NumPy returns, belongs to no package.
        if package in _TRUSTED or package.startswith("namedtuple_"):
            return None
        frame.f_trace = self._note
        frame.f_trace_opcodes = True
        return self._note

    def _note(self, frame: FrameType, event: str, argument: Any) -> Any:
        instruction = Instruction(frame.f_code, frame.f_lasti, frame.f_lineno)
        if event in ("line", "opcode"):
            self.executed[instruction] = None
        elif event == "exception" and not isinstance(argument[1], _CONTROL_FLOW):
            self.raised.setdefault(instruction, argument[1])
        return self._note
