"""Run a command to its end, report why it stopped if it did, and exit with its status."""

from collections.abc import Callable, Coroutine
from typing import Any

import typer

from capkeeper.cli import provenance
from capkeeper.cli.exits import Interrupted, Stop
from capkeeper.cli.streams import note, report


def execute(command: Callable[[], int | Coroutine[Any, Any, int]], as_json: bool = False) -> None:
    provenance.current = provenance.Provenance()
    try:
        result = command()
        if not isinstance(result, int):
            import asyncio

            from capkeeper.cli.signals import until_terminated

            result = asyncio.run(until_terminated(result))
    except (Stop, KeyboardInterrupt) as error:
        stop = error if isinstance(error, Stop) else Interrupted()
        report(stop, as_json)
        result = stop.status
    for line in provenance.current.last_words(as_json=as_json):
        note(line)
    raise typer.Exit(result)
