"""`hmc-conformance exercise`: broken samplers to repair, and the grading of a repair."""

import sys
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import click

from hmc_conformance.commands._output import deliver, report_options
from hmc_conformance.commands._proving import DIMENSIONS, LENGTHS, exit_code, prove_adapter
from hmc_conformance.errors import InputError

if TYPE_CHECKING:
    from hmc_conformance.catalogue.exercises import Exercise, ProofExercise
    from hmc_conformance.report import Report


@click.command(short_help="Get a broken sampler to repair, or grade a repair.")
@click.argument("name", required=False)
@click.option("--output", "-o", metavar="FILE", help="Write it to a new file.")
@click.option("--solution", is_flag=True, help="Give the repaired sampler instead.")
@click.option("--grade", "repair", metavar="FILE", help="Grade this repair of it.")
@click.option("--no-cause", is_flag=True, help="In grading, say only which obligations fail.")
@click.option("--fail-fast", is_flag=True, help="In grading, stop at the first failure.")
@report_options
def command(
    name: str | None,
    output: str | None,
    solution: bool,
    repair: str | None,
    no_cause: bool,
    fail_fast: bool,
    **files: Any,
) -> None:
    """List the exercises, or print the one called NAME: an adapter with one fault in it.

    Repair it until `--grade` exits 0. Grading fixes the claim, the budget and the problems,
    whatever the file declares. It exits as `check` does.
    """
    wants_report = any(path is not None for path in files.values())
    request = _Request(name, output, solution, repair, no_cause, fail_fast, wants_report)
    if wants_report:  # Even a mistake goes to the report, or an earlier one would stand.
        _grade(request, files)
    from hmc_conformance.catalogue.exercises import ProofExercise

    exercise = request.exercise()
    if name is None or exercise is None:
        _list()
    elif repair is None:
        _hand_out(exercise.solution(name) if solution else exercise.source(name), output)
    elif isinstance(exercise, ProofExercise):
        _prove(repair, exercise.order)
    else:
        _grade(request, files)


class _Request(NamedTuple):
    name: str | None
    output: str | None
    solution: bool
    repair: str | None
    no_cause: bool
    fail_fast: bool
    wants_report: bool

    def exercise(self) -> Exercise | ProofExercise | None:
        """The one that is named, or None for the list. Options that make no sense are refused."""
        from hmc_conformance.catalogue.exercises import EXERCISES, ProofExercise

        hands_out = self.solution or self.output is not None
        if self.repair is None and (self.no_cause or self.fail_fast or self.wants_report):
            raise InputError(
                "--no-cause, --fail-fast, --json, --junit and --html need --grade FILE"
            )
        if self.repair is not None and hands_out:
            raise InputError("--grade cannot be used with --solution or --output")
        if self.name is None and self.repair is None and not hands_out:
            return None
        if self.name is None or self.name not in EXERCISES:
            raise InputError(f"name one of the exercises: {', '.join(EXERCISES)}")
        exercise = EXERCISES[self.name]
        if isinstance(exercise, ProofExercise) and (self.no_cause or self.wants_report):
            raise InputError(
                f"{self.name} is graded by a proof, which has no report or cause to withhold"
            )
        return exercise


def _list() -> None:
    from hmc_conformance.catalogue.exercises import EXERCISES

    for title, exercise in EXERCISES.items():
        click.echo(f"{title:10}{exercise.grade:8}{exercise.symptom}")
    click.echo("\nStart with: hmc-conformance exercise runaway --output runaway.py")


def _hand_out(source: str, output: str | None) -> None:
    if output is None or output == "-":
        click.echo(source.encode(), nl=False)
        return
    try:
        with open(output, "xb") as file:
            file.write(source.encode())
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None


def _grade(request: _Request, files: dict[str, Any]) -> NoReturn:
    name = request.name
    repair = request.repair

    def report() -> Report:
        from hmc_conformance.catalogue.exercises import Exercise
        from hmc_conformance.commands._grading import graded

        exercise = request.exercise()
        assert isinstance(exercise, Exercise)
        assert name is not None
        assert repair is not None
        return graded(name, exercise.fault.claim, repair, request.no_cause, request.fail_fast)

    deliver(report, repair or "no sampler", files, filter(None, [repair]))


def _prove(repair: str, least_order: int) -> NoReturn:
    results = prove_adapter(repair, DIMENSIONS, LENGTHS, mass="dense", claim="hmc")
    code = exit_code(results)
    if code == 0:
        order = max(result.order for result in results)
        if order < least_order:
            click.echo(f"The exercise asks for order {least_order}, and this has order {order}.")
            code = 1
    sys.exit(code)
