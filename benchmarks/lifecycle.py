"""Apply, plan with nothing to change, destroy. The cloud's own state says whether each was done."""

import json

from benchmarks import processes
from benchmarks.cells import CAPKEEPER, RELEASE, Cell, stage
from benchmarks.processes import Failed


def measure(cell: Cell) -> dict:
    figures = {}
    with stage(cell) as (clouds, commands):
        for verb, left in (("apply", cell.size), ("plan", cell.size), ("destroy", 0)):
            done = processes.run(commands[verb]).check()
            clouds.expect(cell.cloud, left)
            figures[verb] = {"wall": done.wall, "cpu": done.cpu, "memory": done.memory, **clouds.traffic()}
            if verb == "plan":
                changes = json.loads(done.stdout)["changes"] if cell.tool in (CAPKEEPER, RELEASE) else []
                if changes or figures[verb]["writes"]:
                    raise Failed(f"the plan is no no-op: {done.stdout[-1500:]}")
            clouds.rest()
    return figures
