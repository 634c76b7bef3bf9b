"""What becomes of an orchestration that an older release began.

Its history cannot be replayed on this code, and no old code is kept for it. It continues as new instead,
which drops the history: a run then hands back to its stack, whose next run settles the open steps from the
record. A plan or a fresh status needs none of this, since its caller has gone with the older release.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from capkeeper.core.model import Json
from orchestrators.runtime import Context, Flow

VERSION = "3"
"""Equal to `defaultVersion` in host.json. It travels in the input, since Azure stamps only some instances."""

type Orchestrator = Callable[[Context, Json], Flow[Any]]


def versioned(payload: Json) -> Json:
    return payload | {"version": VERSION}


def replaceable(instead: Callable[[Context, Json], None]) -> Callable[[Orchestrator], Orchestrator]:
    """Make an older instance call `instead` and end."""

    def decorate(orchestrator: Orchestrator) -> Orchestrator:
        @wraps(orchestrator)
        def current(context: Context, payload: Json) -> Flow[Any]:
            if payload.get("version") != VERSION:
                context.continue_as_new(versioned(payload) | {"abandoned": True}, new_version=VERSION)
            elif payload.get("abandoned"):
                instead(context, payload)
            else:
                return (yield from orchestrator(context, payload))
            return None

        return current

    return decorate


def end(context: Context, payload: Json) -> None:
    """Do nothing, as befits a child whose parent is abandoned too."""
