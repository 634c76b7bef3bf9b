"""A stack works in the accounts of the roles that its manifest names."""

import json

import pytest

from capkeeper.core.model import Scope
from capkeeper.core.spec.problems import BadInput
from capkeeper.core.state.manifest import load_manifest
from tests.support import blocks, existing
from tests.support.accounts import HOME, LAB, PROD, by_account, revoke, role
from tests.support.crashes import crash_everywhere
from tests.support.faults import after_first, most_ever_billed
from tests.support.stacks import CREATE, calls, capacity, set_stock, source, stack

TEMPLATE = {"type": "aws.launch_template", "capacity": "web"}

pytestmark = pytest.mark.usefixtures("quick_clouds")


def aws(arn=None, zones=1, **keys):
    return source("aws", zones, **({"aws": {"role": arn}} if arn else {}), **keys)


def shop(arn=None, count=2, **resources):
    manifest = stack(capacity(count, aws()), resources=resources)
    return manifest | {"aws": manifest["aws"] | {"role": arn}}


def two_accounts():
    return stack(resources={"lab": capacity(1, aws(role(LAB))), "prod": capacity(2, aws(role(PROD)))})


def other_things(rig):
    return json.dumps(rig.sandbox.state()["others"])


def problems(manifest):
    with pytest.raises(BadInput) as raised:
        load_manifest(json.dumps(manifest).encode())
    return [(".".join(map(str, each.path)), each.message) for each in raised.value.problems]


def test_a_sources_role_outranks_its_resources_and_that_the_manifests():
    steps = {"steps": [{"cron": "0 8 * * *", "from": [aws()]}]}
    web = capacity(1, aws(), source("aws", 1, role=role(HOME)), aws={"role": role(PROD)}, schedule=steps)
    manifest = load_manifest(json.dumps(shop(role(LAB), first=web, last=capacity(1, aws()))).encode())
    for each in (manifest, manifest.model_validate_json(manifest.model_dump_json(exclude_defaults=True))):
        accounts = {name: [p.account for p in spec.places()] for name, spec in each.resources.items()}
        assert accounts == {"web": [LAB], "first": [PROD, HOME, PROD], "last": [LAB]}


@pytest.mark.parametrize(
    ("manifest", "path", "words"),
    [
        (shop(LAB), "aws.role", "is not a role's ARN"),
        (stack(capacity(1, aws(), aws={"role": "admin"})), "resources.web.aws.role", "is not a role's ARN"),
        (stack(capacity(1, aws(), role=["a"])), "resources.web.role", "expected a role's ARN"),
        (stack(capacity(1, aws(role(LAB), role=role(PROD)))), "resources.web.from.0", "not both"),
        (
            stack(capacity(1, aws(role(LAB)), aws(role(LAB, "other"), ["us-east-1b"]))),
            "resources.web.from.1",
            "one role in an account",
        ),
        (shop(role(LAB), nodes=TEMPLATE | {"role": role(PROD)}), "resources.nodes", "of its own account"),
        (
            stack(capacity(1, aws(role(LAB)), aws(role(PROD))), resources={"nodes": TEMPLATE}),
            "resources.nodes",
            f"a role in one of {LAB}, {PROD}",
        ),
    ],
)
def test_a_role_that_cannot_work_is_reported_once_where_it_stands(manifest, path, words):
    [(where, message)] = problems(manifest)
    assert where == path and words in message


def test_one_zone_name_in_two_accounts_is_two_zones_and_one_id_is_one():
    def warnings(zone):
        manifest = stack(capacity(1, aws(role(LAB), [zone]), aws(role(PROD), [zone])))
        return load_manifest(json.dumps(manifest).encode()).warnings()

    assert "shares no zone" in warnings("us-east-1a")[0] and warnings("use1-az1") == []


def test_the_guard_rail_covers_fallbacks_and_lets_a_stack_be_destroyed(rig, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_ALLOWED_ACCOUNTS", LAB)
    refusal = rig.http("PUT", "/api/stacks/shop", stack(capacity(1, aws(role(LAB)), aws(role(PROD)))))
    assert (refusal.status, PROD in refusal.body.decode(), rig.sandbox.calls()) == (403, True, [])
    assert rig.apply(shop(role(LAB)))["state"] == "ready"
    monkeypatch.setenv("CAPKEEPER_ALLOWED_ACCOUNTS", "none")
    assert rig.destroy("shop", shop(role(LAB)))["state"] == "released" and rig.is_empty()


@pytest.mark.slow
def test_a_stack_outlives_its_sessions_and_keeps_no_credential(rig):
    manifest = shop(role(LAB, "long-lived"), nodes=TEMPLATE) | {"ttl": "150m", "check_every": "70m"}
    status = rig.apply(manifest)
    assert (status["state"], by_account(rig), HOME in other_things(rig)) == ("ready", {LAB: 2}, False)
    assert len(calls(rig, "AssumeRole")) == 1 and not calls(rig, "GetCallerIdentity")
    states = set()
    rig.advance("149m", each=lambda: states.add(rig.stored_status("shop")["state"]))
    assert states == {"ready"} and len(calls(rig, "AssumeRole")) == 3
    rig.advance("2m")
    assert rig.stored_status("shop")["state"] == "released" and rig.is_empty()
    stored = b"".join(path.read_bytes() for path in rig.hub_path.parent.glob("hub-*"))
    assert b"long-lived" in stored and b"sandbox-se" not in stored


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (role(LAB), role(LAB, "new")),
        *(pytest.param(*each, marks=pytest.mark.soak) for each in [(None, role(HOME)), (role(HOME), None)]),
    ],
)
def test_another_way_into_the_same_account_replaces_nothing(rig, before, after):
    rig.apply(shop(before, nodes=TEMPLATE))
    things, written = rig.sandbox.state(), len(rig.writes())
    if before:
        revoke(rig, before)
    assert rig.plan(shop(after, nodes=TEMPLATE))["changes"] == []
    assert rig.apply(shop(after, nodes=TEMPLATE))["state"] == "ready"
    status = rig.status("shop", fresh=True)
    assert (status["state"], status["warnings"], status["resources"]["web"]["held"]) == ("ready", [], 2)
    assert (rig.sandbox.state(), len(rig.writes())) == (things, written)
    assert rig.destroy("shop")["state"] == "released" and rig.is_empty()


def test_a_purchase_in_doubt_is_settled_through_the_next_role(rig):
    rig.sandbox.inject("drop_after", operation=CREATE["aws"])
    after_first(rig, CREATE["aws"], lambda: revoke(rig, role(LAB)))
    rig.apply(shop(role(LAB)), wait=False)
    rig.advance("30s")
    assert rig.apply(shop(role(LAB, "new")))["state"] == "ready"
    assert (by_account(rig), most_ever_billed(rig)) == ({LAB: 2}, 2)


@pytest.mark.soak
def test_a_role_lets_a_stack_follow_its_objects_when_the_apps_credentials_move(rig):
    rig.apply(shop())
    rig.sandbox.behave(aws_account=PROD)
    assert (rig.apply(shop(role(HOME)))["state"], most_ever_billed(rig)) == ("ready", 2)
    assert (rig.apply(shop())["state"], by_account(rig)) == ("ready", {PROD: 2})


@pytest.mark.soak
def test_resources_may_use_different_roles_of_one_account(rig):
    resources = {"plain": capacity(1, aws()), "other": capacity(3, aws(role(HOME, "other")))}
    nodes = TEMPLATE | {"role": role(HOME, "templates")}
    manifest = stack(capacity(2, aws(role(HOME))), resources=resources | {"nodes": nodes})
    assert rig.apply(manifest)["state"] == "ready"
    revoke(rig, role(HOME, "other"))
    states = {name: each["state"] for name, each in rig.apply(manifest)["resources"].items()}
    assert states == {"web": "ready", "plain": "ready", "other": "failed", "nodes": "ready"}
    rig.sandbox.clear_faults()
    rig.lose_hub()
    assert (rig.apply(manifest, adopt=True)["state"], most_ever_billed(rig)) == ("ready", 6)
    assert rig.destroy("shop")["state"] == "released" and rig.is_empty()


def test_one_resource_may_not_reach_the_apps_account_in_two_ways(rig):
    status = rig.apply(stack(capacity(1, aws(), aws(role(HOME)), layout="any")))
    assert (status["error"]["code"], rig.writes()) == ("TwoRolesInOneAccount", [])


@pytest.mark.slow
@pytest.mark.parametrize("before", [None, pytest.param(role(LAB), marks=pytest.mark.soak)])
def test_a_move_to_another_account_acquires_first_and_takes_the_template_along(rig, before):
    rig.apply(shop(before, nodes=TEMPLATE))
    old, moved = LAB if before else HOME, shop(role(PROD), nodes=TEMPLATE)
    set_stock(rig, "aws", 0)
    assert (rig.apply(moved)["state"], by_account(rig)) == ("short", {old: 2})
    set_stock(rig, "aws", 2)
    assert (rig.apply(moved)["state"], by_account(rig), most_ever_billed(rig)) == ("ready", {PROD: 2}, 4)
    assert old not in other_things(rig) and len(rig.sandbox.state()["others"]) == 2


def test_a_role_that_stops_working_blocks_only_its_account_and_is_never_released(rig):
    rig.apply(two_accounts())
    revoke(rig, role(LAB))
    status = rig.destroy("shop")
    assert (status["state"], status["resources"]["prod"]["state"]) == ("failed", "released")
    assert role(LAB) in status["error"]["message"] and by_account(rig) == {LAB: 1}
    rig.sandbox.clear_faults()
    rig.advance("1m")
    assert rig.stored_status("shop")["state"] == "released" and rig.is_empty()


@pytest.mark.soak
def test_beside_a_broken_role_the_rest_is_bought_renewed_and_ended(rig):
    manifest = two_accounts() | {"ttl": "1h"}
    manifest["resources"]["either"] = capacity(4, aws(role(LAB)), aws(role(PROD)), layout="any")
    revoke(rig, role(LAB))
    states = {name: each["state"] for name, each in rig.apply(manifest)["resources"].items()}
    assert (states, by_account(rig)) == ({"lab": "failed", "prod": "ready", "either": "ready"}, {PROD: 6})
    rig.sandbox.clear_faults()
    assert (rig.apply(manifest)["state"], by_account(rig)) == ("ready", {LAB: 1, PROD: 6})
    revoke(rig, role(LAB))
    rig.renew("shop", "2h")
    rig.advance("90m")
    assert by_account(rig) == {PROD: 6}  # AWS has ended the other at its old time.
    rig.advance("35m")
    assert by_account(rig) == {} and rig.stored_status("shop")["state"] != "released"
    rig.sandbox.clear_faults()
    rig.advance("6m")
    assert rig.stored_status("shop")["state"] == "released" and rig.is_empty()


@pytest.mark.soak
def test_a_need_falls_back_from_an_account_that_cannot_be_reached(rig):
    def need(account):
        return {"cloud": "aws", "size": "m6i.large", "regions": ["us-east-[12]"], "role": role(account)}

    revoke(rig, role(LAB))
    manifest = stack(capacity(2, need(LAB), need(PROD)))
    choice = rig.plan(manifest)["needs"]["web"]
    assert {each["account"] for each in choice["candidates"]} == {PROD} and LAB in choice["left_out"][0]
    assert (rig.apply(manifest)["state"], by_account(rig)) == ("ready", {PROD: 2})


@pytest.mark.soak
@pytest.mark.parametrize("by_need", [False, True])
def test_a_lost_hub_searches_every_region_of_every_account_and_waits_for_a_broken_role(rig, by_need):
    manifest = two_accounts()
    west = {"cloud": "aws", "size": "m6i.large", "region": "us-west-2", "zones": ["us-west-2a"]}
    far = {name: capacity(1, west, role=role(id)) for name, id in (("far-lab", LAB), ("far-prod", PROD))}
    rig.apply(manifest | {"resources": manifest["resources"] | far})
    rig.advance("5s")
    rig.lose_hub()
    if by_need:
        manifest["resources"]["lab"]["from"] = [
            {"cloud": "aws", "cpus": 2, "regions": "us-*", "role": role(LAB)}
        ]
    revoke(rig, role(LAB))
    status = rig.destroy("shop", manifest, adopt=True)
    assert (status["state"], by_account(rig)) == ("failed", {LAB: 2})
    rig.sandbox.clear_faults()
    rig.advance("1m")
    assert rig.stored_status("shop")["state"] == "released" and rig.is_empty()


@pytest.mark.soak
def test_what_a_broken_role_hid_from_an_adoption_is_not_passed_off_as_released(rig):
    rig.apply(shop(role(LAB)))
    rig.lose_hub()
    revoke(rig, role(LAB))
    assert rig.destroy("shop", shop(role(LAB)), adopt=True)["state"] == "failed"
    rig.sandbox.clear_faults()
    rig.advance("1m")
    assert rig.status("shop", fresh=True)["error"]["code"] == "OwnedByAnother"
    assert rig.destroy("shop", shop(role(LAB)), adopt=True)["state"] == "released" and rig.is_empty()


@pytest.mark.soak
def test_an_import_counts_for_the_source_of_its_own_account(rig):
    id = existing.make(rig, "aws", 2, scope=Scope.aws(role(PROD), "us-east-1"))
    web = capacity(3, aws(role(LAB)), aws(role(PROD)), layout="any", **{"import": [id]})
    status = rig.apply(stack(web))
    held = {each["label"]: each["held"] for each in status["resources"]["web"]["sources"]}
    assert held == {f"account {LAB}": 1, f"account {PROD}": 2} and by_account(rig) == {LAB: 1, PROD: 2}
    assert rig.destroy("shop")["state"] == "released" and rig.is_empty()


@pytest.mark.soak
def test_a_block_is_bought_once_in_its_roles_account_whichever_role_follows(rig):
    blocks.supply(rig, "aws")

    def manifest(arn):
        block = blocks.pretrain("aws", aws={"role": arn})
        block["resources"]["nodes"] = TEMPLATE | {"capacity": next(iter(block["resources"]))}
        return block

    assert rig.apply(manifest(role(LAB)))["state"] == "ready"
    assert rig.apply(manifest(role(LAB, "new")))["state"] == "ready"
    assert rig.apply(manifest(role(PROD)))["error"]["code"] == "NeedsAnotherBlock"
    assert [each["account"] for each in rig.reservations()] == [LAB] and len(blocks.fees(rig)) == 1
    assert HOME not in other_things(rig)


@pytest.mark.soak
def test_every_mishap_in_a_move_between_accounts_ends_as_an_undisturbed_move_does(rig):
    rig.new_sandbox(operation_seconds=0.3, lag_seconds=0.3)
    crash_everywhere(
        rig,
        "shop",
        lambda rig: rig.apply(shop(role(PROD)), wait=False),
        lambda rig: rig.apply(shop(role(LAB))),
    )
