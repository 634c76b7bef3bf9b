"""The targets, and whether the results meet them."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace

from benchmarks import floors
from benchmarks.cells import CAPKEEPER, DEFAULT, OPERATION_SECONDS, RELEASE, TUNED, Cell
from benchmarks.results import Results
from benchmarks.sections import (
    CATALOGUES,
    FLEET,
    FORECAST,
    GROWTH,
    HISTORY,
    HUGE,
    INVENTORY,
    JOBS,
    LARGE,
    SLOW_SECONDS,
    SMALL,
    START_UP,
)

COMPARISONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}
PAGES = {"fleet": "The dashboard", "stack": "A stack's page", "metrics": "Metrics"}


@dataclass(frozen=True)
class Target:
    title: str
    comparison: str
    limit: float
    unit: str
    value: float | None

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "not measured"
        met = COMPARISONS[self.comparison](self.value, self.limit)
        return f"{self.value:.2f}{self.unit} {'met' if met else '**missed**'}"


def on_cloud(results: Results, cloud: str) -> Iterator[Target]:
    small, large = (Cell("lifecycle", CAPKEEPER, cloud, size) for size in (SMALL, LARGE))

    def against(tool: str, cell: Cell, verb: str, measure: str) -> tuple[float | None, float | None]:
        return results.median(cell, verb, measure), results.median(replace(cell, tool=tool), verb, measure)

    for verb in ("apply", "destroy", "plan"):
        ours, theirs = against(TUNED, large, verb, "wall")
        title = f"Speed of {verb} over the tuned peer's, {LARGE} reservations"
        yield Target(title, "at least", 1, "x", _ratio(theirs, ours))
    for verb in ("apply", "destroy"):
        ours, theirs = against(DEFAULT, large, verb, "wall")
        title = f"Speed of {verb} over the default peer's, {LARGE} reservations"
        yield Target(title, "at least", 5, "x", _ratio(theirs, ours))
    for seconds in (OPERATION_SECONDS, SLOW_SECONDS):
        few, many = (replace(cell, operation_seconds=seconds) for cell in (small, large))
        for cell, limit in ((few, 1), (many, 0.5)):
            title = f"Calls of apply over the tuned peer's, {cell.size} reservations, {seconds} s operations"
            yield Target(title, "at most", limit, "x", _ratio(*against(TUNED, cell, "apply", "calls")))
        floor = sum(floors.chain(cloud, "apply", LARGE, seconds).values())
        title = f"Span of apply over the floor, {LARGE} reservations, {seconds} s operations"
        yield Target(title, "at most", 1.5, "x", _ratio(results.median(many, "apply", "span"), floor))
    ours, theirs = (results.whole(replace(large, tool=tool), max, "memory") for tool in (CAPKEEPER, TUNED))
    yield Target(
        f"Peak memory over the tuned peer's, {LARGE} reservations", "under", 1, "x", _ratio(ours, theirs)
    )
    ours, before = (results.whole(replace(large, tool=tool), max, "memory") for tool in (CAPKEEPER, RELEASE))
    title = f"Peak memory over that of {RELEASE}, {LARGE} reservations"
    yield Target(title, "at most", 1.1, "x", _ratio(ours, before))
    for name, measure, combine, limit in (("CPU", "cpu", sum, 12), ("Peak memory", "memory", max, 2)):
        cells = (replace(large, size=size, rate_limits=False) for size in (HUGE, LARGE))
        ratio = _ratio(*(results.whole(cell, combine, measure) for cell in cells))
        yield Target(f"{name} for {HUGE} reservations over {LARGE}", "at most", limit, "x", ratio)
    job = next(cell for cell in JOBS if cell.cloud == cloud)
    whole, *parts = (results.median(job, verb, "wall") for verb in ("run", "apply", "destroy"))
    beyond = None if whole is None else whole - sum(parts)
    yield Target("A job of no length, beyond apply plus destroy", "at most", 1, " s", beyond)


def on_one_host(results: Results) -> Iterator[Target]:
    plans = (Cell("lifecycle", tool, "gcp", SMALL) for tool in (CAPKEEPER, RELEASE))
    ratio = _ratio(*(results.median(cell, "plan", "wall") for cell in plans))
    yield Target(f"A no-op plan of {SMALL} on Google over that of {RELEASE}", "at most", 0.5, "x", ratio)
    ratio = _ratio(*(results.median(FLEET, side, "cpu_per_stack") for side in ("fill", "fill_of_release")))
    yield Target(f"CPU to apply a stack under `serve` over that of {RELEASE}", "at most", 0.5, "x", ratio)
    for part, title in (("list", "A page of the list"), ("status", "Stored status")):
        p95 = results.median(FLEET, part, "p95")
        yield Target(f"{title}, 95th percentile, {FLEET.size:,} stacks", "under", 100, " ms", p95)
    idle = results.median(FLEET, "idle", "percent")
    yield Target(f"Share of a core while nothing is due, {FLEET.size:,} stacks", "under", 5, "%", idle)
    yield Target(
        "The hub's peak in the second half-day above that in the first", "under", 1, "%", _growth(results)
    )
    for way in ("route", "command"):
        year = results.median(HISTORY, way, "wall")
        yield Target(f"A year's cost from the {way}, {HISTORY.size:,} stacks", "under", 2, " s", year)
    plain, *scheduled = (results.median(FORECAST, name, "wall") for name in ("none", "two", "daily"))
    added = None if plain is None else max(wall or 0 for wall in scheduled) - plain
    yield Target("What a year of hourly steps adds to a plan", "at most", 0.5, " s", added)
    one, every, again, served = (
        results.median(CATALOGUES, name, "wall") for name in ("one", "all", "again", "served")
    )
    yield Target("Offers in all regions over one region of each cloud", "at most", 3, "x", _ratio(every, one))
    yield Target("Offers in all regions a second time, from a running host", "under", 1, " s", served)
    yield Target("Offers in all regions a second time, as a command with no host", "under", 1, " s", again)
    peak = results.median(CATALOGUES, "all", "memory")
    yield Target("Peak memory of offers in all regions", "under", 300, " MiB", peak)
    yield from _inventory(results)
    yield from _start_up(results)
    yield from _dashboard(results)


def _dashboard(results: Results) -> Iterator[Target]:
    stacks = f"{FLEET.size:,} stacks"
    for part, title in PAGES.items():
        p95 = results.median(FLEET, part, "p95")
        yield Target(f"{title}, 95th percentile, {stacks}", "under", 200, " ms", p95)
    share = results.median(FLEET, "open", "percent")
    yield Target(f"Share of a core with ten open dashboards, {stacks}", "under", 5, "%", share)
    ratio = _ratio(*(results.median(FLEET, "memory", side) for side in ("now", "release")))
    yield Target(f"Peak memory over that of {RELEASE}, {stacks}", "at most", 1.2, "x", ratio)


def _inventory(results: Results) -> Iterator[Target]:
    many, few = INVENTORY.size, INVENTORY.size // 10
    for estate, title in (("aws", "on AWS"), ("all", "on three clouds")):
        lines = results.median(INVENTORY, f"{estate} {many}", "reports")
        yield Target(f"Progress lines of an inventory of {many:,}, {title}", "at least", 1, "", lines)
        ratio = _ratio(*(results.median(INVENTORY, f"{estate} {count}", "cpu") for count in (many, few)))
        yield Target(f"CPU of an inventory of {many:,} over one of {few}, {title}", "at most", 12, "x", ratio)
    for measure, title, limit, unit in (
        ("memory", "Peak memory", 300, " MiB"),
        ("message_kib", "Largest message", 1024, " KiB"),
        ("answer_kib", "Largest HTTP answer", 1024, " KiB"),
    ):
        yield Target(f"{title} of an inventory", "under", limit, unit, results.whole(INVENTORY, max, measure))


def _start_up(results: Results) -> Iterator[Target]:
    which = "`--version`, `--help`, `init` and completion"
    walls = [
        each["wall"] for run in results.figures(START_UP) for key, each in run.items() if key != "validate"
    ]
    ratio = _ratio(max(walls, default=None), results.median(START_UP, "validate", "wall"))
    yield Target(f"The slowest of {which} over `validate`", "at most", 1, "x", ratio)
    yield Target(f"Cloud SDKs loaded by {which}", "at most", 0, "", results.whole(START_UP, max, "sdks"))


def _growth(results: Results) -> float | None:
    for figures in results.figures(GROWTH):
        sizes = list(figures["kib_after_hours"].values())
        half = len(sizes) // 2
        return (max(sizes[half:]) / max(sizes[:half]) - 1) * 100  # single sizes wobble by a few pages
    return None


def _ratio(dividend: float | None, divisor: float | None) -> float | None:
    return None if dividend is None or divisor is None else dividend / divisor
