"""A timeout for a sampler that runs in this process.

A worker process would not do under pytest: a fork deadlocks once JAX has started, and a fresh
process would check the sampler without the test's fixtures and patches.
"""

import faulthandler
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from hmc_conformance.errors import InputError

# Compiled code, such as a compiler, has this long to return to Python and be stopped.
_GRACE_SECONDS = 30
# The alarm repeats this often, in case a sampler catches everything.
_REPEAT_SECONDS = 1
# A longer timeout than this counts as none, because the timers overflow not far beyond.
_LONGEST_SECONDS = 1e8


class Timeout(BaseException):
    """Not an Exception, which a sampler might catch and take for a divergence."""


@contextmanager
def alarm(seconds: float | None) -> Iterator[Callable[[str | None], None]]:
    """Gives a watch. A late call gets Timeout, and one that ignores that ends the process."""
    if not (seconds is None or (isinstance(seconds, int | float) and seconds > 0)):
        raise InputError(f"timeout: it must be a positive number of seconds, not {seconds!r}")
    if seconds is None or seconds > _LONGEST_SECONDS:
        yield lambda _: None
        return
    signals = sys.platform != "win32" and threading.current_thread() is threading.main_thread()

    plugin = sys.modules.get("hmc_conformance.pytest_plugin")
    stderr = plugin.UNCAPTURED[-1] if plugin else 2

    def ring(*_: object) -> None:
        raise Timeout(f"the sampler timed out: no answer within {seconds:g} s")

    def watch(problem: str | None) -> None:
        if signals:
            signal.setitimer(signal.ITIMER_REAL, 0 if problem is None else seconds, _REPEAT_SECONDS)
        if problem is None:
            faulthandler.cancel_dump_traceback_later()
        else:
            faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, file=stderr, exit=True)

    with ExitStack() as stack:
        # At the end, pytest-timeout gets its timer and its handler back.
        if signals:
            timer = signal.setitimer(signal.ITIMER_REAL, 0)
            stack.callback(signal.setitimer, signal.ITIMER_REAL, *timer)
            stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, ring))
        stack.callback(watch, None)
        yield watch
