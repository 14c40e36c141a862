"""The suite's only door to an adapter: arguments are copied, and results are checked and copied."""

import copy
import inspect
import time
import traceback
from annotationlib import Format
from collections.abc import Callable, Collection, Iterator, MutableSequence, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from hmc_conformance.errors import InputError, SamplerError, SamplerRaisedError
from hmc_conformance.problems.problem import Problem
from hmc_conformance.samplers import returns
from hmc_conformance.samplers.loading import load_object
from hmc_conformance.settings import Dtype, Settings
from hmc_reference.arithmetic import Floats
from hmc_spec.claims import DEFAULT_CLAIM, DEFAULT_OF_A_DRIVER

OPTIONAL = ("integrate", "accept_probability", "sample_batch")


class Sampler:
    """An adapter, with the settings that it declares filled in under the user's.

    `watch` is told the problem's name before each call into the adapter, and None after it.
    """

    def __init__(
        self,
        adapter: Any,
        settings: Settings,
        watch: Callable[[str | None], None] = lambda _: None,
        own_problems: Sequence[Problem] = (),
        needs_sample: bool = True,
    ) -> None:
        self.own_problems = own_problems
        self.watch = watch
        self.seconds = 0.0
        self.transitions = 0
        with self._guard("loading the adapter", None):
            adapter = load_object(adapter) if isinstance(adapter, str) else adapter
            adapter = adapter() if isinstance(adapter, type) else adapter
            # One library may have several kernels and precisions.
            if hasattr(adapter, "adapter_for"):
                adapter = adapter.adapter_for(claim=settings.claim, dtype=settings.dtype)
            self.adapter = adapter
        versions = getattr(adapter, "versions", None)
        pairs = versions.items() if isinstance(versions, dict) else ()
        self.versions = {str(name): str(version) for name, version in pairs}
        hooks: dict[str, Any] = {name: getattr(adapter, name, None) for name in OPTIONAL}
        self._functions = _functions(adapter, hooks, settings.adapted) if needs_sample else hooks
        settings = settings.model_copy(update={"adapted": "sample_adapted" in self._functions})
        self.settings = _declared(adapter, settings)
        _require_options(self._functions.get("sample_adapted"), settings.driver_options)
        self.declares_claim = bool(settings.claim or _declaration(adapter, "claim", settings))
        # This is the precision that each function last returned, unless the user has set one.
        self.dtypes: dict[str, Dtype] = {}
        # This says whether the adapter has returned float32 values as float64.
        self.widens = False
        self.min_dimension = _min_dimension(adapter)

    def close(self) -> None:
        close = getattr(self.adapter, "close", None)
        if _takes(close, 0, unwrap=True):
            assert close is not None
            close()

    def has(self, function: str) -> bool:
        return callable(self._functions.get(function))

    def sample(
        self,
        problem: Problem,
        start: Floats,
        num_draws: int,
        rng: np.random.Generator,
        trace: list[bytes] | None = None,
        visited: list[bytes] | None = None,
    ) -> Floats:
        """One chain from a start of shape (d,), or a batch from starts of shape (chains, d)."""
        function = "sample" if start.ndim == 1 else "sample_batch"
        self.transitions += num_draws * (start.size // problem.dimension)
        shape = (*start.shape[:-1], num_draws, problem.dimension)
        return self._call(
            function, problem, [shape], start.copy(), num_draws, rng, trace=trace, visited=visited
        )[0]

    def sample_adapted(
        self,
        problem: Problem,
        num_warmup: int,
        num_draws: int,
        rng: np.random.Generator,
        trace: MutableSequence[bytes] | None = None,
    ) -> tuple[Floats, dict[str, Floats]]:
        """Draws of shape (chains, num_draws, d), and the statistics that the suite knows."""
        function = "sample_adapted"
        handout = problem.handout.restored(trace)
        options = copy.deepcopy(self.settings.driver_options)
        with self._guard(function, problem.name), self._timed():
            result = self._functions[function](handout, num_warmup, num_draws, rng, **options)
            draws, statistics = returns.draws_and_statistics(result, num_draws, problem.dimension)
        self.dtypes[function] = self.settings.dtype or self._dtype(function, [draws], (np.ones(1),))
        return draws.astype(float), statistics

    def integrate(self, problem: Problem, q: Floats, p: Floats) -> tuple[Floats, Floats]:
        q, p = self._call("integrate", problem, [q.shape, p.shape], q.copy(), p.copy())
        return q, p

    def accept_probability(self, problem: Problem, q: Floats, p: Floats) -> float:
        return float(self._call("accept_probability", problem, [()], q.copy(), p.copy())[0])

    def _call(
        self,
        function: str,
        problem: Problem,
        shapes: list[tuple[int, ...]],
        *arguments: Any,
        trace: list[bytes] | None = None,
        visited: list[bytes] | None = None,
    ) -> list[Floats]:
        handout = problem.handout.restored(trace, visited)
        # The arguments are copied, because the adapter may overwrite them.
        given = tuple(map(copy.copy, arguments[:2]))
        with self._guard(function, problem.name), self._timed():
            result = self._functions[function](handout, *arguments)
            # A lazy result, such as JAX's, is still being computed until it is converted.
            arrays = returns.arrays(function, result, shapes)
        self.dtypes[function] = self.settings.dtype or self._dtype(function, arrays, given)
        return [array.astype(float) for array in arrays]

    def _dtype(self, function: str, results: list[Floats], arguments: tuple[Any, ...]) -> Dtype:
        if any(result.dtype == np.float32 for result in results):
            return "float32"
        widened = _holds_float32(results, arguments)
        if widened is None:
            return self.dtypes.get(function, "float64")
        self.widens |= widened
        return "float32" if widened else "float64"

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started

    @contextmanager
    def _guard(self, doing: str, problem: str | None) -> Iterator[None]:
        self.watch(problem or doing)
        try:
            # Leaving this block also undoes the adapter's own `np.seterr`.
            with np.errstate(all="ignore"):
                yield
        except (InputError, SamplerError) as error:
            if isinstance(error, SamplerError) and error.problem is None:
                raise type(error)(error.cause, problem, error.detail) from None
            raise
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            # A panic in Rust code is an ordinary failure, though it is not an Exception.
            ordinary = isinstance(error, Exception) or type(error).__name__ == "PanicException"
            kind = SamplerRaisedError if ordinary else SamplerError
            message = str(error).strip().partition("\n")[0]
            cause = f"{doing} raised {type(error).__name__}: {message}".removesuffix(": ")
            raise kind(cause, problem, _own_traceback(error)) from error
        finally:
            self.watch(None)


def _takes(function: Any, count: int, unwrap: bool = False, named: Collection[str] = ()) -> bool:
    """Whether it can be called with that many arguments, as far as Python can tell."""
    try:
        # Annotations stay text, since they may name what is imported only for a type checker.
        found = inspect.signature(function, follow_wrapped=unwrap, annotation_format=Format.STRING)
        found.bind(*range(count), **dict.fromkeys(named))
    except TypeError:
        return False
    except ValueError:
        # Compiled code may have no signature.
        return True
    return True


def _require_options(driver: Any, options: dict[str, Any]) -> None:
    if options and not driver:
        raise InputError("driver_options: they go to `sample_adapted`, so give --adapted")
    if options and not _takes(driver, 4, named=options):
        raise InputError(f"driver_options: `sample_adapted` does not take {', '.join(options)}")


def _declared(adapter: Any, settings: Settings) -> Settings:
    values = settings.model_dump()
    for name, default in [
        ("claim", DEFAULT_OF_A_DRIVER if settings.adapted else DEFAULT_CLAIM),
        ("mass", "dense"),
        ("dtype", None),
        ("budget", None),
    ]:
        values[name] = values[name] or _declaration(adapter, name, settings) or default
    try:
        declared = Settings.of(**values)
    except InputError as error:
        raise InputError(f"with what the adapter declares, {error}") from None
    return declared.model_copy(update={"budget": declared.budget or declared.claimed.budget})


def _declaration(adapter: Any, name: str, settings: Settings) -> str | int | None:
    """Those in a dictionary called `adapted` hold for `sample_adapted`."""
    declared = getattr(adapter, name, None)
    of_driver = getattr(adapter, "adapted", None)
    if settings.adapted and isinstance(of_driver, dict):
        declared = of_driver.get(name, declared)
    # A module may use these common names for its own ends, such as `dtype = np.float32`.
    return declared if isinstance(declared, int if name == "budget" else str) else None


def _functions(adapter: Any, hooks: dict[str, Any], adapted: bool | None) -> dict[str, Any]:
    """With a driver, only that is run. A bare function is `sample`, unless it is a driver."""
    bare_driver = adapted or getattr(adapter, "__name__", None) == "sample_adapted"
    sample = getattr(adapter, "sample", None if bare_driver else adapter)
    driver = getattr(adapter, "sample_adapted", adapter if bare_driver else None)
    if adapted or (adapted is None and _takes(driver, 4) and not _takes(sample, 4)):
        if _takes(driver, 4):
            return {"sample_adapted": driver}
        name = "sample_adapted"
        wanted = "problem, num_warmup, num_draws, rng"
    elif _takes(sample, 4):
        return hooks | {"sample": sample}
    elif callable(driver) and not callable(sample) and adapted is None:
        return _functions(adapter, hooks, adapted=True)
    else:
        name = "sample"
        wanted = "problem, start, num_draws, rng"
    classes = [
        class_name
        for class_name, member in getattr(adapter, "__dict__", {}).items()
        if isinstance(member, type) and (hasattr(member, name) or hasattr(member, "sample_adapted"))
    ]
    hint = f"; for its class, add :{classes[0]} to the name" if classes else ""
    raise InputError(f"the adapter has no function {name}({wanted}){hint}")


def _min_dimension(adapter: Any) -> int:
    least = getattr(adapter, "min_dimension", 1)
    if isinstance(least, bool) or not isinstance(least, int | np.integer) or least < 1:
        raise InputError(f"min_dimension must be a whole number from 1, not {least!r}")
    return int(least)


def _holds_float32(results: list[Floats], arguments: tuple[Any, ...]) -> bool | None:
    """Whether float64 results are all float32 values, or None if there are too few to say.

    Whole numbers and copies of the arguments say nothing about the arithmetic.
    """
    last = results[0].item(-1)
    if last != arguments[0].item(-1) and 0 < abs(last - float(np.float32(last))) < np.inf:
        # One value nearly always shows that the results are float64.
        return False
    if len(results) == 1 and results[0].ndim == 2 and (results[0] == arguments[0]).all():
        # The chain never moved.
        return None
    values = np.concatenate([result.ravel() for result in results])
    given = np.concatenate([np.ravel(each) for each in arguments if isinstance(each, np.ndarray)])
    informative = np.setdiff1d(values[np.isfinite(values) & (values != values.round())], given)
    if (informative.astype(np.float32) != informative).any():
        return False
    return True if (informative.astype(np.float16) != informative).sum() > 1 else None


def _own_traceback(error: BaseException) -> str:
    """The traceback without the frames that lead from the suite to the adapter."""
    summary = traceback.TracebackException.from_exception(error)
    ours = (__file__, load_object.__code__.co_filename, "<frozen importlib")
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(ours)]
    return "".join(summary.format())
