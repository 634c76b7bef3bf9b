"""Draw what a resource wanted, held and used over time, as inline SVG, for `simulate` and the dashboard.

Only the shapes stretch with the page, so the labels stay readable on a phone.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from html import escape
from itertools import count
from typing import NamedTuple

from capkeeper import words
from capkeeper.breakdown import Use

WIDTH, HEIGHT = 1000, 220
"""The shapes' own units. The height is also in pixels."""
TOP, BOTTOM = 22, HEIGHT - 40
MOST_TIME_TICKS = 12
TICK_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, *(1440 * d for d in (1, 2, 7, 14, 30, 91, 365)))

STYLE = """
:root { --held: light-dark(#a9cdf5, #2c4d75); --used: light-dark(#1f66c1, #6aaaf5);
  --wanted: light-dark(#c2410c, #fb923c); --unknown: light-dark(#c5cbd4, #4a5361) }
.chart { display: block; width: calc(100% - 60px); margin: 0 20px 0 40px; overflow: visible }
.chart svg { overflow: visible }
.chart path.held { fill: var(--held) } .chart path.used { fill: var(--used) }
.chart path.unknown { fill: var(--unknown) }
.chart path.wanted { fill: none; stroke: var(--wanted); stroke-width: 2; stroke-dasharray: 6 4;
  vector-effect: non-scaling-stroke }
.chart line { stroke: var(--grid) } .chart text { fill: var(--soft); font-size: 12px }
.chart .mark line { stroke: var(--ink) } .chart .mark text { fill: var(--ink) }
.chart rect { fill: transparent } .chart rect:hover { fill: #8883 }
.legend { display: flex; flex-wrap: wrap; gap: 0 16px; color: var(--soft) }
.legend i { display: inline-block; width: 16px; height: 10px; margin-right: 6px }
.legend .held { background: var(--held) } .legend .used { background: var(--used) }
.legend .unknown { background: var(--unknown) }
.legend .wanted { height: 4px; border-top: 2px dashed var(--wanted) }
@media (max-width: 700px) { .chart .minor { display: none } }
"""
"""The page defines the colours `--ink`, `--soft` and `--grid`."""


class Point(NamedTuple):
    """The counts from this time until the next point."""

    time: datetime
    wanted: int
    held: int
    use: Use


class Mark(NamedTuple):
    """A moment that explains a change, such as an expiry."""

    time: datetime
    label: str


def draw(name: str, points: Sequence[Point], start: datetime, end: datetime, marks: Sequence[Mark]) -> str:
    """Return a legend and the chart. There is at least one point, and none is outside the period."""
    most = max(max(point.wanted, point.held, point.use.units, 1) for point in points)
    step = next(s for power in count() for base in (1, 2, 5) if (s := base * 10**power) * 5 >= most)
    scale = _Scale(start, end, top=-(-most // step) * step)
    series: dict[str, Callable[[Point], int]] = {
        "held": lambda point: point.held,
        "unknown": lambda point: 0 if point.use.known else point.held,
        "used": lambda point: point.use.units,
        "wanted": lambda point: point.wanted,
    }
    if all(point.use.known for point in points):
        del series["unknown"]
    floor = f"V{BOTTOM}H{scale.x(points[0].time)}Z"
    paths = (
        f'<path class="{key}" d="{scale.steps(points, units)}{"" if key == "wanted" else floor}"/>'
        for key, units in series.items()
    )
    shapes = [
        *_unit_axis(scale, step),
        *_time_axis(scale),
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" preserveAspectRatio="none">',
        *paths,
        *_tooltips(scale, points),
        "</svg>",
        *_marks(scale, marks),
    ]
    names = {"wanted": "wanted", "held": "held", "used": "used", "unknown": "use unknown"}
    legend = "".join(f'<span><i class="{key}"></i>{names[key]}</span>' for key in names if key in series)
    label = f"Units of {escape(name)} wanted, held and used over time, in UTC"
    return (
        f'<p class="legend">{legend}</p>\n'
        f'<svg class="chart" height="{HEIGHT}" role="img" aria-label="{label}">\n{"\n".join(shapes)}\n</svg>'
    )


@dataclass(frozen=True)
class _Scale:
    start: datetime
    end: datetime
    top: int

    def share(self, time: datetime) -> float:
        return (time - self.start) / (self.end - self.start)

    def x(self, time: datetime) -> int:
        return round(WIDTH * self.share(time))

    def y(self, units: int) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * units / self.top, 1)

    def steps(self, points: Sequence[Point], units: Callable[[Point], int]) -> str:
        """Of the points that fall on one `x`, draw only the highest and the last."""
        columns: dict[int, list[int]] = {}
        for point in points:
            columns.setdefault(self.x(point.time), []).append(units(point))
        moves = (f"H{x}V{self.y(max(each))}V{self.y(each[-1])}" for x, each in columns.items())
        return f"M{self.x(points[0].time)} {self.y(units(points[0]))}{''.join(moves)}H{WIDTH}"


def _unit_axis(scale: _Scale, step: int) -> Iterator[str]:
    for units in range(0, scale.top + 1, step):
        y = scale.y(units)
        yield f'<line x1="0" x2="100%" y1="{y}" y2="{y}"/>'
        yield f'<text x="-8" y="{y}" dy="4" text-anchor="end">{units}</text>'


def _time_axis(scale: _Scale) -> Iterator[str]:
    """Draw the ticks. A narrow page shows only every third label, so only those carry the date."""
    steps = (timedelta(minutes=minutes) for minutes in TICK_MINUTES)
    step = next(step for step in steps if step * MOST_TIME_TICKS >= scale.end - scale.start)
    midnight = scale.start.replace(hour=0, minute=0, second=0, microsecond=0)
    first, day = midnight - (midnight - scale.start) // step * step, None
    for index in range((scale.end - first) // step + 1):
        tick = first + index * step
        x, minor = f"{scale.share(tick):.2%}", index % 3 > 0
        upper = f"{tick:%H:%M}" if step.days == 0 else f"{tick:%a}" if step.days < 7 else f"{tick:%Y}"
        yield f'<g class="{"minor" if minor else "major"}" text-anchor="middle">'
        yield f'<line x1="{x}" x2="{x}" y1="{TOP}" y2="{BOTTOM + 5}"/>'
        yield f'<text x="{x}" y="{BOTTOM + 19}">{upper}</text>'
        if step.days or (not minor and tick.date() != day):
            day = tick.date()
            yield f'<text x="{x}" y="{BOTTOM + 35}">{tick.day} {tick:%b}</text>'
        yield "</g>"


def _marks(scale: _Scale, marks: Sequence[Mark]) -> Iterator[str]:
    """Label a mark only where it leaves room for the next one's label."""
    shown = sorted(mark for mark in marks if scale.start <= mark.time <= scale.end)
    shares = [scale.share(mark.time) for mark in shown]
    for mark, share, following in zip(shown, shares, [*shares[1:], 2], strict=False):
        x, anchor = f"{share:.2%}", "start" if share < 0.1 else "end" if share > 0.9 else "middle"
        yield f'<g class="mark"><title>{words.minute(mark.time)}: {escape(mark.label)}</title>'
        yield f'<line x1="{x}" x2="{x}" y1="{TOP - 6}" y2="{BOTTOM}"/>'
        if following - share > 0.2:
            room = "major" if following - share > 0.5 else "minor"
            yield f'<text class="{room}" x="{x}" y="11" text-anchor="{anchor}">{escape(mark.label)}</text>'
        yield "</g>"


def _tooltips(scale: _Scale, points: Sequence[Point]) -> Iterator[str]:
    for point, until in zip(points, [*(point.time for point in points[1:]), scale.end], strict=True):
        x = scale.x(point.time)
        if width := scale.x(until) - x:
            counts = f"{point.wanted} wanted, {point.held} held, {point.use.in_words}"
            box = f'x="{x}" y="{TOP}" width="{width}" height="{BOTTOM - TOP}"'
            yield f"<rect {box}><title>From {words.minute(point.time)}: {counts}</title></rect>"
