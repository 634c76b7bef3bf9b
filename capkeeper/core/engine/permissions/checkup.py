"""Work out what `doctor` asks each place, and turn the answers into checks."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from capkeeper.core.engine.permissions.features import BUY, PURPOSES, RELEASE, Stack
from capkeeper.core.engine.permissions.providers import PROVIDERS, aws
from capkeeper.core.model import Error, Payload, Scope
from capkeeper.core.model.catalogue import Lookup, Regions, is_glob, matching_regions
from capkeeper.core.model.checks import Access, AccessQuery, Check, CheckList, Grant, Permission
from capkeeper.core.resources.capacity.spec import CapacitySpec
from capkeeper.core.state.manifest import Manifest


class CheckupRequest(Payload):
    manifest: Manifest
    allowed_regions: list[str] | None = None
    has_ceiling: bool = False


class Checkup:
    """One run of `doctor`, as its answers come in."""

    def __init__(self, request: CheckupRequest) -> None:
        self._request = request
        self._regions: dict[Scope, list[str]] = {}
        self._checks: list[Check] = []
        self._globs: dict[Scope, list[list[str]]] = defaultdict(list)
        """By account, the patterns of each source with a glob, on a cloud that is checked by region."""
        for spec in request.manifest.resources.values():
            for source in spec.all_sources() if isinstance(spec, CapacitySpec) else []:
                lookup, patterns = source.lookup()
                if lookup.scope.first_listed.region and any(map(is_glob, patterns)):
                    self._globs[lookup.scope].append(patterns)

    def lookups(self) -> list[Lookup]:
        """List the accounts whose regions must be known before the places are."""
        return [Lookup(cloud=account.cloud, scope=account) for account in self._globs]

    def absorb_regions(self, account: Scope, found: Regions) -> None:
        allowed = self._request.allowed_regions
        regions = self._regions[account] = [each for each in found.regions if not allowed or each in allowed]
        for patterns in self._globs[account]:
            place = account._replace(region=",".join(filter(is_glob, patterns)))
            if found.error:
                self._checks.append(_unreached(place, "regions", found.error))
            elif all(map(is_glob, patterns)) and not matching_regions(patterns, regions):
                detail = "no region that the account has enabled, and the operator allows, matches"
                self._checks.append(_failed(place, "regions", detail, "Change the source's 'regions'."))

    def queries(self) -> list[AccessQuery]:
        """Return a query for each place, in which no permission is asked about twice."""
        stack = Stack(self._request.manifest, self._request.has_ceiling, self._regions)
        places: dict[Scope, dict[tuple[str, str], Permission]] = defaultdict(dict)
        for use in (use for provider in PROVIDERS.values() for use in provider.uses(stack)):
            for permission in use.permissions():
                places[use.place].setdefault((permission.name, permission.on.lower()), permission)
        return [
            AccessQuery(cloud=place.cloud, scope=place, permissions=sorted(permissions.values(), key=_stage))
            for place, permissions in places.items()
        ]

    def absorb(self, query: AccessQuery, access: Access) -> None:
        place = query.scope
        if access.error:
            self._checks.append(_unreached(place, "caller", access.error))
            return
        caller = Check(cloud=place.cloud, place=str(place), check=f"caller: {access.caller}", ok=True)
        grants = zip(query.permissions, access.grants, strict=True)
        self._checks += [caller, *(_check(place, permission, grant) for permission, grant in grants)]

    def result(self) -> CheckList:
        return CheckList(checks=self._checks, warnings=list(_warnings(self._checks)))


def _stage(permission: Permission) -> int:
    return PURPOSES.index(permission.purposes[0])


def _check(place: Scope, permission: Permission, grant: Grant) -> Check:
    if grant.ok is False and permission.linked:
        doubt = "It is not granted at the scope that was asked about, and may be on the resource itself."
        grant = grant.but(ok=None, detail=grant.detail or doubt)
    on = f" on {permission.on}" if permission.on else ""
    return Check(
        cloud=place.cloud,
        place=str(place),
        check=f"{', '.join(permission.purposes)}: {permission.name}{on}",
        ok=grant.ok,
        fix=None if grant.ok else grant.fix or PROVIDERS[place.cloud].fix(permission, place),
        permission=permission.name,
        purposes=permission.purposes,
        on=permission.on or None,
        detail=grant.detail or None,
    )


def _failed(place: Scope, check: str, detail: str, fix: str) -> Check:
    return Check(cloud=place.cloud, place=str(place), check=check, ok=False, detail=detail, fix=fix)


def _unreached(place: Scope, check: str, error: Error) -> Check:
    """Report a place where nothing was checked. It counts as a failure, so that it cannot pass for sound."""
    detail = f"{error.code}: {error.message}"
    if error.code == "NoCredentials":
        return _failed(place, check, error.code, error.message)
    if error.retryable:
        fix = "Check the network, any proxy and the name of the place, and run doctor again."
    elif place.role:
        fix = aws.role_fix(place.role)
    else:
        fix = (
            "Check that the place exists and is enabled, and that the credentials are valid and may read it."
        )
    return _failed(place, check, f"nothing was checked here. {detail}", fix)


def _warnings(checks: list[Check]) -> Iterator[str]:
    """Warn of each place where a purchase may be allowed and a release is not, or is not known to be."""
    for (cloud, place), group in groupby(checks, lambda check: (check.cloud, check.place)):
        here = list(group)
        if (lacking := _names(here, RELEASE, False)) and _names(here, BUY, True, None):
            yield f"{cloud} {place}: can buy but cannot release, for lack of {lacking}"
        elif (unknown := _names(here, RELEASE, None)) and _names(here, BUY, True):
            yield f"{cloud} {place}: can buy, and may not be able to release: make sure of {unknown}"


def _names(checks: list[Check], purpose: str, *results: bool | None) -> str:
    found = (str(check.permission) for check in checks if purpose in check.purposes and check.ok in results)
    return ", ".join(dict.fromkeys(found))
