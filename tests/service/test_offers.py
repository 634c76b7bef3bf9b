"""`GET /api/offers`, through the real SDKs to the sandbox's catalogues."""

import csv
from datetime import timedelta

import pytest

from capkeeper.core.spec.fields import format_time
from tests.support.rig import ROOT
from tests.support.stacks import SUBSCRIPTION

AWS = "cloud=aws&regions=us-east-1"
AZURE = f"cloud=azure&subscription={SUBSCRIPTION}&regions=eastus"
GCP = "cloud=gcp&project=shop&regions=us-central1"
PLACES = {"aws": AWS, "azure": AZURE, "gcp": GCP}
THREE = "&".join(PLACES.values())


def offers(rig, query, status=200):
    response = rig.http("GET", f"/api/offers?{query}")
    assert response.status == status, response.body
    return response.json()


def by_size(found):
    return {each["size"]: each for each in found["offers"]}


@pytest.mark.parametrize("cloud", PLACES)
def test_each_gpu_size_is_offered_as_published_or_left_out_with_a_reason(rig, cloud):
    lines = (ROOT / "capkeeper/sandbox/sizes.csv").read_text().splitlines()
    rows = [row for row in csv.DictReader(x for x in lines if not x.startswith("#")) if row["cloud"] == cloud]
    plain = by_size(offers(rig, PLACES[cloud]))
    assert not [row["size"] for row in rows if row["gpu_model"] and row["size"] in plain]

    for model, arch in {(row["gpu_model"], row["arch"]) for row in rows if row["gpu_model"]}:
        found = offers(rig, f"{PLACES[cloud]}&gpu={model}&arch={arch}")
        for row in (row for row in rows if row["gpu_model"] == model):
            offer, why = by_size(found).get(row["size"]), found["unfit"].get(row["size"], "")
            assert ("fraction" in why) == (float(row["gpu_count"]) < 1), row
            assert bool(offer) != ("fraction" in why or "cannot reserve" in why), row
            if offer:
                shape = [float(row[key]) for key in ("gpu_count", "vcpus", "memory_gib")]
                assert [offer["gpus"], offer["cpus"], offer["memory"]] == shape and offer["zones"]
                assert not row["usd_per_hour"] or offer["hourly"] == pytest.approx(
                    float(row["usd_per_hour"]), 0.01
                )


def test_offers_come_cheapest_gpu_first_with_the_zones_that_sell_them(rig):
    rig.sandbox.set_stock("aws", "us-east-1b", "g4dn.xlarge", 0, offered=False)
    rig.sandbox.set_stock("azure", "2", "Standard_NC4as_T4_v3", 0, offered=False)
    rig.sandbox.set_stock("gcp", "us-central1-b", "n1-standard-8", 0, offered=False)
    rig.sandbox.set_price("aws", "g4dn.2xlarge", None)
    found = offers(rig, f"{THREE}&gpu=t4&cpus=4+")
    *priced, last = found["offers"]
    rates = [each["hourly"] / each["gpus"] for each in priced]
    assert rates == sorted(rates) and (last["size"], last["hourly"]) == ("g4dn.2xlarge", None)
    assert by_size(found)["g4dn.xlarge"]["zones"] == [f"us-east-1{zone}" for zone in "acdef"]
    assert by_size(found)["Standard_NC4as_T4_v3"]["zones"] == ["1", "3"]
    added = [each for each in priced if each["size"] == "n1-standard-8"]
    assert {each["gpus"] for each in added} == {1, 2, 4}
    assert {(each["accelerator"], len(each["zones"])) for each in added} == {("nvidia-tesla-t4", 3)}
    assert (rig.writes(), found["errors"], found["regions"]) == ([], [], 3)

    few = offers(rig, f"{THREE}&gpu=t4&cpus=4%2B&limit=2")
    assert (few["offers"], few["left_out"]) == (priced[:2], len(priced) - 1)
    assert {each["gpus"] for each in offers(rig, f"{GCP}&gpu=V100&size=n1-standard-32")["offers"]} == {4, 8}


def test_a_gpu_that_is_newer_than_the_tables_is_never_guessed(rig):
    size = "Standard_NC8ads_X900_v9"
    rig.sandbox.set_price("azure", size, 0.01)
    assert size not in by_size(offers(rig, AZURE))
    found = offers(rig, f"{AZURE}&gpus=0+&cpus=8")
    assert size not in by_size(found) and "does not know" in found["unfit"][size]


def test_a_catalogue_is_kept_for_an_hour_for_each_account_and_its_age_is_stated(rig):
    def price(query=""):
        found = offers(rig, f"{AWS}&size=m6i.large{query}")
        return found["offers"][0]["hourly"], found["read_at"]

    first = price()
    rig.sandbox.set_price("aws", "m6i.large", 1)
    rig.advance("59m")
    read = len(rig.sandbox.calls())
    assert price() == first
    assert {call["operation"] for call in rig.sandbox.calls()[read:]} == {"GetCallerIdentity"}
    rig.advance("2m")
    assert price() == (1, format_time(rig.now))
    rig.sandbox.set_price("aws", "m6i.large", 2)
    assert price("&refresh=true")[0] == 2
    rig.sandbox.set_price("aws", "m6i.large", 3)
    rig.sandbox.behave(aws_account="210987654321")
    assert price()[0] == 3


@pytest.mark.parametrize(
    ("fault", "times", "priced"), [("throttle", 2, True), ("error_before", 99, False), ("denied", 99, False)]
)
def test_prices_are_tried_again_and_then_done_without(rig, fault, times, priced):
    rig.sandbox.inject(fault, operation="GetProducts", times=times)
    found = offers(rig, f"{AWS}&size=m6i.large")
    assert (bool(found["offers"][0]["hourly"]), found["errors"]) == (priced, [])
    assert any("Prices on aws could not be read" in each for each in found["warnings"]) != priced
    rig.sandbox.clear_faults()
    assert offers(rig, f"{AWS}&size=m6i.large")["offers"][0]["hourly"]


def test_a_place_that_cannot_be_read_is_an_error_beside_the_rest(rig):
    rig.sandbox.inject("denied", operation="resourceSkus.list", times=99)
    rig.sandbox.inject("denied", operation="regions.list", times=99)
    found = offers(rig, f"{THREE}&gpu=T4&id=search-1")
    assert {(each["cloud"], each["region"], each["kind"]) for each in found["errors"]} == {
        ("azure", "eastus", "denied"),
        ("gcp", None, "denied"),
    }
    assert {each["cloud"] for each in found["offers"]} == {"aws"}
    assert rig.http("GET", "/api/offers/search-1").json() == {"done": 2, "total": 2}


def test_a_need_that_nothing_meets_names_the_last_condition_and_bad_input_the_nearest_names(rig):
    assert "'cpus: 500+' ruled out" in offers(rig, f"{AWS}&{AZURE}&gpu=L4&cpus=500+")["unmet"]
    assert "the nearest are g6.xlarge" in offers(rig, f"{AWS}&size=g6.xlarg")["unmet"]
    [error] = offers(rig, f"{AWS}&regions=us-eats-2")["errors"]
    assert "the nearest are us-east-2" in error["message"]
    for query, words in {
        "gpu=H10": "the nearest are H100",
        "gpus=8..2": "write 2..8",
        "cloud=aws&regions=us-eats-2": "the nearest are us-east-2",
        "cloud=gcp": "project: missing",
        "region=us-east-1": "did you mean 'regions'",
        "count=8": "duration: missing",
    }.items():
        assert words in offers(rig, query, 400)["detail"]


def test_the_guard_rails_decide_where_it_looks(rig, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_ALLOWED_PROJECTS", "shop")
    monkeypatch.setenv("CAPKEEPER_ALLOWED_REGIONS", "us-east-2, us-west1")
    assert "CAPKEEPER_ALLOWED_PROJECTS" in offers(rig, "project=other", 403)["detail"]
    assert "CAPKEEPER_ALLOWED_REGIONS" in offers(rig, AWS, 403)["detail"]
    assert rig.sandbox.calls() == []
    found = offers(rig, "gpu=L4")
    assert {(each["account"], each["region"]) for each in found["offers"]} == {
        (None, "us-east-2"),
        ("shop", "us-west1"),
    }
    assert found["warnings"] == ["azure was not searched, since no subscription is given"]


def test_blocks_are_listed_with_their_dates_and_fees_and_none_is_bought(rig):
    rig.sandbox.set_blocks("aws", "us-east-1b", "p5.48xlarge", 8, 30)
    rig.sandbox.set_blocks("gcp", "us-central1-a", "a3-highgpu-8g", 8, 40)
    starts = format_time(rig.now + timedelta(days=10))
    query = f"{AWS}&{GCP}&gpu=H100&gpus=8&count=12&starts={starts}"
    found = offers(rig, f"{query}&duration=7d")
    first, last = found["offers"][0], found["offers"][-1]
    assert (first["zones"], first["count"], first["hourly"], first["fee"]) == (
        ["us-east-1b"],
        2,
        30,
        2 * 30 * 168,
    )
    assert (last["cloud"], last["fee"], last["hourly"]) == ("gcp", None, None)
    assert all(each["starts"] >= starts for each in found["offers"]) and not rig.writes()
    odd = offers(rig, f"{query}&duration=15d")
    assert {each["cloud"] for each in odd["offers"]} == {"gcp"} and "the nearest is 14d" in odd["warnings"][0]
