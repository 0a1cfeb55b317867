"""Asking an approval port about a call that waits, and giving the sidecar its decision."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import Any

from sidecall._errors import InvalidArgumentsError, SidecallError, ToolDeniedError
from sidecall._host.approval import ApprovalRequest, Decision, respond_params
from sidecall._host.call import Call
from sidecall._host.console import ConsoleApproval
from sidecall._host.jobs import Job
from sidecall._host.outage import retry_while_store_fails
from sidecall._host.telemetry import log
from sidecall._host.threads import call_off_loop
from sidecall._tools.execution import text_of
from sidecall._wire import codec
from sidecall._wire.transport import Connection


async def ask_port(connection: Connection, job: Job, call: Call, request: ApprovalRequest) -> bytes:
    """The work of `job`. It gives an empty frame, as `approval/requested` takes no answer."""
    port: Any = call.approval
    respond = partial(_respond, connection, request, type(port).__name__)
    try:
        refusal = await respond(await call_off_loop(port.request, request))
        while refusal and isinstance(port, ConsoleApproval):
            refusal = await respond(await port._ask(request, refusal))
        if refusal:  # the request is still open, and a function would only repeat its edit
            await respond(Decision.deny(f"the approver's edit was refused: {refusal}"))
    except GeneratorExit:
        raise
    except asyncio.CancelledError:
        if not job.context.cancelled and not call.cancelled:
            await respond(Decision.deny("the approver was interrupted"))
    except BaseException as error:
        call.cause = error
        await respond(deny_for_failure(request, error))
    return b""


def deny_for_failure(request: ApprovalRequest, error: BaseException) -> Decision:
    """Logs the exception that a port has raised, and gives the denial that follows from it."""
    log.error("The approval port failed, so '%s' is denied.", request.tool, exc_info=error)
    reason = error.reason if isinstance(error, ToolDeniedError) else None
    return Decision.deny(codec.sendable(f"the approval port failed: {reason or text_of(error)}"))


async def _respond(
    connection: Connection, request: ApprovalRequest, by: str, decision: Any
) -> str | None:
    """Sends the decision. If the sidecar refuses the edit in it, this gives the reason."""
    params = codec.encode(respond_params(request.id, decision, by))
    loop = asyncio.get_running_loop()

    def send() -> Awaitable[Any]:
        return connection.answer(connection.request("approval/respond", params), loop)

    try:
        await retry_while_store_fails(loop, f"record the answer to {request.id}", send)
    except (InvalidArgumentsError, ToolDeniedError) as error:
        return str(error)
    except SidecallError as error:
        if error.kind == "protocol":
            return str(error)
        log.debug("The answer to approval %s came too late: %s", request.id, error)
    return None
