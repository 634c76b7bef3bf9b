"""Find out what the caller may do on Azure, from Resource Manager's list of its permissions at a scope.

The list reflects role assignments. It is not known to reflect deny assignments, locks or Azure Policy.
"""

import base64
import json
import re
from urllib.parse import quote

from activities.azure import client, errors
from activities.failure import Failure
from capkeeper.core.model import Json
from capkeeper.core.model.checks import Access, AccessQuery, Grant

_LIST = "providers/Microsoft.Authorization/permissions?api-version=2022-04-01"


def access(query: AccessQuery) -> Access:
    subscription = query.scope.account
    caller = _caller(client.token())
    scopes = [permission.on or f"/subscriptions/{subscription}" for permission in query.permissions]
    listed = {scope: _roles(scope) for scope in dict.fromkeys(scopes)}
    grants = [
        roles if isinstance(roles := listed[scope], Grant) else Grant(ok=allows(roles, permission.name))
        for scope, permission in zip(scopes, query.permissions, strict=True)
    ]
    return Access(caller=caller, grants=grants)


def allows(roles: list[Json], action: str) -> bool:
    """Tell whether some role has the action. Its `notActions` take nothing away from another role."""
    return any(
        _lists(role.get("actions"), action) and not _lists(role.get("notActions"), action) for role in roles
    )


def _lists(patterns: list[str] | None, action: str) -> bool:
    """Match without regard to case. A `*` stands for any text, slashes included."""
    return any(
        re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), action, re.IGNORECASE)
        for pattern in patterns or []
    )


def _roles(scope: str) -> list[Json] | Grant:
    """Return what each of the caller's roles allows at a scope, or else one answer for every action there."""
    roles: list[Json] = []
    url = f"{quote(scope)}/{_LIST}"
    while url:
        response = client.get_url(url)
        try:
            response.raise_for_status()
        except Exception as exception:
            return _unlisted(scope, errors.translate(exception))
        page = response.json()
        roles, url = roles + page["value"], page.get("nextLink")
    return roles


def _unlisted(scope: str, failure: Failure) -> Grant:
    detail = str(failure)
    if failure.error.retryable or failure.status == 401:
        raise failure
    if errors.means_gone(failure):
        return Grant(ok=False, detail=detail, fix=f"Create {scope}, or correct its name in the manifest.")
    if failure.error.kind == "denied":
        # This is also the answer to a caller with no role there, so it must not pass for sound.
        fix = (
            f"Check that {scope} exists in the caller's tenant, and assign the caller a role there that "
            "includes Microsoft.Authorization/permissions/read, as that of infra/access.bicep does."
        )
        return Grant(ok=False, detail=detail, fix=fix)
    return Grant(ok=None, detail=detail, fix=f"Check the caller's role assignments on {scope} by hand.")


def _caller(token: str) -> str:
    """Name the caller from its token's claims. Azure does not promise that a client can read them."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        name = claims.get("upn") or claims.get("unique_name") or claims.get("appid")
        return f"{name} (object {claims['oid']})" if name else f"object {claims['oid']}"
    except (ValueError, LookupError, AttributeError):
        return "the bearer of a token that names no one"
