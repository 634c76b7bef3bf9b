import pytest

from tests.support.callers import empty, enqueue, logged, manifest, record_text, request_event
from tests.support.faults import billed

NOTHING = {
    "type": "capacity",
    "count": 0,
    "from": [{"cloud": "aws", "size": "m6i.large", "zones": ["us-east-1a"]}],
}


def stack(*names, **top):
    return empty(aws={"region": "us-east-1"}, **top) | {"resources": dict.fromkeys(names, NOTHING)}


def refusal(rig, method, target, body=None):
    """Return why a request is refused, having checked that it left no trace."""
    before = record_text(rig)
    response = rig.http(method, target, body)
    assert (response.status, record_text(rig)) == (409, before)
    return response.json()["detail"]


def test_no_way_in_ends_or_empties_a_protected_stack_without_force(rig, caplog):
    rig.quicken()
    assert rig.apply(manifest(protect=True))["protected"]
    before = record_text(rig)

    assert refusal(rig, "DELETE", "/api/stacks/shop") == "'shop' is protected; use --force to destroy it"
    assert "protected" in refusal(rig, "DELETE", "/api/stacks/shop?adopt=true", manifest())
    assert "removes 'protect';" in refusal(rig, "PUT", "/api/stacks/shop", manifest())
    for method, target in [("PUT", "/api/stacks/shop"), ("POST", "/api/plan")]:
        assert "removes the resource 'web';" in refusal(rig, method, target, empty(protect=True))
    for message in ({"action": "destroy", "stack": "shop"}, {"action": "apply", "manifest": empty()}):
        with pytest.raises(Exception, match="protected"):
            enqueue(rig, id="1", **message)
        request_event(rig, **message)
    assert len(logged(caplog, "request refused")) == 4
    rig.run(rig.host.settle())
    assert (record_text(rig), billed(rig)) == (before, 2)

    assert rig.http("POST", "/api/plan?force=true", empty()).json()["changes"]
    enqueue(rig, id="1", action="destroy", stack="shop", force=True)
    status = rig.wait("shop")
    assert (status["state"], status["protected"], rig.is_empty()) == ("released", False, True)


def test_force_lasts_for_one_request(rig):
    rig.apply(stack("a", protect=True))
    assert rig.apply(stack("a", "b", "c", protect=True))["state"] == "ready"

    assert (
        rig.http("PUT", "/api/stacks/shop?force=true&strict=true", stack("a", "b", protect=True)).status
        == 202
    )
    assert list(rig.wait("shop")["resources"]) == ["a", "b"]
    assert "the resource 'b' and 'protect'" in refusal(rig, "PUT", "/api/stacks/shop", stack("a"))

    request_event(rig, action="apply", manifest=stack("a"), force=True)
    assert not rig.wait("shop")["protected"] and rig.destroy("shop")["state"] == "released"


def test_protection_begins_with_the_request_and_outlasts_a_forced_apply_that_fails(rig):
    rig.quicken()
    rig.apply(manifest(protect=True), wait=False)
    assert rig.http("DELETE", "/api/stacks/shop").status == 409
    rig.wait("shop")

    assert (
        rig.http("PUT", "/api/stacks/shop?force=true", manifest(count=3, budget={"hourly": 0.01})).status
        == 202
    )
    assert rig.wait("shop")["state"] == "failed"
    assert "protected" in refusal(rig, "DELETE", "/api/stacks/shop") and billed(rig) == 2


def test_a_protected_stack_shrinks_and_expires_and_is_then_free(rig):
    rig.quicken()
    rig.apply(manifest(protect=True, ttl="1h", check_every="1d"))
    rig.apply(manifest(count=1, protect=True, ttl="1h", check_every="1d"))
    assert billed(rig) == 1
    rig.advance("2h")

    assert rig.is_empty() and rig.apply(empty())["state"] == "ready"


def test_after_a_lost_hub_the_callers_manifest_protects(rig):
    rig.quicken()
    rig.apply(protected := manifest(protect=True))
    rig.lose_hub()

    assert rig.http("DELETE", "/api/stacks/shop?adopt=true", protected).status == 409 and billed(rig) == 2
    assert rig.http("DELETE", "/api/stacks/shop?adopt=true&force=true", protected).status == 202
    assert rig.wait("shop")["state"] == "released" and rig.is_empty()


def test_force_is_refused_where_it_means_nothing(rig):
    rig.apply(empty(protect=True))
    for method, target in [
        ("POST", "/api/stacks/shop/cancel?force=true"),
        ("DELETE", "/api/stacks/shop?force=1"),
    ]:
        assert [error["field"] for error in rig.http(method, target).json()["errors"]] == ["force"]
    with pytest.raises(Exception, match="'check' needs no force"):
        enqueue(rig, id="1", action="check", stack="shop", force=True)
