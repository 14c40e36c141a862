"""Samplers side by side, or edited between runs, are never mixed up."""

import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hmc_conformance import Problem, check
from hmc_conformance.samplers.imports import private_imports
from hmc_conformance.samplers.loading import load_object
from hmc_reference import Gaussian

EAGER = "from kernel import sample"
LAZY = "def sample(*arguments):\n    import kernel\n    return kernel.sample(*arguments)"
FROM_SRC = (
    "import os, sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), 'src'))\n" + EAGER
)
PROBLEM = """
from hmc_conformance import Problem
from hmc_reference import Gaussian
import kernel
problem = Problem(Gaussian([0]), 1, 1, name=kernel.NAME)
"""


def kernel(name):
    return f"NAME = {name!r}\ndef sample(*_):\n    raise ValueError(NAME)"


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def ran(adapter):
    """Which kernel the run reached."""
    report = check(adapter, problems=[Problem(Gaussian([0]), 1, 1)])
    return report.error.cause.rpartition("ValueError: ")[2]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield
    for name in ("adapter", "kernel", "inner", "third_party", "lib", "lib.kernel"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("files", "home", "name"),
    [
        ({"adapter.py": EAGER}, "kernel.py", "adapter.py"),
        ({"adapter.py": LAZY}, "kernel.py", "adapter.py"),
        ({"adapter.py": LAZY}, "kernel.py", "adapter:sample"),
        ({"adapter.py": EAGER}, "kernel/__init__.py", "adapter.py"),
        ({"adapter.py": "from lib.kernel import sample"}, "lib/kernel.py", "adapter.py"),
        ({"lib/__init__.py": "from .kernel import sample"}, "lib/kernel.py", "lib:sample"),
        ({"adapter.py": FROM_SRC}, "src/kernel.py", "adapter.py"),
    ],
)
def test_each_gets_its_own_helpers_and_an_edit_is_seen(tmp_path, monkeypatch, files, home, name):
    path, finders = list(sys.path), list(sys.meta_path)
    for side in "ab":
        for file, text in (files | {home: kernel(side)}).items():
            write(tmp_path / side / file, text)
        monkeypatch.chdir(tmp_path / side)
        assert ran(name) == side
    written = os.stat(home)
    write(home, kernel("c"))
    os.utime(home, ns=(written.st_atime_ns, written.st_mtime_ns))
    assert ran(name) == "c"
    assert (sys.path, sys.meta_path) == (path, finders)


@pytest.mark.parametrize(("adapter", "home"), [(LAZY, "b"), (FROM_SRC, "b/src")])
def test_the_users_own_module_is_shared_set_aside_or_outdated_but_kept(monkeypatch, adapter, home):
    write("a/adapter.py", LAZY), write("a/kernel.py", "from inner import sample")
    write("a/inner.py", kernel("a"))
    write("b/adapter.py", adapter), write(f"{home}/kernel.py", kernel("b"))
    monkeypatch.syspath_prepend("a")
    mine = importlib.import_module("kernel")
    sys.modules["inner"].NAME = "patched"
    assert [ran("a/adapter.py"), ran("b/adapter.py")] == ["patched", "b"]
    write("a/inner.py", kernel("edited"))
    assert ran("a/adapter.py") == "edited"
    assert sys.modules["kernel"] is mine


def test_a_library_elsewhere_on_the_path_is_kept_until_it_changes(monkeypatch):
    write("tests/adapter.py", EAGER)
    for side in "ab":
        write(f"{side}/kernel.py", kernel(side))
        monkeypatch.syspath_prepend(side)
        assert ran("tests/adapter.py") == side
        assert "kernel" in sys.modules
    write("b/kernel.py", kernel("edited"))
    assert ran("tests/adapter.py") == "edited"


@pytest.mark.parametrize("on_the_path", [True, False])
def test_a_package_installed_under_the_adapters_folder_is_imported_once(monkeypatch, on_the_path):
    packages = os.path.abspath(".venv/lib/python3/site-packages")
    write(f"{packages}/third_party.py", "open('imports', 'a').write('x')")
    write("kernel.py", kernel("a"))
    write("adapter.py", f"import sys\nsys.path.append({packages!r})\nimport third_party\n{EAGER}")
    monkeypatch.syspath_prepend(packages if on_the_path else "elsewhere")
    assert [ran("adapter.py"), ran("adapter.py")] == ["a", "a"]
    assert Path("imports").read_text() == "x"


@pytest.mark.parametrize("adapter", [EAGER, LAZY])
def test_a_problem_in_python_keeps_its_helpers_apart_too(monkeypatch, adapter):
    write("p/kernel.py", kernel("p"))
    monkeypatch.syspath_prepend("p")
    mine = importlib.import_module("kernel")
    write("a/adapter.py", adapter), write("a/kernel.py", kernel("a"))
    for side in "pq":
        write(f"{side}/problem.py", PROBLEM), write(f"{side}/kernel.py", kernel(side))
        error = check("a/adapter.py", problems=[f"{side}/problem.py"]).error
        assert (error.cause[-3:], error.problem) == (": a", side)
        assert sys.modules["kernel"] is mine


def test_runs_in_two_threads():
    for side in "ab":
        write(f"{side}/adapter.py", f"import time\ntime.sleep(0.2)\n{LAZY}")
        write(f"{side}/kernel.py", kernel(side))
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(ran, ["a/adapter.py", "b/adapter.py"])) == ["a", "b"]


def test_a_process_that_the_sampler_spawns_can_import_the_adapter():
    write(
        "a/adapter.py",
        "import multiprocessing\n"
        "def work():\n    raise ValueError('spawned')\n"
        "def sample(*_):\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "        pool.apply_async(work).get(60)",
    )
    assert ran("a/adapter.py") == "spawned"


def test_loading_again_does_not_lengthen_the_path():
    before = len(sys.path)
    with private_imports():
        for _ in range(3):
            load_object("hmc_conformance.catalogue:Plain")
        assert len(sys.path) == before + 1
