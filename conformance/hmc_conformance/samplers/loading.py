"""Find the Python object that a user names: a file, `module:object`, or a shipped adapter."""

import importlib
import importlib.util
import os
import pkgutil
import sys
import zlib
from collections.abc import Callable
from functools import partial, reduce
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from hmc_conformance import adapters
from hmc_conformance.errors import InputError
from hmc_conformance.samplers.imports import UncachedLoader, run_imports, shadowed


def shipped() -> list[str]:
    modules = pkgutil.iter_modules(adapters.__path__)
    return [module.name for module in modules if not module.name.startswith("_")]


def load_object(name: str) -> Any:
    """Within `private_imports`, whatever this imports from the user's folders is the run's own."""
    source, attribute = _split(name)
    module = _load_module(source)
    # A name such as blackjax:ghmc picks one kernel of a shipped adapter.
    if attribute and source in shipped() and hasattr(module, "KERNELS"):
        return SimpleNamespace(adapter_for=partial(module.adapter_for, name=attribute))
    try:
        return reduce(getattr, attribute.split("."), module) if attribute else module
    except AttributeError:
        raise InputError(f"{source} has nothing called {attribute}") from None


def is_shared(adapter: Any, loaded: Any) -> bool:
    """Whether what was `loaded` for the adapter is the user's own object, which outlives a run."""
    if not isinstance(adapter, str):
        return loaded is adapter
    source = _split(adapter)[0]
    fresh = os.path.isfile(source) or source.partition(".")[0] in run_imports().private
    return not fresh and loaded is load_object(adapter)


def is_in(folder: Path, name: str) -> bool:
    """Whether the name leads to a file or a module from that folder."""
    source = _split(name)[0]
    module = PathFinder.find_spec(source.partition(".")[0], [str(folder)])
    return os.path.isfile(folder / source) or bool(module and _is_module_name(source))


def _split(name: str) -> tuple[str, str]:
    source, colon, attribute = name.rpartition(":")
    names_one = colon and attribute.replace(".", "").isidentifier() and not os.path.isfile(name)
    return (source, attribute) if names_one else (name, "")


def _is_module_name(source: str) -> bool:
    return not source.endswith(".py") and all(map(str.isidentifier, source.split(".")))


def _load_module(source: str) -> ModuleType:
    if source in shipped():
        return importlib.import_module(f"{adapters.__name__}.{source}")
    if os.path.isfile(source):
        path = Path(source).resolve()
        if path.suffix != ".py":
            raise InputError(f"{path.name} is not a Python file; for other languages use --exec")
        # The file's folder goes on the path, as with `python file.py`.
        return _load_from(path.parent, partial(_run_file, path))
    missing = InputError(
        f"{source} is not a file, a module or a shipped adapter ({', '.join(shipped())})"
    )
    if not _is_module_name(source):
        raise missing
    try:
        # The current folder goes on the path, as with `python -m`.
        return _load_from(Path.cwd(), partial(importlib.import_module, source))
    except ModuleNotFoundError as error:
        if f"{source}.".startswith(f"{error.name}."):
            raise missing from None
        raise


def _load_from(folder: Path, load: Callable[[], ModuleType]) -> ModuleType:
    imports = run_imports()
    imports.look_first_in(str(folder))
    earlier = set(imports.private)
    path = list(sys.path)
    module = load()
    if sys.path == path:
        return module
    namesakes = shadowed()
    if not namesakes:
        return module
    # It has added to the path, and may have been given namesakes of what it wanted from there.
    imports.set_aside(namesakes | (imports.private - earlier))
    return load()


def _run_file(path: Path) -> ModuleType:
    """Always afresh. Under its own name if that is free, so that a process pool can import it."""
    name = path.stem
    if not name.isidentifier() or name in sys.modules or name in sys.stdlib_module_names:
        name = f"_hmc_adapter_{zlib.crc32(bytes(path)):x}"
    run_imports().private.add(name)
    loader = UncachedLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
