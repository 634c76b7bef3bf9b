"""Many stacks on one `capkeeper serve`, beside the last release: what they cost, and how fast it answers."""

import asyncio
import json
import random
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import batched, cycle
from pathlib import Path
from urllib.parse import urlencode

from benchmarks import dashboard, product, revisions, workload
from benchmarks.cells import RELEASE, Cell, new_folder
from benchmarks.processes import Failed, Process
from benchmarks.serving import (
    REQUESTS,
    SWEEP_SECONDS,
    Client,
    free_port,
    wait_between_sweeps,
    wait_for_start,
)
from benchmarks.workload import OFFERS, SET_SIZE
from capkeeper.cli.environment import use_sandbox
from capkeeper.host import Host
from capkeeper.sandbox import Sandbox, Server

APPLIES_AT_ONCE = 20
IDLE_SECONDS = 20
POLL_SECONDS = 0.2
LONGEST_SECONDS = 2400


@dataclass(frozen=True)
class Filled:
    serve: Process
    client: Client
    names: list[str]
    folder: Path
    sandbox: Sandbox
    sandbox_url: str
    fill: dict[str, float]

    def stop(self) -> float:
        """Return the host's peak memory."""
        self.serve.watch_for(0)  # The last sample.
        self.serve.kill()
        return self.serve.finish().memory


def stacks(count: int) -> Iterator[tuple[str, dict]]:
    """Each holds one set, on one cloud after the other."""
    for index, cloud in zip(range(count), cycle(OFFERS), strict=False):
        name = f"stack-{index:04}"
        yield name, workload.manifest(name, cloud, SET_SIZE)


def measure(cell: Cell) -> dict:
    # Filling a host takes minutes, so both fill at once. No request is timed until the release's has stopped.
    with new_folder() as release, new_folder() as now, ThreadPoolExecutor() as pool:
        revisions.export(RELEASE, release)
        revisions.copy_working_tree(now)
        of_release = pool.submit(_measure_release, cell, release)
        with _filled(cell, now) as host:
            host.serve.watch(until=of_release.done)
            fill_of_release, memory_of_release = of_release.result()
            last_call = host.sandbox.calls()[-1]
            figures = dashboard.visit(host.serve, host.client, host.names) | _read_stacks(host)
            between = _idle_percent(host.serve)
            if host.sandbox.calls()[-1] is not last_call:
                raise Failed("a cloud was called after the stacks were ready")
            memory = host.stop()
            use_sandbox(host.sandbox_url)
            sweep = asyncio.run(_sweep_cpu(next(host.folder.rglob("hub.db"))))
    return figures | {
        "fill": host.fill,
        "fill_of_release": fill_of_release,
        "idle": {
            "between_sweeps": between,
            "sweep_cpu": sweep,
            "percent": between + sweep / SWEEP_SECONDS * 100,
        },
        "memory": {"now": memory, "release": memory_of_release},
    }


def _measure_release(cell: Cell, code: Path) -> tuple[dict[str, float], float]:
    """Give the release those of the same requests that it knows, so that its memory is for the same job."""
    with _filled(cell, code) as host:
        host.client.milliseconds([dashboard.PAGE] * REQUESTS)
        _read_stacks(host)
        return host.fill, host.stop()


@contextmanager
def _filled(cell: Cell, code: Path) -> Iterator[Filled]:
    """Start a host that runs `code`, on clouds of its own, and apply every stack."""
    revisions.prepare(code)
    sandbox = Sandbox(operation_seconds=cell.operation_seconds, lag_seconds=0, rate_limits=cell.rate_limits)
    port, key = free_port(), secrets.token_hex()
    # No check falls due, so any later call to a cloud is a request's.
    manifests = {
        name: manifest | {"check_every": "1d", "ttl": "30d", "tags": {"team": f"team-{index % 10}"}}
        for index, (name, manifest) in enumerate(stacks(cell.size))
    }
    with new_folder() as folder, Server(sandbox) as server:
        settings = {"CAPKEEPER_KEY": key, "PYTHONPATH": str(code)}
        command = product.command(folder, server.url, "serve", "--port", str(port), **settings)
        with Process(command, LONGEST_SECONDS) as serve:
            client = Client(port, key)
            wait_for_start(serve, client)
            started, cpu_before = time.perf_counter(), serve.cpu_so_far()
            _apply_all(client, manifests, serve)
            wall, cpu = time.perf_counter() - started, serve.cpu_so_far() - cpu_before
            if len(sandbox.state()["reservations"]) != len(manifests) * SET_SIZE:
                raise Failed("the clouds do not hold what the stacks say")
            fill = {"wall": wall, "cpu_per_stack": cpu / len(manifests)}
            yield Filled(serve, client, list(manifests), folder, sandbox, server.url, fill)


def _read_stacks(host: Filled) -> dict:
    client, choices = host.client, random.Random(0).choices
    pages, statuses = _cursors(client, len(host.names)), [f"/api/stacks/{name}" for name in host.names]
    return {
        "list": client.milliseconds(choices(pages, k=REQUESTS)) | {"pages": len(pages)},
        "status": client.milliseconds(choices(statuses, k=REQUESTS)),
    }


def _apply_all(client: Client, manifests: dict[str, dict], serve: Process) -> None:
    for names in batched(manifests, APPLIES_AT_ONCE, strict=False):
        for name in names:
            client.send("PUT", f"/api/stacks/{name}", manifests[name])
        for name in names:
            while (status := client.send("GET", f"/api/stacks/{name}"))["state"] == "working":
                serve.watch_for(POLL_SECONDS)
            if status["state"] != "ready":
                raise Failed(f"{name} is {status['state']}: {json.dumps(status)[:1500]}")


def _cursors(client: Client, count: int) -> list[str]:
    """The target of every page of the list, at its default size."""
    targets, listed = ["/api/stacks"], 0
    while True:
        page = client.send("GET", targets[-1])
        listed += len(page["stacks"])
        if not page["next"]:
            break
        targets.append(f"/api/stacks?{urlencode({'after': page['next']})}")
    if listed != count:
        raise Failed(f"the list has {listed} stacks, not {count}")
    return targets


def _idle_percent(serve: Process) -> float:
    """Between two sweeps. So short a look would catch one only by chance, so its share is added later."""
    wait_between_sweeps(serve, IDLE_SECONDS)
    cpu = serve.cpu_so_far()
    serve.watch_for(IDLE_SECONDS)
    return (serve.cpu_so_far() - cpu) / IDLE_SECONDS * 100


async def _sweep_cpu(hub: Path) -> float:
    async with Host(product.APP, hub, start=datetime.now(UTC)) as host:
        await host.fire_timer("sweep")  # the first call of anything pays for imports
        await host.settle()
        started = time.process_time()
        await host.fire_timer("sweep")
        await host.settle()
        return time.process_time() - started
