"""A cell is one tool doing one job on one cloud. Each run of it gets a new sandbox and a new folder."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from benchmarks import peer, product, revisions
from benchmarks.clouds import Clouds
from benchmarks.processes import Command

CAPKEEPER, DEFAULT, TUNED = TOOLS = ("capkeeper", "default", "tuned")
RELEASE = "a17c35f"
"""The last release. It is a further tool, which is measured only if it is asked for."""
OPERATION_SECONDS = 2

# Not the system's temporary folder, which may be in memory, where flushing the hub would cost nothing.
FOLDER = Path(__file__).parents[1] / ".tools" / "bench"


@dataclass(frozen=True)
class Cell:
    job: str
    tool: str
    cloud: str
    size: int  # reservations, or stacks
    operation_seconds: int = OPERATION_SECONDS
    rate_limits: bool = True

    def __str__(self) -> str:
        job, tool, cloud, size, seconds, limited = astuple(self)
        return f"{job} {tool} {cloud} {size} {seconds}s{'' if limited else ' unlimited'}"


@contextmanager
def new_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=FOLDER) as name:
        yield Path(name)


@contextmanager
def stage(cell: Cell) -> Iterator[tuple[Clouds, dict[str, Command]]]:
    """Empty clouds, and the tool's apply, plan and destroy against them."""
    clouds = Clouds(cell.operation_seconds, rate_limits=cell.rate_limits)
    with new_folder() as folder, new_folder() as code:
        where = clouds.sandbox, folder, cell.cloud, cell.size
        if cell.tool == CAPKEEPER:
            tool = product.commands(*where)
        elif cell.tool == RELEASE:
            revisions.export(RELEASE, code)
            revisions.prepare(code)
            tool = product.commands(*where, PYTHONPATH=str(code))
        else:
            tool = peer.commands(*where, tuned=cell.tool == TUNED)
        with tool as commands:
            yield clouds, commands
