"""Hypothesis, run on our terms: seeded, silent, bounded, and with nothing written to disk."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy


class _Stop(BaseException):
    """Leaves Hypothesis at once. It would take an ordinary exception for a failure to shrink."""


@dataclass(frozen=True)
class Stream[T: Hashable]:
    """The first `count` examples of a strategy: its simplest, and then random ones."""

    strategy: SearchStrategy[T]
    seed: str
    count: int

    def examples(self) -> list[T]:
        examples: list[T] = []

        def keep(example: T) -> bool:
            examples.append(example)
            return False

        self._find(keep)
        return examples

    def smallest(self, fails: Callable[[T], bool], attempts: int) -> T | None:
        """Go through the same examples, and shrink the first that fails in that many attempts."""
        verdicts: dict[T, bool] = {}

        def condition(example: T) -> bool:
            if example not in verdicts:
                if len(verdicts) == self.count + attempts:
                    raise _Stop
                try:
                    verdicts[example] = fails(example)
                except Exception as error:
                    raise _Stop from error
            return verdicts[example]

        try:
            self._find(condition)
        except _Stop as stop:
            if stop.__cause__:
                raise stop.__cause__ from None
        return next((example for example in reversed(verdicts) if verdicts[example]), None)

    def _find(self, condition: Callable[[T], bool]) -> None:
        # Everything is spelled out, so that nothing comes from the user's profile.
        fixed = settings(
            settings.get_profile("default"),
            max_examples=self.count,
            database=None,
            derandomize=False,
            deadline=None,
            phases=[Phase.generate, Phase.shrink],
            verbosity=Verbosity.quiet,
            print_blob=False,
            backend="hypothesis",
            suppress_health_check=list(HealthCheck),
        )
        with suppress(NoSuchExample):
            find(self.strategy, condition, settings=fixed, random=Random(self.seed))
