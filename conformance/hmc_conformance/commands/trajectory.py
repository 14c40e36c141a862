"""`hmc-conformance trajectory`: Φ, ΔH and α with guaranteed digits."""

import sys
from typing import Any

import click

from hmc_conformance.commands._files import holds_report, is_stdout, refuse_unwritable
from hmc_conformance.commands._output import UNFINISHED, held_interruptions, write_trajectory
from hmc_conformance.errors import InputError

_STOPPED = {
    "diverged": "The trajectory diverged: at step {steps} a coordinate is beyond float64's range.",
    "undefined": "The trajectory is undefined: at step {steps} the gradient is not finite.",
}
_LABELS = {
    "position": "position",
    "momentum": "momentum",
    "energy_error": "energy error",
    "accept_probability": "accept probability",
}


@click.command(short_help="Compute one trajectory with guaranteed digits.")
@click.option("--problem", metavar="FILE", required=True, help="A JSON problem file.")
@click.option("--position", metavar="Q1,Q2", required=True, help="Decimals or fractions: exact.")
@click.option("--momentum", metavar="P1,P2", required=True, help="The same.")
@click.option(
    "--digits", metavar="N", type=int, default=50, help="Significant digits (default 50)."
)
@click.option("--json", "path", metavar="FILE", help="Write the result (- for standard output).")
def command(problem: str, position: str, momentum: str, digits: int, path: str | None) -> None:
    """Run the leapfrog from one point, and print Φ (before the flip), ΔH and α.

    Each number is within one unit of its last digit. Exits 0 if there are certified digits, and 2
    if the path diverges, cannot be certified, or the input is wrong.
    """
    if path is not None:
        refuse_unwritable(path, [problem])
    result = {"status": "error", "message": "interrupted"}
    with held_interruptions() as release:
        # However this run ends, an earlier result must not pass for its own.
        if path and holds_report(path):
            write_trajectory(path, {"status": "error", "message": UNFINISHED})
        try:
            release()
            result = _trajectory(problem, position.split(","), momentum.split(","), digits)
        except ValueError as error:
            result["message"] = str(error)
            raise InputError(str(error)) from None
        except Exception as error:
            result["message"] = f"the run broke off with {type(error).__name__}"
            raise
        finally:
            if path is not None:
                write_trajectory(path, result)
    _show(result, beside_a_file=path is not None and is_stdout(path))
    sys.exit(0 if result["status"] == "certified" else 2)


def _trajectory(file: str, q: list[str], p: list[str], digits: int) -> dict[str, Any]:
    from hmc_conformance.problem_file import read_problem
    from hmc_reference.certified import ZERO_MARGIN, NotCertifiedError

    try:
        trajectory = read_problem(file).reference.certify(q, p, digits)
    except NotCertifiedError as error:
        return {"status": "not-certified", "message": str(error)}
    if trajectory.status == "certified":
        message = f"Certified to {digits} digits. A 0 stands for under 1e-{digits + ZERO_MARGIN}."
    else:
        message = _STOPPED[trajectory.status].format(steps=trajectory.steps) + " It is rejected."
    summary = {"status": trajectory.status, "message": message, "digits": digits}
    return summary | {"steps": trajectory.steps} | trajectory.decimals()


def _show(result: dict[str, Any], beside_a_file: bool) -> None:
    for key, label in _LABELS.items():
        values = result.get(key) or []
        for row, value in enumerate([values] if isinstance(values, str) else values):
            click.echo(f"{'' if row else label:20}{value}", err=beside_a_file)
    click.echo(result["message"], err=beside_a_file or result["status"] != "certified")
