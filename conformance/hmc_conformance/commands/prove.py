"""`hmc-conformance prove`: the spec's machine-checked proofs, or the like for an adapter's code."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from hmc_conformance.commands._proving import (
    MAX_DIMENSION,
    MAX_STEPS,
    exit_code,
    prove_adapter,
    show,
)
from hmc_conformance.errors import InputError


@click.command(short_help="Prove the reference correct, or your own integrator.")
@click.argument("adapter", required=False)
@click.option(
    "--dimension",
    "dimensions",
    type=click.IntRange(1, MAX_DIMENSION),
    metavar="D",
    multiple=True,
    help=f"Prove ADAPTER at this d, up to {MAX_DIMENSION} (default 1 to 3). Repeatable.",
)
@click.option(
    "--steps",
    "lengths",
    type=click.IntRange(1, MAX_STEPS),
    metavar="L",
    multiple=True,
    help=f"Prove ADAPTER at this L, up to {MAX_STEPS} (default 1 to 4). Repeatable.",
)
@click.option("--mass", metavar="KIND", help="At most dense (default), diagonal or identity.")
@click.option(
    "--claim", metavar="CLAIM", help="Under hmc (default) and nuts, a path must last for a time Lε."
)
@click.option("--timeout", metavar="SECONDS", help="For the adapter to answer (default 300).")
def command(
    adapter: str | None, dimensions: Sequence[int], lengths: Sequence[int], **given: str | None
) -> None:
    """Run the reference on symbols and exact fractions, or run ADAPTER's `integrate` on symbols.

    An integrator in plain NumPy is tried on floats, and then proved to be reversible, to keep
    volume and to be symplectic, and its order is stated. Defaults come from [tool.hmc-conformance]
    in the nearest pyproject.toml. Exits 0 if all is proved, 1 if something is refuted, and 2 if the
    code does not do on symbols what it does on floats, or something is left undecided.
    """
    if adapter is None:
        if dimensions or lengths or any(value is not None for value in given.values()):
            raise InputError("--dimension, --steps, --mass, --claim and --timeout need an ADAPTER")
        sys.exit(_prove_reference())

    from hmc_conformance.config import read_options

    options = read_options(Path.cwd(), comparing=False, only=(), **given)
    settings = options.model_dump(include={"claim", "mass", "dtype", "seed", "timeout"})
    sys.exit(exit_code(prove_adapter(adapter, dimensions, lengths, **settings)))


def _prove_reference() -> int:
    from hmc_spec.obligations import OBLIGATIONS
    from hmc_spec.proofs import PROOFS

    failures = 0
    for proof in sorted(PROOFS.values(), key=lambda one: list(OBLIGATIONS).index(one.obligation)):
        objections = list(filter(None, [proof.objection()]))
        failures += len(objections)
        label = "FAILED" if objections else "proved"
        title = f"{proof.name} ({proof.scope})"
        statement = f"Not shown: {proof.statement}" if objections else proof.statement
        show(label, proof.obligation, title, [statement, *objections])
    click.echo(f"\n{len(PROOFS) - failures} of {len(PROOFS)} proofs hold.")
    click.echo("What is trusted, and what is argued on paper: hmc-conformance explain proofs")
    return 1 if failures else 0
