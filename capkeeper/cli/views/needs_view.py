"""Show which sources a plan has chosen for each need."""

from rich.text import Text

from capkeeper.cli.views import words
from capkeeper.cli.views.layout import columns, line, text
from capkeeper.core.model.api import Candidate, Choice


def need_lines(name: str, choice: Choice) -> list[Text]:
    """List the candidates, cheapest first, and then what was left out."""
    ranked = sorted(choice.candidates, key=lambda each: (each.whole_hourly is None, each.whole_hourly or 0))
    rows = [_cells(each) for each in ranked]
    table = columns(rows, indent=2)
    left_out = [text(f"  Left out on {reason}", "dim") for reason in choice.left_out]
    return [line(text(name, "bold"), f": {words.counted(len(rows), 'candidate')}"), *table, *left_out]


def _cells(each: Candidate) -> list[str]:
    shape = f"{each.gpus} x {each.gpu}" if each.gpu else f"{each.cpus} CPUs, {each.memory:g} GiB"
    zones = words.counted(len(each.zones), "zone") if each.zones else "regional"
    whole = "" if each.whole_hourly is None else f"{words.per_hour(each.whole_hourly)} in all"
    cloud = f"{each.cloud} {each.account}" if each.account else each.cloud
    return [cloud, each.region, zones, each.size, shape, words.per_hour(each.hourly), whole]
