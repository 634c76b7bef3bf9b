import re
from datetime import datetime
from math import isnan

from prometheus_client.parser import text_string_to_metric_families

from tests.support.callers import SIZE, empty, hide_use, lose_a_purchase, manifest, overwrite_record
from tests.support.rig import EXAMPLES, ROOT
from tests.support.stacks import capacity, source, stack


def families(rig):
    response = rig.http("GET", "/api/metrics")
    assert (response.status, response.headers["content-type"][:25]) == (200, "text/plain; version=0.0.4")
    return list(text_string_to_metric_families(response.body.decode()))


def scrape(rig):
    """Return the values by name and then by their labels' values, in the order of the labels' names."""
    return {
        family.name.removeprefix("capkeeper_"): {
            " ".join(value for _, value in sorted(sample.labels.items())): sample.value
            for sample in family.samples
        }
        for family in families(rig)
    }


def test_the_metrics_follow_a_stack_to_its_release_and_call_no_cloud(rig):
    rig.quicken()
    rig.sandbox.set_price("azure", SIZE, 2)
    rig.apply(manifest(count=3, ttl="2h", check_every="1h"))
    rig.sandbox.set_usage(rig.reservations()[0]["id"], 1)
    rig.sandbox.set_stock("azure", 1, SIZE, 0)
    status = rig.apply(manifest(count=5, ttl="2h", check_every="1h"))
    calls = len(rig.sandbox.calls())

    found = scrape(rig)

    assert len(rig.sandbox.calls()) == calls
    assert {state: n for state, n in found.pop("stacks").items() if n} == {"short": 1}
    assert {name: samples for name, samples in found.items() if samples} == {
        "stack_state": {"shop short": 1},
        "stack_expiry_timestamp_seconds": {"shop": datetime.fromisoformat(status["expires"]).timestamp()},
        "stack_next_check_timestamp_seconds": {
            "shop": datetime.fromisoformat(status["next_check"]).timestamp()
        },
        "units_wanted": {"web shop": 5},
        "units_held": {"web shop": 3},
        "units_used": {"web shop": 1},
        "cost_hourly_dollars": {"web shop": 6},
        "idle_cost_hourly_dollars": {"web shop": 4},
    }

    rig.sandbox.set_usage(rig.reservations()[0]["id"], 0)
    rig.destroy("shop")
    found = scrape(rig)
    assert found.pop("stacks")["released"] == 1 and not any(found.values())


def test_what_is_unknown_is_never_0(rig, monkeypatch):
    rig.quicken()
    rig.sandbox.set_price("azure", SIZE, None)
    rig.apply(manifest())
    hide_use(rig.reservations()[0]["id"], monkeypatch)
    rig.apply(manifest())
    rig.apply(empty("newer"))
    overwrite_record(rig, "newer", {"format": 99})

    found = scrape(rig)

    assert isnan(found["cost_hourly_dollars"]["web shop"]) and isnan(found["units_used"]["web shop"])
    assert found["stack_state"] == {"newer failed": 1, "shop ready": 1}
    assert found["units_held"] == {"web shop": 2}


def test_a_purchase_in_doubt_is_counted_apart_from_what_is_held(rig, monkeypatch):
    lose_a_purchase(rig.sandbox, monkeypatch)
    rig.apply(stack(capacity(2, source("aws", 1))), wait=False)
    rig.advance("20s")

    found = scrape(rig)
    assert (found["units_in_doubt"], found["units_held"]) == ({"web shop": 2}, {"web shop": 0})


def test_a_tag_stays_text(rig):
    text = 'a"} 1 \\n{é'
    rig.apply(empty(tags={text: text}))

    assert scrape(rig)["stack_tag"] == {f"{text} shop {text}": 1}


def test_a_later_scrape_has_what_changed_and_what_did_not(rig):
    for name in ("old", "shop"):
        rig.advance("1s")
        rig.apply(empty(name, tags={"a": "1", "b": "2"}))
    assert len(scrape(rig)["stack_tag"]) == 4

    rig.apply(empty("shop"))

    assert scrape(rig)["stack_tag"] == {"a old 1": 1, "b old 2": 1}


def test_the_example_rules_and_the_manual_name_only_metrics_that_exist(rig):
    names = {family.name for family in families(rig)}
    manual = (ROOT / "docs" / "metrics.md").read_text()

    used = set(
        re.findall(r"capkeeper_[a-z_]+", (EXAMPLES / "prometheus" / "rules.yaml").read_text() + manual)
    )
    assert len(used) > 8 and used <= names
    assert all(f"`{name.removeprefix('capkeeper_')}`" in manual for name in names)
