import gc
import os
import zlib
from collections import defaultdict

import pytest
from hypothesis import settings

# Set before any SDK is imported: nothing here may look for a real credential or a metadata service.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    CAPKEEPER_AZURE_TOKEN="dummy",
    CAPKEEPER_GCP_TOKEN="dummy",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

os.environ.pop("CAPKEEPER_AWS_ROLE_ARN", None)  # It would win over the dummy keys.
for name in ("WEBHOOK_URL", "WEBHOOK_SECRET", "APPRISE_URLS", "APPRISE_MUTE", "READ_KEY"):
    os.environ.pop(f"CAPKEEPER_{name}", None)  # Nobody should be paged by a test.
gc.set_threshold(50_000)  # As the command does.
pytest.register_assert_rewrite("tests.support")

ENDPOINTS = [f"CAPKEEPER_{name}_ENDPOINT" for name in ("AZURE", "AZURE_PRICES", "AWS", "GCP")]


@pytest.fixture(scope="session")
def cloud_server():
    from capkeeper.sandbox import Sandbox, Server

    with Server(Sandbox()) as server:
        yield server


@pytest.fixture
def rig(cloud_server, tmp_path, monkeypatch):
    from tests.support.rig import Rig

    for setting in ENDPOINTS:
        monkeypatch.setenv(setting, cloud_server.url)
    monkeypatch.setenv("CAPKEEPER_CACHE_LABEL", str(tmp_path))  # Every test has its clouds at one address.
    rig = Rig(cloud_server, tmp_path)
    yield rig
    rig.close()


@pytest.fixture
def quick_clouds(rig):
    rig.quicken()


@pytest.fixture
def instant_clouds(rig):
    """Have the clouds answer at once. A test that is about timing makes a new sandbox."""
    rig.new_sandbox(operation_seconds=0, lag_seconds=0)


def pytest_configure(config):
    # A worker's threads take turns at one lock, which is a fifth cheaper on one core than across two.
    if hasattr(config, "workerinput") and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(config.workerinput["workerid"].removeprefix("gw")) % len(cores)]})


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leave all but one case of each `sampled` test to the soak. Its name picks the case, so clouds vary."""
    cases = defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled") and not item.get_closest_marker("soak"):
            cases[item.path, item.originalname].append(item)
    for (_, name), group in cases.items():
        del group[zlib.crc32(name.encode()) % len(group)]
        for item in group:
            item.add_marker("soak")


def pytest_addoption(parser):
    parser.addoption("--sequences", type=int, default=12, help="random sequences for the seeded simulation")
    parser.addoption("--seed", type=int, help="play only this sequence")
