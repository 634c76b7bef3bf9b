"""Answer the dashboard's requests. A page has its style and script inline, and loads nothing else."""

import base64
import hashlib
import os
from pathlib import Path
from typing import Any

import jinja2
from azure.functions import HttpRequest, HttpResponse

from capkeeper import breakdown, chart, words
from capkeeper.core.spec.fields import format_time
from capkeeper.core.spec.problems import BadInput, suggestion
from functions import fleet, history, hub, summaries
from functions.answers import Refusal
from functions.dashboard import attention, detail, wording
from functions.dashboard.overview import Entry, overview
from functions.dashboard.query import CHOICES, PERIODS, Query

LABEL = "CAPKEEPER_LABEL"

_FOLDER = Path(__file__).parent
_STYLE = (_FOLDER / "style.css").read_text(encoding="utf-8") + chart.STYLE
_SCRIPT = (_FOLDER / "live.js").read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": (
        f"default-src 'none'; style-src '{_hash(_STYLE)}'; script-src '{_hash(_SCRIPT)}'; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    # The first address may hold a key, so it must reach no other site and no cache.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(
    style=_STYLE,
    script=_SCRIPT,
    edition=_hash(_STYLE + _SCRIPT),
    choices=CHOICES,
    attention=attention,
    breakdown=breakdown,
    words=words,
    wording=wording,
    format_time=format_time,
)


async def page(req: HttpRequest, client: hub.Client) -> HttpResponse:
    """Answer with the fleet or one stack. A browser is also refused with a page."""
    try:
        query = Query.of(req.url)
        return await (_stack(client, query) if query.stack else _fleet(client, query))
    except (BadInput, Refusal) as error:
        if "text/html" not in req.headers.get("Accept", ""):
            raise
        refusal = error if isinstance(error, Refusal) else Refusal(400, str(error), error.problems)
        return _render("refusal.html", refusal.document.status, problem=refusal.document)


def shell() -> HttpResponse:
    """Answer with a page that holds no data. Its script fetches `page` with the key in a header."""
    return _render("base.html", label="")


async def _fleet(client: hub.Client, query: Query) -> HttpResponse:
    stacks = await fleet.read(client)
    now = await fleet.now(client, stacks)
    return _render("fleet.html", query=query, now=now, view=overview(stacks, query, now))


async def _stack(client: hub.Client, query: Query) -> HttpResponse:
    entity = await hub.entity(client, query.stack)
    if not (opened := summaries.open_stack(entity) if entity else None):
        hint = suggestion(query.stack, await hub.listing(client))
        raise Refusal(404, f"there is no stack named '{query.stack}'{hint}")
    stack, status = opened
    now = await fleet.now(client, [stack])
    since = now - PERIODS[query.period]
    past = await history.past(client, stack.name, since)
    return _render(
        "stack.html",
        query=query,
        now=now,
        entry=Entry.of(stack, now),
        status=status,
        coming=detail.coming(stack, now),
        charts=detail.charts(past, since, now),
        events=past.events[::-1],
    )


def _render(template: str, code: int = 200, /, **values: Any) -> HttpResponse:
    html = _TEMPLATES.get_template(template).render({"label": os.environ.get(LABEL, ""), **values})
    return HttpResponse(html, status_code=code, headers=_HEADERS)
