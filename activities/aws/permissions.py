"""Find out what the caller may do on AWS, from dry runs and from IAM's policy simulator.

A dry run that is just like the real call settles the matter. But most calls name an object that does not
exist yet, and a policy that asks for the stack's mark refuses a made-up id. Other services have no dry run
at all. For those, the simulator is asked about an object that has the stack's tags.
"""

import re
from collections import defaultdict
from typing import NamedTuple

from botocore.exceptions import ClientError

from activities.aws import client, dry_runs, errors
from capkeeper.core.model import Scope
from capkeeper.core.model.checks import Access, AccessQuery, Grant, Permission

_CREATING = {
    "ec2:CreateCapacityReservation",
    "ec2:CreateLaunchTemplate",
    "ec2:CreatePlacementGroup",
    "ec2:PurchaseCapacityBlock",
    "ram:CreateResourceShare",
    "resource-groups:CreateGroup",
}
_TAGGING = {"ec2:CreateTags", "ram:TagResource", "resource-groups:Tag"}
_ARNS = {
    "aws.reservation": "ec2:{where}:capacity-reservation/{id}",
    "aws.launch_template": "ec2:{where}:launch-template/{id}",
    "aws.placement_group": "ec2:{where}:placement-group/{name}",
    "aws.share": "ram:{where}:resource-share/00000000-0000-4000-8000-000000000000",
    "aws.pool": "resource-groups:{where}:group/{name}",
}
_KEY_TYPES = {"aws:TagKeys": "stringList", "ram:RequestedAllowsExternalPrincipals": "boolean"}
_LET_IT_SIMULATE = (
    "Allow the caller iam:SimulatePrincipalPolicy on itself, and run doctor again. "
    "infra/aws/policy.json does, for a role whose name starts with capkeeper."
)


class Simulated(NamedTuple):
    grant: Grant
    certain: bool = False


class Subject(NamedTuple):
    """What the simulator is asked about: a resource, and the request's condition keys."""

    arn: str
    keys: tuple[tuple[str, tuple[str, ...]], ...]


def access(query: AccessQuery) -> Access:
    caller = client.client("sts", query.scope).get_caller_identity()["Arn"]
    tried = [dry_runs.attempt(query.scope, permission) for permission in query.permissions]
    unsettled = [each for each, result in zip(query.permissions, tried, strict=True) if not result.settled]
    simulated = iter(_simulate(query.scope, caller, unsettled))
    grants = [each.grant if each.settled else weigh(each.grant, next(simulated)) for each in tried]
    return Access(caller=caller, grants=grants)


def weigh(tried: Grant, simulated: Simulated) -> Grant:
    """Decide between a dry run that was unlike the real call, and the simulator."""
    if tried.ok is False and re.search("explicit deny|service control policy", tried.detail):
        return tried  # No missing mark explains that, and the simulator can overlook it.
    if simulated.certain:
        return simulated.grant
    if tried.ok or (tried.ok is False and simulated.grant.ok is False):
        return tried
    if tried.ok is False:
        doubt = (
            "A dry run on a made-up id was refused, as it also is by a policy that asks for the stack's mark."
        )
    else:
        doubt = "No dry run can tell."
    fix = simulated.grant.fix or "Check the caller's policies, and the organisation's, by hand."
    return Grant(ok=None, detail=f"{doubt} {simulated.grant.detail}", fix=fix)


def _simulate(scope: Scope, caller: str, permissions: list[Permission]) -> list[Simulated]:
    subjects = [_subject(scope, caller, permission) for permission in permissions]
    actions: dict[Subject, list[str]] = defaultdict(list)
    for subject, permission in zip(subjects, permissions, strict=True):
        actions[subject].append(permission.name)
    try:
        results = {subject: _results(scope, caller, subject, names) for subject, names in actions.items()}
    except Exception as exception:
        failure = errors.translate(exception)
        if failure.error.kind == "throttled":
            raise
        detail = f"The policy simulator could not be asked: {failure}"
        refused = isinstance(exception, ClientError) and failure.error.kind == "denied"
        unknown = Grant(ok=None, detail=detail, fix=_LET_IT_SIMULATE if refused else "")
        return [Simulated(unknown)] * len(subjects)
    return [results[subject][each.name] for subject, each in zip(subjects, permissions, strict=True)]


def _results(scope: Scope, caller: str, subject: Subject, actions: list[str]) -> dict[str, Simulated]:
    entries = [
        {
            "ContextKeyName": key,
            "ContextKeyValues": list(values),
            "ContextKeyType": _KEY_TYPES.get(key, "string"),
        }
        for key, values in subject.keys
    ]
    results = {}
    for each in client.pages(
        client.client("iam", scope),
        "simulate_principal_policy",
        "EvaluationResults",
        PolicySourceArn=scope.role or _principal(caller),
        ActionNames=actions,
        ResourceArns=[subject.arn],
        ContextEntries=entries,
    ):
        allowed = each["EvalDecision"] == "allowed"
        detail = "" if allowed else f"The policy simulator says {each['EvalDecision']}."
        # It denies wrongly for want of a condition key, and under some service control policies:
        # https://github.com/aws/aws-sdk/issues/102
        by_organisation = each.get("OrganizationsDecisionDetail", {}).get("AllowedByOrganizations") is False
        certain = allowed or not (by_organisation or each.get("MissingContextValues"))
        results[each["EvalActionName"]] = Simulated(Grant(ok=allowed, detail=detail), certain)
    return results


def _principal(caller: str) -> str:
    """Return the user or the role behind a caller. A session's ARN leaves out its role's path."""
    return re.sub(r":sts::(\d+):assumed-role/([^/]+)/.*", r":iam::\1:role/\2", caller)


def _subject(scope: Scope, caller: str, permission: Permission) -> Subject:
    _, partition, _, _, account, _ = caller.split(":", 5)
    like = permission.like
    keys: dict[str, tuple[str, ...]] = {"aws:RequestedRegion": (scope.region,)}
    if permission.name.startswith("ssm:"):
        return Subject(_parameter_arn(permission.on, partition, scope.region, account), tuple(keys.items()))
    if like is None or ":Describe" in permission.name or permission.name.startswith("ram:Get"):
        return Subject("*", tuple(keys.items()))
    tags = dry_runs.tags(permission)
    if permission.name in _CREATING | _TAGGING:
        keys |= {f"aws:RequestTag/{key}": (value,) for key, value in tags.items()}
        keys["aws:TagKeys"] = tuple(tags)
    if permission.name not in _CREATING and not like.imported:  # One to import has no mark yet.
        for prefix in ("aws", "ec2") if permission.name.startswith("ec2:") else ("aws",):
            keys |= {f"{prefix}:ResourceTag/{key}": (value,) for key, value in tags.items()}
    if like.kind == "aws.share":
        keys |= {"ram:ResourceShareName": (like.name,), "ram:RequestedAllowsExternalPrincipals": ("false",)}
    shape = {"ec2:InstanceType": like.size, "ec2:AvailabilityZone": like.zone}
    keys |= {key: (value,) for key, value in shape.items() if value}
    arn = _ARNS[like.kind].format(where=f"{scope.region}:{account}", id=dry_runs.id_of(like), name=like.name)
    return Subject(f"arn:{partition}:{arn}", tuple(keys.items()))


def _parameter_arn(name: str, partition: str, region: str, account: str) -> str:
    if name.startswith("arn:"):
        return name
    path = name.partition(":")[0].removeprefix("/")  # A version or a label may follow a colon.
    owner = "" if path.startswith("aws/service/") else account
    return f"arn:{partition}:ssm:{region}:{owner}:parameter/{path}"
