"""Find CmdStan, and compile the adapter's one model into the user's cache."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from platformdirs import user_cache_path

from hmc_conformance.errors import InputError, SamplerError

SOURCES = {
    "model.stan": Path(__file__).with_name("cmdstan.stan"),
    "user_header.hpp": Path(__file__).with_name("cmdstan.hpp"),
}
PROGRAM = "model.exe" if os.name == "nt" else "model"
LEAST_VERSION = (2, 33)


def find_cmdstan() -> Path:
    if named := os.environ.get("CMDSTAN"):
        if not _is_cmdstan(Path(named)):
            raise InputError(f"CMDSTAN is {named}, which is not a CmdStan folder")
        return Path(named).resolve()
    prefixes = [os.environ.get("CONDA_PREFIX", sys.prefix), sys.prefix]
    folders = [Path(prefix, "bin") for prefix in prefixes] + list(map(Path, os.get_exec_path()))
    # The conda-forge package puts the whole of CmdStan in bin/cmdstan.
    for folder in folders:
        if folder.is_absolute() and _is_cmdstan(folder / "cmdstan"):
            return (folder / "cmdstan").resolve()
    raise InputError(
        "CmdStan was not found: run `conda install -c conda-forge cmdstan`, "
        "or set CMDSTAN to its folder"
    )


def _is_cmdstan(folder: Path) -> bool:
    return os.path.isfile(folder / "makefile") and os.path.isdir(folder / "src" / "cmdstan")


def version(cmdstan: Path) -> str:
    found = re.search(r"CMDSTAN_VERSION := (\S+)", (cmdstan / "makefile").read_text())
    return found[1] if found else "unknown"


def compiled_model(cmdstan: Path) -> Path:
    """Workers wait for one compile, and an interrupted one leaves no program behind."""
    recipe = [str(cmdstan), version(cmdstan), *(path.read_text() for path in SOURCES.values())]
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    folder = user_cache_path("hmc-conformance") / f"cmdstan-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / PROGRAM).exists():
            # It is built elsewhere, because make cannot take a home folder with a space in it.
            with TemporaryDirectory() as build:
                shutil.copy(_compile(cmdstan, Path(build)), folder / "partial")
            (folder / "partial").replace(folder / PROGRAM)
    return folder / PROGRAM


def _compile(cmdstan: Path, build: Path) -> Path:
    release = tuple(map(int, re.findall(r"\d+", version(cmdstan))))
    if release and release < LEAST_VERSION:
        raise InputError(
            f"CmdStan {version(cmdstan)} is too old to compile the model: the adapter needs "
            f"{'.'.join(map(str, LEAST_VERSION))} or later"
        )
    for name, source in SOURCES.items():
        shutil.copy(source, build / name)
    # A conda CmdStan needs the make and the compiler beside it, activated or not.
    tools = [f"CXX={compiler}" for compiler in cmdstan.parent.glob("*-conda-*-c++")][:1]
    make = shutil.which("make", path=cmdstan.parent) or shutil.which("make")
    if make is None:
        raise InputError("CmdStan needs `make` and a C++ compiler, and make is not on the PATH")
    command = [make, "STANCFLAGS=--allow-undefined", *tools, (build / PROGRAM).as_posix()]
    result = subprocess.run(command, cwd=cmdstan, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise SamplerError("CmdStan could not compile the model", detail=result.stderr[-4000:])
    return build / PROGRAM
