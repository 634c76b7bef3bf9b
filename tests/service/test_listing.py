from tests.support.callers import empty, overwrite_record


def names(rig, query):
    return "".join(each["stack"] for each in rig.http("GET", f"/api/stacks?{query}").json()["stacks"])


def test_a_stack_is_listed_if_it_has_every_tag_and_any_state(rig):
    for name, tags in {
        "a": {"team": "ml", "env": "x=1,2"},
        "b": {"team": "web"},
        "c": {"team": "ml"},
        "d": {"team": "ml", "env": ""},
        "e": {},
    }.items():
        rig.apply(empty(name, tags=tags))
    rig.destroy("c")
    overwrite_record(rig, "e", {"format": 99})

    for query, wanted in {
        "tag=team": "abcd",
        "tag=team=ml": "acd",
        "tag=team=m": "",
        "tag=team=ml&tag=env": "ad",
        "tag=env=": "d",
        "tag=env%3Dx%3D1%2C2": "a",
        "state=released&state=failed": "ce",
        "state=ready&tag=team=ml": "ad",
    }.items():
        assert names(rig, query) == wanted, query
    pages = [rig.http("GET", f"/api/stacks?tag=team=ml&limit=2&after={after}").json() for after in ("", "c")]
    assert [(len(page["stacks"]), page["next"], page["matches"]) for page in pages] == [
        (2, "c", 3),
        (1, None, 3),
    ]

    rig.apply(empty("b", tags={"team": "ml"}))
    assert names(rig, "tag=team=ml") == "abcd"


def test_each_wrong_filter_is_named(rig):
    response = rig.http("GET", "/api/stacks?state=faild&tag==ml&tag=&tags=a&state=ready")

    errors = response.json()["errors"]
    assert (response.status, [each["field"] for each in errors]) == (400, ["state", "tag", "tag"])
    assert "did you mean 'failed'" in errors[0]["message"]


def test_a_parameter_that_the_first_release_ignored_is_still_ignored(rig):
    rig.apply(empty("a"))

    assert names(rig, "code=key&_=1712&api-version=1") == "a"
    assert rig.http("GET", "/api/dashboard?code=key&utm_source=chat").status == 200
