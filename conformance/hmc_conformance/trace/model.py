"""What a claim says of a sampler's paths. The reader fits the rest from the trace."""

from typing import NamedTuple

from hmc_spec.claims import Ending, Trajectory


class KernelModel(NamedTuple):
    """With the defaults nothing is known, and any member of the HMC family may be read."""

    is_leapfrog: bool = False
    # The paths have the problem's step size, and its number of steps.
    has_step_size: bool = False
    has_length: bool = False
    ending: Ending | None = None


MODELS: dict[Trajectory, KernelModel] = {
    "fixed": KernelModel(True, True, True, "proposal"),
    "path": KernelModel(True, True, False, "proposal"),
    "jittered path": KernelModel(True, False, False, "proposal"),
    "tree": KernelModel(True, True, False, "tree"),
    "jittered tree": KernelModel(True, False, False, "tree"),
    "any": KernelModel(),
}
