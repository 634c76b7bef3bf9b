import json
import logging

import pytest

from activities.azure.spring_service import deployments_of
from capkeeper.core.spec.problems import BadInput
from capkeeper.core.state.manifest import load_manifest
from tests.support.arm import arm_id, change_world, get, send
from tests.support.crashes import crash_everywhere
from tests.support.rig import example
from tests.support.stacks import SUBSCRIPTION

SERVICE = arm_id("rg-platform", "Microsoft.AppPlatform/Spring/shop-spring")
APP = f"{SERVICE}/apps/orders"
DEPLOYMENT = f"{APP}/deployments/default"
JAR = {"type": "Jar", "relativePath": "resources/orders.jar", "runtimeVersion": "Java_17"}
OTHER_GUESSES = {
    "spring_quantities": "respelt",
    "spring_partial_patch": "merges",
    "spring_same_patch_when_failed": "redeploys",
    "spring_concurrent_write": "bad_request",
    "spring_delete_active": "allowed",
    "operations_expire": True,
}
either_way = pytest.mark.parametrize("switches", [{}, OTHER_GUESSES], ids=["defaults", "other guesses"])

pytestmark = pytest.mark.usefixtures("instant_clouds")


def manifest(**settings):
    orders = {"type": "azure.spring_deployment", "service": "shop-spring", "app": "orders"}
    return {
        "stack": "shop",
        "azure": {"subscription": SUBSCRIPTION, "resource_group": "rg-platform", "location": "eastus"},
        "resources": {"orders": orders | settings},
    }


def properties(rig, id=DEPLOYMENT):
    return get(rig.sandbox, id)["properties"]


def settings(rig):
    return properties(rig)["deploymentSettings"]


def patch_by_hand(rig, **changes):
    assert send(rig.sandbox, "PATCH", DEPLOYMENT, {"properties": changes})[0] == 202


def made(rig):
    return sorted(each["id"].removeprefix(f"{SERVICE}/apps/") for each in rig.sandbox.state()["others"])


def operations(rig, since=0):
    return [call["operation"].removeprefix("spring.") for call in rig.writes()[since:]]


@either_way
def test_the_example_runs_on_half_a_cpu_and_a_second_apply_writes_nothing(rig, switches):
    rig.sandbox.behave(**switches)
    stack = example("platforms")
    del stack["resources"]["cluster"]
    assert rig.apply(stack, wait=False)["resources"]["orders"]["state"] == "working"
    assert rig.wait("platforms")["state"] == "ready"
    assert settings(rig)["resourceRequests"] == {"cpu": "500m", "memory": "512Mi"}
    assert (get(rig.sandbox, DEPLOYMENT)["sku"]["capacity"], properties(rig)["active"]) == (2, True)

    stack["resources"]["orders"]["quota"] = {"cpu": 0.5, "memory": "0.5Gi"}
    assert (rig.apply(stack)["state"], operations(rig)) == ("ready", ["apps.create", "deployments.create"])
    assert (rig.destroy("platforms")["state"], made(rig)) == ("released", [])


def test_quantities_are_compared_whatever_the_service_calls_them(rig):
    rig.sandbox.behave(spring_quantities="respelt")
    rig.apply(manifest(quota={"cpu": 2, "memory": "2Gi"}))
    assert settings(rig)["resourceRequests"] == {"cpu": "2000m", "memory": "2048Mi"}
    assert rig.plan(manifest(quota={"cpu": 2, "memory": "2Gi"}))["changes"] == []


def test_the_older_keys_work_with_a_warning_and_quota_wins_field_by_field(rig):
    status = rig.apply(manifest(cpu=2, memory_in_gb=4, quota={"cpu": "500m"}))
    assert settings(rig)["resourceRequests"] == {"cpu": "500m", "memory": "4Gi"}
    assert status["warnings"] == [
        "orders: 'cpu' is deprecated, and ignored beside quota.cpu",
        "orders: 'memory_in_gb' is deprecated; write quota: {memory: 4Gi}",
    ]


def test_the_limit_on_memory_is_the_services_to_enforce(rig):
    stack = manifest(quota={"memory": "16Gi"})
    error = rig.apply(stack)["error"]
    assert (error["kind"], error["code"], made(rig)) == ("invalid", "BadArgument", ["orders"])
    change_world(rig.sandbox, spring_services={"id": SERVICE, "tier": "Enterprise"})
    assert (rig.apply(stack)["state"], settings(rig)["resourceRequests"]["memory"]) == ("ready", "16Gi")


def test_scaling_keeps_the_tier_of_the_service(rig):
    change_world(rig.sandbox, spring_services={"id": SERVICE, "tier": "Basic"})
    rig.apply(manifest())
    assert rig.apply(manifest(instances=3))["state"] == "ready"
    assert get(rig.sandbox, DEPLOYMENT)["sku"] == {"name": "B0", "tier": "Basic", "capacity": 3}


@either_way
@pytest.mark.sampled
def test_a_change_of_cpu_waits_for_another_update_and_keeps_all_else(rig, switches):
    rig.new_sandbox(operation_seconds=3).behave(**switches)
    rig.apply(manifest(jvm_options="-Xmx1g", quota={"memory": "2Gi"}, environment={"MODE": "fast"}))
    uploaded = JAR | {"jvmOptions": "-Xmx1g"}
    patch_by_hand(rig, source=uploaded, deploymentSettings={"terminationGracePeriodSeconds": 20})
    before, writes = settings(rig), len(rig.writes())

    stack = manifest(jvm_options="-Xmx1g", quota={"cpu": "500m"}, environment={"MODE": "fast"})
    assert "cpu from 1 to 500m (a rolling restart)" in rig.plan(stack)["changes"][-1]["summary"]
    assert rig.apply(stack)["state"] == "ready"
    (patch,) = rig.writes()[writes:]
    requests = before["resourceRequests"] | {"cpu": "500m"}
    assert patch["body"] == {"properties": {"deploymentSettings": {"resourceRequests": requests}}}
    assert properties(rig)["source"] == uploaded
    assert (before | {"resourceRequests": requests}).items() <= settings(rig).items()


@either_way
@pytest.mark.sampled
def test_an_update_never_resets_a_jar_even_one_uploaded_after_the_plan(rig, switches):
    async def upload_first(activity, payload, call):
        if activity == "start":
            rig.intercept = None
            patch_by_hand(rig, source=JAR)
        return await call()

    rig.new_sandbox(operation_seconds=3).behave(**switches)
    rig.apply(manifest())
    rig.intercept = upload_first
    assert rig.apply(manifest(runtime=21, jvm_options="-Xss1m"))["state"] == "ready"
    assert properties(rig)["source"] == JAR | {"runtimeVersion": "Java_21", "jvmOptions": "-Xss1m"}


def test_a_check_repairs_what_the_user_set_and_nothing_else(rig):
    rig.apply(manifest(quota={"cpu": 2}, environment={"MODE": "fast", "OLD": "1"}))
    theirs = {
        "resourceRequests": {"cpu": "1", "memory": "3Gi"},
        "environmentVariables": {"MODE": "slow", "OLD": "1", "THEIRS": "x"},
    }
    patch_by_hand(rig, deploymentSettings=theirs)
    rig.advance("20m")
    assert settings(rig)["resourceRequests"] == {"cpu": "2", "memory": "3Gi"}
    assert settings(rig)["environmentVariables"] == {"MODE": "fast", "OLD": "1", "THEIRS": "x"}

    stack = manifest(quota={"cpu": 2}, environment={"MODE": "fast"})
    rig.apply(stack)
    assert settings(rig)["environmentVariables"] == {"MODE": "fast", "THEIRS": "x"}
    assert rig.plan(stack)["changes"] == []


@pytest.mark.parametrize(
    ("first", "switches"), [(True, OTHER_GUESSES), (False, {})], ids=["create", "update"]
)
def test_a_fault_inside_the_operation_is_retried(rig, switches, first):
    rig.sandbox.behave(**switches)
    if not first:
        rig.apply(manifest())
    rig.sandbox.inject("fail_operation", operation="spring.deployments.*", times=2)
    assert rig.apply(manifest(instances=2))["state"] == "ready"
    assert properties(rig)["provisioningState"] == "Succeeded"


def test_a_fault_that_persists_is_given_up_until_the_next_apply(rig):
    rig.apply(manifest())
    patch_by_hand(rig, source=JAR)
    writes = len(rig.writes())
    rig.sandbox.inject("fail_operation", operation="spring.deployments.*", times=None)
    rig.apply(manifest(instances=2))
    rig.advance("20m")
    status = rig.status("shop", fresh=True)
    assert (status["state"], status["error"]["code"]) == ("failed", "InternalServerError")
    assert len(rig.writes()) - writes == 3

    rig.sandbox.clear_faults()
    assert (rig.apply(manifest(instances=2))["state"], properties(rig)["source"]) == ("ready", JAR)


def test_a_jar_that_does_not_start_is_never_ready_and_can_be_destroyed(rig):
    change_world(rig.sandbox, spring_services={"id": SERVICE, "broken_jars": [JAR["relativePath"]]})
    rig.apply(manifest())
    patch_by_hand(rig, source=JAR)
    writes = len(rig.writes())
    rig.advance("20m")
    status = rig.status("shop")
    assert (status["state"], len(rig.writes())) == ("failed", writes)
    assert "Exit code 1" in status["error"]["message"]
    assert (rig.apply(manifest())["error"]["code"], len(rig.writes())) == ("BadRequest", writes + 1)
    assert (rig.destroy("shop")["state"], made(rig)) == ("released", [])


def test_no_secret_is_kept_and_a_new_value_is_picked_up(rig, monkeypatch, caplog, tmp_path):
    caplog.set_level(logging.INFO)
    rig.new_sandbox(operation_seconds=0, store=tmp_path / "sandbox.db")
    monkeypatch.setenv("CAPKEEPER_SECRET_DB", "hunter2-first")
    stack, seen = manifest(environment={"DB": {"secret": "DB"}}), []

    async def record(activity, payload, call):
        seen.extend([payload, await call()])
        return seen[-1]

    rig.intercept = record
    seen += [rig.plan(stack), rig.apply(stack)]
    assert rig.plan(stack)["changes"] == []
    variables = {"DB": "hunter2-first", "THEIRS": "hunter2-theirs"}
    patch_by_hand(rig, deploymentSettings={"environmentVariables": variables})
    monkeypatch.setenv("CAPKEEPER_SECRET_DB", "hunter2-second")
    rig.advance("20m")
    assert settings(rig)["environmentVariables"] == variables | {"DB": "hunter2-second"}

    assert not [file.name for file in tmp_path.glob("sandbox.db*") if b"hunter2" in file.read_bytes()]

    monkeypatch.setenv("CAPKEEPER_SECRET_DB", "hunter2-third")
    rig.sandbox.inject("error_before", write=True, status=400, code="BadArgument", message="hunter2-third?")
    seen += [rig.apply(stack), rig.sandbox.calls(), caplog.text]
    assert seen[-3]["error"]["code"] == "BadArgument"
    assert "hunter2" not in repr(seen)
    history = b"".join(file.read_bytes() for file in tmp_path.glob("hub*"))
    assert b"orders" in history and b"hunter2" not in history

    monkeypatch.delenv("CAPKEEPER_SECRET_DB")
    assert rig.destroy("shop")["state"] == "released"


@pytest.mark.parametrize(
    ("changes", "tier", "code"),
    [
        ({"service": "no-such-service"}, "Standard", "ServiceNotFound"),
        ({"location": "westus2"}, "Standard", "WrongLocation"),
        ({"runtime": "Java_17"}, "Enterprise", "WrongTier"),
        ({"environment": {"DB": {"secret": "UNSET"}}}, "Standard", "MissingSecret"),
    ],
)
def test_what_cannot_work_fails_before_any_write(rig, changes, tier, code):
    change_world(rig.sandbox, spring_services={"id": SERVICE, "tier": tier})
    assert (rig.apply(manifest(**changes))["error"]["code"], rig.writes()) == (code, [])


def someone_makes(rig, id, body):
    assert send(rig.sandbox, "PUT", id, body)[0] == 201
    rig.advance("1m")


def test_an_app_that_was_there_is_used_and_left(rig):
    someone_makes(rig, APP, {"properties": {"public": True}})
    assert rig.apply(manifest())["state"] == "ready"
    assert (rig.destroy("shop")["state"], made(rig)) == ("released", ["orders"])
    assert properties(rig, APP)["public"]


def test_our_app_stays_while_it_has_someone_elses_deployment(rig):
    rig.apply(manifest())
    someone_makes(rig, f"{APP}/deployments/theirs", {"properties": {"source": JAR}})
    assert (rig.destroy("shop")["state"], made(rig)) == ("released", ["orders", "orders/deployments/theirs"])


def test_a_deployment_that_was_there_is_ours_only_once_adopted(rig):
    someone_makes(rig, APP, {})
    someone_makes(rig, DEPLOYMENT, {"properties": {"source": JAR}})
    assert (rig.apply(manifest(instances=2))["error"]["code"], len(rig.writes())) == ("NotOurs", 2)
    assert rig.apply(manifest(instances=2), adopt=True)["state"] == "ready"
    assert (operations(rig, 2), properties(rig)["source"]) == (["deployments.update"], JAR)


def active(rig, app=APP):
    return [
        each["name"]
        for each in get(rig.sandbox, f"{app}/deployments")["value"]
        if each["properties"]["active"]
    ]


def test_blue_and_green_share_an_app_and_switch_in_one_call(rig):
    stack, app = example("spring-blue-green"), f"{SERVICE}/apps/checkout"
    blue, green = stack["resources"].values()
    assert (rig.apply(stack)["state"], active(rig, app)) == ("ready", ["blue"])
    assert operations(rig) == ["apps.create", "deployments.create", "deployments.create"]

    blue["active"], green["active"] = False, True
    status = rig.apply(stack)
    assert (operations(rig, 3), active(rig, app)) == (["apps.setActiveDeployments"], ["green"])
    assert [each["outputs"]["active"] for each in status["resources"].values()] == [False, True]

    del stack["resources"]["blue"]
    assert (rig.apply(stack)["state"], made(rig)) == ("ready", ["checkout", "checkout/deployments/green"])
    assert (rig.destroy("checkout")["state"], made(rig)) == ("released", [])


def test_destroying_blue_and_green_together_leaves_nothing(rig):
    rig.apply(example("spring-blue-green"))
    assert (rig.destroy("checkout")["state"], made(rig)) == ("released", [])


def test_another_deployment_name_is_a_replacement_that_never_leaves_the_app_unserved(rig):
    rig.apply(manifest())
    assert rig.plan(manifest(deployment="next"))["errors"]["orders"]["code"] == "NeedsDisruption"
    stack = manifest(deployment="next", disruption="replace")
    planned = [(change["action"], change["disruption"]) for change in rig.plan(stack)["changes"]]
    assert planned == [("create", "replace"), ("activate", None), ("delete", None)]

    rig.sandbox.inject("fail_operation", operation="spring.deployments.*", code="BadRequest")
    assert (rig.apply(stack)["state"], active(rig)) == ("failed", ["default"])
    assert (rig.apply(stack)["state"], active(rig)) == ("ready", ["next"])
    assert made(rig) == ["orders", "orders/deployments/next"]


def test_the_active_deployment_stays_until_the_resource_that_follows_it_is_up(rig):
    rig.apply(manifest())
    stack = manifest(deployment="next", active=True)
    stack["resources"] = {"next": stack["resources"]["orders"]}
    rig.sandbox.inject("fail_operation", operation="spring.deployments.*", code="BadRequest")
    assert (rig.apply(stack)["state"], active(rig)) == ("failed", ["default"])
    assert (rig.apply(stack)["state"], active(rig), len(made(rig))) == ("ready", ["next"], 2)


def test_renaming_the_resource_keeps_the_deployment(rig):
    stack = manifest()
    rig.apply(stack)
    stack["resources"]["renamed"] = stack["resources"].pop("orders")
    status = rig.apply(stack)
    assert (status["state"], list(status["resources"]), len(rig.writes())) == ("ready", ["renamed"], 2)
    assert (rig.destroy("shop")["state"], made(rig)) == ("released", [])


def test_a_deleted_app_is_made_again_and_a_deleted_service_does_not_block_destroy(rig):
    rig.apply(manifest())
    rig.sandbox.remove(APP)
    rig.advance("20m")
    assert made(rig) == ["orders", "orders/deployments/default"]
    rig.sandbox.remove(SERVICE)
    assert rig.destroy("shop")["state"] == "released"


def deployed(sandbox):
    """Without the instances, whose names tell when they were started."""
    bodies = (each["body"] for each in sandbox.state()["others"])
    return [body | {"properties": body["properties"] | {"instances": None}} for body in bodies]


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["create", "replace", "destroy"])
@pytest.mark.sampled
def test_a_crash_at_any_step_ends_the_same(rig, scenario):
    def prepare(rig):
        rig.new_sandbox(operation_seconds=0)
        if scenario != "create":
            rig.apply(manifest())

    def act(rig):
        if scenario == "destroy":
            return rig.destroy("shop", wait=False)
        return rig.apply(manifest(deployment="next", disruption="replace"), wait=False)

    mishaps = ("lost_reply", "twice_at_once") if scenario == "create" else ("crash_after",)
    assert crash_everywhere(rig, "shop", act, prepare, mishaps, deployed)
    assert made(rig) == ([] if scenario == "destroy" else ["orders", "orders/deployments/next"])


def test_a_create_that_is_overtaken_by_its_twin_succeeds(rig, monkeypatch):
    def twin_lands_first(*app):
        body = {"properties": {"source": JAR, "active": True}}
        assert send(rig.sandbox, "PUT", DEPLOYMENT, body)[0] == 201
        return deployments_of(*app)

    monkeypatch.setattr("activities.azure.spring_deployment.deployments_of", twin_lands_first)
    assert rig.apply(manifest())["state"] == "ready"
    assert (active(rig), properties(rig)["source"]) == (["default"], JAR)


def both(**second):
    stack = manifest(active=True)
    stack["resources"]["again"] = stack["resources"]["orders"] | second
    return stack


@pytest.mark.parametrize(
    ("stack", "problem"),
    [
        (manifest(quota={"memory": "abc"}), "orders.quota.memory: 'abc' is not an amount of memory"),
        (manifest(quota={"memory": 2}), "orders.quota.memory: '2' is not an amount of memory"),
        (manifest(quota={"cpu": 0}), "orders.quota.cpu: '0' is not a number of CPUs"),
        (manifest(quota={"cpu": "0.5m"}), "orders.quota.cpu: '0.5m' is not a number of CPUs"),
        (manifest(cpu=0.5), "orders.cpu: "),
        (manifest(instances=0), "orders.instances: "),
        (manifest(app="a/../b"), "orders.app: 'a/../b' is not a Spring Apps name"),
        (manifest(runtime="Go"), "orders.runtime: 'Go' is not a runtime"),
        (manifest(environment={"A": [1]}), "orders.environment.A: expected text, or {secret: NAME}"),
        (
            manifest(environment={"A": {"secret": "a b"}}),
            "orders.environment.A.secret: 'a b' is not a secret",
        ),
        (both(), "again.deployment: 'orders' is the same deployment"),
        (both(deployment="next"), "again.active: an app has one active deployment"),
    ],
)
def test_a_bad_deployment_is_refused_with_its_place(stack, problem):
    with pytest.raises(BadInput) as caught:
        load_manifest(json.dumps(stack).encode())
    assert problem in str(caught.value)
