"""Blocks as the API, the notifications, the sweep and the dashboard show them."""

import jsonschema_rs
import pytest

from capkeeper import breakdown
from capkeeper.cli.views.status_view import status_lines
from capkeeper.core.model import StackStatus
from tests.support.blocks import PURCHASE, pretrain, supply
from tests.support.pages import Page


def printed(status):
    return "\n".join(line.plain for line in status_lines(StackStatus.model_validate(status)))


def dashboard(rig):
    return Page(rig)["fleet"] + Page(rig, "stack=shop")["resource:gpus"]


@pytest.mark.slow
def test_a_committed_stack_is_announced_shown_and_released_at_the_end(rig, webhook):
    supply(rig, "aws")
    rig.apply(pretrain("aws"))
    status = rig.destroy("shop")
    api = rig.http("GET", "/api/openapi.json").json()
    jsonschema_rs.validate(
        {"$ref": "#/components/schemas/StackStatus", "components": api["components"]}, status
    )
    page = dashboard(rig)
    assert "Committed $960.00" in page and "2 x p5.48xlarge in us-east-1a on aws" in page
    assert "to Sat 16 Jan 11:30 UTC, for $960.00. It cannot be cancelled" in page

    rig.run(rig.host.fire_timer("sweep"))
    rig.advance("13d")
    types = [event["type"].removeprefix("capkeeper.stack.") for event in webhook.events]
    assert types == ["ready", "committed", "released"] and len(rig.sandbox.blocks()) == 1
    assert webhook.events[1]["data"]["resources"]["gpus"]["block"]["fee"] == 960
    assert "Committed $0.00" in dashboard(rig)


@pytest.mark.slow
def test_a_running_blocks_row_adds_up_to_its_header(rig):
    supply(rig, "aws")
    rig.apply(pretrain("aws"))
    rig.advance("10d")
    status = rig.status("shop")
    [row] = breakdown.rows(StackStatus.model_validate(status).resources["gpus"])
    header, first, *_ = printed(status).splitlines()
    assert row.held == 16 and "16 wanted, 16 held" in header and "$20.00/h" in header
    assert "p5.48xlarge (weight 8)  16 held" in first


def test_a_purchase_in_doubt_is_shown_as_such(rig):
    supply(rig, "aws")
    rig.sandbox.inject("drop_before", operation=PURCHASE["aws"])
    rig.apply(pretrain("aws"), wait=False)
    rig.advance("2m")
    for shown in (printed(rig.status("shop")), dashboard(rig)):
        assert "16 in doubt: the block may have been bought" in shown and "no longer listed" not in shown
