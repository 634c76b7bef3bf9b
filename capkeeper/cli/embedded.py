"""The app on the embedded host, in this process."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import capkeeper
from capkeeper.cli.api import Api
from capkeeper.cli.environment import label_cache, use_cache, use_sandbox
from capkeeper.cli.exits import Interrupted, Stop
from capkeeper.cli.folder import Address, published
from capkeeper.cli.streams import note
from capkeeper.cli.target import Target
from capkeeper.host import FunctionFailed, Host, HostError
from capkeeper.host.server import on_loopback

if TYPE_CHECKING:
    from capkeeper.sandbox import World

# How long a command stays on for runs that it did not ask for, such as an overdue expiry.
PATIENCE = timedelta(minutes=2)
SILENT_SECONDS = 1


def app_folder() -> Path:
    """A wheel carries the app inside the package. In a checkout it lies beside it."""
    package = Path(capkeeper.__file__).parent
    return package / "app" if (package / "app").is_dir() else package.parent


class Embedded(Api):
    def __init__(self, host: Host, *, skips_waits: Callable[[], bool]) -> None:
        self.host = host
        self._skips_waits = skips_waits
        self._skip_to: datetime | None = None

    async def send(self, method: str, target: str, body: bytes, headers: dict[str, str]) -> tuple[int, bytes]:
        if method != "GET":
            self._skip_to = None  # It may lie beyond the end of the work that this request starts.
        with _explaining_failures():
            response = await self.host.http(method, target, headers, body)
        return response.status, response.body

    async def pause(self, seconds: float) -> None:
        if not self._skips_waits():
            with suppress(TimeoutError), _explaining_failures():
                await asyncio.wait_for(self.host.settle_after_work(), seconds)
            return
        # Skip only to what was pending before the caller's last look. What has been scheduled
        # since may lie beyond the end of the work, and could be the stack's expiry.
        if self._skip_to:
            self.host.jump(self._skip_to)
        await self.host.settle()
        self._skip_to = self.host.next_due()

    async def catch_up(self) -> None:
        """Start whatever fell due while no host was running."""
        await self.host.fire_timer("sweep")
        await self.host.settle()

    async def finish_runs(self) -> None:
        """See runs to their end, if that is near: a release that stops halfway is still billed."""
        deadline = self.host.now() + PATIENCE
        told: list[str] = []
        await self.host.settle()
        while (due := self.host.next_due()) and due < deadline:
            running = [status.stack for status in await self.stacks() if status.run]
            if not running:
                return
            if self._skips_waits():
                self.host.jump(due)
            elif running != told:
                note(f"Finishing the work under way on {', '.join(running)}.")
            told = running
            await asyncio.sleep((due - self.host.now()).total_seconds())
            await self.host.settle()

    async def finish_deliveries(self) -> None:
        """Wait for the alerts under way, and say so if a receiver is slow."""
        await self.host.settle()
        why = "Waiting for a receiver of alerts to answer. One that fails is tried again by a later command."
        telling = asyncio.get_running_loop().call_later(SILENT_SECONDS, note, why)
        try:
            await self.host.drain()
        finally:
            telling.cancel()


@asynccontextmanager
async def embed(
    target: Target, world: "World | None", *, wait: bool, setup: str | None, taking_over: bool = False
) -> AsyncIterator[Embedded]:
    """The API of the target's folder, which the caller holds. With a `setup`, other commands can use it."""
    async with AsyncExitStack() as exits:
        opening = open_host(target, world, skip_waits=target.sandbox, shared=setup is not None)
        host = await exits.enter_async_context(opening)
        contacted = None
        if setup is not None:
            key = secrets.token_urlsafe(32)
            url, contacted = await exits.enter_async_context(on_loopback(host, key))
            exits.enter_context(published(target.folder, Address(url, key, target.sandbox_url, setup)))
        # Skipping one job's waits would use up another job's lease.
        api = Embedded(
            host, skips_waits=lambda: target.sandbox and not (taking_over or (contacted and contacted()))
        )
        await api.catch_up()

        async def finish() -> None:
            if wait:
                await api.finish_runs()
            await api.finish_deliveries()

        try:
            yield api
        except Interrupted:
            raise
        except Stop:
            await finish()
            raise
        await finish()


@asynccontextmanager
async def open_host(
    target: Target, world: "World | None", *, skip_waits: bool, shared: bool = False
) -> AsyncIterator[Host]:
    """The host of the target's folder, which the caller holds, with the target's clouds."""
    # A receiver of alerts that does not answer must not hold up the command's own request.
    host = Host(app_folder(), target.folder / "hub.db", skip_time=skip_waits, background=["deliver"])
    use_cache(target.folder)
    if target.sandbox:
        # Where waits cannot be skipped, the sandbox makes none. Nor can they once another command joins.
        pace = {} if skip_waits and not shared else {"operation_seconds": 0, "lag_seconds": 0}
        async with open_with_sandbox(host, world, store=target.folder / "clouds.db", **pace):
            yield host
        return
    if target.sandbox_url:
        use_sandbox(target.sandbox_url)
    with _explaining_failures():
        async with host:
            yield host


@asynccontextmanager
async def open_with_sandbox(host: Host, world: "World | None", **settings: Any) -> AsyncIterator[None]:
    from capkeeper.sandbox import Sandbox, Server, StoreError  # only this mode pays for the import

    # The settings must be in place before the host resumes any work, but the sandbox needs the
    # hub's clock. So the port comes first, and its clouds are put behind it as the host opens.
    with Server(_NoClouds()) as server, _explaining_failures():
        use_sandbox(server.url)
        async with host:
            try:
                server.sandbox = sandbox = Sandbox(host.now, world, **settings)
            except StoreError as error:
                raise Stop(f"{error}. To start afresh, delete its folder.") from None
            label_cache(sandbox.edition())
            yield


class _NoClouds:
    def handle(self, request: object) -> Any:
        raise RuntimeError("The sandbox is not open.")


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except (HostError, FunctionFailed) as error:
        raise Stop(str(error)) from None
