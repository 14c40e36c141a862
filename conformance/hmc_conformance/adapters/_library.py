"""What the shipped adapters share: finding their library, and naming its version."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from hmc_conformance.errors import InputError


@contextmanager
def importing(extra: str, packages: str | None = None) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"the {extra} adapter cannot import {error.name}: run `pip install "
            f'{packages or extra}`, or `pip install ".[{extra}]"` in the checkout'
        ) from None


def installed(*packages: str) -> dict[str, str]:
    return {package: version(package) for package in packages}


def require_float64(library: str, dtype: str | None) -> None:
    if dtype == "float32":
        raise InputError(f"{library} computes only in float64, so leave out --dtype float32")
