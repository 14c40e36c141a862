"""Serve an ordinary adapter file over the suite's protocol. It needs only NumPy and Python 3.8.

hmc-conformance check --exec "other-env/bin/python serve.py adapter.py"
"""

import importlib
import json
import os
import pickle
import sys
import threading
import traceback
import types

import numpy as np

FUNCTIONS = ("sample_batch", "integrate", "accept_probability", "sample_adapted")
STATISTICS = ("lp", "energy", "n_steps", "tree_depth", "diverging", "acceptance_rate")
STATISTICS += ("step_size", "step_size_bar")
DECLARATIONS = {"claim": str, "mass": str, "dtype": str, "budget": int, "min_dimension": int}
REQUEST_LIMIT = 2**22  # numbers

# The protocol keeps the two pipes to itself. What the sampler prints goes to standard error.
INPUT, OUTPUT = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
ONE_REQUEST = threading.Lock()  # JAX calls back from its own threads


def receive():
    return np.frombuffer(bytes.fromhex(INPUT.readline()), ">f8").astype(float)


def send(words, *arrays):
    lines = [np.asarray(array, ">f8").tobytes().hex(" ", 8) for array in arrays]
    print(words, *lines, sep="\n", file=OUTPUT, flush=True)


class Problem:
    """What an adapter is handed. The suite computes its potential and its gradient."""

    def potential(self, q):
        return self._ask("potential", q).reshape(np.shape(q)[:-1])[()]

    def gradient(self, q):
        return self._ask("gradient", q).reshape(np.shape(q))

    def _ask(self, request, q):
        points, most = np.reshape(q, (-1, self.dimension)), REQUEST_LIMIT // self.dimension
        answers = [np.empty(0)]
        with ONE_REQUEST:
            for first in range(0, len(points), most):
                send(f"{request} {len(points[first : first + most])}", points[first : first + most])
                answers.append(receive())
        return np.concatenate(answers).astype(np.float32 if points.dtype == np.float32 else float)


def load(name):
    file, _, attribute = name.partition(".py:")
    folder, module = os.path.split(os.path.realpath(file + ".py" if attribute else file))
    sys.path[0] = folder  # as `python adapter.py` would have it
    adapter = importlib.import_module(os.path.splitext(module)[0])
    adapter = getattr(adapter, attribute) if attribute else adapter
    adapter = adapter() if isinstance(adapter, type) else adapter
    if hasattr(adapter, "adapter_for"):
        claim, dtype = (os.getenv(f"HMC_CONFORMANCE_{key}") or None for key in ("CLAIM", "DTYPE"))
        return adapter.adapter_for(claim=claim, dtype=dtype)
    if not callable(adapter) or hasattr(adapter, "sample") or hasattr(adapter, "sample_adapted"):
        return adapter
    is_driver = getattr(adapter, "__name__", None) == "sample_adapted"
    return types.SimpleNamespace(**{"sample_adapted" if is_driver else "sample": adapter})


def declarations(adapter):
    yield "protocol 1\nmessages diagonal_problem bounds about"
    adapted = getattr(adapter, "adapted", None)
    for name, kind in DECLARATIONS.items():
        if isinstance(value := getattr(adapter, name, None), kind):
            yield f"{name} {value}"
        if isinstance(adapted, dict) and name in adapted and name != "min_dimension":
            yield f"adapted {name} {adapted[name] or ''}"
    for name, version in getattr(adapter, "versions", {}).items():
        yield " ".join(["version", "-".join(name.split()), *str(version).split()])
    yield " ".join(["functions", *(name for name in FUNCTIONS if getattr(adapter, name, None))])
    if not getattr(adapter, "sample", None):
        yield "without sample"
    yield "ready"


def shaped(call, array, *shape):
    """The protocol sends no shapes, so a wrong one would be taken for wrong numbers."""
    if np.shape(array) != shape:
        sys.exit(f"{call} returned shape {np.shape(array)}, not {shape}")
    return array


def answer(adapter, problem, call, numbers):
    """The line that starts with `return`, and its arrays."""
    function, d = getattr(adapter, call), problem.dimension
    if call == "integrate":
        return [
            "return",
            *(shaped(call, end, d) for end in function(problem, receive(), receive())),
        ]
    if call == "accept_probability":
        return ["return", shaped(call, function(problem, receive(), receive()))]
    count, num_draws, seed = numbers
    rng = np.random.default_rng(seed)
    if call != "sample_adapted":
        chains = (count,) if call == "sample_batch" else ()
        draws = function(problem, receive().reshape(*chains, d), num_draws, rng)
        return ["return", shaped(call, draws, *chains, num_draws, d)]
    result = function(problem, count, num_draws, rng)
    paired = isinstance(result, (tuple, list)) and len(result) == 2  # or else it is two chains
    paired = paired and (result[1] is None or hasattr(result[1], "keys"))
    draws, statistics = result if paired else (result, None)
    draws = [draws] if np.ndim(draws) == 2 else draws  # one chain needs no axis
    names = [name for name in STATISTICS if (statistics or {}).get(name) is not None]
    arrays = [shaped(it, np.atleast_2d(statistics[it]), len(draws), num_draws) for it in names]
    words = " ".join(["return", str(len(draws)), *names])
    return [words, shaped(call, draws, len(draws), num_draws, d), *arrays]


def serve(adapter):
    problems = {}  # every call for one problem gets the same object, so an adapter can cache by it
    for line in iter(INPUT.readline, ""):
        call, *numbers = line.split()
        numbers = [int(number) for number in numbers]
        if call == "hmc-conformance":
            send("\n".join(declarations(adapter)))
        elif call in ("problem", "diagonal_problem"):
            d, num_steps = numbers
            fields = {"dimension": d, "num_steps": num_steps, "step_size": float(receive()[0])}
            for name in ("mass", "inverse_mass"):
                fields[name] = receive().reshape(d, d) if call == "problem" else np.diag(receive())
        elif call == "bounds":
            fields["bounds"] = receive(), receive()
        elif call == "about":
            fields.update(json.loads(INPUT.readline()))
            problem, pristine = problems.setdefault(numbers[0], Problem()), pickle.dumps(fields)
        else:
            vars(problem).update(pickle.loads(pristine))  # the last call may have overwritten them
            try:
                send(*answer(adapter, problem, call, numbers))
            except Exception as error:
                traceback.print_exc()
                send(" ".join(f"error {type(error).__name__}: {error}"[:1000].split()))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python serve.py ADAPTER.py[:object]")
    adapter = load(sys.argv.pop())
    serve(adapter)
    getattr(adapter, "close", lambda: None)()
