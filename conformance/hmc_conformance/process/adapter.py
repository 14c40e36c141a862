"""The suite's side of the protocol, as an ordinary adapter."""

import itertools
import json
import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, get_args
from weakref import WeakKeyDictionary

import numpy as np

from hmc_conformance.errors import InputError, SamplerRaisedError
from hmc_conformance.problems.problem import AdapterProblem
from hmc_conformance.process.wire import Wire, array_line
from hmc_conformance.settings import Dtype, MassKind
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import CLAIMS

# The suite speaks this version of the protocol.
VERSION = 1
# One request may hold at most this many numbers.
REQUEST_LIMIT = 2**22
# One call to `sample_adapted` may return at most this many chains.
MOST_CHAINS = 1000

# A handshake may have at most this many lines.
_MOST_DECLARATIONS = 100
_CHOICES = {"claim": tuple(CLAIMS), "mass": get_args(MassKind), "dtype": get_args(Dtype)}
# These settings may differ for `sample_adapted`.
_SETTINGS = (*_CHOICES, "budget")
# No declared number may be larger than this.
_LARGEST_COUNT = 10**10
_LISTS = {
    "functions": ("integrate", "accept_probability", "sample_batch", "sample_adapted"),
    "without": ("sample",),
    "messages": ("bounds", "diagonal_problem", "about"),
}
_REQUESTS = {
    "gradient": ("gradient",),
    "potential": ("potential",),
    "both": ("potential", "gradient"),
}


@dataclass(frozen=True)
class ProcessAdapter:
    """The sampler that `command` starts. Nothing runs until `adapter_for` is called.

    `timeout` is the seconds that one call may take. Whoever kills a late worker should allow
    a few seconds more, since only the worker has the end of the client's standard error.
    """

    command: str
    timeout: float | None = 300

    def adapter_for(self, claim: str | None = None, dtype: str | None = None) -> Client:
        if os.name != "posix":
            raise InputError("a client needs process groups: use Linux, macOS or WSL")
        try:
            words = shlex.split(self.command)
        except ValueError as error:
            raise InputError(f"the command cannot be split into words: {error}") from None
        if not words:
            raise InputError("the command is empty")
        asked = {"HMC_CONFORMANCE_CLAIM": claim or "", "HMC_CONFORMANCE_DTYPE": dtype or ""}
        return Client(Wire(words, os.environ | asked, self.timeout))


class Client:
    """A running client. It has the functions and declarations of its handshake, and no others."""

    sample: Callable[..., Floats]

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self.close = wire.close
        self._problem: AdapterProblem | None = None
        self._numbers: WeakKeyDictionary[AdapterProblem, int] = WeakKeyDictionary()
        self._counter = itertools.count(1)
        self._listed: dict[str, set[str]] = {key: set() for key in _LISTS}
        self.versions: dict[str, str] = {}
        self.adapted: dict[str, str | int | None] = {}
        try:
            self._shake_hands()
        except KeyboardInterrupt:
            # Nobody else has this client yet, so nobody else could close it.
            self.close()
            raise
        for name in {"sample", *self._listed["functions"]} - self._listed["without"]:
            setattr(self, name, getattr(self, f"_{name}"))

    def _shake_hands(self) -> None:
        wire = self._wire
        wire.write(f"hmc-conformance {VERSION}\n")
        match wire.words():
            case ["protocol", version] if version != str(VERSION):
                raise wire.failure(
                    f"the client speaks version {version[:20]!r} of the protocol, "
                    f"and the suite speaks version {VERSION}"
                )
            case ["protocol", _]:
                pass
            case words:
                raise wire.unexpected(words, f"'protocol {VERSION}'")
        for _ in range(_MOST_DECLARATIONS):
            words = wire.words()
            if words == ["ready"]:
                return wire.end_call()
            self._declare(words)
        raise wire.unexpected(words, "'ready'")

    def _declare(self, words: list[str]) -> None:
        match words:
            case ["adapted", key] if key in _SETTINGS:
                self.adapted[key] = None
            case ["adapted", key, _] if key in _SETTINGS:
                self.adapted[key] = self._setting(words)
            case [key, _] if key in (*_SETTINGS, "min_dimension"):
                setattr(self, key, self._setting(words))
            case [key, *names] if key in _LISTS:
                if not set(names) <= set(_LISTS[key]):
                    raise self._wire.unexpected(words, f"some of {', '.join(_LISTS[key])}")
                self._listed[key].update(names)
            case ["version", name, *text]:
                self.versions[name] = " ".join(text)
            case _:
                raise self._wire.unexpected(words, "a declaration or 'ready'")

    def _setting(self, words: list[str]) -> str | int:
        key, value = words[-2:]
        if key in _CHOICES and value not in _CHOICES[key]:
            raise self._wire.unexpected(words, f"one of {', '.join(_CHOICES[key])}")
        if key not in _CHOICES and not _is_count(value, _LARGEST_COUNT):
            raise self._wire.unexpected(words, "a declaration or 'ready'")
        return value if key in _CHOICES else int(value)

    def _sample(
        self, problem: AdapterProblem, start: Floats, num_draws: int, rng: np.random.Generator
    ) -> Floats:
        """One chain or a batch: the two calls differ only in name."""
        function = "sample" if start.ndim == 1 else "sample_batch"
        call = [function, start.size // problem.dimension, num_draws, _seed(rng)]
        with self._call(problem, call, [start]):
            draws = self._wire.array(start.size * num_draws)
        return draws.reshape(*start.shape[:-1], num_draws, problem.dimension)

    _sample_batch = _sample

    def _sample_adapted(
        self, problem: AdapterProblem, num_warmup: int, num_draws: int, rng: np.random.Generator
    ) -> Floats | tuple[Floats, dict[str, Floats]]:
        wire = self._wire
        call = ["sample_adapted", num_warmup, num_draws, _seed(rng)]
        with self._call(problem, call, []) as words:
            if len(words) < 2 or not _is_count(words[1], MOST_CHAINS):
                raise wire.unexpected(words, f"'return' with 1 to {MOST_CHAINS} chains")
            chains = int(words[1])
            draws = wire.array(chains * num_draws * problem.dimension)
            statistics = {
                name: wire.array(chains * num_draws).reshape(chains, num_draws)
                for name in words[2:]
            }
        draws = draws.reshape(chains, num_draws, problem.dimension)
        return (draws, statistics) if statistics else draws

    def _integrate(self, problem: AdapterProblem, q: Floats, p: Floats) -> tuple[Floats, Floats]:
        with self._call(problem, ["integrate"], [q, p]):
            return self._wire.array(q.size), self._wire.array(p.size)

    def _accept_probability(self, problem: AdapterProblem, q: Floats, p: Floats) -> float:
        with self._call(problem, ["accept_probability"], [q, p]):
            return float(self._wire.array(1)[0])

    @contextmanager
    def _call(
        self, problem: AdapterProblem, call: list[Any], arguments: list[Floats]
    ) -> Iterator[list[str]]:
        """Send one call, serve the client's requests, and give the line that starts its result."""
        wire = self._wire
        wire.begin_call(call[0])
        try:
            if problem is not self._problem:
                self._problem = problem
                self._send_problem(problem)
            self._send(call, arguments)
            while (words := wire.words())[:1] != ["return"]:
                self._serve(problem, words)
            if words[1:] and call[0] != "sample_adapted":
                raise wire.unexpected(words, "'return' on a line of its own")
            yield words
        finally:
            wire.end_call()

    def _send_problem(self, problem: AdapterProblem) -> None:
        wanted = self._listed["messages"]
        message = "problem"
        matrices = [problem.mass, problem.inverse_mass]
        if "diagonal_problem" in wanted and np.count_nonzero(problem.mass) == problem.dimension:
            message = "diagonal_problem"
            matrices = [np.diag(matrix) for matrix in matrices]
        self._send([message, problem.dimension, problem.num_steps], [problem.step_size, *matrices])
        if "bounds" in wanted:
            self._send(["bounds"], list(problem.bounds))
        if "about" in wanted:
            number = self._numbers.setdefault(problem, next(self._counter))
            about = {"name": problem.name, "description": problem.description}
            text = json.dumps(about, default=lambda part: np.asarray(part, float).tolist())
            self._wire.write(f"about {number}\n{text}\n")

    def _send(self, words: list[Any], arrays: list[Any]) -> None:
        self._wire.write(" ".join(map(str, words)) + "\n" + "".join(map(array_line, arrays)))

    def _serve(self, problem: AdapterProblem, words: list[str]) -> None:
        wire = self._wire
        if len(words) != 2 or words[0] not in _REQUESTS or not words[1].isdecimal():
            if words[:1] == ["error"]:
                raise SamplerRaisedError(f"{wire.doing} failed: {' '.join(words[1:])}")
            raise wire.unexpected(words, "a request or 'return'")
        count = int(words[1])
        most = REQUEST_LIMIT // problem.dimension
        if not 1 <= count <= most:
            raise wire.unexpected(words, f"a request for 1 to {most} points")
        points = wire.array(count * problem.dimension)
        if count > 1 or wire.doing == "sample_batch":
            points = points.reshape(count, -1)
        results = [getattr(problem, name)(points) for name in _REQUESTS[words[0]]]
        wire.write("".join(map(array_line, results)))


def _is_count(word: str, most: int) -> bool:
    return word.isdecimal() and 0 < int(word) <= most


def _seed(rng: np.random.Generator) -> int:
    # The seed fits the default integer of R and of Fortran.
    return int(rng.integers(1, 2**31))
