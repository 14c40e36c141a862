"""The life of a client's process. Whatever it does, it cannot block us or outlive us."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from subprocess import DEVNULL, PIPE

from hmc_conformance.errors import SamplerError

STDERR_KEPT = 4000
STDERR_LIMIT = 64 * 2**20  # in one call
_GRACE = 1.0

# Leads the client's process group, and kills it when the pipe from us closes. That happens even
# when we are killed outright and can run no code of our own.
_GUARD = "import os; os.read(0, 1); os.killpg(0, 9)"


class Child:
    """Pipes to a process. One that overruns a limit is killed, which wakes whoever waits for it."""

    def __init__(self, words: list[str], timeout: float | None) -> None:
        self._timeout, self._deadline = timeout or math.inf, math.inf
        self._tail, self._written = b"", 0
        self._overrun: str | None = None
        guard = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _GUARD],
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            process_group=0,
        )
        self._guard, self._killing = guard, threading.Lock()
        try:
            self._process = subprocess.Popen(
                words, stdin=PIPE, stdout=PIPE, stderr=PIPE, process_group=guard.pid
            )
        except (OSError, ValueError) as error:
            self._kill()
            reason = getattr(error, "strerror", None) or error
            if (
                isinstance(error, FileNotFoundError)
                and os.path.isfile(words[0])
                and "/" not in words[0]
            ):
                reason = f"it is not on the PATH; write ./{words[0]}"
            raise SamplerError(f"the client {words[0]!r} could not be started: {reason}") from None
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._input, self._output = self._process.stdin, self._process.stdout
        self.readline = self._output.readline
        self._drainer = threading.Thread(target=self._drain, daemon=True)
        self._drainer.start()
        threading.Thread(target=self._watch, daemon=True).start()

    def begin_call(self) -> None:
        self._deadline, self._written = time.monotonic() + self._timeout, 0

    def end_call(self) -> None:
        self._deadline = math.inf

    def write(self, text: str) -> None:
        try:
            self._input.write(text.encode())
            self._input.flush()
        except BrokenPipeError:
            pass  # the next read finds out why

    def failure(self, cause: str) -> SamplerError:
        """Stop the client, and give the error with the end of its standard error."""
        self._stop()
        tail = self._tail.decode(errors="replace").strip()
        return SamplerError(self._overrun or cause, detail=tail or None)

    def fate(self) -> str:
        """What became of a client whose output has ended."""
        try:
            status = self._process.wait(_GRACE)
        except subprocess.TimeoutExpired:
            return "closed its standard output"
        if status < 0:
            return f"was killed by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def close(self) -> None:
        """End its input, and give it a moment to leave by itself."""
        self._deadline = min(self._deadline, time.monotonic() + _GRACE)
        with suppress(BrokenPipeError):
            self._input.close()
        self._process.wait()
        self._stop()

    def _stop(self) -> None:
        self._kill()
        self._process.kill()  # it may have left the group
        self._process.wait()
        self._drainer.join(_GRACE)
        self._output.close()
        with suppress(BrokenPipeError):
            self._input.close()

    def _drain(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as stream:
            while chunk := os.read(stream.fileno(), 2**16):
                self._tail = (self._tail + chunk)[-STDERR_KEPT:]
                self._written += len(chunk)

    def _watch(self) -> None:
        while self._overrun is None and self._process.poll() is None:
            time.sleep(0.02)
            if self._written > STDERR_LIMIT:
                self._overrun = f"the client wrote over {STDERR_LIMIT >> 20} MiB to standard error"
            elif time.monotonic() > self._deadline:
                self._overrun = (
                    f"the client timed out after {self._timeout:g} s: it hangs, "
                    "or does not flush its standard output"
                )
        self._kill()  # also after its own exit, since its children may hold the pipes open
        self._process.kill()

    def _kill(self) -> None:
        """Only while the guard is unreaped is its number sure to be this group's."""
        with self._killing:
            if self._guard.returncode is None:
                with suppress(ProcessLookupError, PermissionError):  # macOS: for a dead group
                    os.killpg(self._guard.pid, signal.SIGKILL)
                self._guard.communicate()
