"""The protocol's two kinds of line: words, and arrays of doubles written as their bits in hex."""

from typing import Any

import numpy as np

from hmc_conformance.errors import SamplerError
from hmc_conformance.process.child import Child
from hmc_reference.arithmetic import Floats

LINE_LIMIT = 4096
_BITS = np.dtype(">f8")


def array_line(values: Any) -> str:
    return np.asarray(values, _BITS).tobytes().hex(" ", 8) + "\n"


class Wire(Child):
    """`doing` names the call in progress, for error messages."""

    doing = "the handshake"

    def words(self) -> list[str]:
        return self._line(LINE_LIMIT).split()

    def array(self, count: int) -> Floats:
        line = self._line(LINE_LIMIT + 32 * count)
        try:
            values = np.frombuffer(bytes.fromhex(line), _BITS)
        except ValueError:
            raise self.unexpected(line.split(), "numbers of 16 hex digits each") from None
        if len(values) != count:
            raise self.fault(f"sent a line of {len(values)} numbers, not {count},")
        return values.astype(float)

    def unexpected(self, words: list[str], expected: str) -> SamplerError:
        said = " ".join(words)
        shown = said if len(said) <= 60 else said[:60] + "..."
        return self.failure(f"in {self.doing}, the client sent {shown!r} and not {expected}")

    def fault(self, deed: str) -> SamplerError:
        return self.failure(f"the client {deed} in {self.doing}")

    def _line(self, limit: int) -> str:
        line = self.readline(limit)
        if line.endswith(b"\n"):
            return line.decode(errors="replace")
        if len(line) == limit:
            raise self.fault(f"sent a line of over {limit} bytes")
        raise self.fault(self.fate())
