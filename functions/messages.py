"""Read the bodies that callers send, other than a manifest."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, ValidationError, WithJsonSchema

from capkeeper.core.model.history import parse_actor
from capkeeper.core.spec.explain import explain
from capkeeper.core.spec.fields import Name, Spec, Term, format_term, parse_term
from capkeeper.core.spec.parse import Document, read_document
from capkeeper.core.spec.problems import BadInput, Problem
from capkeeper.core.stack.requests import Request
from capkeeper.core.state.manifest import Manifest, load_manifest, manifest_at

RenewalTtl = Annotated[
    Term,
    PlainValidator(parse_term),
    PlainSerializer(format_term, when_used="json"),
    WithJsonSchema(
        {
            "type": "string",
            "description": "How long from now, or `never` to remove the expiry.",
            "examples": ["90m", "6h", "7d", "never"],
        }
    ),
]


class Renewal(Spec):
    ttl: RenewalTtl


class Message(Spec):
    """A request that comes on the queue, or as the data of a `capkeeper.request` event."""

    id: Annotated[str, Field(min_length=1, max_length=200)]
    action: Literal["apply", "destroy", "renew", "check"]
    stack: Name | None = None
    manifest: dict[str, Any] | str | None = None
    ttl: RenewalTtl | None = None
    force: bool = False
    actor: Annotated[str, AfterValidator(parse_actor)] | None = None


def parse[M: Spec](model: type[M], document: Document) -> M:
    try:
        parsed = model.model_validate(document.data)
    except ValidationError as error:
        faults = (document.problem(path, message) for path, message in explain(error, model, document.data))
        raise BadInput(*document.problems, *faults) from None
    if document.problems:
        raise BadInput(*document.problems)
    return parsed


def named(stack: str, manifest: Manifest) -> Manifest:
    if manifest.stack != stack:
        raise BadInput(
            Problem(f"the manifest says '{manifest.stack}', and the request '{stack}'", ("stack",))
        )
    return manifest


def read_message(content: bytes, sender: str) -> Request:
    """Turn a message into a request. `sender` is the actor if the message names none."""
    document = read_document(content)
    message, manifest = parse(Message, document), None
    if isinstance(message.manifest, str):
        manifest = load_manifest(message.manifest.encode())
    elif message.manifest is not None:
        manifest = manifest_at(document, ("manifest",), document.data["manifest"])
    stack = message.stack or (manifest.stack if manifest else None)
    needs = {
        "stack": stack,
        "manifest": manifest or message.action != "apply",
        "ttl": message.ttl or message.action != "renew",
    }
    if missing := [key for key, given in needs.items() if not given]:
        raise BadInput(*(Problem(f"missing, and '{message.action}' needs it", (key,)) for key in missing))
    if message.ttl and message.action != "renew":
        raise BadInput(Problem("goes only with 'renew'; a manifest has a ttl of its own", ("ttl",)))
    if message.force and message.action in ("renew", "check"):
        raise BadInput(Problem(f"'{message.action}' needs no force", ("force",)))
    assert stack
    wanted = named(stack, manifest) if manifest and message.action in ("apply", "destroy") else None
    return Request(
        id=message.id,
        action=message.action,
        stack=stack,
        actor=message.actor or sender,
        manifest=wanted,
        ttl=message.ttl,
        force=message.force,
    )
