"""Loads a function app and invokes its functions, through Microsoft's own worker library."""

import json
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import azure_functions_runtime as runtime

from capkeeper.host import protos, worker
from capkeeper.host.errors import FunctionFailed, HostError
from capkeeper.host.protos import ParameterBinding, StatusResult, TypedData
from capkeeper.host.settings import Settings, read_settings

_NO_TRACE = SimpleNamespace(trace_parent="", trace_state="", attributes={})
_NO_RETRY = SimpleNamespace(retry_count=0, max_retry_count=0, exception=None)


@dataclass(frozen=True)
class Function:
    name: str
    id: str
    trigger: Mapping[str, Any]
    client_parameters: tuple[str, ...]

    async def invoke(self, data: TypedData, client: str = "", metadata: Mapping[str, TypedData] = {}) -> Any:
        """Call the function and return its encoded result; `client` configures its durable client."""
        arguments = [ParameterBinding(name=self.trigger["name"], data=data)]
        arguments += [ParameterBinding(name=p, data=TypedData(string=client)) for p in self.client_parameters]
        invocation = SimpleNamespace(
            invocation_id=str(uuid.uuid4()),
            function_id=self.id,
            input_data=arguments,
            trigger_metadata=metadata,
            trace_context=_NO_TRACE,
            retry_context=_NO_RETRY,
        )
        response = await runtime.invocation_request(_request(invocation_request=invocation))
        if response.result.status != StatusResult.Success:
            raise FunctionFailed(response.result.exception.message, response.result.exception.stack_trace)
        return response.return_value and response.return_value.value


class App:
    def __init__(self, settings: Settings, functions: list[Function]) -> None:
        self.settings = settings
        self.functions = functions
        self._by_name = {(f.trigger["type"], _public_name(f).lower()): f for f in functions}

    def find(self, trigger_type: str, name: str) -> Function | None:
        return self._by_name.get((trigger_type, name.lower()))

    def triggered_by(self, trigger_type: str) -> list[Function]:
        return [function for function in self.functions if function.trigger["type"] == trigger_type]


_loaded: dict[Path, App] = {}


async def load_app(folder: Path) -> App:
    """Index the app, once per process: the worker library's registry is global."""
    folder = folder.resolve()
    if folder not in _loaded:
        if not (folder / "function_app.py").is_file():
            raise HostError(f"There is no function_app.py in {folder}.")
        settings = read_settings(folder / "host.json")
        worker.prepare()
        functions = await _index(folder)
        _check_names_are_free(folder, functions)
        _loaded[folder] = App(settings, functions)
    return _loaded[folder]


async def _index(folder: Path) -> list[Function]:
    init = SimpleNamespace(capabilities={}, function_app_directory=str(folder))
    with _importing_from(folder):
        response = await runtime.worker_init_request(_request(worker_init_request=init))
    if response.result.status != StatusResult.Success:
        failure = response.result.exception
        # The library appends a page of advice to an import error.
        reason = failure.message.splitlines()[0].partition(" Cannot find module.")[0]
        error = HostError(f"The function app in {folder} failed to load: {reason}")
        error.add_note(failure.stack_trace)
        raise error
    response = await runtime.functions_metadata_request(_request())
    return [_function(metadata) for metadata in response.function_metadata_results or []]


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Make `import function_app` mean this folder's, without disturbing another app's."""
    other = sys.modules.pop("function_app", None)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # for the app's lazy imports
        sys.modules.pop("function_app", None)
        if other:
            sys.modules["function_app"] = other


def _check_names_are_free(folder: Path, functions: list[Function]) -> None:
    """The library registers functions by name alone. Only its own built-ins are alike in every app."""
    names = {function.name for function in functions if not function.name.startswith("BuiltIn__")}
    for other_folder, other in _loaded.items():
        if shared := names & {function.name for function in other.functions}:
            raise HostError(f"The apps in {other_folder} and {folder} both define {min(shared)}.")


def _function(metadata: Any) -> Function:
    bindings = [json.loads(raw) for raw in metadata.raw_bindings]
    return Function(
        name=metadata.name,
        id=metadata.function_id,
        trigger=next(binding for binding in bindings if binding["type"].endswith("Trigger")),
        client_parameters=tuple(
            binding["name"] for binding in bindings if binding["type"] == "durableClient"
        ),
    )


def _public_name(function: Function) -> str:
    trigger = function.trigger
    return (
        trigger.get("orchestration") or trigger.get("activity") or trigger.get("entityName") or function.name
    )


def _request(**message: SimpleNamespace) -> SimpleNamespace:
    return SimpleNamespace(
        request=SimpleNamespace(**message), properties={"protos": protos, "host": "127.0.0.1"}
    )
