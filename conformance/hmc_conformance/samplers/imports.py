"""Keep one run's modules from another's, though Python has one `sys.modules` for them all.

Two samplers side by side may each have a `kernel.py`, and a file may be edited between two runs.
Installed packages are shared, and so is what the user has imported from the very same file.
"""

import importlib
import inspect
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

_SHARED = {*sys.stdlib_module_names, "__main__", "hmc_conformance", "hmc_spec", "hmc_reference"}
_ONE_THREAD = threading.RLock()
_RUN: ContextVar[Imports] = ContextVar("run")
# This has the time and size of each import's file when we first saw it. The key is the ID of the
# import's spec, which is kept so that the ID is not reused.
_FIRST_SEEN: dict[int, tuple[ModuleSpec, tuple[int, int] | None]] = {}


@contextmanager
def private_imports() -> Iterator[Imports]:
    """At its end, whatever `run_imports()` has changed within it is undone."""
    imports = Imports(_ONE_THREAD)
    token = _RUN.set(imports)
    try:
        yield imports
    finally:
        _RUN.reset(token)
        imports.close()


def run_imports() -> Imports:
    """Outside `private_imports`, as in a worker, they last as long as the process."""
    if _RUN.get(None) is None:
        _RUN.set(Imports(nullcontext()))
    return _RUN.get()


class UncachedLoader(SourceFileLoader):
    """Cached bytecode misses an edit that keeps the file's size and comes within a second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class Imports:
    """A finder for the modules in a run's folders, and in any that those add to the path.

    `private` has the top-level names that go when the run ends.
    """

    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self._undoing = ExitStack()
        self.close = self._undoing.close
        self.private: set[str] = set()
        self._folders: set[str] = set()
        self._set_aside: dict[str, ModuleType] = {}

    def look_first_in(self, folder: str) -> None:
        if not self._folders:
            self._undoing.enter_context(self._lock)
            self._undoing.callback(self._undo)
            self._path = list(sys.path)
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        # The old entry is removed, or the path would grow with each load.
        if folder in self._folders and folder in sys.path:
            sys.path.remove(folder)
        self._folders.add(folder)
        sys.path.insert(0, folder)
        importlib.invalidate_caches()
        self.set_aside(_edited() | shadowed())

    def set_aside(self, names: Collection[str]) -> None:
        """Have these imported afresh. Those that are not this run's own come back at its end."""
        _remove(self.private.intersection(names))
        self._set_aside |= _remove(names)
        self.private.update(names)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if top in _SHARED or (path is not None and top not in self.private):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or _installed(_place(spec)):
            return None
        if top not in self.private and not self._owns(os.path.dirname(_place(spec))):
            return None
        self.private.add(top)
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = UncachedLoader(name, spec.loader.path)
        return spec

    def suspend(self) -> Callable[[], None]:
        """Make way for another run. The result brings this one's modules and path back."""
        path = list(sys.path)
        modules = self._withdraw() if self._folders else {}

        def resume() -> None:
            _RUN.set(self)
            if self._folders:
                self._set_aside = _remove(self.private)
                sys.modules.update(modules)
                sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
                sys.path[:] = path

        return resume

    def _withdraw(self) -> dict[str, ModuleType]:
        modules = _remove(self.private)
        sys.modules.update(self._set_aside)
        sys.meta_path.remove(self)
        sys.path[:] = self._path + [p for p in sys.path if p not in self._path and _installed(p)]
        return modules

    def _undo(self) -> None:
        self._withdraw()
        # This call records the state of whatever else the run has imported.
        _edited()

    def _owns(self, entry: str) -> bool:
        others = {*map(os.path.realpath, self._path)} - {*map(os.path.realpath, self._folders)}
        return os.path.realpath(entry) not in others


def shadowed() -> set[str]:
    """The imported names under which the path now leads to other files of the user's."""
    names = set()
    for name, specs in _imported().items():
        found = PathFinder.find_spec(name)
        if found is None or _installed(_place(found)):
            continue
        place = os.path.realpath(_place(found))
        files = [str(spec.origin) for spec in specs]
        # A bare folder only adds to an installed package of the same name.
        adds = found.origin is None and any(map(_installed, files))
        if not adds and not any(Path(file).resolve().is_relative_to(place) for file in files):
            names.add(name)
    return names


def _edited() -> set[str]:
    """The imported names whose files have changed, and those beside them, which may use them."""
    beside: dict[str, set[str]] = defaultdict(set)
    changed = set()
    for name, specs in _imported().items():
        for spec in specs:
            file = str(spec.origin)
            if _installed(file):
                break
            depth = spec.name.count(".") + (spec.submodule_search_locations is not None)
            root = file.rsplit(os.sep, depth + 1)[0]
            beside[root].add(name)
            stamp = _stamp(file)
            _, first_stamp = _FIRST_SEEN.setdefault(id(spec), (spec, stamp))
            if first_stamp != stamp:
                changed.add(root)
    return {name for root in changed for name in beside[root]}


def _imported() -> dict[str, list[ModuleSpec]]:
    """The modules that came from files, by top-level name."""
    specs = defaultdict(list)
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        if top not in _SHARED:
            # Unlike `getattr`, this does not make a lazy module load.
            spec = inspect.getattr_static(module, "__spec__", None)
            if isinstance(spec, ModuleSpec) and spec.has_location and spec.name == name:
                specs[top].append(spec)
    return specs


def _remove(tops: Collection[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in tops]
    return {name: sys.modules.pop(name) for name in names}


def _place(spec: ModuleSpec) -> str:
    """A package's folder, or a module's file."""
    return next(iter(spec.submodule_search_locations or [str(spec.origin)]))


def _installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(str(path).split(os.sep))


def _stamp(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
