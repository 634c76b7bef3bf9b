"""Alerts for people, through the real Apprise to a chat server on loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import pytest

from activities import alerts
from activities.alert_text import inert
from activities.notifications import AT_ONCE, AT_ONCE_TO_EACH
from capkeeper.cli.environment import use_sandbox
from capkeeper.cli.provenance import NOTICE
from tests.support.callers import SIZE, Served, empty, logged, lose_a_purchase, manifest
from tests.support.faults import billed
from tests.support.stacks import capacity, source, stack


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.path, message))
        self.server.answering.wait(30)
        self.send_response(500 if self.path in self.server.broken else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


class ChatServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Chat)
        self.posts, self.broken, self.answering = [], set(), threading.Event()
        self.answering.set()

    def url(self, path, scheme="json"):
        return f"{scheme}://127.0.0.1:{self.server_port}{path}"

    def titles(self, path="/hush"):
        return [each["title"].removeprefix("Stack shop ") for at, each in self.posts if at == path]

    def text(self, title):
        [text] = [each["message"] for _, each in self.posts if each["title"].endswith(title)]
        return text


@pytest.fixture
def chat(rig, monkeypatch):
    rig.quicken()
    with ChatServer() as server:
        monkeypatch.setenv("CAPKEEPER_APPRISE_URLS", server.url("/hush"))
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.answering.set()
        server.shutdown()


@pytest.mark.slow
def test_a_stacks_life_is_told_in_one_message_for_each_change(rig, chat, webhook):
    rig.sandbox.set_price("azure", SIZE, 1)
    rig.apply(manifest(count=3, ttl="10h", check_every="1h", budget={"hourly": 4}))
    [reservation] = rig.reservations()
    rig.sandbox.shrink(reservation["id"], 1)
    rig.sandbox.set_stock("azure", 1, SIZE, 0)
    rig.advance("150m")
    rig.restart()
    rig.sandbox.set_stock("azure", 1, SIZE, 2)
    rig.advance("8h")

    assert sorted(chat.titles()[1:3]) == ["has lost capacity", "is short of capacity"]
    assert chat.titles()[3:] == ["is ready", "is about to expire", "is released"]
    assert chat.posts[0][1]["message"] == (
        "web: 3 wanted, 3 held, 0 used.\nThe stack costs $3.00 an hour, and expires Mon 2027-01-04 22:00 UTC."
    )
    assert chat.text("lost capacity").startswith("web: lost 2 machines. 3 wanted, 1 held, 0 used.")
    assert "AllocationFailed" in chat.text("short of capacity")
    assert "capkeeper renew shop --ttl" in chat.text("about to expire")
    [lost] = [event for event in webhook.events if event["type"] == "capkeeper.stack.lost"]
    assert (lost["resources"], lost["data"]["resources"]["web"]["last_loss"]["machines"]) == ("web", 2)


@pytest.mark.soak
def test_a_loss_is_told_though_it_is_repaired_at_once_and_a_change_of_the_manifest_is_none(rig, chat):
    rig.apply(stack(capacity(4, source("aws", 1, weight=2)), check_every="1h"))
    rig.apply(stack(capacity(1, source("aws", 1)), check_every="1h"))
    rig.advance("61m")
    assert set(chat.titles()) == {"is ready"} and billed(rig) == 1

    for _ in range(2):
        rig.sandbox.remove(rig.reservations()[0]["id"])
        rig.advance("2h")

    assert chat.titles()[2:] == ["has lost capacity"] * 2 and billed(rig) == 1
    assert "lost 1 machine, and all is held again." in chat.posts[-1][1]["message"]


@pytest.mark.parametrize(
    ("price", "told_after"),
    [pytest.param(0.1, 24, marks=pytest.mark.soak), (10, 12), pytest.param(None, 24, marks=pytest.mark.soak)],
)
def test_idle_units_are_told_of_after_a_day_or_once_they_have_cost_enough(rig, chat, price, told_after):
    rig.sandbox.set_price("azure", SIZE, price)
    rig.apply(manifest(check_every="6h"))
    rig.sandbox.set_usage(rig.reservations()[0]["id"], 1)
    rig.advance(f"{told_after - 1}h")
    assert chat.titles() == ["is ready"]

    rig.advance("14h")

    cost = f"${price:.2f} an hour" if price else "an unknown amount"
    assert f"since Mon 2027-01-04 12:00 UTC. The idle part costs {cost}." in chat.text("idle capacity")


@pytest.mark.soak
def test_use_ends_an_idle_spell_and_a_release_by_the_policy_is_no_loss(rig, chat):
    rig.apply(manifest(check_every="10h", resource={"idle": {"after": "30h"}}))
    for used, hours in [(0, 21), (2, 10), (0, 31)]:
        rig.sandbox.set_usage(rig.reservations()[0]["id"], used)
        rig.advance(f"{hours}h")
    assert chat.titles() == ["is ready"]

    rig.advance("20h")

    assert chat.titles() == ["is ready", "gave back idle capacity"] and billed(rig) == 0


def test_a_purchase_in_doubt_is_told_once_through_an_outage(rig, chat, monkeypatch):
    lose_a_purchase(rig.sandbox, monkeypatch)
    rig.apply(stack(capacity(2, source("aws", 1))), wait=False)
    rig.advance("12m")
    rig.sandbox.clear_faults()
    rig.advance("10m")

    assert "0 held, 0 used, 2 in doubt." in chat.text("a purchase in doubt")
    assert chat.titles()[-1] == "is ready" and len(set(chat.titles())) == len(chat.titles())


def test_a_budget_that_stops_a_purchase_and_a_risen_price_are_told_and_a_muted_type_is_not(
    rig, chat, webhook, monkeypatch
):
    monkeypatch.setenv("CAPKEEPER_APPRISE_MUTE", "ready, idle")
    rig.sandbox.set_price("azure", SIZE, 1)
    rig.apply(manifest(check_every="1d", budget={"hourly": 3}))
    rig.apply(manifest(count=9, check_every="1d", budget={"hourly": 3}))
    rig.sandbox.set_price("azure", SIZE, 2)
    rig.advance("49h")

    assert chat.titles() == ["is short of capacity", "is over budget"] and len(webhook.events) == 4
    assert "OverBudget" in chat.text("short of capacity")
    assert "costs $6.00 an hour" in chat.text("over budget")


def test_only_the_receiver_that_failed_is_tried_again_and_no_url_is_kept(
    rig, chat, webhook, monkeypatch, caplog
):
    caplog.set_level(1)
    urls = [chat.url("/hush-broken"), "nonsense://hush", chat.url("/hush")]
    monkeypatch.setenv("CAPKEEPER_APPRISE_URLS", "\n".join(urls))
    chat.broken.add("/hush-broken")
    rig.apply(empty(check_every="1d"))
    rig.advance("1m")
    rig.restart()
    rig.advance("3h")

    assert (len(chat.titles("/hush-broken")), len(chat.titles()), len(webhook.events)) == (6, 1, 1)
    assert [(line["receiver"], line["reason"]) for line in logged(caplog, "notification dropped")] == [
        ("apprise 2", "Apprise cannot use this URL"),
        ("apprise 1", "6 tries failed"),
    ]
    histories = "".join(str(rig.host.history(each.id)) for each in rig.host.instances())
    assert "apprise 1" in histories and "hush" not in caplog.text + histories


def test_a_forgotten_stack_is_said_to_be_still_billed_and_not_lost(rig, chat):
    rig.apply(stack(capacity(1, source("aws", 1))))
    assert rig.http("POST", "/api/stacks/shop/forget").status == 202
    rig.wait("shop")

    assert chat.titles() == ["is ready", "is forgotten"] and "still billed" in chat.text("forgotten")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("receivers", "stuck"), [(1, AT_ONCE_TO_EACH), pytest.param(6, AT_ONCE, marks=pytest.mark.soak)]
)
def test_receivers_that_hang_leave_room_for_the_clouds_calls_and_miss_nothing(
    rig, chat, monkeypatch, receivers, stuck
):
    monkeypatch.setenv("CAPKEEPER_APPRISE_URLS", " ".join([chat.url("/hush?rto=30")] * receivers))
    monkeypatch.setattr(alerts, "TIMEOUT", 60)
    chat.answering.clear()
    names = [f"s{number}" for number in range(rig.host.app.settings.max_concurrent_activities + 1)]
    for name in names:
        rig.apply(empty(name), wait=False)
    rig.apply(manifest(), wait=False)

    Served(rig, None).until(lambda: rig.writes() and chat.posts)
    assert len(chat.posts) <= stuck  # Fewer if one waits in Apprise's own pool of threads.

    chat.answering.set()
    rig.advance("30m")
    assert sorted(each["title"].split()[1] for _, each in chat.posts) == sorted([*names, "shop"] * receivers)


def test_a_clouds_error_reaches_a_chat_as_plain_text(rig, chat, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_APPRISE_URLS", chat.url("/hush", "mmost"))
    quoting = "tag '@channel <!here>\n# [pay](https://example.com) *now*' is refused"
    rig.sandbox.inject("denied", operation="CreateCapacityReservation", times=None, message=quoting)
    assert "@channel" in rig.apply(stack(capacity(1, source("aws", 1))))["error"]["message"]

    [(_, message)] = chat.posts
    assert message["text"].startswith("Stack shop has failed")  # A denial's brief doubt is no news.
    assert "(pay)(https://example.com)" in message["text"] and "\n#" not in message["text"]
    assert not set("@<>[*") & set(message["text"])


def test_a_message_about_simulated_clouds_says_so_before_the_operators_label(rig, chat, cloud_server):
    with mock.patch.dict(os.environ, CAPKEEPER_LABEL="Staging"):
        use_sandbox(cloud_server.url)
        rig.apply(manifest())
    assert chat.text("is ready").startswith(f"{NOTICE} Staging\n")


def test_inert_text_keeps_names_and_loses_emphasis_and_control_characters():
    assert inert("Standard_D4s_v5 in\r\n\u202eeastus") == "Standard_D4s_v5 in eastus"
    assert not set("_`~|") & set(inert("_a_ __b__ `c` ~~d~~ ||e||"))
