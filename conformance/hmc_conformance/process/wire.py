"""The pipes to a client, and their two kinds of line: words, and doubles as their bits in hex."""

import math
import os
import subprocess
import threading
from contextlib import suppress
from subprocess import PIPE
from typing import Any

import numpy as np

from hmc_conformance.errors import SamplerError
from hmc_conformance.samplers.supervisor import POLL_SECONDS, Log, Supervisor
from hmc_reference.arithmetic import Floats

# A line of words may have at most this many bytes.
LINE_LIMIT = 4096
# A client may write at most this many bytes to standard error in one call.
STDERR_LIMIT = 64 * 2**20
# A client has this long to end before it is killed.
_GRACE_SECONDS = 1
_BITS = np.dtype(">f8")


def array_line(values: Any) -> str:
    return np.asarray(values, _BITS).tobytes().hex(" ", 8) + "\n"


class Wire:
    """A client that overruns a limit is killed, which wakes whoever waits for it.

    `doing` names the call in progress, for error messages.
    """

    def __init__(
        self, words: list[str], environment: dict[str, str], timeout: float | None
    ) -> None:
        self._supervisor = supervisor = Supervisor(timeout or math.inf)
        self._overrun: str | None = None
        self._stopping = threading.Event()
        errors = Log.open_to_write(supervisor.stderr.path)
        try:
            process = subprocess.Popen(
                words,
                stdin=PIPE,
                stdout=PIPE,
                stderr=errors,
                env=environment,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            supervisor.stderr.close()
            raise _unstarted(words[0], error) from None
        finally:
            os.close(errors)
        assert process.stdin is not None
        assert process.stdout is not None
        self._input = process.stdin
        self._output = process.stdout
        supervisor.adopt(process.pid, process.poll)
        self.begin_call("the handshake")
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def begin_call(self, doing: str) -> None:
        self.doing = doing
        self._written = self._supervisor.stderr.written
        self._supervisor.heartbeat.watch(doing)

    def end_call(self) -> None:
        self._supervisor.heartbeat.watch(None)

    def write(self, text: str) -> None:
        # If the pipe is broken, the next read finds out why.
        with suppress(BrokenPipeError):
            self._input.write(text.encode())
            self._input.flush()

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

    def failure(self, cause: str) -> SamplerError:
        """Stop the client, and give the error with the end of its standard error."""
        self.close(grace=0)
        return SamplerError(self._overrun or cause, detail=self._supervisor.stderr.close() or None)

    def close(self, grace: float = _GRACE_SECONDS) -> None:
        """End its input, and give it a moment to leave by itself."""
        self._stopping.set()
        self._watcher.join()
        if not self._input.closed:
            # The client may have stopped reading.
            os.set_blocking(self._input.fileno(), False)
        self._supervisor.stop(grace, self._input.close)
        self._output.close()
        with suppress(OSError):
            self._input.close()

    def _line(self, limit: int) -> str:
        line = self._output.readline(limit)
        if line.endswith(b"\n"):
            return line.decode(errors="replace")
        if len(line) == limit:
            raise self.fault(f"sent a line of over {limit} bytes")
        exited = "exited with status"
        lives = "closed its standard output"
        raise self.fault(self._supervisor.fate(_GRACE_SECONDS, exited, lives))

    def _watch(self) -> None:
        supervisor = self._supervisor
        while not self._stopping.wait(POLL_SECONDS):
            if supervisor.is_late(between_calls=math.inf):
                self._overrun = (
                    f"the client timed out after {supervisor.timeout:g} s: it hangs, "
                    "or does not flush its standard output"
                )
            elif supervisor.stderr.written - self._written > STDERR_LIMIT:
                self._overrun = f"the client wrote over {STDERR_LIMIT >> 20} MiB to standard error"
            # After the client has ended, its children may still hold the pipes.
            if self._overrun or supervisor.status() is not None:
                supervisor.stop()
                break


def _unstarted(program: str, error: Exception) -> SamplerError:
    reason = getattr(error, "strerror", None) or error
    if isinstance(error, FileNotFoundError) and os.path.isfile(program) and "/" not in program:
        reason = f"it is not on the PATH; write ./{program}"
    return SamplerError(f"the client {program!r} could not be started: {reason}")
