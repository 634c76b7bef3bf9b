"""Small manifests, on whichever cloud a test runs."""

SUBSCRIPTION = "00000000-0000-0000-0000-000000000000"
CLOUDS = ("azure", "aws", "gcp")
SIZE = {"azure": "Standard_D4s_v5", "aws": "m6i.large", "gcp": "c2-standard-8"}
OTHER_SIZE = {"azure": "Standard_E8s_v5", "aws": "m7i.xlarge", "gcp": "n2-standard-4"}
ZONES = {
    "azure": ["1", "2", "3"],
    "aws": ["us-east-1a", "us-east-1b", "us-east-1c"],
    "gcp": ["us-central1-a", "us-central1-b", "us-central1-c"],
}
REGION = {"azure": "eastus", "aws": "us-east-1", "gcp": "us-central1"}
CREATE = {
    "azure": "capacityReservations.create",
    "aws": "CreateCapacityReservation",
    "gcp": "reservations.insert",
}
DELETE = {
    "azure": "capacityReservations.delete",
    "aws": "CancelCapacityReservation",
    "gcp": "reservations.delete",
}
STOCKOUT = {
    "azure": "AllocationFailed",
    "aws": "InsufficientInstanceCapacity",
    "gcp": "ZONE_RESOURCE_POOL_EXHAUSTED",
}


def source(cloud, zones=3, **keys):
    listed = ZONES[cloud][:zones] if isinstance(zones, int) else zones
    return {"cloud": cloud, "size": SIZE[cloud], "zones": listed, **keys}


def capacity(count, *sources, **keys):
    return {"type": "capacity", "count": count, "from": list(sources), **keys}


def stack(web=None, name="shop", resources=None, **keys):
    return {
        "stack": name,
        "azure": {"subscription": SUBSCRIPTION, "resource_group": "rg", "location": "eastus"},
        "aws": {"region": "us-east-1"},
        "gcp": {"project": "lab"},
        "resources": ({"web": web} if web else {}) | (resources or {}),
        **keys,
    }


def in_one_zone(cloud, count=2, **top):
    return stack(capacity(count, source(cloud, zones=1)), **top)


def set_stock(rig, cloud, *counts, size=None):
    for zone, count in zip(ZONES[cloud], counts, strict=False):
        rig.sandbox.set_stock(cloud, zone, size or SIZE[cloud], count)


def per_zone(rig, cloud, size=None):
    held = rig.held()
    return [held.get((cloud, zone, size or SIZE[cloud]), 0) for zone in ZONES[cloud]]


def calls(rig, operation):
    return [call for call in rig.sandbox.calls() if call["operation"] == operation]


def others(rig, type):
    """List the bodies of the live things of one type, other than reservations."""
    return [each["body"] for each in rig.sandbox.state()["others"] if each["type"] == type]
