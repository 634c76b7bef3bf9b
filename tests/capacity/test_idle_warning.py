"""A plan that would buy warns of an idle reservation of the same shape."""

import pytest

from tests.support.existing import GROUP, counts, importing, make, quick_on
from tests.support.faults import outage
from tests.support.stacks import OTHER_SIZE, in_one_zone, stack


@quick_on("azure")
def test_it_names_only_what_is_idle_of_that_shape_and_could_be_imported(rig, cloud):
    idle, full = make(rig, cloud, 4), make(rig, cloud, 1, name="full", **_own_group(cloud))
    make(rig, cloud, 2, name="far", zone=1)
    make(rig, cloud, 2, name="large", size=OTHER_SIZE[cloud])
    rig.sandbox.set_usage(idle, 1)
    rig.sandbox.set_usage(full, 1)
    rig.apply(in_one_zone(cloud, name="theirs"))

    (warning,) = rig.plan(in_one_zone(cloud))["warnings"]
    assert warning.startswith("web: this buys") and f"3 of the 4 in {idle} are idle" in warning
    assert rig.plan(in_one_zone(cloud, name="theirs"))["warnings"] == []
    assert rig.plan(in_one_zone(cloud, 3, name="theirs"))["warnings"] == [warning]
    assert rig.plan(stack(importing(cloud, 5, idle)))["warnings"] == []


def _own_group(cloud):
    return {"group": GROUP + "-2"} if cloud == "azure" else {}


def test_it_says_when_the_source_needs_another_match(rig):
    id = make(rig, "aws", 2, InstanceMatchCriteria="open")
    (warning,) = rig.plan(in_one_zone("aws"))["warnings"]
    assert id in warning and warning.endswith("from a source with 'match: open'")


@pytest.mark.soak
def test_on_google_the_hub_knows_whose_it_is(rig):
    rig.apply(stack(importing("gcp", 2, make(rig, "gcp", 2)), name="importer"))
    rig.apply(in_one_zone("gcp", name="buyer"))
    assert rig.plan(in_one_zone("gcp"))["warnings"] == []
    for name in ("importer", "buyer"):
        rig.forget(name)
    warnings = rig.plan(in_one_zone("gcp"))["warnings"]
    assert [id in warning for id, warning in zip(sorted(counts(rig)), warnings, strict=True)] == [True, True]


@pytest.mark.soak
def test_a_list_that_is_denied_does_not_fail_the_plan(rig):
    make(rig, "azure", 2)
    outage(rig, "denied", operation="capacityReservations.list*")
    plan = rig.plan(in_one_zone("azure"))
    assert (plan["errors"], plan["warnings"], len(plan["changes"])) == ({}, [], 2)
