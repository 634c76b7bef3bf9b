"""Set Microsoft's worker libraries up to run inside this process."""

import io
import logging
import os
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import azure_functions_runtime as runtime
from azure.durable_functions import worker as durable_worker
from azure.durable_functions.internal import azurefunctions_grpc_interceptor as client_headers

# Threads start on demand. The engine bounds the activities, so a trigger never waits for a thread.
POOL_THREADS = 256


def prepare() -> None:
    if runtime.get_threadpool_executor():
        return
    os.environ.setdefault("PYTHON_THREADPOOL_THREAD_COUNT", str(POOL_THREADS))
    runtime.start_threadpool_executor()
    # The library flushes stdout after every invocation and counts an error there as the
    # function's own, so a closed pipe would fail an orchestration for good.
    runtime.handle_event.sys = SimpleNamespace(stdout=io.StringIO())
    # Every request makes a durable client, which would search the installed packages for its own version.
    vars(client_headers)["version"] = cache(version)
    vars(durable_worker)["run_sync"] = _run_on_this_thread
    # Both SDKs log every invocation and request at INFO. The durable worker also builds
    # debug text for every episode unless its own logger, not just a parent, has a level.
    for name in ("azure", "azure.durable_functions.worker"):
        if logging.getLogger(name).level == logging.NOTSET:
            logging.getLogger(name).setLevel(logging.WARNING)


async def _run_on_this_thread[T](function: Callable[..., T], *arguments: Any) -> T:
    """Run an orchestrator or an entity. Neither waits, so another thread would only compete for the GIL."""
    return function(*arguments)
