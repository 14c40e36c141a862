"""Run the two moves of a witness again, for a debugger to step through."""

import os
from functools import partial
from typing import Any

import numpy as np

from hmc_conformance.balance.generator import ScriptedGenerator
from hmc_conformance.balance.script import Script, Variates
from hmc_conformance.errors import InputError
from hmc_conformance.experiments.own_problems import listed
from hmc_conformance.experiments.session import Session
from hmc_conformance.report import Report
from hmc_conformance.samplers.executor import InlineExecutor
from hmc_conformance.schema import FindingRecord
from hmc_reference.arithmetic import Floats


def replay(adapter: Any, report: Report, *, problems: Any = None) -> list[Floats]:
    """Call the sampler once for the move that is out of balance, and once for its reverse.

    It gets the variates of the witness, as plain numbers. The result is the two draws.
    `adapter` and `problems` are those that `check` was given.
    """
    findings = (finding for check in report.checks for finding in check.findings)
    witnesses = [each for each in findings if each.method == "scripted" and each.status == "fail"]
    if not witnesses:
        raise InputError("the report has no move that is out of balance")
    adapter = str(adapter) if isinstance(adapter, os.PathLike) else adapter
    make_session = partial(Session.of_adapter, adapter, report.settings, listed(problems))
    with InlineExecutor(make_session) as host:
        return next(host.map(_both_moves, witnesses[:1]))


def _both_moves(session: Session, finding: FindingRecord) -> list[Floats]:
    names = [plan.name for plan in session.plans]
    if finding.problem not in names:
        raise InputError(f"the move is on {finding.problem}: give that problem in `problems`")
    witness = finding.witness
    problem = session.problem(names.index(finding.problem), 1).with_step_size(witness["step size"])
    draws = []
    for start, side in (("from", "move"), ("to", "reverse")):
        # A sampler that has been mended may draw more variates than the witness holds.
        variates = Variates.drawn(session.rng("replay"))
        for kind, values in variates._asdict().items():
            given = witness[f"{kind} of the {side}"]
            values[: len(given)] = given
        generator = ScriptedGenerator(Script(variates, plain=True), seed=0)
        draws.append(session.sampler.sample(problem, np.array(witness[start]), 1, generator)[0])
    return draws
