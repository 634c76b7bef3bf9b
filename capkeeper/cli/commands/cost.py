"""`cost`, which estimates what a period cost, as a table or for a spreadsheet."""

import csv
import sys
from collections.abc import Mapping, Sequence

from rich.text import Text

from capkeeper.cli.connection import connect
from capkeeper.cli.exits import BAD_INPUT, DONE, Stop, naming_flags
from capkeeper.cli.streams import note, print_json, printable
from capkeeper.cli.target import Target
from capkeeper.cli.views import layout, words
from capkeeper.cli.views.layout import columns, heading, paragraphs, show, text
from capkeeper.core.model.history import UNTAGGED, CostReport, CostRow


async def cost(flags: Mapping[str, str | None], target: Target, *, as_csv: bool, as_json: bool) -> int:
    """Print the cost of a period. `flags` are named as the route's parameters are."""
    if as_csv and as_json:
        raise Stop("give only one of --csv and --json", BAD_INPUT)
    async with connect(target) as api:
        with naming_flags():
            report = await api.cost({name: value for name, value in flags.items() if value is not None})
    if as_json:
        print_json(report.model_dump(mode="json"))
    elif as_csv:
        _print_csv(report)
    else:
        show(_cost_lines(report))
    return DONE


def _print_csv(report: CostReport) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(CostRow.model_fields)
    for row in report.rows:
        key, *amounts = row.model_dump().values()
        writer.writerow([as_text(key), *(f"{amount:.4f}" for amount in amounts)])
    for warning in report.warnings:
        note(f"warning: {warning}")


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a tag as a formula, or from reading `007` or `1-2` as a value.

    Where the locale makes it split cells at semicolons, what follows one begins a cell too.
    """
    parts = printable(cell).split(";")
    return ";".join(p if p in ("", UNTAGGED) or p[0].isalpha() else f"'{p}" for p in parts)


def _cost_lines(report: CostReport) -> list[Text]:
    period = f"from {words.minute(report.since)} to {words.minute(report.until)} UTC"
    warnings = layout.warnings(report.warnings)
    if not report.rows:
        return [text(f"No cost is recorded {period}."), *warnings]
    table: list[Sequence[layout.Cell]] = [
        heading(report.by, "total", "idle", "idle share", "unpriced hours"),
        *([row.key or "(empty)", *_amounts(row)] for row in report.rows),
        [text(cell, "bold") for cell in ("all", *_amounts(report))],
    ]
    shown = table if report.unpriced_hours else [row[:-1] for row in table]
    footer = text(f"An estimate at list prices, {period}.")
    return paragraphs(columns(shown, right=range(1, 5)), [footer, *warnings])


def _amounts(row: CostRow | CostReport) -> list[str]:
    idle_known = not (row.unpriced_hours or row.use_unknown)
    total = words.at_least(None if row.unpriced_hours else row.total, row.total)
    idle = words.at_least(row.idle if idle_known else None, row.idle)
    share = f"{row.idle / row.total:.0%}" if row.total and idle_known else "-"
    return [total, idle, share, f"{row.unpriced_hours:,.2f}"]
