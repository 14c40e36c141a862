"""The runs of the survey. Each is named `library:variant`."""

from typing import NamedTuple

# Each environment is a list of `pip install` commands. PyTorch is pinned so that a CPU build in
# PIP_FIND_LINKS or PIP_EXTRA_INDEX_URL is not passed over for a newer CUDA one.
ENVIRONMENTS = {
    "main": [
        "-e .[blackjax,cmdstan,mici,numpyro,nutpie,pymc,pyro] torch==2.13.0"
        " littlemcmc inference-tools torchebm pints ptmcmcsampler"
    ],
    # The stable TFP does not import beside a current JAX, and the nightly would overwrite it.
    "tfp": ["-e . jax tfp-nightly"],
    # pyhmc declares neither what builds it nor what it imports.
    "pyhmc": ["-e . cython setuptools wheel statsmodels", "--no-build-isolation pyhmc"],
    "cuqipy": ["cuqipy>=1.5"],
}
# These environments cannot hold the suite, so their adapters run in a second process. Each is made
# with the Python named here. CUQIpy needs NumPy 2.2.0 or older, which has no build for Python 3.14.
SERVED = {"cuqipy": "python3.13"}
SERVER = "python conformance/examples/clients/serve.py"

EXACT, ADAPTED, OTHER = "Static HMC and NUTS", "With the library's own warm-up", "Other kernels"
# A variant's section, title and options. Any other variant is a kernel in the adapter's table.
VARIANTS = {
    "hmc": (EXACT, "static", "--claim hmc"),
    "nuts": (EXACT, "NUTS", "--claim nuts"),
    "hmc32": (EXACT, "static float32", "--claim hmc --dtype float32"),
    "nuts32": (EXACT, "NUTS float32", "--claim nuts --dtype float32"),
    "adapted": (ADAPTED, "its defaults", "--adapted"),
    "adapted_hmc": (ADAPTED, "static", "--adapted --claim hmc"),
}


class Library(NamedTuple):
    title: str
    variants: str
    example: str | None = None  # for a library that has no shipped adapter
    environment: str = "main"


LIBRARIES = {
    "blackjax": Library(
        "BlackJAX",
        """hmc nuts hmc32 nuts32 adapted mclachlan yoshida omelyan dynamic_hmc halton_hmc
        multinomial_hmc dmhmc ghmc mala barker mgrad_gaussian rmhmc adjusted_mclmc
        adjusted_mclmc_dynamic gist_step_size gist_trajectory_length""",
    ),
    "numpyro": Library("NumPyro", "hmc nuts hmc32 nuts32 adapted barker gibbs"),
    "pymc": Library("PyMC", "hmc nuts adapted adapted_hmc jittered_hmc"),
    "nutpie": Library("nutpie", "adapted"),
    "mici": Library(
        "mici",
        """hmc nuts adapted slice_nuts random_length partial_refresh two_stage three_stage
        four_stage gaussian_split implicit_leapfrog implicit_midpoint constrained""",
    ),
    "pyro": Library("Pyro", "hmc nuts adapted"),
    "cmdstan": Library("CmdStan", "hmc nuts adapted"),
    "tfp": Library("TFP on JAX", "hmc nuts", "tfp", environment="tfp"),
    "littlemcmc": Library("littlemcmc", "hmc nuts", "littlemcmc"),
    "inference-tools": Library("inference-tools", "hmc", "inference_tools"),
    "pyhmc": Library("pyhmc", "hmc", "pyhmc", environment="pyhmc"),
    "torchebm": Library("torchebm", "hmc", "torchebm"),
    "pints": Library("PINTS", "nuts", "pints"),
    "ptmcmcsampler": Library("PTMCMCSampler", "hmc mala", "ptmcmcsampler"),
    "cuqipy": Library("CUQIpy", "adapted", "cuqipy", environment="cuqipy"),
}

# For each run that fails, the script in survey_confirm that shows the fault without the suite.
CONFIRMATIONS = {
    "blackjax:multinomial_hmc": "blackjax_forward_window",
    "blackjax:dmhmc": "blackjax_forward_window",
    "blackjax:rmhmc": "blackjax_implicit_step",
    "cmdstan:hmc": "cmdstan_reject",
    "pymc:adapted": "pymc_step_size",
    "pymc:adapted_hmc": "pymc_rejected_lp",
    "littlemcmc:nuts": "littlemcmc_nuts",
    "inference-tools:hmc": "inference_tools_retries",
    "pyhmc:hmc": "pyhmc_half_kicks",
    "torchebm:hmc": "torchebm_nan",
    "pints:nuts": "pints_u_turn",
    "ptmcmcsampler:hmc": "ptmcmcsampler_hmc",
    "ptmcmcsampler:mala": "ptmcmcsampler_mala",
    "cuqipy:adapted": "cuqipy_warm_up",
}


class Run(NamedTuple):
    section: str
    title: str
    adapter: str
    words: list[str]  # what follows `hmc-conformance check`
    environment: str


def _run(name: str, library: Library, variant: str) -> Run:
    example = library.example and f"conformance/examples/libraries/{library.example}_adapter.py"
    adapter = example or name
    section, title, options = VARIANTS.get(variant, (OTHER, variant, ""))
    kernel = adapter if variant in VARIANTS else f"{adapter}:{variant}"
    words = ["--exec", f"{SERVER} {kernel}"] if library.environment in SERVED else [kernel]
    words += options.split()
    return Run(section, f"{library.title}, {title}", adapter, words, library.environment)


RUNS = {
    f"{name}:{variant}": _run(name, library, variant)
    for name, library in LIBRARIES.items()
    for variant in library.variants.split()
}
