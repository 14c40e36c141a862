"""The e-processes for a difference between two samplers that were given the same work.

Both get the same starts and the same seeds. If they use their generators alike, then nearly every
pair of chains is equal, and a small difference stands out. If they do not, the test is still valid,
since it assumes only that a difference of features has mean 0.
"""

import math
from collections import defaultdict

import numpy as np

from hmc_conformance.balance.measure import Measurement
from hmc_conformance.evalues.bounded_mean import above_zero, either_sign
from hmc_conformance.evalues.learner import Learner
from hmc_conformance.evidence.bounds import POOL
from hmc_conformance.evidence.eprocess import EProcess, LogMartingales
from hmc_conformance.findings import Basis, Finding, e_value_figures
from hmc_conformance.schema import Method
from hmc_reference.arithmetic import Floats

# A move counts as balanced if it is so to within this fraction, and as out of balance beyond it.
_BALANCE_TOLERANCE = 5e-5
_LEARNED = "Their transitions have different laws."


class _Evidence:
    """An e-process over the problems, and the failure that it reaches."""

    method: Method
    units: str

    def __init__(self, problems: list[str], false_alarm: float) -> None:
        self.count = 0
        self.failure: Finding | None = None
        self._threshold = -math.log(false_alarm)
        self._process = EProcess({POOL: 1 / 2} | dict.fromkeys(problems, 1 / 2 / len(problems)))

    def findings(self) -> list[Finding]:
        if self.failure or not self.count:
            return [self.failure] if self.failure else []
        summary = f"No difference in {self.count:,} pairs of {self.units}."
        return [Finding(summary, status="pass", obligation="same-law", method=self.method)]

    def _add(self, problem: str, growth: LogMartingales, count: int) -> None:
        process = self._process
        self.count += count
        process.add([problem, POOL], growth)
        if self.failure or process.peak < self._threshold:
            return
        place = max(process.martingales, key=process.weighted)
        self.failure = Finding(
            process.martingales[place].strongest(),
            {f"pairs of {self.units}": self.count},
            **e_value_figures(process.peak, self._threshold),
            basis=Basis.E_VALUE,
            obligation="same-law",
            method=self.method,
            problem=place,
        )


class PairedChains(_Evidence):
    method: Method = "twins"
    units = "chains"

    def __init__(self, problems: list[str], false_alarm: float) -> None:
        super().__init__(problems, false_alarm)
        self._learners: dict[tuple[str, float], Learner] = defaultdict(Learner)

    def add(
        self, cell: tuple[str, float], old: dict[str, Floats], new: dict[str, Floats], lost: int
    ) -> None:
        """`cell` is a problem and a step. So many more pairs were `lost`, for a sampler's error."""
        count = min(next(iter(side.values())).shape[1] for side in (old, new))
        differences = {
            label: new[label][:, :count].astype(float) - old[label][:, :count] for label in old
        }
        every = np.vstack(list(differences.values()))
        by_label = {label: either_sign(rows) for label, rows in differences.items()}
        by_label[_LEARNED] = above_zero(self._learners[cell].bounded_mixture(every))
        self._learners[cell] += Learner.of(every)
        self._add(cell[0], LogMartingales.of(by_label).forfeit(lost), count)


class PairedMoves(_Evidence):
    """Under one kernel, a random move is as likely to be out of balance on either side.

    A move that could not be read may be so. It therefore counts against the alternative that
    its own side is the balanced one.
    """

    method: Method = "scripted"
    units = "single moves"

    def add(self, problem: str, old: Measurement, new: Measurement) -> None:
        by_label = {
            f"The {name} one makes moves that are out of detailed balance, and the other does so "
            "less often or never.": above_zero(
                np.array([[_is_off(one) - _may_be_off(other)]], float)
            )
            for name, one, other in (("new", new, old), ("old", old, new))
        }
        self._add(problem, LogMartingales.of(by_label), 1)


def _is_off(measurement: Measurement) -> int:
    gap = measurement.imbalance and measurement.imbalance.gap
    return int(bool(gap and abs(gap.relative) - gap.relative_tolerance > _BALANCE_TOLERANCE))


def _may_be_off(measurement: Measurement) -> int:
    gap = measurement.gap
    is_balanced = gap and gap.relative_tolerance < _BALANCE_TOLERANCE
    return int(measurement.moved and not is_balanced)
