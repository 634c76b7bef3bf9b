"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def value(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


File = Annotated[Path, Argument(metavar="FILE", help="A manifest, in YAML or JSON, or - for stdin.")]
Stack = Annotated[str, Argument(metavar="STACK_OR_FILE", help="A stack's name, or its manifest.")]
Name = Annotated[str | None, value("STACK", "The stack's name, in place of the manifest's.")]
Ttl = Annotated[str | None, value("DURATION", "The lease, like 6h or never, in place of the manifest's.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask before writing to a real cloud.")]
Adopt = Annotated[bool, Option("--adopt", help="Take over what has this stack's name under another owner.")]
Force = Annotated[bool, Option("--force", help="Go ahead although the stack has `protect: true`.")]
Strict = Annotated[bool, Option("--strict", help="Fail on any warning of the plan, before any write.")]
NoWait = Annotated[bool, Option("--no-wait", help="Return once the request is accepted.")]
State = Annotated[Path | None, Option(metavar="DIR", help="The state folder. [default: the user's]")]
Sandbox = Annotated[bool, Option("--sandbox", help="Use built-in simulated clouds, with waits skipped.")]
World = Annotated[Path | None, Option(metavar="FILE", help="The simulated clouds' stock, quota and prices.")]
SandboxUrl = Annotated[str | None, Option(metavar="URL", help="Use a running `capkeeper sandbox`.")]
Url = Annotated[
    str | None, Option("--url", metavar="URL", help="Use a deployed app or `serve`, with CAPKEEPER_KEY.")
]
Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")]
Clouds = Annotated[list[str] | None, value("NAME", "aws, azure or gcp. Repeatable.")]
Regions = Annotated[list[str] | None, value("GLOB", "Like us-east-1 or 'us-*'. Repeatable.")]
Subscriptions = Annotated[list[str] | None, value("ID", "Where to look on Azure. Repeatable.")]
Projects = Annotated[list[str] | None, value("ID", "Where to look on Google Cloud. Repeatable.")]
Roles = Annotated[list[str] | None, value("ARN", "A role in an AWS account. Repeatable.")]
