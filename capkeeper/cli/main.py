"""The command line's entry point, and its list of commands."""

import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer
from typer import Option

from capkeeper.cli import completion
from capkeeper.cli.declarations import local, preparing, reports, stacks

COMMANDS: dict[str, Callable[..., None]] = {
    "init": preparing.init,
    "validate": preparing.validate,
    "offers": preparing.offers,
    "inventory": preparing.inventory,
    "doctor": preparing.doctor,
    "plan": stacks.plan,
    "apply": stacks.apply,
    "run": stacks.run,
    "output": reports.output,
    "status": reports.status,
    "list": reports.list_stacks,
    "renew": stacks.renew,
    "cancel": stacks.cancel,
    "destroy": stacks.destroy,
    "forget": stacks.forget,
    "history": reports.history,
    "manifest": reports.manifest,
    "cost": reports.cost,
    "simulate": local.simulate,
    "serve": local.serve,
    "sandbox": local.sandbox,
    "schema": preparing.schema,
    "completion": local.completion_script,
}
"""In the order in which `--help` lists them."""

app = typer.Typer(
    help="Get compute capacity on Azure, AWS and Google Cloud, keep it, and give it back.",
    epilog="Exit status: 0 done, 1 failed, 2 bad input or usage, 3 done but short.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name, command in COMMANDS.items():
    app.command(name)(command)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"capkeeper {version('capkeeper')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    pass


def _collect_as_usual(*_: object) -> None:
    """Keep what exists at the first collection out of it, and out of all later ones."""
    gc.freeze()
    gc.set_threshold(50_000)
    gc.callbacks.remove(_collect_as_usual)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # A tag or a message may not fit the terminal's encoding.
    # Loading the app makes many lasting objects, which collections would scan for nothing.
    gc.set_threshold(200_000)
    gc.callbacks.append(_collect_as_usual)
    completion.enable()
    try:
        app(prog_name="capkeeper")
    finally:
        gc.freeze()
