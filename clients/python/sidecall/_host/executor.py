"""`Executor`: the public interface to one sidecar. `engine` does its work."""

from __future__ import annotations

import os
import sys
from asyncio import get_running_loop
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sidecall import _importing
from sidecall._host.approval import (
    ApprovalRequest,
    Approver,
    Decision,
    as_port,
    respond_params,
)
from sidecall._host.call import CallOptions
from sidecall._host.database import database_url
from sidecall._host.decisions import Decisions
from sidecall._host.engine import Engine
from sidecall._host.hooks import Hooks
from sidecall._host.isolation import Isolation
from sidecall._host.paging import read_pages
from sidecall._host.replay import ReplayReports
from sidecall._host.scopes import new_scope, wire_context
from sidecall._host.threads import call_off_loop
from sidecall._shipping.modules import APPLICATIONS
from sidecall._tools.registry import Registry
from sidecall._tools.sandbox import Sandbox
from sidecall._tools.spec import ToolSpec
from sidecall._tools.workers import Workers, as_workers
from sidecall._wire import codec
from sidecall._wire.loops import Loop, run_blocking

if TYPE_CHECKING:
    from typing_extensions import Self

StrPath = str | os.PathLike[str]
Tool = str | ToolSpec | Callable[..., Any]
Arguments = Mapping[str, Any] | str | None

_LEDGER_PAGE = 1000


def _file_or_name(module: StrPath | ModuleType) -> str:
    if isinstance(module, ModuleType):
        return getattr(module, "__file__", None) or module.__name__
    return os.fspath(module)


def _ledger_filters(
    tool: str | None,
    outcome: str | None,
    run_id: str | None,
    call_id: str | None,
    thread_id: str | None,
    user_id: str | None,
    agent: str | None,
    since: datetime | timedelta | str | None,
) -> dict[str, Any]:
    if isinstance(since, datetime):
        since = since.astimezone().isoformat()
    elif isinstance(since, timedelta):
        since = f"{since.total_seconds():f}s"
    filters = {
        "tool": tool,
        "outcome": outcome,
        "runId": run_id,
        "callId": call_id,
        "threadId": thread_id,
        "userId": user_id,
        "agent": agent,
        "since": since,
    }
    return {key: value for key, value in filters.items() if value is not None}


class Executor:
    """Runs tools through a sidecar, which validates, approves, records and stops their calls.

    The sidecar starts on first use, and ends with `close`, with a `with` block or with this object.
    Threads and event loops may share an executor. If the sidecar dies, the calls in flight raise
    `SidecarError` and the next call starts a new one. A forked child starts its own.

    Example:
        with Executor([refund], approval=ConsoleApproval()) as executor:
            executor.call("refund", {"order": "A1", "amount": 5})

    Args:
        registry: The tools: a `Registry`, or a list of functions, specs, services and other
            frameworks' tools.
        modules: Python files or modules whose tools are loaded and run in worker processes.
        config: The path of a sidecall.toml. None is read unless it is named here.
        mcp_config: The path of a JSON list of MCP servers, in the form that Claude, Cursor and VS
            Code use, or several such paths.
        approval: An approval port, or a function of the request, that decides on the calls that
            need approval. Without one, those calls are denied.
        hooks: Objects with one or more of the methods `before_tool(call)`, `after_tool(call,
            value)` and `on_tool_error(call, error)`.
        isolate: Whether to run the registry's tools in worker processes, except those that say
            `isolate=False`.
        state: Where the ledger, the cache and stored approvals are kept: a folder, ":memory:", or
            the URL of a PostgreSQL database, as in "postgresql://user@host/name".
        workers: The settings of every pool of Python workers, unless a tool or a file has its own.
        sandbox: Confines every tool that has no sandbox of its own, except those that say
            `isolate=False`. It implies `isolate`.
        replay: The path of a ledger export from which the calls are answered. No tool runs, nobody
            is asked for approval, and `state` is not opened.
        reloadable: Whether `reload` may read `config` again.
    """

    def __init__(
        self,
        registry: Registry | Iterable[Any] | None = None,
        *,
        modules: Iterable[StrPath | ModuleType] = (),
        config: StrPath | None = None,
        mcp_config: StrPath | Iterable[StrPath] = (),
        approval: Approver | None = None,
        hooks: Iterable[object] = (),
        isolate: bool = False,
        state: StrPath | None = None,
        workers: Workers | int | None = None,
        sandbox: Sandbox | None = None,
        replay: StrPath | None = None,
        reloadable: bool = False,
    ) -> None:
        if not isinstance(sandbox, Sandbox | None):
            raise TypeError(f"'sandbox' must be Sandbox(...), not {sandbox!r}.")
        if not isinstance(registry, Registry):
            registry = Registry(registry or ())
        if isinstance(modules, str | os.PathLike | ModuleType):
            modules = [modules]
        if isinstance(mcp_config, str | os.PathLike):
            mcp_config = [mcp_config]
        files = [_file_or_name(each) for each in modules]
        sources = [f"--tools={each}" for each in files]
        if config is not None:
            sources.append(f"--config={os.fspath(config)}")
        sources += [f"--mcp-config={os.fspath(each)}" for each in mcp_config]
        flags = [f"--python={sys.executable}"]
        if reloadable:
            flags.append("--reload")
        database = database_url(state)
        if state is not None and database is None:
            flags.append(f"--state={os.fspath(state)}")
        self._has_remote_tools = bool(sources)
        # The package that makes an executor is the user's own code, even if it is installed.
        if package := sys._getframe(1).f_globals.get("__package__"):
            APPLICATIONS.add(package.partition(".")[0])
        isolation = Isolation(
            by_default=isolate or sandbox is not None,
            pool_defaults=None if workers is None else as_workers(workers),
            sources=files,
            default_sandbox=sandbox,
            database=database,
        )
        reports = None if replay is None else ReplayReports(os.fspath(replay))
        port = as_port(approval)
        self._engine = Engine(registry, sources, flags, port, Hooks(hooks), isolation, reports)

    @property
    def registry(self) -> Registry:
        """Every tool that this executor serves. Tools can be added and removed while it runs.

        If there are `modules`, a `config` or an `mcp_config`, reading this starts the sidecar.
        """
        self._engine.copy_given_registry()
        if self._has_remote_tools:
            run_blocking(self._engine.find_remote_tools(None))
        return self._engine.registry

    def call(
        self,
        tool: Tool,
        arguments: Arguments = None,
        *,
        call_id: str | None = None,
        timeout: float | None = None,
        context: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
        on_progress: Callable[[Any], object] | None = None,
    ) -> Any:
        """Run a tool, and return its value as JSON data. Ctrl-C cancels the call.

        Args:
            tool: The tool's name. A spec or a callable may be given instead, and then that very
                function runs, even if its name belongs to another tool.
            arguments: A mapping, or JSON text as a model wrote it.
            call_id: The id that the model gave this call. It is recorded in the ledger.
            timeout: The most seconds that the tool may run. It can only shorten the tool's own
                timeout.
            context: Values to add to those of the enclosing `scope`, such as `user_id` or `agent`.
            extras: Any objects, which a tool that runs in this process finds in
                `ToolContext.extras`.
            on_progress: A function that gets each value that the tool passes to
                `ToolContext.progress`.

        Raises:
            SidecallError: The call has no value. The subclass says why, as `ToolDeniedError` and
                `ToolTimeoutError` do, and the text is written for the model.
        """
        options = CallOptions(call_id, timeout, context, extras, on_progress)
        return run_blocking(self._engine.call(None, tool, arguments, options)).value

    async def acall(
        self,
        tool: Tool,
        arguments: Arguments = None,
        *,
        call_id: str | None = None,
        timeout: float | None = None,
        context: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
        on_progress: Callable[[Any], object] | None = None,
    ) -> Any:
        """The async form of `call`.

        Cancelling the task cancels the tool, and `CancelledError` is raised once the tool has
        stopped.
        """
        options = CallOptions(call_id, timeout, context, extras, on_progress)
        result = await self._engine.call(get_running_loop(), tool, arguments, options)
        return result.value

    def scope(
        self,
        *,
        run_id: str | None = None,
        thread_id: str | None = None,
        user_id: str | None = None,
        **more: Any,
    ) -> AbstractContextManager[None]:
        """Set the context of the calls that are made inside a `with` block.

        Rules, the cache, the ledger and the tools see this context. Further keywords may hold any
        JSON value. Leaving the block cancels its calls that are still running or waiting for
        approval, but deferred requests stay open.
        """
        ids = {"run_id": run_id, "thread_id": thread_id, "user_id": user_id}
        context = wire_context(more | ids)
        try:
            codec.encode(context)
        except codec.NotJsonError as error:
            raise TypeError(f"A scope's values must be JSON, but {error}.") from None
        return new_scope(self._engine.scope_key, context)

    def approvals(
        self, *, include_approved: bool = False, limit: int | None = None
    ) -> list[ApprovalRequest]:
        """List the open requests for approval, oldest first.

        A request is left out if it is void, because its tool has changed since it was made.

        Args:
            include_approved: Whether to list the approved requests that wait for `resume`, too.
            limit: The most requests to return. By default, all are returned.
        """
        filters = {"includeApproved": include_approved}
        return run_blocking(self._engine.approvals(None, filters, limit))

    def respond(
        self, approval_id: str, decision: Decision | bool, *, by: str | None = None
    ) -> None:
        """Approve or deny an open request.

        If the decision edits the arguments and the edit is refused, this raises and the request
        stays open.

        Args:
            approval_id: The request's id, from `ApprovalRequest.id` or
                `ApprovalPending.approval_id`.
            decision: True, False, or a `Decision`.
            by: The name of whoever decided, for the ledger.
        """
        run_blocking(self._engine.respond(None, respond_params(approval_id, decision, by)))

    def decisions(self) -> Decisions:
        """Iterate, with `for` or `async for`, over the decisions on deferred requests.

        The loop first gets the decisions that no such loop has had yet, and every approved request
        that has not been resumed. Then it waits for new ones, until the executor is closed.
        """
        return Decisions(self._engine)

    def resume(
        self,
        approval_id: str,
        *,
        collect: bool = False,
        on_progress: Callable[[Any], object] | None = None,
    ) -> Any:
        """Run a deferred call that has been approved, and return its value. A call runs only once.

        Args:
            approval_id: The request's id, from `ApprovalPending.approval_id`.
            collect: If the call has been resumed before, give the outcome of that run instead of
                raising `UnknownApprovalError`.
            on_progress: A function that gets each value that the tool passes to
                `ToolContext.progress`.
        """
        return run_blocking(self._engine.resume(None, approval_id, collect, on_progress))

    async def aresume(
        self,
        approval_id: str,
        *,
        collect: bool = False,
        on_progress: Callable[[Any], object] | None = None,
    ) -> Any:
        """The async form of `resume`."""
        return await self._engine.resume(get_running_loop(), approval_id, collect, on_progress)

    def ledger(
        self,
        *,
        tool: str | None = None,
        outcome: str | None = None,
        run_id: str | None = None,
        call_id: str | None = None,
        thread_id: str | None = None,
        user_id: str | None = None,
        agent: str | None = None,
        since: datetime | timedelta | str | None = None,
        limit: int | None = 100,
    ) -> list[dict[str, Any]]:
        """Return the ledger's entries that match all the given filters, one for each call.

        Each entry is a dictionary, as the protocol's `ledger/query` gives it. `since` is a time or
        an age, and as text it is like "1d", "90s", "2026-01-31" or RFC 3339. With `limit=None`, all
        matching entries are returned.
        """
        filters = _ledger_filters(tool, outcome, run_id, call_id, thread_id, user_id, agent, since)
        return run_blocking(self._ledger(None, filters, limit))

    async def aledger(
        self,
        *,
        tool: str | None = None,
        outcome: str | None = None,
        run_id: str | None = None,
        call_id: str | None = None,
        thread_id: str | None = None,
        user_id: str | None = None,
        agent: str | None = None,
        since: datetime | timedelta | str | None = None,
        limit: int | None = 100,
    ) -> list[dict[str, Any]]:
        """The async form of `ledger`."""
        filters = _ledger_filters(tool, outcome, run_id, call_id, thread_id, user_id, agent, since)
        return await self._ledger(get_running_loop(), filters, limit)

    def reload(self) -> dict[str, list[str]]:
        """Read `config` again. The executor must have been made with `reloadable=True`.

        If the file is invalid, this raises and nothing changes. The result has the file's
        `warnings`, and under `needsRestart` the changed keys that take effect only in a new
        sidecar.
        """
        result: dict[str, list[str]] = self._request("config/reload")
        return result

    async def areload(self) -> dict[str, list[str]]:
        """The async form of `reload`."""
        result: dict[str, list[str]] = await self._arequest("config/reload")
        return result

    def finish_replay(self) -> list[str]:
        """Close a replaying executor, and return a line of text for each record that no call used.

        Raises `ReplayMismatchError` if any call did not match the records, even if that call's own
        error was caught.
        """
        if (replay := self._engine.replay) is None:
            raise ValueError("This executor replays nothing. Make it with replay=FILE.")
        try:
            if not replay.has_started:
                self.start()
        finally:
            self.close()
        return replay.read_reports()

    def start(self) -> None:
        """Start the sidecar now, not on first use. Raises if it or a tool cannot be loaded."""
        run_blocking(self._start(None))

    def close(self) -> None:
        """Stop the sidecar and every call in flight. The next use starts a new sidecar."""
        self._engine.close()

    async def aclose(self) -> None:
        """The async form of `close`."""
        await call_off_loop(self.close)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        try:
            await self._start(get_running_loop())
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __deepcopy__(self, memo: object) -> Self:
        """Frameworks deep-copy their tools, and the copies must share one sidecar."""
        return self

    async def _start(self, loop: Loop | None) -> None:
        if _importing.is_active:  # while a worker imports, an executor starts only if it is used
            return
        if self._has_remote_tools:
            await self._engine.tools(loop)  # the list waits until their sources have loaded
        else:
            await self._engine.ready(loop)

    async def _ledger(
        self, loop: Loop | None, filters: dict[str, Any], limit: int | None
    ) -> list[dict[str, Any]]:
        request = partial(self._engine.request, loop, "ledger/query")
        return await read_pages(
            request, filters, key="entries", limit=limit, page_size=_LEDGER_PAGE
        )

    # The methods below are for the bridges, which need more than a call's value.

    def _list(self, **filters: Any) -> list[dict[str, Any]]:
        return run_blocking(self._engine.tools(None, **filters))

    async def _alist(self, **filters: Any) -> list[dict[str, Any]]:
        return await self._engine.tools(get_running_loop(), **filters)

    def _describe(self, specs: Iterable[Any]) -> list[dict[str, Any]]:
        return run_blocking(self._engine.describe(None, specs))

    async def _adescribe(self, specs: Iterable[Any]) -> list[dict[str, Any]]:
        return await self._engine.describe(get_running_loop(), specs)

    def _request(self, method: str, params: Any = None) -> Any:
        return run_blocking(self._engine.request(None, method, params))

    async def _arequest(self, method: str, params: Any = None) -> Any:
        return await self._engine.request(get_running_loop(), method, params)
