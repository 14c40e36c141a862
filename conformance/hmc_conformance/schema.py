"""The data of a report, as it is stored. Every rendering is made from it."""

from typing import Any, Literal

from pydantic import BaseModel

from hmc_conformance.settings import MassKind, Settings
from hmc_spec.claims import ClaimName, Ending

Verdict = Literal["conforms", "invalid", "differs", "inconclusive", "error"]
Status = Literal["pass", "fail", "skip", "error"]
Method = Literal[
    "oracle", "trace", "twins", "exact starts", "draws", "driver", "scripted", "simulator"
]

EXIT_CODES: dict[Verdict, int] = {
    "conforms": 0,
    "invalid": 1,
    "differs": 1,
    "inconclusive": 2,
    "error": 2,
}


class Cause(BaseModel):
    """What the sampler really does. `id` is a key of `hmc_conformance.causes.CAUSES`."""

    id: str
    text: str
    # If this is set, a sampler that differs only in this way still keeps π.
    valid: bool = False


class FindingRecord(BaseModel, title="Finding"):
    """What one method found about one obligation. A skip's summary says what would enable it."""

    obligation: str
    method: Method
    status: Status
    summary: str
    problem: str | None = None
    measured: float | None = None
    allowed: float | None = None
    unit: str | None = None
    witness: dict[str, Any] = {}
    causes: list[Cause] = []
    # If this is set, the failure was shown on whole chains, so it may be a start-up error.
    transient: bool = False


class Check(BaseModel, frozen=True):
    """One obligation. `inferred` means that it follows from other results by the spec."""

    obligation: str
    status: Status
    basis: Literal["measured", "inferred"] | None
    summary: str
    findings: list[FindingRecord] = []
    rerun: str | None = None


class Bound(BaseModel):
    """An interval that holds an error of the sampler's, with the stated confidence."""

    quantity: str
    problem: str
    low: float
    high: float
    confidence: float


class Exercised(BaseModel):
    """The stress that the run put on the sampler, on one problem. None means not seen."""

    problem: str
    transitions: int
    # At the end of the run, the step size was this many times the problem's own.
    step_size_factor: float = 1
    rejections: int
    # This is the autocorrelation time, in draws.
    forgets_start_in: int | None = None
    divergences: int | None = None
    walls: int | None = None
    depth_limits: int | None = None


class Warmed(BaseModel):
    """What one chain's warm-up reached, as its trace shows it. None means not seen.

    A trace shows only ε²M⁻¹. It is split by taking M⁻¹ to be the variances in the median
    coordinate, or to be 1 where it is the same in all.
    """

    problem: str
    warmup: int
    draws: int
    moves: int
    # This many transitions were audited.
    audited: int = 0
    # If none were, this says why.
    unread: str | None = None
    # This is the median step size.
    step_size: float | None = None
    # The step size varies by this fraction, either way.
    jitter: float | None = None
    mass: MassKind | None = None
    # Only the diagonal is given.
    inverse_mass: list[float] = []
    # This is the mean of min(1, exp(-ΔH)), over a tree if there is one.
    acceptance: float | None = None
    steps_per_draw: float | None = None
    divergences: int | None = None
    # This is an estimate, averaged over the chains of the call.
    warmup_gradients: int | None = None
    # Each pair is a count of gradient calls during warm-up, and the step size at that time.
    steps: list[tuple[int, float]] = []


class Convergence(BaseModel):
    """Over all the chains on a user's problem, for the worst coordinate of one variable."""

    problem: str
    variable: str
    r_hat: float
    ess_bulk: float
    ess_tail: float


class Kernel(BaseModel):
    """What the gradient calls showed of the kernel. None means not seen.

    A list of names has all the known rules that fit what was seen.
    """

    # This many transitions were audited.
    transitions: int = 0
    # These are the coefficients of ε in one step. They alternate between kicks and drifts.
    splitting: list[float] | None = None
    drift_first: bool | None = None
    # These two are the least and the most that were seen, over the problem's ε and its L.
    step_size: tuple[float, float] | None = None
    num_steps: tuple[float, float] | None = None
    # This counts the paths whose step size or length was not the problem's.
    unusual_paths: int = 0
    # This is the correlation of a momentum with the one that was kept.
    persistence: float | None = None
    ending: Ending | None = None
    accept_rule: list[str] | None = None
    u_turn_rule: list[str] | None = None
    selection: list[str] | None = None
    # These count doublings. The first is given only if some tree was stopped by it.
    max_tree_depth: int | None = None
    deepest_tree: int | None = None
    # The energy error that ends a tree is above the first of these, and below the second.
    divergence_threshold: tuple[float | None, float | None] | None = None
    # These obligations of the audit failed. If every path could be read, the first did so after
    # this many audited transitions.
    refuted: list[str] = []
    refuted_after: int | None = None


class Efficiency(BaseModel):
    """Of independent chains of `draws` draws, each of which is worth `effective_draws`."""

    problem: str
    draws: int
    effective_draws: float
    gradients_per_draw: float | None = None
    # This is the standard error of the logarithm of the effective draws for each gradient.
    relative_error: float
    # Each of these figures has one value for each chain.
    by_chain: dict[str, list[float]] = {}


class Difference(BaseModel):
    """`fact` is a field of `Kernel`, whose two values cannot both be true of one kernel."""

    fact: str
    old: Any
    new: Any


class EfficiencyRatio(BaseModel):
    """The new sampler's effective draws over the old one's, with an approximate interval."""

    problem: str
    per: Literal["gradient", "draw"]
    ratio: float
    low: float
    high: float
    confidence: float


class Comparison(BaseModel):
    """What a comparison adds to a report, whose sampler and kernel are the new ones."""

    old: str
    is_stored: bool = False
    old_kernel: Kernel
    differences: list[Difference] = []
    efficiency_ratios: list[EfficiencyRatio] = []


class Failure(BaseModel):
    """Why the sampler or the input could not be run."""

    cause: str
    problem: str | None = None
    detail: str | None = None


class Plots(BaseModel):
    """Data for the figures. Each is empty where it could not be observed."""

    # For each obligation, these are pairs of a count of transitions and the log10 of its evidence.
    # It fails at `threshold`, which is also a log10.
    evidence: dict[str, list[tuple[int, float]]] = {}
    threshold: float | None = None
    # Each bin of α gives its mean predicted α, its acceptance rate and its count.
    acceptance: list[tuple[float, float, int]] = []
    # Each pair is a quantile of N(0, 1), and the same quantile of the whitened momenta.
    momenta: list[tuple[float, float]] = []
    # These are the first two coordinates along one path: the one that departs, if any does.
    sampler_path: list[tuple[float, float]] = []
    oracle_path: list[tuple[float, float]] = []
    path_coordinates: list[str] = []
    # Each move whose flux was computed gives its relative imbalance, and the most that is allowed.
    imbalances: list[tuple[float, float]] = []


class ReportData(BaseModel, title="Report", frozen=True):
    format_version: Literal[1] = 1
    verdict: Verdict
    summary: str
    sampler: str
    settings: Settings
    versions: dict[str, str] = {}
    transitions: int = 0
    seconds: float = 0
    sampler_seconds: float = 0
    checks: list[Check] = []
    causes: list[Cause] = []
    would_meet: ClaimName | None = None
    bounds: list[Bound] = []
    exercised: list[Exercised] = []
    warmed: list[Warmed] = []
    convergence: list[Convergence] = []
    kernel: Kernel = Kernel()
    efficiency: list[Efficiency] = []
    comparison: Comparison | None = None
    notes: list[str] = []
    error: Failure | None = None
    plots: Plots = Plots()
    # For each obligation, this gives the user's reason for expecting it to fail.
    known_failures: dict[str, str] = {}

    @property
    def exit_code(self) -> int:
        """The verdict's, unless the failures are exactly the known ones."""
        if EXIT_CODES[self.verdict] == 2:
            return 2
        if any(self.surprises(check) for check in self.checks):
            return 1
        if not any(check.status == "fail" for check in self.checks):
            return EXIT_CODES[self.verdict]
        broke_off = self.error or any(check.status == "error" for check in self.checks)
        # A known failure does not excuse a run that broke off.
        return 2 if broke_off else 0

    def surprises(self, check: Check) -> bool:
        """Whether the check is a new failure, or a known failure that now passes."""
        return check.status == ("pass" if check.obligation in self.known_failures else "fail")

    def __getitem__(self, obligation: str) -> Check:
        return {check.obligation: check for check in self.checks}[obligation]
