import pytest

from capkeeper.host.errors import FunctionFailed
from tests.support.callers import SIZE, enqueue, logged, manifest, record_text, request_event
from tests.support.faults import billed
from tests.support.stacks import SUBSCRIPTION

AZURE = {"cloud": "azure", "size": SIZE, "zones": [1]}
AWS = {"cloud": "aws", "region": "us-west-2", "size": "m6i.large", "zones": ["us-west-2a"]}
GCP = {"cloud": "gcp", "project": "mine", "size": "c2-standard-8", "zones": ["europe-west1-b"]}
LATER_ELSEWHERE = {"steps": [{"at": "2027-06-01T00:00:00Z", "from": [AZURE | {"location": "westus2"}]}]}

DOORS = {
    "http": lambda rig, wanted: rig.apply(wanted, wait=False),
    "queue": lambda rig, wanted: enqueue(rig, id=str(rig.now), action="apply", manifest=wanted),
    "event": lambda rig, wanted: request_event(rig, action="apply", manifest=wanted),
}


@pytest.mark.parametrize(
    ("setting", "allowed", "resource"),
    [
        ("CAPKEEPER_ALLOWED_SUBSCRIPTIONS", SUBSCRIPTION.replace("0", "1"), {}),
        ("CAPKEEPER_ALLOWED_REGIONS", "eastus2, us-east-1", {}),
        ("CAPKEEPER_ALLOWED_REGIONS", "eastus", {"from": [AZURE, AWS], "layout": "any"}),
        ("CAPKEEPER_ALLOWED_REGIONS", "eastus", {"from": [GCP]}),
        ("CAPKEEPER_ALLOWED_REGIONS", "eastus", {"schedule": LATER_ELSEWHERE}),
        ("CAPKEEPER_ALLOWED_PROJECTS", "ours,theirs", {"from": [GCP]}),
        ("CAPKEEPER_MAX_HOURLY", "$50", {}),
    ],
)
def test_what_the_operator_forbids_is_refused_at_every_door(
    rig, monkeypatch, caplog, setting, allowed, resource
):
    monkeypatch.setenv(setting, allowed)
    wanted = manifest(resource=resource)

    for method, target in (("PUT", "/api/stacks/shop"), ("POST", "/api/plan")):
        response = rig.http(method, target, wanted)
        assert response.status == 403 and setting in response.json()["detail"]
    with pytest.raises(FunctionFailed):
        DOORS["queue"](rig, wanted)
    DOORS["event"](rig, wanted)

    assert [setting in line["reason"] for line in logged(caplog, "request refused")] == [True, True]
    assert record_text(rig) is None and not rig.sandbox.calls()


def test_narrower_rails_never_block_a_release(rig, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_ALLOWED_SUBSCRIPTIONS", f"other, {SUBSCRIPTION} ")
    monkeypatch.setenv("CAPKEEPER_ALLOWED_REGIONS", "East US")
    assert rig.apply(manifest())["state"] == "ready"

    monkeypatch.setenv("CAPKEEPER_ALLOWED_REGIONS", "westus2")
    monkeypatch.setenv("CAPKEEPER_MAX_HOURLY", "nan")
    assert rig.destroy("shop", manifest())["state"] == "released" and rig.is_empty()


def test_a_destroy_is_no_way_into_a_forbidden_place(rig, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_ALLOWED_REGIONS", "westus2")

    assert rig.http("DELETE", "/api/stacks/shop", manifest()).status == 404
    assert rig.http("DELETE", "/api/stacks/shop?adopt=true", manifest()).status == 403
    rig.advance("1m")
    assert not rig.sandbox.calls()


@pytest.mark.parametrize("door", DOORS)
def test_the_ceiling_on_cost_outranks_a_manifests_budget(rig, monkeypatch, door):
    monkeypatch.setenv("CAPKEEPER_MAX_HOURLY", "2.5")
    rig.sandbox.set_price("azure", SIZE, 1)

    DOORS[door](rig, manifest(count=3, budget={"hourly": 100}))
    status = rig.wait("shop")

    assert (status["state"], status["error"]["code"]) == ("failed", "OverBudget") and not rig.writes()


def test_growth_stops_at_the_ceiling(rig, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_MAX_HOURLY", "2.5")
    rig.sandbox.set_price("azure", SIZE, 1)
    rig.apply(manifest(count=1))

    assert rig.apply(manifest(count=9))["state"] == "short" and billed(rig) == 2
