"""The two ways in which a run can end without a judgement."""


class InputError(ValueError):
    """The user's input cannot be used. The message is one line that names the cause."""


class SamplerError(Exception):
    """The sampler could not be run. `detail` is its own traceback, or the end of its stderr."""

    def __init__(self, cause: str, problem: str | None = None, detail: str | None = None) -> None:
        super().__init__(cause, problem, detail)
        self.cause = cause
        self.problem = problem
        self.detail = detail

    def __str__(self) -> str:
        return self.cause


class SamplerRaisedError(SamplerError):
    """The adapter raised an ordinary exception, and can still be asked about other problems."""
