"""Enforce the operator's limits on what any caller may ask for."""

import math
import os

from capkeeper.core.model import Cloud, Scope
from capkeeper.core.model.clouds import azure_location
from capkeeper.core.spec.problems import Path, Problem
from capkeeper.core.stack.requests import Request

_SCOPES = {
    "azure": "CAPKEEPER_ALLOWED_SUBSCRIPTIONS",
    "aws": "CAPKEEPER_ALLOWED_ACCOUNTS",
    "gcp": "CAPKEEPER_ALLOWED_PROJECTS",
}
"""The account of the app's own AWS credentials has no name in a scope, and is always allowed."""
_REGIONS = "CAPKEEPER_ALLOWED_REGIONS"


class Forbidden(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = list(problems)


def admit(request: Request) -> Request:
    """Return the request with its limits on money, or raise. What a stack holds can always be released."""
    if request.manifest is None:
        return request
    problems = [
        problem
        for name, spec in request.manifest.resources.items()
        for place in spec.places()
        for problem in _problems([place], [place.region], ("resources", name))
    ]
    if problems and request.action == "destroy" and not request.adopt:
        # The record knows where the stack is. The manifest would only send a run to where it may not go.
        return request.but(manifest=None)
    if problems:
        raise Forbidden(*dict.fromkeys(problems))
    if request.action != "apply":
        return request
    hourly, fees = _dollars("CAPKEEPER_MAX_HOURLY"), _dollars("CAPKEEPER_MAX_COMMITMENT")
    return request.but(ceiling=hourly, max_commitment=fees, allowed_regions=_listed(_REGIONS))


def admit_search(places: list[Scope], named_regions: list[str]) -> None:
    """Raise if a search names a place where no stack may be."""
    if problems := _problems(places, named_regions):
        raise Forbidden(*dict.fromkeys(problems))


def allows(place: Scope) -> bool:
    return not place.account or _allows(_SCOPES[place.cloud], place.account)


def accounts(cloud: Cloud) -> list[str]:
    """List the subscriptions or the projects that are allowed. With none listed, all are."""
    return [each for each in _listed(_SCOPES[cloud]) or [] if each]


def regions() -> list[str]:
    """List the regions that are allowed. With none listed, all are."""
    return _listed(_REGIONS) or []


def _problems(places: list[Scope], named_regions: list[str], path: Path = ()) -> list[Problem]:
    """Return a problem for each account, and then each region, that is not allowed."""
    named = [(_SCOPES[place.cloud], place.account) for place in places]
    named += [(_REGIONS, region) for region in named_regions]
    return [
        Problem(f"{value} is not among the operator's {setting}", path)
        for setting, value in named
        if value and not _allows(setting, value)
    ]


def _listed(setting: str) -> list[str] | None:
    listed = os.environ.get(setting, "").strip()
    return list(map(azure_location, listed.split(","))) if listed else None


def _allows(setting: str, value: str) -> bool:
    return value in (_listed(setting) or [value])


def _dollars(setting: str) -> float | None:
    written = os.environ.get(setting, "").strip()
    try:
        ceiling = float(written) if written else None
    except ValueError:
        ceiling = math.nan
    if ceiling is not None and not 0 <= ceiling < math.inf:
        # A limit that cannot be read must not mean no limit.
        raise Forbidden(Problem(f"the operator's {setting} is not a number of dollars"))
    return ceiling
