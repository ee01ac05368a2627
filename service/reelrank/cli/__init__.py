"""The `reelrank` command. Heavy modules are imported by the command that needs them."""

import typer

from reelrank.cli import models, serve
from reelrank.cli.archive import archive
from reelrank.cli.export import export
from reelrank.options import run

app = typer.Typer(help="Serve recommendations.", no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(serve.serve)
app.command()(archive)
app.command()(export)
app.add_typer(models.app, name="models")


def main() -> None:
    run(app)
