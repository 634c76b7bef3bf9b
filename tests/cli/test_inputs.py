"""Bad input is turned down with its place, before anything is opened."""

import subprocess
import sys

import pytest

BAD_MANIFEST = """\
stack: Shop!
aws: {region: us-east-1}
resources:
  web:
    type: capacity
    count: six
    cuont: 6
    layout: any
    layout: even
    from:
      - {cloud: aws, size: m6i.large, zones: [eu-west-1a]}
"""


@pytest.mark.parametrize("command", ["validate", "simulate", "plan", "apply", "status", "destroy"])
def test_a_bad_manifest_gets_every_error_with_its_line_and_calls_no_cloud(
    capkeeper, clouds, state, write, command
):
    file = write(BAD_MANIFEST)
    result = capkeeper(command, file, *([] if command in ("validate", "simulate") else clouds.flags))
    assert (result.status, result.out) == (2, "")
    places = [line.removeprefix(f"{file}:").split(": ")[:2] for line in result.err.splitlines()]
    assert [line for line, _ in places] == ["1", "6", "7", "9", "11"]
    assert places[1] == ["6", "resources.web.count"]
    assert "did you mean 'count'?" in result.err
    assert clouds.calls() == []
    assert not state.exists()


def test_with_json_an_error_is_also_the_one_document_on_stdout(capkeeper, write):
    file = write(BAD_MANIFEST)
    errors = capkeeper("validate", file, "--json").json["errors"]
    assert (errors[1]["file"], errors[1]["line"], errors[1]["field"]) == (str(file), 6, "resources.web.count")


def test_validate_names_the_stack_of_a_good_manifest(capkeeper, examples):
    file = examples / "three-clouds.yaml"
    assert capkeeper("validate", file) == (0, f"{file} is valid: the stack shop, with 3 resources.\n", "")


def test_the_schema_requires_a_stack_and_its_resources(capkeeper):
    assert capkeeper("schema").json["required"] == ["stack", "resources"]


def test_a_bad_world_gets_every_error_with_its_line(capkeeper, manifest, state, write):
    world = write(
        "stock:\n"
        "  - {cloud: aws, zone: us-east-1a, size: m6i.large, available: -1}\n"
        "changes:\n"
        "  - after: soon\n"
        "  - after: 1h\n"
        "    usage: {cloud: aws, zone: us-east-1a, size: m6i.large, used: 1, zoen: 2}\n"
    )
    result = capkeeper("apply", manifest(), "--sandbox", "--world", world, "--state", state)
    assert result.status == 2
    assert [line.split(":")[1] for line in result.err.splitlines()] == ["2", "4", "6"]
    assert "did you mean 'zone'?" in result.err
    assert not state.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["validate", "missing.yaml"], "cannot read missing.yaml: No such file"),
        (["validate", "."], "cannot read .: Is a directory"),
        (["status", "Shop", "--sandbox"], "'Shop' is neither a stack's name nor a file"),
        (["status", "shop", "--sandbox", "--url", "http://127.0.0.1:1"], "only one of --sandbox and --url"),
        (["destroy", "shop", "--yes", "--sandbox-url", ""], "--sandbox-url takes an address"),
        (["status", "--url", "127.0.0.1:7071"], "--url takes an address"),
        (["status", "--url", "http://127.0.0.1:1"], "CAPKEEPER_KEY"),
        (["status", "--world", "world.yaml"], "--world needs --sandbox"),
        (["renew", "shop", "--ttl", "5", "--sandbox"], "--ttl: '5' is not a duration"),
        (["sandbox", "--lag-seconds", "nan"], "--lag-seconds"),
        (["sandbox", "--port", "70000"], "--port"),
    ],
)
def test_bad_usage_exits_2_with_its_cause(capkeeper, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    result = capkeeper(*arguments)
    assert result.status == 2
    assert cause in result.err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_the_commands_that_need_no_cloud_load_no_host_sandbox_or_sdk(examples, tmp_path):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-c", "from capkeeper.cli.main import main; main()"]
        log = subprocess.run([*command, *arguments], capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    slow = {"capkeeper.host", "capkeeper.sandbox", "rich", "grpc", "azure", "botocore", "google", "requests"}
    for_validate = imported("validate", examples / "three-clouds.yaml")
    assert "pydantic" in for_validate
    assert not for_validate & slow
    assert not imported("--help") & {*slow, "pydantic"}
    assert not imported("--version") & slow
    assert not imported("init", tmp_path / "new.yaml", "--cloud", "gcp", "--yes") & slow
