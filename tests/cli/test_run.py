"""`run`, and the flags that let one file serve many jobs."""

import io
import json
import os
import shlex
import signal
import sys
import time

import pytest
from filelock import FileLock
from ruamel.yaml import YAML

from capkeeper.cli.folder import Address, published
from capkeeper.cli.inputs import read_manifest
from capkeeper.core.state.manifest import load_manifest
from tests.support.stacks import capacity, source, stack

NOTHING = {"reservations": [], "others": []}
WAITS = ["--", "sh", "-c", "echo started; read line"]
"""A command that lasts until it is given a line."""


@pytest.fixture
def capsys(capfd):
    """The command writes to the file descriptors themselves."""
    return capfd


@pytest.fixture
def pipe_in(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.fixture
def job(spawn, clouds):
    def start(file, *flags):
        return spawn("run", file, *clouds.flags, *flags, *WAITS, stdin=-1)

    return start


def started(process):
    assert process.stdout.readline() == "started\n", process.stderr.read()
    return process


def finish(process):
    err = process.communicate("\n", timeout=120)[1]
    return process.returncode, err


def hear(process, words):
    said = ""
    while words not in said:
        line = process.stderr.readline()
        assert line, said
        said += line
    return said


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_the_command_gets_the_outputs_and_stdout_and_its_status_is_kept(
    capkeeper, built_in, manifest, pipe_in
):
    pipe_in(manifest().read_bytes())
    os.environ["AWS_PROFILE"] = "mine"
    script = 'echo "$CAPKEEPER_STACK $AWS_PROFILE $CAPKEEPER_WEB_POOL_ARN"; echo "$CAPKEEPER_OUTPUTS"; exit 7'
    result = capkeeper("run", "-", "--name", "ci-1", *built_in.flags, "--", "sh", "-c", script)
    words, outputs = result.out.splitlines()
    web = json.loads(outputs)["web"]
    assert (result.status, words) == (7, f"ci-1 mine {web['pool_arn']}")
    assert {each["id"] for each in web["reservations"]} == {row["id"] for row in built_in.open().ledger()}
    assert "kill -9" not in result.err
    assert built_in.open().state() == NOTHING


def test_a_signal_is_passed_on_and_the_release_follows(capkeeper, built_in, manifest):
    result = capkeeper(
        "run", manifest(), *built_in.flags, "--", "sh", "-c", "kill -TERM $PPID; exec sleep 60"
    )
    assert result.status == 128 + signal.SIGTERM
    assert built_in.open().state() == NOTHING


def test_a_live_stack_is_refused_and_left_alone(capkeeper, built_in, manifest):
    applied = capkeeper("apply", manifest(), "--name", "mine", "--ttl", "3h", "--json", *built_in.flags).json
    result = capkeeper("run", manifest(count=2), "--name", "mine", *built_in.flags, "--", "echo", "ran")
    assert (result.status, result.out) == (1, "")
    assert "'mine' is already live" in result.err
    assert applied["expires"] and built_in.billed() == 4
    outputs = capkeeper("output", "mine", "web", *built_in.flags).json
    assert sum(each["held"] for each in outputs["web"]["reservations"]) == 4


@pytest.mark.soak
def test_a_stack_that_is_live_from_another_state_folder_is_left_alone(capkeeper, clouds, manifest, tmp_path):
    capkeeper("apply", manifest(), "--sandbox-url", clouds.url, "--state", tmp_path / "another")
    writes = clouds.writes()
    result = capkeeper("run", manifest(), *clouds.flags, "--", "echo", "ran")
    assert (result.status, result.out, clouds.writes()) == (1, "", writes)
    assert "Another owner holds" in result.err
    assert result.err.endswith("Nothing was bought.\n")


def test_a_stack_that_is_short_is_released_and_the_command_is_not_started(capkeeper, built_in, manifest):
    built_in.open().set_stock("aws", "us-east-1b", "m6i.large", 0)
    result = capkeeper("run", manifest(min=1), *built_in.flags, "--", "echo", "ran")
    assert (result.status, result.out) == (3, "")
    assert built_in.open().ledger() and built_in.open().state() == NOTHING


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "FILE"], "the command is missing"),
        (["run", "--", "echo", "hello"], "cannot read echo"),
        (["run", "FILE", "--", "no-such-program"], "'no-such-program' is not found"),
        (["run", "FILE", "--name", "CI_1", "--", "true"], "--name: 'CI_1' is not a valid name"),
        (["run", "FILE", "--ttl", "never", "--", "true"], "--ttl: 'never' is not a duration"),
        (["run", "PROTECTED", "--", "true"], "`protect: true`"),
        (["run", "IMPORTING", "--", "true"], "the reservations that web imports would be lost"),
        (["run", "-", "--", "true"], "stdin is empty"),
        (["apply", "FILE", "--name", ""], "--name: '' is not a valid name"),
        (["plan", "FILE", "--ttl", "0"], "--ttl: must be at least 1s"),
        (["destroy", "shop", "--name", "other"], "--name goes with a file"),
        (["output", "shop", "--format", "tfvar"], "did you mean 'tfvars'"),
    ],
)
def test_bad_input_opens_nothing(capkeeper, built_in, manifest, pipe_in, state, arguments, message):
    pipe_in(b"\n")
    files = {"FILE": manifest(), "PROTECTED": manifest("safe", top={"protect": True})}
    files["IMPORTING"] = manifest("old", **{"import": ["cr-0123456789abcdef0"]})
    result = capkeeper(arguments[0], *built_in.flags, *(files.get(each, each) for each in arguments[1:]))
    assert result.status == 2
    assert message in result.err
    assert not state.exists()


def test_overrides_change_nothing_else_and_keep_the_lines_of_the_file(examples, write):
    tagged = write("stack: a\nexpires: 2099-01-01T00:00Z\ntags: {v: 1.10, q: '7', on: True}\nresources: {}")
    for path in [tagged, *examples.glob("*.yaml")]:
        file = read_manifest(path, name="job", ttl="90m")
        changes = {"stack": "job", "ttl": file.manifest.ttl, "expires": None}
        assert load_manifest(file.content) == load_manifest(path.read_bytes()).model_copy(update=changes)
        assert file.manifest.ttl.total_seconds() == 5400
    assert (
        str(read_manifest(tagged, name="job").flaw("is wrong", "tags.v", 1))
        == f"{tagged}:3: tags.v: is wrong"
    )


def test_a_job_with_other_aws_credentials_is_not_served_by_this_ones(capkeeper, clouds, manifest, state):
    (folder := state / "real").mkdir(parents=True)
    with FileLock(folder / "lock"), published(folder, Address(clouds.url, "key", setup="another's")):
        result = capkeeper("run", manifest(), "--yes", "--state", state, "--", "true")
    assert result.status == 2
    assert "has other AWS credentials" in result.err


@pytest.mark.soak
def test_the_lease_outlasts_a_longer_hunt(capkeeper, built_in, manifest):
    built_in.open().set_stock("aws", "us-east-1b", "m6i.large", 0)
    result = capkeeper(
        "run", manifest(min=2, hunt="40m"), "--allow-short", *built_in.flags, "--", "echo", "ran"
    )
    assert (result.status, result.out) == (0, "ran\n"), result.err
    assert len({row["id"] for row in built_in.open().ledger()}) == 1


@pytest.mark.soak
def test_a_release_that_fails_fails_the_job(capkeeper, built_in, manifest):
    built_in.open().inject("denied", operation="CancelCapacityReservation", times=None)
    result = capkeeper("run", manifest(), *built_in.flags, "--", "true")
    assert (result.status, built_in.billed()) == (1, 2)  # What cannot be cancelled is shrunk.
    assert "the release of shop has failed" in result.err


@pytest.mark.soak
def test_the_example_workflows_commands_work(capkeeper, built_in, examples):
    folder = examples / "github-actions"
    *_, hold, release = YAML(typ="safe").load(folder / "workflow.yml")["jobs"]["test"]["steps"]
    ours = {"ci/gpus.yaml": folder / "gpus.yaml", "$STACK": "ci-12345678901-1", "./ci/gpu-tests.sh": "env"}

    def carry_out(step):
        verb, *words = shlex.split(step["run"].partition("capkeeper ")[2])
        return capkeeper(verb, *built_in.flags, *(ours.get(word, word) for word in words))

    assert "CAPKEEPER_GPUS_POOL_ARN=arn:" in carry_out(hold).out
    assert carry_out(release).status == 0
    assert built_in.open().state() == NOTHING


@pytest.mark.soak
def test_jobs_go_on_when_their_host_ends_and_when_the_next_is_killed(capkeeper, clouds, job, manifest):
    file = manifest()
    first = started(job(file, "--name", "first"))
    second = started(job(file, "--name", "second", "--ttl", "40s"))
    assert finish(first)[0] == 0
    assert len(clouds.held()) == 2
    before = clouds.writes().count("ModifyCapacityReservation")
    eventually(lambda: clouds.writes().count("ModifyCapacityReservation") > before)

    third = started(job(file, "--name", "third", "--ttl", "90s"))
    second.kill()
    eventually(lambda: len(clouds.held()) == 2)
    assert capkeeper("status", "third", "--json", *clouds.flags).json["state"] in ("ready", "working")
    status, err = finish(third)
    assert (status, "lost" in err) == (0, False), err
    assert clouds.state() == NOTHING


@pytest.mark.soak
def test_a_job_tells_of_a_loss_and_leaves_a_successor_alone(capkeeper, clouds, manifest, spawn):
    server = spawn("serve", "--port", "0", *clouds.flags, env=os.environ | {"CAPKEEPER_KEY": "key"})
    os.environ["CAPKEEPER_KEY"], there = "key", ["--url", server.stdout.readline().strip()]
    process = started(spawn("run", manifest(), "--ttl", "40s", *there, *WAITS, stdin=-1))
    lost = clouds.state()["reservations"][0]
    clouds.remove(lost["id"])
    clouds.set_stock("aws", lost["zone"], "m6i.large", 0)
    hear(process, "web has lost capacity, and holds 2 of 4")

    capkeeper("destroy", "shop", *there)
    hear(process, "the lease of shop is lost")
    assert capkeeper("apply", manifest(size="m7i.xlarge"), *there).status == 0
    assert finish(process)[0] == 0
    assert len(clouds.held()) == 2


@pytest.mark.soak
def test_after_kill_9_an_azure_hold_ends_at_the_next_command(capkeeper, clouds, job, let_pass, write):
    process = started(job(write(stack(capacity(2, source("azure", 1))))))
    assert "Azure cannot end a hold" in hear(process, "kill -9")
    process.kill()
    process.wait()
    let_pass(minutes=16)
    assert clouds.held()
    capkeeper("status", *clouds.flags)
    assert clouds.state() == NOTHING


@pytest.mark.soak
def test_sigterm_in_a_hunt_releases_a_job_even_with_no_stderr_and_leaves_an_apply(
    clouds, job, manifest, spawn
):
    clouds.set_stock("aws", "us-east-1b", "m6i.large", 0)
    process = job(manifest(hunt="1h"))
    hear(process, "2 of 4 held")
    process.stderr.close()
    process.terminate()
    assert (process.wait(120), process.stdout.read()) == (143, "")
    assert clouds.state() == NOTHING
    process.stderr = None

    process = spawn("apply", manifest(hunt="1h"), *clouds.flags)
    hear(process, "2 of 4 held")
    process.terminate()
    said = hear(process, "interrupted")
    assert "shop held 2 of web" in said and "`capkeeper destroy shop`" in said
    assert process.wait(120) == 143
