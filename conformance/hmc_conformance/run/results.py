"""All that a run found, from which its verdict and its report are made."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from hmc_conformance.findings import Finding
from hmc_conformance.run.rounds import ScheduleSummary
from hmc_conformance.schema import Bound, Cause, Kernel, Plots, Warmed
from hmc_conformance.settings import Settings

# With fewer transitions than this, nothing passes.
FEWEST_TRANSITIONS = 500


@dataclass(frozen=True)
class RunResults:
    sampler: str
    settings: Settings
    # The adapter could be loaded. `error` is what ended the run early, if anything did.
    started: bool = True
    error: BaseException | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    # The adapter's optional functions, or None where there were only saved draws.
    functions: Collection[str] | None = None
    findings: Sequence[Finding] = ()
    transitions: int = 0
    # The transitions whose gradient calls were meant to be read, and those whose calls were.
    traceable: int = 0
    audited: int = 0
    # Many single moves balance, and the sampler keeps no hidden state.
    is_balanced: bool = False
    seconds: float = 0
    sampler_seconds: float = 0
    schedule: ScheduleSummary = field(default_factory=ScheduleSummary)
    causes: Sequence[Cause] = ()
    bounds: Sequence[Bound] = ()
    warmed: Sequence[Warmed] = ()
    notes: Sequence[str] = ()
    plots: Plots = field(default_factory=Plots)
    # What the trace was read as, with nothing declared, and whether it failed when read so.
    kernel: str | None = None
    facts: Kernel = field(default_factory=Kernel)
    is_no_relative: bool = False
    # The command that repeats the run.
    rerun: str | None = None
    # Why the test does not apply to these saved draws, if it does not.
    obstacle: str | None = None
    # Sentences that go before and after the verdict's own.
    preface: str = ""
    postscript: str = ""

    @property
    def failed(self) -> set[str]:
        return {finding.obligation for finding in self.findings if finding.status == "fail"}
