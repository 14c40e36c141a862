"""Where the sampler runs. The runner sends it tasks, and sees nothing but their results."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Protocol, Self

from threadpoolctl import threadpool_limits

from hmc_conformance.samplers.alarm import alarm
from hmc_conformance.samplers.imports import private_imports

Watch = Callable[[str | None], None]


class Executor[Context](Protocol):
    def map[Task, Result](
        self, work: Callable[[Context, Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """`work(context, task)` for each task, in order. The caller may stop early.

        Raises SamplerError or InputError in the place of the first task that cannot be run.
        """

    def everywhere[Task, Result](
        self, work: Callable[[Context, Task], Result], task: Task
    ) -> Result:
        """For work that changes the context, of which each worker has its own."""
        return next(self.map(work, [task]))


class InlineExecutor[Context](Executor[Context]):
    """Runs each task in this process, when its result is asked for. `error` is what ended one.

    `timeout` bounds the time from `watch(name)` to `watch(None)`.
    """

    def __init__(
        self, make_context: Callable[[Watch], Context], timeout: float | None = None
    ) -> None:
        self._make_context = make_context
        self._timeout = timeout
        self._context: Context | None = None
        self.error: BaseException | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # The matrices are small, and one thread gives the same bits as a worker process does.
            stack.enter_context(threadpool_limits(1, "blas"))
            self._imports = stack.enter_context(private_imports())
            self._watch = stack.enter_context(alarm(self._timeout))
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._closing:
            if close := getattr(self._context, "close", None):
                close()

    def map[Task, Result](
        self, work: Callable[[Context, Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        for task in tasks:
            try:
                if self._context is None:
                    self._context = self._make_context(self._watch)
                result = work(self._context, task)
            except BaseException as error:
                self.error = error
                raise
            yield result


class AlternatingExecutor[Context](InlineExecutor[Context]):
    """One of two in this process. Their samplers may be two checkouts of one package, and may
    import from it at any time, so each has its modules in place only while it works.
    """

    def __enter__(self) -> Self:
        super().__enter__()
        self._resume = self._imports.suspend()
        return self

    def __exit__(self, *_: object) -> None:
        self._resume()
        super().__exit__()

    def map[Task, Result](
        self, work: Callable[[Context, Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        for task in tasks:
            self._resume()
            try:
                result = next(super().map(work, [task]))
            finally:
                self._resume = self._imports.suspend()
            yield result
