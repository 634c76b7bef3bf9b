"""`share_with` opens a capacity's reservations to other AWS accounts and Google projects."""

import json

import pytest

from activities.aws.client import client
from activities.gcp import client as gcp
from capkeeper.core.spec.problems import BadInput
from capkeeper.core.state.manifest import load_manifest
from capkeeper.sandbox.gcp.api import project_number
from tests.support import blocks, existing
from tests.support.accounts import HOME, LAB, PROD, role
from tests.support.crashes import crash_everywhere
from tests.support.faults import most_ever_billed, outage
from tests.support.stacks import OTHER_SIZE, calls, capacity, others, set_stock, source, stack

UNIT = f"arn:aws:organizations::{HOME}:ou/o-exampleorgid/ou-root-research"
FRIENDS = {"aws": [LAB, PROD, UNIT], "gcp": ["alpha", "beta", "987654321098"]}

pytestmark = pytest.mark.usefixtures("quick_clouds")


def shop(cloud, share_with, count=1, zones=1, **keys):
    return stack(capacity(count, source(cloud, zones, share_with=share_with, **keys)))


def shares(rig):
    return others(rig, "shares")


def users(rig, cloud):
    """Who may use each reservation, as the cloud has it."""
    ids = [each["id"] for each in rig.reservations()]
    if cloud == "gcp":
        return [sorted(gcp.get(id)["shareSettings"].get("projectMap", {})) for id in ids]
    found = ([s for s in shares(rig) if any(arn.endswith(id) for arn in s["resourceArns"])] for id in ids)
    return [sorted(principal for share in each for principal in share["principals"]) for each in found]


def named(cloud, friends):
    return sorted(map(project_number, friends) if cloud == "gcp" else friends)


@pytest.mark.parametrize(
    ("manifest", "path", "words"),
    [
        (shop("aws", ["12345"]), "share_with.0", "an account's 12 digits"),
        (shop("aws", [role(LAB)]), "share_with.0", "an account's 12 digits"),
        (shop("aws", LAB, tenancy="dedicated"), "share_with", "dedicated tenancy"),
        (shop("aws", LAB, role=role(LAB)), "share_with", "holds the reservations"),
        (shop("gcp", ["a.b&paths=c"]), "share_with.0", "project's id or number"),
        (shop("gcp", "lab"), "share_with", "holds the reservations"),
        (
            stack(capacity(1, source("aws", 1, share_with=LAB), source("aws", ["us-east-1b"]))),
            "1",
            "must agree",
        ),
        (
            stack(blocks.block("aws") | {"from": [blocks.SOURCES["aws"] | {"share_with": LAB}]}),
            "share_with",
            "cannot be set for a block",
        ),
    ],
)
def test_sharing_that_cannot_work_is_refused_where_it_stands(manifest, path, words):
    with pytest.raises(BadInput) as raised:
        load_manifest(json.dumps(manifest).encode())
    [problem] = raised.value.problems
    assert ".".join(map(str, problem.path)).endswith(path) and words in problem.message


def test_an_account_id_needs_no_quotes_even_with_a_leading_zero():
    text = json.dumps(shop("aws", ["ID"])).replace('"ID"', "012345670123")
    assert load_manifest(f"# YAML\n{text}".encode()).resources["web"].sources[0].share_with == [
        "012345670123"
    ]


@pytest.mark.parametrize("cloud", FRIENDS)
def test_the_list_changes_in_place_and_is_released_with_the_stack(rig, cloud):
    first, second = FRIENDS[cloud][:2], FRIENDS[cloud][1:]
    assert ", ".join(first) in str(rig.plan(shop(cloud, first))["changes"])
    assert (rig.apply(shop(cloud, first))["state"], users(rig, cloud)) == ("ready", [named(cloud, first)])
    assert rig.plan(shop(cloud, first[::-1]))["changes"] == []
    assert not any(share["allowExternalPrincipals"] for share in shares(rig))
    assert (rig.apply(shop(cloud, second))["state"], users(rig, cloud)) == ("ready", [named(cloud, second)])
    assert len({row["id"] for row in rig.sandbox.ledger()}) == 1
    assert rig.destroy("shop")["state"] == "released" and rig.is_empty()


@pytest.mark.soak
@pytest.mark.parametrize("cloud", FRIENDS)
def test_sharing_starts_and_stops_without_letting_go(rig, cloud):
    rig.apply(shop(cloud, []))
    if cloud == "gcp":
        set_stock(rig, cloud, 0)
        assert (rig.apply(shop(cloud, FRIENDS[cloud]))["state"], users(rig, cloud)) == ("short", [[]])
        set_stock(rig, cloud, 1)
    for friends in (FRIENDS[cloud], []):
        assert (rig.apply(shop(cloud, friends))["state"], users(rig, cloud)) == (
            "ready",
            [named(cloud, friends)],
        )
    assert (shares(rig), most_ever_billed(rig)) == ([], 2 if cloud == "gcp" else 1)


@pytest.mark.soak
@pytest.mark.parametrize("cloud", FRIENDS)
def test_a_check_undoes_a_change_by_hand_and_an_adoption_changes_nothing(rig, cloud):
    manifest, wanted = shop(cloud, FRIENDS[cloud][:1], 3, 3), [named(cloud, FRIENDS[cloud][:1])] * 3
    rig.sandbox.behave(page_size=1)
    rig.apply(manifest)
    if cloud == "aws":
        arn = shares(rig)[0]["resourceShareArn"]
        client("ram", existing.HOME).associate_resource_share(resourceShareArn=arn, principals=[PROD])
    else:
        body = {"shareSettings": {"projectMap": {"beta": {"projectId": "beta"}}}}
        gcp.beta("PATCH", rig.reservations()[0]["id"], body, paths="shareSettings.projectMap.beta")
    rig.advance("5s")
    assert users(rig, cloud) != wanted
    rig.advance("16m")
    assert (rig.stored_status("shop")["state"], users(rig, cloud)) == ("ready", wanted)
    rig.lose_hub()
    assert {each["action"] for each in rig.plan(manifest, adopt=True)["changes"]} <= {"retag"}


@pytest.mark.soak
@pytest.mark.parametrize("cloud", FRIENDS)
def test_an_import_is_shared_in_place(rig, cloud):
    theirs = {"shareType": "SPECIFIC_PROJECTS", "projectMap": {"old": {"projectId": "old"}}}
    id = existing.make(rig, cloud, 1, **({"shareSettings": theirs} if cloud == "gcp" else {}))
    manifest = shop(cloud, FRIENDS[cloud])
    manifest["resources"]["web"]["import"] = [id]
    assert (rig.apply(manifest)["state"], users(rig, cloud)) == ("ready", [named(cloud, FRIENDS[cloud])])
    assert existing.counts(rig) == {id: 1}
    assert rig.destroy("shop")["state"] == "released" and rig.is_empty()


@pytest.mark.soak
@pytest.mark.parametrize("cloud", FRIENDS)
def test_what_is_forgotten_stays_shared_and_is_taken_back_with_its_share(rig, cloud):
    first, second = FRIENDS[cloud][:1], FRIENDS[cloud][1:]
    rig.apply(shop(cloud, first))
    assert (rig.forget("shop")["error"], users(rig, cloud)) == (None, [named(cloud, first)])
    assert not any(share["tags"] for share in shares(rig))
    rig.advance("6m")
    manifest = shop(cloud, second)
    manifest["resources"]["web"]["import"] = list(existing.counts(rig))
    assert (rig.apply(manifest)["state"], users(rig, cloud)) == ("ready", [named(cloud, second)])
    assert rig.destroy("shop")["state"] == "released" and rig.is_empty()


def test_a_google_reservation_that_is_not_shared_cannot_be_imported_to_be(rig):
    manifest = shop("gcp", "alpha")
    manifest["resources"]["web"]["import"] = [existing.make(rig, "gcp", 1)]
    assert "share_with" in rig.plan(manifest)["errors"]["web"]["message"]


def test_nothing_is_bought_for_a_project_that_cannot_be_looked_up(rig):
    outage(rig, "denied", operation="projects.get")
    status = rig.apply(shop("gcp", "never-seen"))
    assert (status["state"], rig.writes()) == ("failed", []) and "give its number" in status["error"][
        "message"
    ]
    assert rig.apply(shop("gcp", project_number("never-seen")))["state"] == "ready"


@pytest.mark.soak
@pytest.mark.parametrize("refusal", ["association", "request"])
def test_an_account_that_ram_refuses_fails_the_resource_and_holds_up_no_removal(rig, refusal):
    rig.sandbox.behave(aws_outside_account=PROD, aws_share_refusal=refusal)
    rig.apply(shop("aws", [LAB]))
    status = rig.apply(shop("aws", [PROD]))
    assert status["state"] == "failed" and "within your AWS Organization" in status["error"]["message"]
    rig.advance("5s")
    assert users(rig, "aws") == [[]]
    assert (rig.apply(shop("aws", [LAB]))["state"], users(rig, "aws")) == ("ready", [[LAB]])


def test_without_permission_for_ram_nothing_is_bought_and_other_stacks_go_on(rig):
    outage(rig, "denied", operation="*ResourceShare*")
    assert (rig.apply(shop("aws", LAB))["state"], rig.reservations()) == ("failed", [])
    assert rig.apply(shop("aws", []))["state"] == "ready"


@pytest.mark.soak
def test_an_adoption_finds_a_share_that_the_manifest_no_longer_names_and_needs_no_permission_for_it(rig):
    for denied in (False, True):
        rig.apply(shop("aws", [] if denied else LAB))
        rig.advance("5s")
        rig.lose_hub()
        if denied:
            outage(rig, "denied", operation="*ResourceShare*")
        status = rig.destroy("shop", shop("aws", []), adopt=True)
        assert (status["state"], status["warnings"]) == ("released", []) and rig.is_empty()


@pytest.mark.soak
def test_a_share_follows_its_reservations_and_stays_until_their_successors_are_there(rig):
    rig.sandbox.behave(aws_share_refusal="request")
    rig.apply(shop("aws", PROD, role=role(LAB)))
    rig.apply(shop("aws", PROD, role=role(LAB), size=OTHER_SIZE["aws"]))
    rig.advance("5s")
    assert users(rig, "aws") == [[PROD]] and len(shares(rig)[0]["resourceArns"]) == 1
    set_stock(rig, "aws", 0)
    assert (rig.apply(shop("aws", PROD))["state"], users(rig, "aws")) == ("short", [[PROD]])
    set_stock(rig, "aws", 1)
    assert (rig.apply(shop("aws", PROD))["state"], users(rig, "aws")) == ("ready", [[PROD]])
    assert [share["owningAccountId"] for share in shares(rig)] == [HOME]


@pytest.mark.soak
def test_a_second_share_of_the_same_name_is_deleted_only_if_it_is_ours(rig):
    rig.apply(shop("aws", LAB))
    [share], ram = shares(rig), client("ram", existing.HOME)
    ram.create_resource_share(name=share["name"], tags=share["tags"], principals=[PROD])
    ram.create_resource_share(name=share["name"], principals=[UNIT])
    rig.advance("5s")
    assert rig.apply(shop("aws", LAB))["state"] == "ready"
    assert [each["principals"] for each in shares(rig)] == [[LAB], [UNIT]]


def test_an_inventory_of_both_accounts_counts_a_shared_reservation_once(rig):
    rig.apply(shop("aws", PROD, role=role(LAB)))

    def listed(*accounts):
        roles = ",".join(map(role, accounts))
        found = rig.http("GET", f"/api/inventory?cloud=aws&regions=us-east-1&role={roles}").json()
        return [(each["account"], each["shared_in"], each["stack"]) for each in found["reservations"]]

    assert (listed(PROD), listed(PROD, LAB)) == ([(LAB, True, None)], [(LAB, False, "shop")])


def test_a_stack_that_shares_nothing_never_calls_ram(rig):
    rig.apply(shop("aws", []))
    assert rig.destroy("shop")["state"] == "released" and not calls(rig, "GetResourceShares")


@pytest.mark.soak
@pytest.mark.parametrize("stage", ["create", "change", "destroy"])
@pytest.mark.parametrize("cloud", FRIENDS)
def test_every_mishap_ends_as_an_undisturbed_run_does(rig, cloud, stage):
    first, second = shop(cloud, FRIENDS[cloud][:2]), shop(cloud, FRIENDS[cloud][1:])
    acts = {
        "create": lambda rig: rig.apply(first, wait=False),
        "change": lambda rig: rig.apply(second, wait=False),
        "destroy": lambda rig: rig.destroy("shop", wait=False),
    }
    prepare = None if stage == "create" else lambda rig: rig.apply(first)
    crash_everywhere(rig, "shop", acts[stage], prepare, state=lambda _: (users(rig, cloud), len(shares(rig))))
