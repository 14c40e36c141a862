"""Run an adapter's `integrate` there and back, on symbols, and on floats as a check of that."""

import linecache
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hmc_spec.symbolic import functions, witness
from hmc_spec.symbolic.functions import STEP_SIZE, symbol
from hmc_spec.symbolic.number import NeedsValueError, Number, Symbols, polynomial, symbols
from hmc_spec.symbolic.polynomial import ONE, ZERO, Atom, Polynomial, TooLargeError, Work, of
from hmc_spec.symbolic.stand_ins import inverse, is_users, standing_in
from hmc_spec.symbolic.tracing import Instruction, Trace
from hmc_spec.symbolic.witness import Witness

type Integrate = Callable[[Any, Any, Any], Any]
# A phase point has the coordinates of q, and then those of p.
type PhasePoint = tuple[Polynomial, ...]

# One call or one statement may write this many terms, which takes seconds.
ALLOWANCE = 5_000_000
# The runs on floats and on symbols must agree to this, which is far above what float64 loses on
# these short paths.
_AGREEMENT = 1e-9
_FLIP = ((1,), (-1,))
SUSPECTS = (
    "it may be random, keep something from an earlier call, or look at the types of its arguments"
)


class CannotRunError(Exception):
    """No proof can be given of this code. `place` is the user's line that is in the way, if any."""

    def __init__(self, cause: str, place: str | None = None) -> None:
        super().__init__(cause)
        self.place = place


class Problem:
    """What an adapter is handed, in symbols or in floats."""

    # All are kept, since adapters cache by `id`, which a later problem could otherwise inherit.
    _made: ClassVar[list[Problem]] = []

    def __init__(self, num_steps: int, step_size: Any, masses: Any, partial: Any) -> None:
        self.num_steps = num_steps
        self.step_size = step_size
        self._partial = partial
        self.mass, self.inverse_mass = masses
        self.dimension = len(self.mass)
        self.name = f"proof {len(self._made)}"
        self.description = None
        self._pristine = dict(vars(self))
        self._made.append(self)

    def restored(self) -> Self:
        """Undo whatever the last call overwrote, as the suite does."""
        vars(self).update(self._pristine)
        self.mass = self.mass.copy()
        self.inverse_mass = self.inverse_mass.copy()
        self.bounds = np.full(self.dimension, -np.inf), np.full(self.dimension, np.inf)
        return self

    def potential(self, q: Any) -> Any:
        return self._at(q, [()])[..., 0][()]

    def gradient(self, q: Any) -> Any:
        return self._at(q, [(i,) for i in range(self.dimension)])

    def _at(self, q: Any, partials: list[tuple[int, ...]]) -> Any:
        points = np.asarray(q)
        if points.shape[-1:] != (self.dimension,):
            raise ValueError(f"q has shape {points.shape}, but the dimension is {self.dimension}")
        values = [
            self._partial(x, *i) for x in points.reshape(-1, self.dimension) for i in partials
        ]
        return np.reshape(values, (*points.shape[:-1], -1)).view(type(self.mass))


class Setting:
    """The symbols of one dimension, and their values at the witness.

    The mass is CCᵀ, for a triangular C of symbols with a positive diagonal. That is every mass of
    its kind, and keeps M⁻¹ a polynomial in the entries and the reciprocals of the diagonal.
    """

    def __init__(self, dimension: int, mass: str) -> None:
        self.dimension = dimension
        axes = range(dimension)
        self.coordinates = [symbol(letter, i) for letter in "qp" for i in axes]
        self.start: PhasePoint = tuple(map(of, self.coordinates))
        # The values are short binary fractions with no pattern, so the witness is exact as printed.
        values: dict[Atom, float] = {STEP_SIZE: 0.5}
        values |= {x: (-1) ** k * (5 * k % 7 + 5) / 8 for k, x in enumerate(self.coordinates)}
        root = np.where(np.eye(dimension), np.array(ONE), np.array(ZERO))
        self.root: dict[tuple[int, int], Atom] = {}
        for i, j in np.argwhere(np.tri(dimension)).tolist():
            if mass == "dense" or (mass == "diagonal" and i == j):
                entry = symbol("√D", i) if i == j else symbol("C", i, j)
                entry = symbol("√M") if dimension == 1 else entry
                self.root[i, j] = entry
                root[i, j] = of(entry)
                values[entry] = 1.25 + i / 4 if i == j else (i + j) / 4
        self.witness = Witness(values)
        mass_matrix = symbols(root) @ symbols(root).T
        self.mass, self.inverse_mass = (
            _polynomials(m) for m in (mass_matrix, inverse(mass_matrix))
        )

    @cached_property
    def hamiltons_equations(self) -> dict[Atom, Polynomial]:
        q, p = np.split(np.array(self.start), 2)
        forces = [-functions.potential(list(q), i) for i in range(self.dimension)]
        return dict(zip(self.coordinates, [*self.inverse_mass @ p, *forces], strict=True))

    def in_symbols(self, num_steps: int) -> Problem:
        def partial(q: Any, *axes: int) -> Number:
            return Number(functions.potential([polynomial(x) for x in q], *axes))

        masses = symbols(self.mass), symbols(self.inverse_mass)
        return Problem(num_steps, Number(of(STEP_SIZE)), masses, partial)

    def in_floats(self, num_steps: int) -> Problem:
        def partial(q: Any, *axes: int) -> float:
            return float(witness.potential(q.tolist(), *axes))

        masses = self.witness.floats([self.mass, self.inverse_mass])
        step_size = float(self.witness(of(STEP_SIZE)))
        return Problem(num_steps, step_size, masses, partial)


class Run(NamedTuple):
    """`end` is Φ(z), and `back` is F(F(z))."""

    setting: Setting
    num_steps: int
    end: PhasePoint
    back: PhasePoint


def run(integrate: Integrate, setting: Setting, num_steps: int) -> Run:
    """All the calls on floats get one problem, and all those on symbols get another."""
    package = _package(integrate)
    at = f"at d = {setting.dimension}, L = {num_steps}"

    def call(problem: Problem, point: Any, trace: Trace) -> Any:
        convert: Any = symbols if isinstance(point, Symbols) else np.float64
        with Work.allowance(ALLOWANCE):
            q, p = convert(point).copy()
            with trace.recording():
                result = integrate(problem.restored(), q, p)
            return _checked(result, point.shape, convert)

    def there_and_back(problem: Problem, point: Any, trace: Trace) -> Any:
        end = call(problem, point, trace)
        return end, call(problem, end * _FLIP, trace) * _FLIP

    start = np.array(setting.start).reshape(2, -1)
    # The first calls may fill caches that the symbols then find full, so they are traced apart.
    warming = Trace()
    on_floats = Trace()
    on_symbols = Trace()
    with (
        _reported(f"integrate fails on ordinary floats {at}", integrate),
        np.errstate(all="ignore"),
    ):
        problem = setting.in_floats(num_steps)
        there_and_back(problem, setting.witness.floats(start) + 1, warming)
        floats = there_and_back(problem, setting.witness.floats(start), on_floats)
    with _reported(f"integrate cannot be run on symbols {at}", integrate):
        with standing_in(package):
            problem = setting.in_symbols(num_steps)
            exact = _polynomials(there_and_back(problem, symbols(start), on_symbols))
            # A cache that compares points can tell a shifted start from the last one.
            there_and_back(problem, symbols(start) + 1, on_symbols)
            again = _polynomials(call(problem, symbols(start), on_symbols))
        agree = np.allclose(setting.witness.floats(exact), floats, _AGREEMENT, _AGREEMENT)
    _require_no_swallowed_error(on_symbols, [warming, on_floats], at)
    if not agree:
        raise CannotRunError(
            f"integrate does one thing on floats and another on symbols {at}: {SUSPECTS}"
        )
    if (again != exact[0]).any():
        raise CannotRunError(
            f"integrate gives two ends for one start {at}: it may be random, or keep something "
            "from an earlier call"
        )
    for instruction in on_floats.executed:
        if instruction not in on_symbols.executed:
            cause = f"integrate runs code on floats that it skips on symbols {at}: {SUSPECTS}"
            raise CannotRunError(cause, _source(instruction))
    end, back = (tuple(point.flat) for point in exact)
    return Run(setting, num_steps, end, back)


def _require_no_swallowed_error(on_symbols: Trace, on_floats: list[Trace], at: str) -> None:
    for instruction, error in on_symbols.raised.items():
        if not any(instruction in trace.raised for trace in on_floats):
            cause = f"integrate catches an error that only symbols cause {at}: {_cause(error)}"
            raise CannotRunError(cause, _source(instruction))


def _package(integrate: Integrate) -> str:
    return str(getattr(integrate, "__module__", "")).partition(".")[0]


def _polynomials(array: Any) -> Any:
    return np.frompyfunc(polynomial, 1, 1)(np.array(array, dtype=object))


def _checked(result: Any, shape: tuple[int, ...], convert: Any) -> Any:
    try:
        point = convert([np.asarray(part) for part in result])
    except TypeError, ValueError:
        point = None
    if point is None or point.shape != shape:
        raise ValueError(f"it must return a pair (q, p) of finite arrays of shape {shape[1:]}")
    return point


@contextmanager
def _reported(heading: str, integrate: Integrate) -> Iterator[None]:
    NeedsValueError.raised.clear()
    try:
        yield
        for swallowed in NeedsValueError.raised:
            raise swallowed
    except (Exception, SystemExit) as error:
        first: BaseException = next(iter(NeedsValueError.raised), error)
        place = place_of(first, integrate) or place_of(error, integrate)
        raise CannotRunError(f"{heading}: {_cause(first)}", place) from error


def _cause(error: BaseException) -> str:
    if isinstance(error, NeedsValueError):
        return str(error)
    if isinstance(error, TooLargeError):
        return "its expressions grow too long"
    return f"{type(error).__name__}: " + str(error).strip().partition("\n")[0][:200]


def place_of(error: BaseException, integrate: Integrate) -> str | None:
    """The innermost of the user's lines in the traceback."""
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_users(frame.f_globals, _package(integrate)):
            return _source(Instruction(frame.f_code, frame.f_lasti, number))
    return None


def _source(instruction: Instruction) -> str:
    file = instruction.code.co_filename
    number = instruction.line or instruction.code.co_firstlineno
    return f"{file}, line {number}: {linecache.getline(file, number).strip()}"
