"""Which cells each section of the report needs."""

from dataclasses import replace
from itertools import product

from benchmarks.cells import CAPKEEPER, DEFAULT, RELEASE, TOOLS, TUNED, Cell
from benchmarks.workload import OFFERS

SMALL, LARGE, HUGE = 3, 60, 600
SLOW_SECONDS = 7
FLEET = Cell("fleet", CAPKEEPER, "all", 1000, operation_seconds=0, rate_limits=False)
GROWTH = Cell("growth", CAPKEEPER, "all", 9)
HISTORY = Cell("history", CAPKEEPER, "all", 1000, operation_seconds=0, rate_limits=False)
FORECAST = Cell("forecast", CAPKEEPER, "aws", SMALL, rate_limits=False)
START_UP = Cell("start-up", CAPKEEPER, "all", 0)
CATALOGUES = Cell("offers", CAPKEEPER, "all", 0, rate_limits=False)
INVENTORY = Cell("inventory", CAPKEEPER, "all", 5000, operation_seconds=0, rate_limits=False)
JOBS = [Cell("job", CAPKEEPER, cloud, SMALL, operation_seconds=0, rate_limits=False) for cloud in OFFERS]

SECTIONS: dict[str, list[Cell]] = {
    "compare": [
        Cell("lifecycle", tool, cloud, size)
        for cloud, size, tool in product(OFFERS, (SMALL, LARGE), (*TOOLS, RELEASE))
    ],
    "slow": [
        Cell("lifecycle", tool, cloud, size, SLOW_SECONDS)
        for cloud, size, tool in product(OFFERS, (SMALL, LARGE), (CAPKEEPER, TUNED))
    ],
    "scale": [
        Cell("lifecycle", CAPKEEPER, cloud, size, rate_limits=False)
        for cloud, size in product(OFFERS, (LARGE, HUGE))
    ],
    "fleet": [FLEET],
    "dashboard": [FLEET],  # Both come from one filled host.
    "growth": [GROWTH],
    "history": [HISTORY],
    "forecast": [FORECAST],
    "start-up": [START_UP],
    "offers": [CATALOGUES],
    "inventory": [INVENTORY],
    "job": JOBS,
    "failures": [
        Cell(job, tool, cloud, SMALL)
        for job, cloud, tool in product(("stock-out", "kill"), OFFERS, (CAPKEEPER, DEFAULT))
    ],
}
REPEATED = "compare"
UNTIMED = {"growth", "stock-out", "kill"}


def measured_as(cell: Cell) -> Cell:
    """The aws provider has no polling to tune, and one set fits in the default parallelism."""
    same = (cell.tool, cell.cloud, cell.size) == (TUNED, "aws", SMALL)
    return replace(cell, tool=DEFAULT) if same else cell
