"""One worker process: what it answers and how it fails, and then what happens inside it."""

import atexit
import faulthandler
import multiprocessing
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from hmc_conformance.errors import InputError, SamplerError
from hmc_conformance.samplers.executor import Watch
from hmc_conformance.samplers.supervisor import Heartbeat, Log, Supervisor

# A fork inherits the imports. It is safe because the parent never loads the adapter, but the
# system libraries of macOS do not survive one.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
# `Sampler` tells the watch this before there is a problem.
LOADING = "loading the adapter"
# The suite's own work between two calls may take this long, beyond the timeout.
_OWN_WORK_SECONDS = 300
# A worker has this long to end before it is killed.
_GRACE_SECONDS = 3
# This is more than Python writes for a stack.
_STACK_BYTES = 2**16
_OWN_FRAMES = re.compile(r'^  File ".*hmc_conformance.samplers.\w+\.py"[\s\S]*', re.MULTILINE)


class WorkerLostError(SamplerError):
    """The worker crashed or hung, and is gone."""


class Worker:
    def __init__(self, make_context: Callable[[Watch], Any], timeout: float) -> None:
        processes: Any = multiprocessing.get_context(START_METHOD)
        self.busy = True
        self._stack = Log(_STACK_BYTES)
        self._supervisor = supervisor = Supervisor(timeout)
        self.connection, theirs = processes.Pipe()
        logs = (supervisor.stderr.path, self._stack.path)
        arguments = (make_context, theirs, supervisor.heartbeat, logs)
        self._process = process = processes.Process(target=_serve, args=arguments)
        process.start()
        supervisor.adopt(process.pid, lambda: process.exitcode)
        theirs.close()

    def send(self, request: Any) -> None:
        self.busy = True
        self._supervisor.heartbeat.watch(None)
        # If the worker is dead, `poll` will say how it died.
        with suppress(OSError):
            self.connection.send(request)

    def poll(self) -> Any:
        """The answer, if that leaves the worker no longer `busy`. It may be an exception."""
        supervisor = self._supervisor
        late = supervisor.is_late(_OWN_WORK_SECONDS)
        # Its children may hold the pipe open after it has ended.
        alive = self._process.is_alive()
        try:
            if self.connection.poll():
                answer = self.connection.recv()
                self.busy = False
                return answer
        except EOFError, OSError:
            alive = False
        if not alive:
            exited = "ended its process with exit code"
            lives = "closed its connection to the suite"
            return self._lost(supervisor.fate(_GRACE_SECONDS, exited, lives))
        if late:
            # This signal makes the worker write its stack.
            supervisor.stop(_GRACE_SECONDS, partial(self._signal, "SIGUSR1"))
            return self._lost(f"timed out: no answer within {supervisor.timeout:g} s (--timeout)")
        return None

    def close(self) -> None:
        """Give the worker a moment to close its adapter. Then kill whatever is left."""
        ask = partial(self._signal, "SIGINT") if self.busy else partial(self.send, None)
        with closing(self.connection), closing(self._stack):
            self._supervisor.stop(1 if self.busy else _GRACE_SECONDS, ask)

    def _signal(self, name: str) -> None:
        if sys.platform != "win32" and self._process.is_alive():
            os.kill(self._process.pid, signal.Signals[name])

    def _lost(self, how: str) -> WorkerLostError:
        self.busy = False
        self._supervisor.stop()
        stack = _OWN_FRAMES.sub("", self._stack.close())
        stderr = self._supervisor.stderr.close()
        parts = [stack.strip(), stderr and f"The end of its stderr:\n{stderr}"]
        detail = "\n\n".join(filter(None, parts)) or None
        problem = self._supervisor.heartbeat.problem.decode(errors="replace")
        if problem == LOADING:
            return WorkerLostError(f"while loading, the adapter {how}", None, detail)
        return WorkerLostError(f"the sampler {how}", problem or None, detail)


def _serve(
    make_context: Callable[[Watch], Any],
    parent: Connection,
    heartbeat: Heartbeat,
    logs: tuple[str, str],
) -> None:
    """Send None when loaded, then a result for each (work, task). Any may be an error instead."""
    _detach(*map(Log.open_to_write, logs))
    try:
        with closing(make_context(heartbeat.watch)) as context:
            parent.send(None)
            while request := parent.recv():
                work, task = request
                try:
                    parent.send(work(context, task))
                except Exception as error:
                    parent.send(_portable(error))
    except BaseException as error:
        parent.send(_portable(error))
    finally:
        # As at the end of `python adapter.py`, this removes temporary files.
        atexit._run_exitfuncs()
        # This does not wait for threads that the sampler left running.
        os._exit(0)


def _portable(error: BaseException) -> InputError | SamplerError:
    if isinstance(error, InputError | SamplerError):
        return error
    cause = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
    return SamplerError(f"the run broke off with {cause}", None, traceback.format_exc())


def _detach(errors: int, stack: int) -> None:
    """Leave the terminal, so that the sampler can neither write to it nor wait for it."""
    null = os.open(os.devnull, os.O_RDWR)
    for number, source in enumerate([null, null, errors]):
        os.dup2(source, number)
    # An adapter that parses its own options must not get ours.
    del sys.argv[1:]
    faulthandler.enable(stack, all_threads=False)
    if sys.platform == "win32":
        # The parent decides what Ctrl-C ends.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, signal.SIG_DFL)
    faulthandler.register(signal.SIGUSR1, stack, all_threads=False, chain=True)
