"""A stack outlives the release that made it. `scenes.py` says what each recording holds."""

import json
import lzma
import tarfile
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest

from capkeeper.host import Crash
from capkeeper.sandbox import Sandbox
from orchestrators import lane
from tests.support.arm import group_of, power
from tests.support.faults import most_ever_billed
from tests.support.gcp_vms import placements, vms
from tests.support.rig import example
from tests.support.stacks import OTHER_SIZE, SIZE, capacity, set_stock, source, stack
from tests.upgrades.record import capkeeper
from tests.upgrades.snapshot import SECRETS, unpack

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
DB1 = example("consumers")["resources"]["db-vm"]["target"]
ERP1 = example("azure-attachments")["resources"]["ledger-vm"]["target"]
FRONT = example("azure-attachments")["resources"]["front-set"]["target"]

FINISHED = {"create": (18, 18), "hunt": (4, 4), "rotation": (33, 33)}
"""Machines held once the interrupted run has finished, and the most that may ever be billed."""
INSTANT = {"operation_seconds": 0, "lag_seconds": 0}


def each_release(file):
    releases = sorted(path.parent for path in HERE.glob(f"*/{file}"))
    assert releases, f"no release has recorded {file}"
    return pytest.mark.parametrize("release", releases, ids=lambda path: path.name)


@pytest.fixture
def resume(rig, tmp_path, release, monkeypatch):
    """Return a function that opens a recording. Its work goes on at the next call of the rig."""
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)

    def resume(scene, **sandbox_options):
        clouds = tmp_path / "clouds.db"
        clouds.write_bytes(read(release, f"{scene}.clouds"))
        rig.open_hub(read(release, f"{scene}.hub"), store=clouds, **sandbox_options)

    return resume


def read(release, name):
    return lzma.decompress((release / f"{name}.xz").read_bytes())


def statuses(rig):
    return {status["stack"]: status for status in rig.http("GET", "/api/stacks").json()["stacks"]}


def gist(status):
    """Return what a user would notice if an upgrade changed it."""
    resources = {
        name: (
            [each[key] for key in ("type", "state", "wanted", "held")],
            each["error"] and each["error"]["code"],
            each["hunt"] and each["hunt"]["until"],
            sorted((holding["id"], holding["held"]) for holding in each["holdings"]),
        )
        for name, each in status["resources"].items()
    }
    return status["state"], status["revision"], status["expires"], resources


def gists(statuses):
    return {name: gist(status) for name, status in statuses.items()}


def identities(sandbox):
    """Return each name in the clouds, with the id that tells its object from an earlier one of that name."""
    state = sandbox.state()
    numbered = {
        (each["body"].get("LaunchTemplateName", each["id"]), each["body"].get("id", each["id"]))
        for each in state["others"]
    }
    return numbered | {(each["id"], None) for each in state["reservations"]}


def assert_no_run_crashed(rig):
    rig.run(rig.host.fire_timer("sweep"))  # It would report a run that died without a word.
    rig.run(rig.host.settle())
    assert [each.id for each in rig.host.instances() if each.status == "FAILED"] == []
    for name in statuses(rig):
        runs = rig.http("GET", f"/api/stacks/{name}/runs").json()["runs"]
        assert "crashed" not in {run["state"] for run in runs}, runs


def assert_destroy_leaves_nothing(rig):
    names = list(statuses(rig))
    for name in names:
        rig.destroy(name, wait=False)
    assert {name: rig.wait(name)["state"] for name in names} == dict.fromkeys(names, "released")
    assert rig.is_empty()
    assert [(each.id, each.status) for each in rig.host.instances() if each.status != "COMPLETED"] == []
    for target in (DB1, ERP1, FRONT):
        assert (group_of(rig.sandbox, target), set(power(rig.sandbox, target))) == (None, {"running"})


def watch_notifications(rig):
    """Return a list that gets the stack and the type of each notification that is delivered."""
    delivered = []

    async def intercept(name, payload, call):
        output = await call()
        if name == "deliver" and json.loads(output):
            notice = unpack(payload)
            delivered.append((notice["status"]["stack"], notice["type"]))
        return output

    rig.intercept = intercept
    return delivered


@each_release("at_rest.hub.xz")
def test_every_type_at_rest_is_left_as_it_is_and_can_be_destroyed(rig, resume, release):
    recorded = json.loads(read(release, "at_rest.json"))
    delivered = watch_notifications(rig)
    resume("at_rest", **INSTANT)
    opened, before = rig.now, identities(rig.sandbox)
    assert gists(statuses(rig)) == gists(recorded["statuses"])

    rig.advance("16m")
    checked = statuses(rig)
    assert gists(checked) == gists(recorded["statuses"])
    for name, status in checked.items():
        assert status["as_of"] > opened.isoformat(), f"{name} has not been checked"
        for resource, was in recorded["statuses"][name]["resources"].items():
            assert was["outputs"].items() <= status["resources"][resource]["outputs"].items()

    for manifest in recorded["manifests"]:
        status = rig.apply(manifest)
        assert (status["state"], status["revision"]) == ("ready", 1)
    assert (rig.writes(), identities(rig.sandbox), delivered) == ([], before, [])
    assert_no_run_crashed(rig)
    assert_destroy_leaves_nothing(rig)


@each_release("at_rest.hub.xz")
def test_a_stack_of_an_earlier_release_does_nothing_in_another_aws_account(rig, resume):
    resume("at_rest", **INSTANT)
    rig.sandbox.behave(aws_account="210987654321")
    on_aws = [name for name, status in statuses(rig).items() if '"cloud": "aws"' in json.dumps(status)]
    held = [each for each in rig.reservations() if each["cloud"] == "aws"]
    for name in on_aws:
        error = rig.destroy(name)["error"]
        assert "123456789012" in error["message"] and "210987654321" in error["message"]
    assert held and [call for call in rig.writes() if call["cloud"] == "aws"] == []
    rig.sandbox.behave(aws_account="123456789012")
    rig.advance("6m")
    assert {rig.stored_status(name)["state"] for name in on_aws} == {"released"}
    assert not any(each in rig.reservations() for each in held)


@each_release("waiting.hub.xz")
def test_what_only_the_record_knows_is_remembered(rig, resume, release):
    recorded = json.loads(read(release, "waiting.json"))["statuses"]
    delivered = watch_notifications(rig)
    resume("waiting", **INSTANT)
    ledger = rig.sandbox.ledger()
    set_stock(rig, "azure", 9)  # The hunt that gave up must not take it.

    rig.advance("16m")
    assert gists(statuses(rig)) == gists(recorded)
    assert (rig.sandbox.ledger(), delivered) == (ledger, [("unheard", "ready")])

    def only_holding(status, resource):
        [holding] = status["resources"][resource]["holdings"]
        return holding["id"]

    def changes(start):
        return [(row["id"], row["count"]) for row in rig.sandbox.ledger()[start:]]

    set_stock(rig, "aws", 9)
    renamed = rig.apply(stack(name="renamed", resources={"api": capacity(2, source("aws", 1))}))
    assert (renamed["state"], list(renamed["resources"])) == ("ready", ["api"])
    old, new = only_holding(recorded["renamed"], "web"), only_holding(renamed, "api")
    assert changes(len(ledger)) == [(new, 2), (old, 0)]

    set_stock(rig, "gcp", 9)
    assert rig.wait("hunting")["state"] == "ready"
    hunted = only_holding(recorded["hunting"], "web")
    assert changes(len(ledger) + 2) in ([(hunted, 3)], [(hunted, 2), (hunted, 3)])
    assert_no_run_crashed(rig)
    assert_destroy_leaves_nothing(rig)


@each_release("killed.hub.xz")
def test_runs_that_were_killed_go_on_at_once_with_nothing_bought_twice_or_lost(rig, resume):
    delivered = watch_notifications(rig)
    resume("killed", operation_seconds=0.5, lag_seconds=0.7)
    before = identities(rig.sandbox)
    assert power(rig.sandbox, ERP1) == ["deallocated"] and "TERMINATED" in {vm["status"] for vm in vms(rig)}
    names = list(statuses(rig))

    def look():
        for status in map(rig.stored_status, names):
            assert (status["state"] in ("working", "ready", "released"), status["error"]) == (True, None), (
                status
            )

    # Nothing fires the sweep here, and this is less than the two minutes for which it would hold off.
    rig.advance(rig.now + timedelta(seconds=100), each=look)

    ended = dict.fromkeys(names, "ready") | {"ending": "released"}
    assert {name: status["state"] for name, status in statuses(rig).items()} == ended
    assert {type for _, type in delivered} == {"ready", "released"}

    # What may go is the destroyed stack, with its three reservations, the size that was rotated out, and
    # the policy that a VM has moved off.
    ledger = rig.sandbox.ledger()
    live = {each["id"]: each["count"] for each in rig.reservations()}
    released = {row["id"] for row in ledger} - live.keys()
    assert len(released) == 4
    lost = {id for id, _ in before - identities(rig.sandbox)} - released
    [policy] = [id for id in lost if "ck-ending-" not in id]
    assert "/resourcePolicies/ck-moving-" in policy
    for id, count in live.items():
        assert max(row["count"] for row in ledger if row["id"] == id) == count
    held = {
        name: [
            (holding["size"], holding["held"])
            for each in status["resources"].values()
            for holding in each["holdings"]
        ]
        for name, status in statuses(rig).items()
    }
    assert {name: sorted(holdings) for name, holdings in held.items() if holdings} == {
        "attaching": [("Standard_E4s_v5", 1)],
        "buying": sorted([(size, 2) for size in SIZE.values()] * 3),
        "queued": [(SIZE["gcp"], 2)],
        "rotating": [(OTHER_SIZE["aws"], 2)],
        "templating": [(SIZE["aws"], 1)],
    }
    assert (len(live), sum(live.values())) == (13, 24)

    assert placements(rig) == [("RUNNING", None), ("RUNNING", 1)]
    assert (power(rig.sandbox, ERP1), "ck-attaching-" in group_of(rig.sandbox, ERP1)) == (["running"], True)
    assert (power(rig.sandbox, DB1), group_of(rig.sandbox, DB1)) == (["running"], None)
    others = rig.sandbox.state()["others"]
    assert Counter(each["type"] for each in others) == {
        "apps": 2,
        "capacityReservationGroups": 2,
        "deployments": 3,
        "disks": 2,
        "groups": 3,
        "instances": 2,
        "launchTemplates": 2,
        "openShiftClusters": 1,
        "resourcePolicies": 2,
    }
    templates = [each["body"] for each in others if each["type"] == "launchTemplates"]
    versions = [(each["DefaultVersionNumber"], each["LatestVersionNumber"]) for each in templates]
    assert sorted(versions) == [(1, 1), (2, 2)]
    assert_no_run_crashed(rig)
    assert_destroy_leaves_nothing(rig)


@each_release("state.tar.xz")
def test_the_command_opens_a_state_folder_and_destroys_its_stack(release, tmp_path):
    with tarfile.open(release / "state.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")

    def clouds():
        return Sandbox(store=tmp_path / "sandbox" / "clouds.db")

    before, ledger = identities(clouds()), clouds().ledger()
    status = capkeeper("status", "consumers", "--state", tmp_path)
    held = {name: resource["held"] for name, resource in status["resources"].items()}
    assert (status["state"], status["revision"]) == ("ready", 1)
    assert held == {"api": 4, "api-template": 1, "db": 1, "db-vm": 1, "tight": 1, "nodes": 4}
    assert (identities(clouds()), clouds().ledger()) == (before, ledger)

    assert capkeeper("destroy", "consumers", "--state", tmp_path)["state"] == "released"
    assert (identities(clouds()), group_of(clouds(), DB1), power(clouds(), DB1)) == (set(), None, ["running"])


@pytest.mark.parametrize("scene", FINISHED)
@each_release("create.hub.xz")
def test_capacity_left_in_mid_flight_is_finished(rig, resume, scene):
    resume(scene)
    if scene == "hunt":
        set_stock(rig, "gcp", 9)
    assert rig.wait("shop")["state"] == "ready"
    assert (sum(rig.held().values()), most_ever_billed(rig)) == FINISHED[scene]
    assert_no_run_crashed(rig)
    assert_destroy_leaves_nothing(rig)


def test_a_history_that_cannot_be_replayed_shows_and_even_then_nothing_is_bought_twice(rig, monkeypatch):
    async def crash_after_a_purchase(name, payload, call):
        output = await call()
        if name == "check":
            raise Crash
        return output

    rig.intercept = crash_after_a_purchase
    with pytest.raises(Crash):
        rig.apply(stack(capacity(6, source("aws"))))
    assert rig.held()
    rig.intercept = None
    start = lane._start

    def pause_then_start(context, *arguments):
        yield context.create_timer(context.current_utc_datetime)
        return (yield from start(context, *arguments))

    monkeypatch.setattr(lane, "_start", pause_then_start)
    rig.restart()
    assert rig.wait("shop")["state"] == "ready"
    assert "FAILED" in {instance.status for instance in rig.host.instances()}
    assert (sum(rig.held().values()), most_ever_billed(rig)) == (6, 6)
