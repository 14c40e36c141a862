"""`hmc-conformance prove`: run the spec's machine-checked proofs."""

import sys

import click


@click.command(short_help="Prove the reference's leapfrog and accept rule correct.")
def command() -> None:
    """Run the shipped leapfrog and accept rule on symbols and exact fractions.

    Exits 0 if every proof goes through, and 1 if one does not.
    """
    from hmc_spec.obligations import OBLIGATIONS
    from hmc_spec.proofs import PROOFS

    failures = 0
    for proof in sorted(PROOFS.values(), key=lambda one: list(OBLIGATIONS).index(one.obligation)):
        objection = proof.objection()
        status = click.style("FAILED", "red") if objection else click.style("proved", "green")
        click.echo(f"{status}  {proof.obligation:18}{proof.name} ({proof.scope})")
        click.echo(f"{'':26}{proof.statement}")
        if objection:
            failures += 1
            click.echo(f"{'':26}{objection}")
    click.echo(f"\n{len(PROOFS) - failures} of {len(PROOFS)} proofs hold.")
    click.echo("What is argued on paper instead: hmc-conformance explain OBLIGATION")
    sys.exit(1 if failures else 0)
