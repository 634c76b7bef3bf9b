"""For a longer search: CAPKEEPER_FUZZ_EXAMPLES=200 pytest tests/service/test_openapi.py"""

import json
import os
import re

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode, checks

from tests.support.callers import KEY, empty, serving

EXAMPLES = int(os.environ.get("CAPKEEPER_FUZZ_EXAMPLES", "3"))


def test_the_document_is_valid_and_names_exactly_the_apps_routes(rig):
    document = rig.http("GET", "/api/openapi.json").json()

    schemathesis.openapi.from_dict(document).validate()
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document)))
    assert referred == document["components"]["schemas"].keys()
    described = {
        (method.upper(), path, operation["operationId"])
        for path, item in document["paths"].items()
        for method, operation in item.items()
    }
    assert described == {
        (method, f"/api/{function.trigger['route']}", function.name)
        for function in rig.host.app.triggered_by("httpTrigger")
        for method in function.trigger["methods"]
    }


@pytest.mark.slow
def test_generated_requests_get_no_5xx_and_only_documented_answers(rig, monkeypatch):
    monkeypatch.setenv("CAPKEEPER_ALLOWED_REGIONS", "us-east-1")  # Or a search would read every region.
    schema = schemathesis.openapi.from_dict(rig.http("GET", "/api/openapi.json").json())
    checks.load_all_checks()
    wanted = [
        checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_headers_conformance,
        checks.response_schema_conformance,
    ]
    seen = {}

    def call(case):
        response = case.call(base_url=served.url, headers={"x-functions-key": KEY})
        seen.setdefault(case.operation.label, set()).add(response.status_code)
        case.validate_response(response, checks=wanted)

    def search():
        quick = settings(
            max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
        )
        operations = [result.ok() for result in schema.get_all_operations()]
        for operation in sorted(
            operations, key=lambda each: ("forget" in each.path, each.method == "delete")
        ):
            for example in operation.get_strategies_from_examples():
                settings(quick, max_examples=1)(given(example)(lambda case: call(case)))()
            takes_nothing = operation.path == "/api/dashboard/view"  # So no request to it is wrong.
            for mode in [GenerationMode.POSITIVE] if takes_nothing else GenerationMode:
                quick(given(operation.as_strategy(generation_mode=mode))(lambda case: call(case)))()

    rig.apply(empty())
    with serving(rig) as served:
        served.beside(search)

    print({label: sorted(statuses) for label, statuses in seen.items()})
    assert len(seen) == 24 and all(statuses & {200, 202} for statuses in seen.values()), seen
