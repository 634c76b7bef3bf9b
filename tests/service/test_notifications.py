import logging
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from activities.webhook import signed
from tests.support.callers import SIZE, empty, enqueue, logged, manifest
from tests.support.faults import billed


def types(webhook):
    return [event["type"].removeprefix("capkeeper.stack.") for event in webhook.events]


@pytest.mark.slow
def test_each_change_of_state_is_announced_once(rig, webhook):
    ready = rig.apply(manifest(ttl="2h", check_every="20m"))
    rig.apply(manifest(ttl="2h", check_every="20m"))
    rig.sandbox.set_stock("azure", 1, SIZE, 0)
    rig.apply(manifest(count=3, ttl="2h", check_every="20m"))
    rig.advance("25m")
    rig.sandbox.set_stock("azure", 1, SIZE, 1)
    rig.advance("25m")
    rig.restart()
    rig.apply(manifest(count=4, ttl="2h", check_every="20m", budget={"hourly": 0.01}))
    rig.advance("3h")

    assert types(webhook) == ["ready", "short", "ready", "failed", "expiring", "released"] and rig.is_empty()
    assert len({event["id"] for event in webhook.events}) == 6
    first, expiring = webhook.events[0], webhook.events[4]
    assert (first["specversion"], first["source"], first["subject"]) == ("1.0", "capkeeper", "shop")
    assert first["data"] == ready and first["time"] == ready["as_of"]
    assert expiring["time"] == "2027-01-04T13:30:00Z"


def test_a_renewed_lease_is_warned_of_anew(rig, webhook):
    rig.apply(empty(ttl="8h", check_every="1d"))
    rig.advance("450m")
    rig.renew("shop", "2h")
    rig.advance("3h")

    assert [
        (type, event["time"][11:16]) for type, event in zip(types(webhook), webhook.events, strict=True)
    ] == [
        ("ready", "12:00"),
        ("expiring", "19:00"),
        ("expiring", "20:30"),
        ("released", "21:30"),
    ]


def test_a_jobs_lease_is_warned_of_only_once_its_renewals_stop(rig, webhook):
    rig.http("PUT", "/api/stacks/shop?holder=job", empty(ttl="15m"))
    rig.advance("10m")  # `run` renews by then at the latest.
    rig.http("POST", "/api/stacks/shop/renew?holder=job", {"ttl": "15m"})
    rig.advance("10m")
    assert types(webhook) == ["ready"]

    rig.advance("2m")
    assert types(webhook) == ["ready", "expiring"]


def test_the_signature_is_that_of_the_standards_own_example(monkeypatch):
    monkeypatch.setenv("CAPKEEPER_WEBHOOK_SECRET", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    time = datetime.fromtimestamp(1614265330.9, UTC)

    assert signed("msg_p5jXN8AQM9LWM0D4loKWxJek", '{"test": 2432232314}', time) == {
        "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
        "webhook-timestamp": "1614265330",
        "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    }


def test_each_attempt_is_signed_with_every_secret_and_none_is_sent_with_a_bad_one(
    rig, webhook, monkeypatch, caplog
):
    old, new, other = (f"whsec_{letter * 32}" for letter in "abc")
    monkeypatch.setenv("CAPKEEPER_WEBHOOK_SECRET", "@Microsoft.KeyVault(VaultName=v;SecretName=s)")
    webhook.answers.append(503)
    rig.apply(empty())
    assert not webhook.events and "whsec_" in logged(caplog, "notification failed")[0]["reason"]

    monkeypatch.setenv("CAPKEEPER_WEBHOOK_SECRET", f"{new} {old}")
    rig.advance("2m")

    assert len(webhook.requests) == 2
    for body, headers in webhook.requests:
        assert [Webhook(secret).verify(body, headers)["id"] for secret in (old, new)] == [
            headers["webhook-id"]
        ] * 2
        for secret, content in [(other, body), (new, body.replace(b"ready", b"short"))]:
            with pytest.raises(WebhookVerificationError):
                Webhook(secret).verify(content, headers)


def test_a_failing_webhook_is_tried_again_and_holds_up_no_run(rig, webhook, caplog):
    webhook.answers += [503, None, 429]
    rig.apply(empty())
    start = rig.now

    assert rig.apply(manifest(), wait=False) and rig.wait("shop")["state"] == "ready" and billed(rig) == 2
    assert (rig.now - start).total_seconds() < 10
    rig.advance("10m")

    deliveries = {revision: [] for revision in (1, 2)}
    for event in webhook.events:
        deliveries[event["data"]["revision"]].append(event["id"])
    assert len(webhook.events) == 5 and all(len(set(ids)) == 1 for ids in deliveries.values())
    reasons = [line["reason"] for line in logged(caplog, "notification failed")]
    assert reasons == ["HTTP 503", "ConnectionError", "HTTP 429"] and "hush" not in caplog.text


@pytest.mark.parametrize(
    ("answers", "reason"), [([500] * 6, "6 tries failed"), ([404], "HTTP 404"), ([307], "HTTP 307")]
)
def test_a_notification_is_given_up_with_a_line_in_the_log(rig, webhook, caplog, answers, reason):
    webhook.answers += answers
    rig.apply(empty(check_every="1d"))
    rig.advance("12h")

    assert len(webhook.events) == len(answers)
    assert logged(caplog, "notification dropped") == [
        {
            "event": "notification dropped",
            "stack": "shop",
            "type": "ready",
            "receiver": "webhook",
            "reason": reason,
        }
    ]


def test_a_webhook_address_that_is_none_stays_out_of_logs_and_histories(rig, monkeypatch, caplog):
    monkeypatch.setenv("CAPKEEPER_WEBHOOK_URL", "hush")
    assert rig.apply(empty())["state"] == "ready"

    histories = [str(rig.host.history(each.id)) for each in rig.host.instances()]
    assert logged(caplog, "notification failed") and "hush" not in caplog.text + "".join(histories)


def test_logs_name_stack_run_and_resource_once_despite_replays(rig, caplog):
    caplog.set_level(logging.INFO, "capkeeper")
    message = {"id": "order-7", "action": "apply", "manifest": manifest(zones=(1, 2))}
    enqueue(rig, **message)
    rig.advance("1s")
    rig.restart()
    rig.wait("shop")
    enqueue(rig, **message)

    request = {"stack": "shop", "action": "apply", "id": "order-7"}
    assert logged(caplog, "request accepted") == [{"event": "request accepted", **request, "revision": 1}]
    assert logged(caplog, "request dropped") == [
        {"event": "request dropped", **request, "reason": "repeated"}
    ]
    for event in ("run started", "run ended"):
        assert [(line["stack"], line["run"]) for line in logged(caplog, event)] == [("shop", 1)]
    steps = logged(caplog, "step done")
    assert [(line["stack"], line["run"], line["resource"]) for line in steps] == [("shop", 1, "web")] * 3
    assert len({line["step"] for line in steps}) == len(rig.writes())
