"""A need becomes plain sources once, from the clouds' catalogues."""

import pytest

from tests.support.faults import billed, outage
from tests.support.stacks import SIZE, capacity, source, stack

AWS = {"cloud": "aws", "gpu": "L4", "gpus": "2+", "regions": ["us-east-*"]}
GCP = {"cloud": "gcp", "gpu": "nvidia-l4", "gpus": "2+", "regions": "us-central1"}


def l4(*sources, count=8, top=None, **keys):
    return stack(capacity(count, *sources, **keys), **top or {})


def candidates(plan):
    return [(each["cloud"], each["region"], each["size"]) for each in plan["needs"]["web"]["candidates"]]


def sizes_held(rig):
    return {(cloud, size): count for (cloud, _, size), count in rig.held().items()}


@pytest.mark.slow
def test_the_cheapest_machines_on_any_cloud_are_bought_in_one_zone(rig):
    manifest = l4(AWS, GCP, prefer="cheapest")
    plan = rig.plan(manifest)
    costs = {each["size"]: each["whole_hourly"] for each in plan["needs"]["web"]["candidates"]}
    assert {("aws", "us-east-2", "g6.12xlarge"), ("gcp", "us-central1", "g2-standard-48")} <= set(
        candidates(plan)
    )
    assert "g6.xlarge" not in costs and plan["cost"]["hourly_after"] == pytest.approx(
        min(costs.values()), 0.001
    )

    web = rig.apply(manifest)["resources"]["web"]
    [(cloud, _, size)] = rig.held()
    assert (web["state"], web["held"], cloud, costs[size]) == ("ready", 8, "gcp", min(costs.values()))
    assert (rig.destroy("shop")["state"], rig.is_empty()) == ("released", True)


def test_listed_keeps_the_order_of_the_needs_and_ranks_by_the_cost_of_the_whole_count(rig):
    rig.sandbox.set_price("aws", "g6.48xlarge", 9)  # The cheapest GPU, but five of its eight would be spare.
    rig.apply(l4(AWS | {"regions": "us-east-1"}, GCP, count=3))
    assert sizes_held(rig) == {("aws", "g6.12xlarge"): 1}


def test_cheapest_orders_plain_sources_too(rig):
    rig.apply(l4(source("azure"), source("aws"), count=1, prefer="cheapest", layout="any"))
    assert sizes_held(rig) == {("aws", SIZE["aws"]): 1}


def test_a_new_price_swaps_nothing_and_a_check_reads_no_catalogue(rig):
    need = {"cloud": "aws", "cpus": 2, "memory": "8GiB", "zones": ["us-east-1b"]}
    rig.apply(l4(need, count=1))
    [bought], read = rig.reservations(), len(rig.sandbox.calls())
    rig.sandbox.set_price("aws", bought["size"], 50)
    rig.advance("16m")
    rig.apply(l4(need, count=1))
    assert not [call for call in rig.sandbox.calls()[read:] if "InstanceType" in call["operation"]]
    assert rig.apply(l4(need, count=1, top={"tags": {"team": "a"}}))["revision"] == 2
    assert rig.reservations() == [bought] and bought["zone"] == "us-east-1b"


def test_regions_beside_a_size_lists_every_zone_that_offers_it(rig):
    rig.sandbox.set_stock("azure", "2", SIZE["azure"], 0, offered=False)
    plan = rig.plan(l4({"cloud": "azure", "size": SIZE["azure"], "regions": ["East US"]}, count=2))
    assert [each["zones"] for each in plan["needs"]["web"]["candidates"]] == [["1", "3"]]


def test_a_need_becomes_a_bounded_number_of_sources(rig):
    choice = rig.plan(l4({"cloud": "gcp", "cpus": "2+", "regions": "us-central1"}, count=1))["needs"]["web"]
    assert len(choice["candidates"]) <= 20
    assert len(choice["candidates"]) < 20 or any("dearer" in reason for reason in choice["left_out"])


def test_a_need_that_nothing_meets_names_the_condition(rig):
    status = rig.apply(l4(GCP | {"memory": "4000+"}))
    assert (status["error"]["code"], rig.writes()) == ("NothingMeetsTheNeed", [])
    assert "'memory: 4000+' ruled out the last" in status["error"]["message"]


def test_a_cloud_that_cannot_be_read_is_left_out_but_swaps_nothing(rig):
    outage(rig, "denied", operation="DescribeRegions")
    plan = rig.plan(l4(AWS, GCP))
    assert {cloud for cloud, _, _ in candidates(plan)} == {"gcp"}
    assert any("could not be read" in reason for reason in plan["needs"]["web"]["left_out"])


def test_an_edit_during_an_outage_of_the_catalogue_keeps_the_sources(rig, monkeypatch):
    need = AWS | {"regions": "us-east-1"}
    rig.apply(l4(need, GCP))
    before = rig.reservations()

    async def no_aws_catalogue(name, payload, call):
        down = name == "catalogue" and "aws" in payload
        return '{"error": {"kind": "denied", "code": "No", "message": "no"}}' if down else await call()

    rig.intercept = no_aws_catalogue
    assert (rig.apply(l4(need, GCP, hunt="1h"))["state"], rig.reservations()) == ("ready", before)


def test_the_operators_regions_limit_the_result(rig, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_ALLOWED_REGIONS", "us-east-2")
    assert {region for _, region, _ in candidates(rig.plan(l4(AWS)))} == {"us-east-2"}
    assert rig.http("POST", "/api/plan", l4(AWS | {"regions": "us-east-1"})).status == 403


def test_a_template_is_checked_against_the_sources_that_a_need_becomes(rig):
    template = {"type": "aws.launch_template", "capacity": "web"}
    manifest = stack(capacity(4, AWS), resources={"node": template})
    assert "us-east-1, us-east-2" in rig.apply(manifest)["resources"]["node"]["error"]["message"]
    template["region"] = "us-east-1"
    assert rig.apply(manifest)["resources"]["node"]["outputs"]["size"] == "g6.12xlarge"


@pytest.mark.slow
def test_a_lost_hub_is_recovered_from_a_manifest_with_globs(rig):
    manifest = l4(AWS | {"regions": "us-w*"})
    rig.apply(manifest)
    rig.lose_hub()
    assert (rig.destroy("shop", manifest)["error"]["code"], bool(billed(rig))) == ("OwnedByAnother", True)
    assert (rig.destroy("shop", manifest, adopt=True)["state"], rig.is_empty()) == ("released", True)


@pytest.mark.parametrize(
    ("keys", "field", "words"),
    [
        ({"gpu": "H10"}, "gpu", "H100"),
        ({"gpus": "8..2"}, "gpus", "write 2..8"),
        ({"cpus": "many"}, "cpus", "4..16"),
        ({"zones": ["us-east-1a"]}, "zones", "not both"),
        ({"weight": 2}, "weight", "as many units"),
        ({"price": 2}, "price", "only with 'size'"),
        ({"regions": None}, "zones", "missing"),
    ],
)
def test_a_bad_need_is_refused_with_its_place(rig, keys, field, words):
    [error] = rig.http("POST", "/api/plan", l4(AWS | keys)).json()["errors"]
    assert (error["field"], words in error["message"]) == (f"resources.web.from[0].{field}", True)
