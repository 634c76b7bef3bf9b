import json

import pytest

from capkeeper.core.resources.openshift import sizes
from capkeeper.core.spec.problems import BadInput
from capkeeper.core.state.manifest import load_manifest
from capkeeper.sandbox.azure import openshift_clusters as inside
from capkeeper.sandbox.azure import openshift_model
from tests.support.crashes import MISHAPS, crash_everywhere
from tests.support.rig import example
from tests.support.stacks import others

SUBSCRIPTION = "/subscriptions/00000000-0000-0000-0000-000000000000"
NETWORK = f"{SUBSCRIPTION}/resourceGroups/rg-net/providers/Microsoft.Network/virtualNetworks/vnet1"
KEYS = f"{SUBSCRIPTION}/resourceGroups/rg-keys/providers/Microsoft.Compute/diskEncryptionSets/nodes"
FIRST, SECOND = "11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"
CREATE, UPDATE, DELETE = "createOrUpdate", "update", "delete"


@pytest.fixture
def rig(rig, monkeypatch):
    """With the secrets set, and an install that takes seconds."""
    monkeypatch.setenv("CAPKEEPER_SECRET_ARO_CLIENT_SECRET", "first-value")
    monkeypatch.setenv("CAPKEEPER_SECRET_NEXT", "second-value")
    monkeypatch.setenv("CAPKEEPER_SECRET_PULL", '{"auths": {}}')
    rig.new_sandbox(operation_seconds=20)
    return rig


def platform(changes=None, *, base="platforms", **top):
    """The example's cluster, with a value for each dotted key."""
    manifest = example(base) | {"check_every": "1h"} | top
    cluster = manifest["resources"]["cluster"]
    manifest["resources"] = {"cluster": cluster}
    for key, value in (changes or {}).items():
        *parents, leaf = key.split(".")
        node = cluster
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = value
    return manifest


def keyless(changes=None):
    return platform(changes, base="openshift-identities")


def with_twin(changes):
    manifest = platform()
    manifest["resources"]["twin"] = platform(changes)["resources"]["cluster"]
    return manifest


def clusters(rig):
    return others(rig, "openShiftClusters")


def properties(rig):
    (cluster,) = clusters(rig)
    return cluster["properties"]


def has_secret(rig, value):
    with rig.sandbox.simulation() as sim:
        (cluster,) = sim[inside.CLUSTERS].all()
        return cluster.document.properties.service_principal_profile.client_secret == inside.sealed(value)


def administer(rig, deed, *arguments):
    with rig.sandbox.simulation() as sim:
        deed(sim, clusters(rig)[0]["id"], *arguments)


def written(rig):
    return [call["operation"].removeprefix("openShiftClusters.") for call in rig.writes()]


@pytest.mark.slow
def test_the_example_is_created_on_timers_with_one_put(rig):
    rig.new_sandbox()
    start = rig.now
    cluster = rig.apply(platform())["resources"]["cluster"]
    assert (cluster["state"], written(rig)) == ("ready", [CREATE])
    assert cluster["outputs"]["api_url"] == "https://api.shop-east.eastus.aroapp.io:6443/"
    assert cluster["outputs"]["console_url"].endswith(".apps.shop-east.eastus.aroapp.io/")
    assert 50 * 60 <= (rig.now - start).total_seconds() < 62 * 60
    assert len(rig.sandbox.calls()) < 100

    made = properties(rig)
    assert (
        made["clusterProfile"]["fipsValidatedModules"]
        == made["masterProfile"]["encryptionAtHost"]
        == "Enabled"
    )
    assert made["apiserverProfile"]["visibility"] == made["ingressProfiles"][0]["visibility"] == "Private"
    assert has_secret(rig, "first-value")


@pytest.mark.parametrize(
    "manifest",
    [
        platform(),
        keyless(),
        platform(
            {
                "pull_secret": {"secret": "PULL"},
                "domain": "apps.example.com",
                "disk_encryption_set": KEYS,
                "network": {
                    "outbound": "user_defined_routing",
                    "pod_cidr": "10.0.0.0/18",
                    "preconfigured_nsg": True,
                },
            }
        ),
    ],
    ids=["service principal", "identities", "every other key"],
)
def test_a_second_apply_writes_nothing_and_destroy_leaves_nothing(rig, manifest):
    assert rig.apply(manifest)["state"] == rig.apply(manifest)["state"] == "ready"
    assert written(rig) == [CREATE]
    assert rig.destroy(manifest["stack"])["state"] == "released"
    assert rig.is_empty()


def test_clusters_made_side_by_side_get_managed_groups_of_their_own(rig):
    assert rig.apply(with_twin({"domain": "twin", "service_principal.client_id": SECOND}))["state"] == "ready"
    assert len({each["properties"]["clusterProfile"]["resourceGroupId"] for each in clusters(rig)}) == 2
    assert {call["time"] for call in rig.writes()} == {"2027-01-04T12:00:00Z"}


@pytest.mark.parametrize("unseen_by_the_plan", [False, True])
def test_a_service_principal_in_use_is_refused_without_retry_naming_its_cluster(rig, unseen_by_the_plan):
    first = rig.apply(platform())["resources"]["cluster"]["outputs"]["cluster_id"]
    before = clusters(rig)
    if unseen_by_the_plan:
        rig.sandbox.inject("denied", operation="openShiftClusters.list")
    error = rig.apply(platform({"domain": "other"}, stack="other"))["error"]
    assert (error["kind"], error["code"]) == ("conflict", "DuplicateClientID")
    assert first in error["message"]

    rig.advance("2h")
    assert written(rig) == [CREATE] * (1 + unseen_by_the_plan)
    assert (clusters(rig), rig.status("other")["state"]) == (before, "failed")


def test_a_lack_of_quota_fails_the_plan_with_family_region_limit_use_and_need(rig):
    rig.sandbox.set_quota("azure", "eastus", "standardDSv5Family", 10, used=2)
    manifest = platform({"control_plane.size": None, "workers.size": None, "workers.count": None})
    error = rig.plan(manifest)["errors"]["cluster"]
    assert error["kind"] == "quota"
    assert "standardDSv5Family in eastus: limit 10, in use 2, needed 44" in error["message"]
    assert (rig.apply(manifest)["state"], rig.writes()) == ("failed", [])


def test_a_version_that_is_not_offered_fails_the_plan_with_those_that_are(rig):
    error = rig.plan(platform({"version": "4.19.1"}))["errors"]["cluster"]
    assert "4.18.26, 4.18.34, 4.19.20, 4.19.24, 4.20.15" in error["message"]


@pytest.mark.parametrize(
    ("code", "whom"),
    [("InvalidServicePrincipalPermissions", FIRST), ("InvalidResourceProviderPermissions", "f1dd0a37")],
)
def test_a_failed_create_names_the_role_and_scope_and_is_deleted_before_the_next_apply(rig, code, whom):
    rig.sandbox.inject("fail_operation", code=code, message="It lacks a permission.")
    error = rig.apply(platform())["error"]
    assert (error["kind"], error["code"]) == ("denied", code)
    assert whom in error["message"]
    assert f"Network Contributor on {NETWORK}," in error["message"]

    rig.advance("2h")
    assert (written(rig), rig.status("platforms")["error"]) == ([CREATE, DELETE], error)
    assert rig.apply(platform())["state"] == "ready"


def test_a_create_that_the_service_keeps_failing_is_tried_three_times_and_no_more(rig):
    rig.sandbox.inject("fail_operation", operation="*.createOrUpdate", times=None)
    assert rig.apply(platform())["error"]["code"] == "InternalServerError"
    rig.advance("2h")
    assert (written(rig), clusters(rig)) == ([CREATE, DELETE] * 3, [])


@pytest.mark.soak
def test_an_install_that_outlasts_its_deadline_is_not_bought_again(rig):
    rig.new_sandbox(operation_seconds=3.2 * 3600)
    rig.apply(platform())
    rig.advance("2h")
    assert (rig.status("platforms")["state"], written(rig)) == ("ready", [CREATE])


def test_a_failed_cluster_does_not_use_up_the_quota_of_its_successor(rig):
    rig.sandbox.set_quota("azure", "eastus", "cores", 44)
    rig.sandbox.inject("fail_operation")
    rig.apply(platform(), wait=False)
    rig.advance("5s")
    rig.lose_hub()
    rig.advance("1m")
    assert rig.apply(platform(), adopt=True)["state"] == "ready"
    assert written(rig) == [CREATE, UPDATE, DELETE, CREATE]


def test_a_cluster_whose_update_failed_is_repaired_and_never_deleted(rig):
    rig.apply(platform())
    rig.sandbox.inject("fail_operation", times=None)
    assert rig.apply(platform(tags={"team": "b"}))["state"] == "failed"
    rig.sandbox.clear_faults()
    rig.lose_hub()
    assert rig.apply(platform(tags={"team": "b"}), adopt=True)["state"] == "ready"
    assert (set(written(rig)[1:]), properties(rig)["provisioningState"]) == ({UPDATE}, "Succeeded")


def test_tags_credentials_and_outbound_addresses_update_in_place(rig):
    rig.apply(platform(tags={"team": "b"}))
    changes = {"service_principal.client_id": SECOND, "network.outbound_ips": 3}
    assert rig.apply(platform(changes, tags={"team": "a"}))["state"] == "ready"
    assert properties(rig)["servicePrincipalProfile"]["clientId"] == SECOND
    assert len(properties(rig)["networkProfile"]["loadBalancerProfile"]["effectiveOutboundIps"]) == 3
    assert (clusters(rig)[0]["tags"]["team"], written(rig)) == ("a", [CREATE, UPDATE, UPDATE])


def test_a_tag_that_leaves_with_another_change_is_removed(rig):
    rig.apply(platform(tags={"old": "x"}))
    rig.apply(platform({"network.outbound_ips": 2}))
    assert "old" not in clusters(rig)[0]["tags"]


def test_naming_another_secret_rotates_it_once_even_during_the_services_maintenance(rig):
    rotated = platform({"service_principal.client_secret": {"secret": "NEXT"}})
    rig.apply(platform())
    administer(rig, inside.maintain, 100)
    assert rig.apply(rotated)["state"] == rig.apply(rotated)["state"] == "ready"
    assert (written(rig), has_secret(rig, "second-value")) == ([CREATE, UPDATE], True)


def test_an_operators_identity_can_be_repointed_but_not_removed(rig):
    operators = keyless()["resources"]["cluster"]["identities"]["operators"]
    moved = operators["ingress"] + "-2"
    rig.apply(keyless())
    assert rig.apply(keyless({"identities.operators.ingress": moved}))["state"] == "ready"
    assert moved in json.dumps(properties(rig))
    del operators["ingress"]
    assert (
        "without ingress"
        in rig.plan(keyless({"identities.operators": operators}))["errors"]["cluster"]["message"]
    )


def test_an_immutable_change_fails_the_plan_and_says_what_to_do_instead(rig):
    rig.apply(platform({"version": "4.19.20"}))
    for changes, words in [
        ({"workers.count": 4}, "workers.count (from 3 to 4). Scale or change workers inside the cluster"),
        ({"workers.size": "Standard_D8s_v5"}, "MachineSets"),
        ({"control_plane.size": "Standard_D16s_v5"}, "MachineSets"),
        ({"fips": False}, "fips (from true to false)"),
        ({"visibility": "public"}, "visibility (from private to public)"),
        ({"network.pod_cidr": "10.0.0.0/16"}, "network.pod_cidr"),
        ({"version": "4.19.24"}, "Upgrade inside the cluster"),
        ({"version": "4.18.34"}, "version (from 4.19.20 to 4.18.34)"),
        ({"pull_secret": {"secret": "PULL"}}, "pull_secret (from none to PULL)"),
        ({"location": "westus2"}, "location (from eastus to westus2)"),
        ({"resource_group": "elsewhere"}, "add a second cluster"),
        (
            {"service_principal": None, "identities": keyless()["resources"]["cluster"]["identities"]},
            "credentials",
        ),
    ]:
        assert words in rig.plan(platform(changes))["errors"]["cluster"]["message"]
    assert rig.apply(platform({"workers.count": 4}, tags={"team": "a"}))["state"] == "failed"
    assert written(rig) == [CREATE]


def test_only_what_the_manifest_sets_is_compared_and_in_any_case(rig):
    rig.apply(platform({"workers.count": 5, "network.outbound_ips": 2, "pull_secret": {"secret": "PULL"}}))
    fewer = {"workers.count": None, "fips": None, "workers.subnet": f"{NETWORK}/subnets/worker".upper()}
    plan = rig.plan(platform(fewer | {"resource_group": "RG-PLATFORM"}))
    assert (plan["changes"], plan["errors"]) == ([], {})


def test_scaling_and_upgrading_inside_the_cluster_is_shown_and_is_not_drift(rig):
    manifest = platform({"version": "4.19.20"})
    rig.apply(manifest)
    administer(rig, inside.scale, 7)
    administer(rig, inside.upgrade, "4.20.15")
    for applied in (manifest, platform({"version": "4.20.15"})):
        cluster = rig.apply(applied)["resources"]["cluster"]
        assert (cluster["state"], cluster["outputs"]["workers"], cluster["outputs"]["version"]) == (
            "ready",
            7,
            "4.20.15",
        )
    assert written(rig) == [CREATE]


def test_a_destroy_during_the_install_waits_for_it_and_then_deletes(rig):
    rig.apply(platform(), wait=False)
    rig.advance("5s")
    assert rig.destroy("platforms")["state"] == "released"
    assert (written(rig), clusters(rig)) == ([CREATE, DELETE], [])


def test_a_failed_delete_is_reported_and_tried_again_but_never_taken_for_a_failed_create(rig):
    rig.apply(platform())
    rig.sandbox.inject("fail_operation", code="ScopeLocked")
    assert rig.destroy("platforms")["error"]["code"] == "ScopeLocked"
    assert rig.plan(platform())["errors"]["cluster"]["code"] == "DeletionFailed"
    rig.advance("2h")
    assert rig.is_empty()


def test_a_cluster_is_found_by_its_marks_after_the_hub_is_lost(rig):
    rig.apply(platform())
    rig.lose_hub()
    assert rig.apply(platform())["error"]["code"] == "OwnedByAnother"
    assert rig.destroy("platforms", platform({"resource_group": "other"}), adopt=True)["state"] == "released"
    assert rig.is_empty()


@pytest.mark.slow
@pytest.mark.parametrize("deed", ["create", "rotate", "destroy"])
@pytest.mark.sampled
def test_a_crash_at_any_write_ends_the_same(rig, deed):
    def prepare(rig):
        rig.new_sandbox(operation_seconds=25)
        if deed != "create":
            rig.apply(platform())

    def act(rig):
        if deed == "destroy":
            return rig.destroy("platforms", wait=False)
        return rig.apply(platform({"service_principal.client_secret": {"secret": "NEXT"}}), wait=False)

    def state(_):
        accepted = [
            call for call in rig.writes() if call["status"] in (0, 201) and CREATE in call["operation"]
        ]
        return len(accepted), [has_secret(rig, "second-value") for _ in clusters(rig)]

    mishaps = MISHAPS if deed == "create" else ("crash_after", "lost_reply")
    crash_everywhere(rig, "platforms", act, prepare, mishaps, state)


@pytest.mark.parametrize(
    ("manifest", "problem"),
    [
        (
            with_twin({"domain": "twin"}),
            "twin.service_principal.client_id: already serves the cluster 'cluster'",
        ),
        (
            with_twin({"service_principal.client_id": SECOND}),
            "twin.domain: the cluster 'cluster' already has",
        ),
        (platform({"service_principal": None}), "needs 'service_principal' or 'identities'"),
        (platform({"domain": "a"}), "domain: 'a' is not a domain"),
        (platform({"domain": "shop.westus.aroapp.io"}), "must be NAME.eastus.aroapp.io"),
        (platform({"version": "4.19"}), "version: '4.19' is not a full version"),
        (platform({"control_plane.size": "Standard_D4s_v5"}), "does not run its control plane on"),
        (platform({"workers.size": "Standard_D2s_v3"}), "does not run workers on"),
        (platform({"workers.size": "Standard_D4s_v6"}), "needs a 'version' of 4.19 or later"),
        (platform({"workers.count": 1}), "workers.count: must be greater than or equal to 2"),
        (platform({"workers.disk_gb": 127}), "workers.disk_gb: must be greater than or equal to 128"),
        (platform({"workers.subnet": "worker"}), "is not the full resource id of a subnet"),
        (platform({"workers.subnet": f"{NETWORK}/subnets/MASTER"}), "must be another subnet"),
        (platform({"workers.subnet": f"{NETWORK}2/subnets/worker"}), "must be another subnet"),
        (platform({"subscription": SECOND}), "control_plane.subnet: must be in the cluster's subscription"),
        (platform({"network.pod_cidr": "fd00::/48"}), "is not an IPv4 range"),
        (platform({"network.pod_cidr": "10.128.0.0/19"}), "must be a /18 or larger"),
        (platform({"network.pod_cidr": "10.130.0.0/14"}), "did you mean 10.128.0.0/14"),
        (platform({"network.service_cidr": "100.64.0.0/22"}), "overlaps 100.64.0.0/16"),
        (platform({"network.service_cidr": "10.128.0.0/16"}), "overlaps the services' range"),
        (
            platform({"ingress_visibility": "public", "network.outbound": "user_defined_routing"}),
            "a private ingress",
        ),
        (
            platform({"network": {"outbound": "user_defined_routing", "outbound_ips": 2}}),
            "no outbound addresses",
        ),
        (
            keyless(
                {"identities.operators.ingress": keyless()["resources"]["cluster"]["identities"]["cluster"]}
            ),
            "operators.ingress: the cluster has this identity",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_services_static_rules_are_checked_locally(manifest, problem):
    with pytest.raises(BadInput, match=problem):
        load_manifest(json.dumps(manifest).encode())


def test_the_manifest_and_the_simulated_service_allow_the_same_sizes():
    assert (sizes.CONTROL_PLANE, sizes.WORKERS) == (
        openshift_model.MASTER_SIZES,
        openshift_model.WORKER_SIZES,
    )
    assert set(filter(sizes.needs_4_19, sizes.WORKERS)) == openshift_model.NEED_4_19
