"""The watch over a worker or a client. Whatever it does, it cannot block us or outlive us."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.sharedctypes import RawValue
from subprocess import DEVNULL, PIPE

import psutil

# A process is polled this often.
POLL_SECONDS = 0.02
# Its descendants are listed this often.
_CENSUS_SECONDS = 0.5
# This much of the end of its standard error is kept.
_TAIL_BYTES = 4000
# A log file is emptied when it grows beyond this size.
_LOG_BYTES = 2**20
# A process's ID is multiplied by this, so that a signal goes to all of its group.
_GROUP = 1 if sys.platform == "win32" else -1
# This program kills the group when its input closes. That happens even when we are killed outright,
# and can run no code of our own.
_GUARD = "import os, sys; os.read(0, 1); os.kill(int(sys.argv[1]), 9)"


class Heartbeat(ctypes.Structure):
    """In shared memory, because it is written twice for each call into the adapter."""

    _fields_ = (
        # This is when the adapter was last entered or left.
        ("since", ctypes.c_double),
        ("inside", ctypes.c_bool),
        ("problem", ctypes.c_char * 512),
    )

    def watch(self, problem: str | None) -> None:
        self.since = time.monotonic()
        if problem is not None:
            self.problem = problem.encode(errors="replace")[:511]
        self.inside = problem is not None


class Log:
    """A file that never blocks its writer, as a full pipe would. Only its end is kept."""

    def __init__(self, kept_bytes: int) -> None:
        number, self.path = tempfile.mkstemp(prefix="hmc-conformance-")
        self._file = os.fdopen(number, "r+b", 0)
        self._kept_bytes = kept_bytes
        self._end = b""
        self.written = 0

    @staticmethod
    def open_to_write(path: str) -> int:
        """The file loses its name, so that nothing is left however the processes end."""
        number = os.open(path, os.O_WRONLY | os.O_APPEND)
        # On Windows an open file cannot be removed, so `close` removes it.
        with suppress(PermissionError):
            os.remove(path)
        return number

    def catch_up(self) -> None:
        """Take in what is new, and empty a file that has grown large."""
        read = self._file.tell()
        size = os.fstat(self._file.fileno()).st_size
        start = self._file.seek(max(min(read, size), size - self._kept_bytes))
        self._end = (self._end + (self._file.read(size - start) or b""))[-self._kept_bytes :]
        self.written += size - read
        if size > _LOG_BYTES:
            self._file.truncate(self._file.seek(0))

    def close(self) -> str:
        """Gives the end of what was written, however often it is called."""
        if not self._file.closed:
            self.catch_up()
            self._file.close()
            with suppress(OSError):
                os.remove(self.path)
        return self._end.decode(errors="replace").strip()


class Supervisor:
    """Give `stderr` and `heartbeat` to a process that leads its own group, and then `adopt` it.

    It has no thread, so that more workers can be forked. Its owner calls `is_late` often.
    """

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.heartbeat = RawValue(Heartbeat)
        self.stderr = Log(_TAIL_BYTES)
        self.heartbeat.watch(None)
        self._descendants: set[psutil.Process] = set()
        self._next_census = 0.0

    def adopt(self, pid: int, status: Callable[[], int | None]) -> None:
        """`status` gives None while the process lives, and then its return code."""
        self._root = psutil.Process(pid)
        self.status = status
        words = [sys.executable, "-I", "-S", "-c", _GUARD, str(_GROUP * pid)]
        self._guard = subprocess.Popen(
            words, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
        )

    def is_late(self, between_calls: float) -> bool:
        """Outside a call into the adapter, it has `between_calls` seconds more."""
        self.stderr.catch_up()
        if time.monotonic() > self._next_census:
            self._count_descendants()
        # This must be read before `since`, because it is written after it.
        inside = self.heartbeat.inside
        allowed = self.timeout + (0 if inside else between_calls)
        return bool(time.monotonic() - self.heartbeat.since > allowed)

    def wait(self, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        while self.status() is None and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS / 4)
        return self.status()

    def fate(self, grace: float, exited: str, lives: str) -> str:
        """What became of a process that has stopped answering."""
        status = self.wait(grace)
        if status is None:
            return lives
        if status < 0:
            return f"was killed by signal {-status} ({signal.strsignal(-status)})"
        return f"{exited} {status}"

    def stop(self, grace: float = 0, ask: Callable[[], object] = lambda: None) -> None:
        """`ask` it to end, and after `grace` seconds kill all that is left."""
        if self._guard.returncode is not None:
            # It has been stopped already, and its ID may now be another process's.
            return
        try:
            self._count_descendants()
            with suppress(OSError):
                ask()
            self.wait(grace)
        finally:
            with suppress(OSError):
                os.kill(_GROUP * self._root.pid, 9)
            for process in [self._root, *self._descendants]:
                with suppress(psutil.Error):
                    process.kill()
            self.wait(float("inf"))
            self._guard.kill()
            self._guard.communicate()
            self.stderr.close()

    def _count_descendants(self) -> None:
        """After a crash, nothing else would lead to those that left its process group."""
        with suppress(psutil.Error):
            living = {process for process in self._descendants if process.is_running()}
            self._descendants = living | set(self._root.children(recursive=True))
        self._next_census = time.monotonic() + _CENSUS_SECONDS
