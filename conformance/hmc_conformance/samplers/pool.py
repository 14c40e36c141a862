"""An executor whose tasks run in worker processes, and come back in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any, Self

from hmc_conformance.samplers.executor import Executor, Watch
from hmc_conformance.samplers.supervisor import POLL_SECONDS
from hmc_conformance.samplers.worker import Worker, WorkerLostError


@dataclass
class _Job:
    request: Any
    sent: bool = False
    done: bool = False
    answer: Any = None


class WorkerPool[Context](Executor[Context]):
    """Each of `jobs` processes makes its own context, and calls its `close()` at the end.

    `timeout` bounds the time from `watch(name)` to `watch(None)`. A worker that is lost is not
    replaced, and no task starts after that, so a hang costs one timeout.
    """

    def __init__(self, make_context: Callable[[Watch], Context], jobs: int, timeout: float) -> None:
        self._failure: Exception | None = None
        # This has the job that each worker was last given, or None while it loads.
        self._workers: dict[Worker, _Job | None] = {}
        with ExitStack() as stack:
            for _ in range(jobs):
                worker = Worker(make_context, timeout)
                stack.callback(worker.close)
                self._workers[worker] = None
            self._closing = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def map[Task, Result](
        self, work: Callable[[Context, Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        jobs = deque(_Job((work, task)) for task in tasks)
        while jobs:
            while not jobs[0].done:
                if self._failure and not jobs[0].sent:
                    raise self._failure
                self._hand_out(jobs)
                self._collect()
            answer = jobs.popleft().answer
            if isinstance(answer, Exception):
                raise answer
            # A lone worker does nothing before it is asked to.
            if len(self._workers) > 1:
                self._hand_out(jobs)
            yield answer

    def everywhere[Task, Result](
        self, work: Callable[[Context, Task], Result], task: Task
    ) -> Result:
        # Once they are all idle, each is handed one of the copies.
        while any(worker.busy for worker in self._workers) and not self._failure:
            self._collect()
        first, *_ = self.map(work, [task] * len(self._workers))
        return first

    def _hand_out(self, jobs: Iterable[_Job]) -> None:
        idle = [worker for worker in self._workers if not (worker.busy or self._failure)]
        for worker, job in zip(idle, (job for job in jobs if not job.sent), strict=False):
            self._workers[worker] = job
            job.sent = True
            worker.send(job.request)

    def _collect(self) -> None:
        busy = [worker for worker in self._workers if worker.busy]
        wait([worker.connection for worker in busy], POLL_SECONDS)
        for worker in busy:
            answer = worker.poll()
            job = self._workers[worker]
            if job and not worker.busy:
                job.answer = answer
                job.done = True
            if isinstance(answer, WorkerLostError) or (job is None and answer is not None):
                self._failure = self._failure or answer
