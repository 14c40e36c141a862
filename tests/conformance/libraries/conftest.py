from pathlib import Path

import pytest

from hmc_conformance.errors import InputError
from hmc_conformance.samplers.loading import load_object, shipped

EXAMPLES = Path(__file__).parents[3] / "conformance" / "examples" / "libraries"
MODULES = {
    "tfp": "tensorflow_probability",
    "inference_tools": "inference",
    "ptmcmcsampler": "PTMCMCSampler",
}


@pytest.fixture
def adapter():
    """From a library's name, what to pass to `check`. Skips if the library is missing."""

    def find(name):
        if name == "cmdstan":
            try:
                load_object(name).find_cmdstan()
            except InputError as error:
                pytest.skip(str(error))
        else:
            pytest.importorskip(MODULES.get(name, name))
        return name if name in shipped() else str(EXAMPLES / f"{name}_adapter.py")

    return find
