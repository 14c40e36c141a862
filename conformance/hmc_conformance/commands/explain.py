"""`hmc-conformance explain`: a section or a chapter of the spec, in the terminal."""

import re

import click

from hmc_conformance.errors import InputError


@click.command(short_help="Show what an obligation says, or a chapter of the spec.")
@click.argument("topic", required=False)
def command(topic: str | None) -> None:
    """Show TOPIC, or list them all. It is an obligation, a chapter, or a term of the glossary.

    An obligation has a statement, a proof, a check and a counterexample. Into a pipe or a file the
    Markdown itself is written, so that the code can be copied and run.
    """
    from rich.console import Console
    from rich.markdown import Markdown

    from hmc_spec.sections import chapter_names, chapters, sections

    pages = {name: text for file, text in chapters().items() for name in chapter_names(file)}
    glossary = pages["glossary"]
    topics = (
        dict.fromkeys(re.findall(r"\*\*(.+?)\*\*", glossary), glossary) | pages | dict(sections())
    )
    console = Console()
    if topic is None:
        _list()
    elif topic not in topics:
        names = [*dict(sections()), *(chapter_names(file)[0] for file in chapters())]
        raise InputError(f"there is no obligation or chapter {topic!r}: use {', '.join(names)}")
    elif console.is_terminal:
        console.print(Markdown(topics[topic]), width=100)
    else:
        click.echo(topics[topic], nl=False)


def _list() -> None:
    from hmc_spec.obligations import STATEMENTS
    from hmc_spec.sections import chapter_names, chapters

    for name, statement in STATEMENTS.items():
        click.echo(f"{name:18}{statement}")
    for file, text in chapters().items():
        title = text.partition("\n")[0].removeprefix("# ")
        click.echo(f"{chapter_names(file)[0]:18}Chapter: {title}")
