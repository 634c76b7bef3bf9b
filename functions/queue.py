"""Take requests from the storage queue."""

import base64
import binascii
import logging
from datetime import datetime

import azure.durable_functions as df
import azure.functions as func

from activities.logs import log
from capkeeper.core.spec.problems import BadInput
from functions import hub
from functions.guard_rails import Forbidden
from functions.messages import read_message

blueprint = df.Blueprint()


class Unfit(Exception):
    """A message was refused, and the reason has been logged."""


async def take(
    client: hub.Client, content: bytes, sender: str, origin: str, sent: datetime | None = None
) -> None:
    """Hand a message to its stack, or log why not and raise `Unfit`."""
    try:
        request = read_message(content, sender).but(sent=sent)
        rejection = (await hub.submit(client, request)).rejection
        reason = rejection and rejection.message
    except (BadInput, Forbidden) as error:
        reason = str(error)
    if reason:
        log("request refused", logging.ERROR, origin=origin, reason=reason)
        raise Unfit(reason)


@blueprint.queue_trigger(
    arg_name="message", queue_name="capkeeper-requests", connection="AzureWebJobsStorage"
)
@blueprint.durable_client_input(client_name="client")
async def on_message(message: func.QueueMessage, client: hub.Client) -> None:
    # Failing is how a message reaches the poison queue. The tries before that help one that has
    # overtaken the apply that it follows.
    await take(client, _decoded(message.get_body()), "queue", f"queue message {message.id}")


def _decoded(body: bytes) -> bytes:
    """Decode base64, which many of Azure's own senders write. No JSON or YAML mapping looks like it."""
    try:
        return base64.b64decode(body, validate=True)
    except binascii.Error:
        return body
