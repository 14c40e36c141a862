"""Say what a failed sampler really does, by fitting the table of hypotheses to what was observed.

A cause is a check's hint, or a row of the table that explains the observations where the other rows
do not. It never sets a status.
"""

from hmc_conformance.diagnosis.stages import causes, causes_of_driver, causes_of_varying_settings

__all__ = ["causes", "causes_of_driver", "causes_of_varying_settings"]
