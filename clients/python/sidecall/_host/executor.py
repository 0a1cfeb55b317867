"""`Executor`: the public face of one sidecar."""

from __future__ import annotations

import os
import sys
from asyncio import get_running_loop
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sidecall import _importing
from sidecall._host.approval import (
    ApprovalRequest,
    Approver,
    Decision,
    as_port,
    response,
)
from sidecall._host.call import CallResult, entered, wire_context
from sidecall._host.database import database_url
from sidecall._host.decisions import Decisions
from sidecall._host.engine import Engine
from sidecall._host.hooks import Hooks
from sidecall._host.isolation import Isolation
from sidecall._host.replay import Replay
from sidecall._host.threads import call_off_loop
from sidecall._shipping.modules import APPLICATIONS
from sidecall._tools.registry import Registry
from sidecall._tools.sandbox import Sandbox
from sidecall._tools.spec import ToolSpec
from sidecall._tools.workers import Workers, as_workers
from sidecall._wire import codec
from sidecall._wire.transport import Loop, run_blocking

if TYPE_CHECKING:
    from typing_extensions import Self

StrPath = str | os.PathLike[str]
Tool = str | ToolSpec | Callable[..., Any]
Arguments = Mapping[str, Any] | str | None

_LEDGER_PAGE = 1000


def _source(module: StrPath | ModuleType) -> str:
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
    """Runs tools through a sidecar, which starts on first use and ends with this object.

    It may be shared by threads and event loops, and survives a `fork` and its sidecar's death.

    Args:
        registry: The tools: a `Registry`, or a list of what one takes.
        modules: Python files or modules, whose tools run in workers.
        config: A sidecall.toml.
        mcp_config: A JSON list of MCP servers as Claude, Cursor and VS Code keep it, or several.
        approval: A port or a function that decides on calls. With none, they are denied.
        hooks: Objects with `before_tool`, `after_tool` or `on_tool_error`.
        isolate: Run the registry's tools in workers, except those that say `isolate=False`.
        state: The folder for the ledger, the cache and stored approvals, ":memory:", or the
            URL of a PostgreSQL database, as in "postgresql://user@host/name".
        workers: The settings of every pool of Python workers, unless a tool or a file has its own.
        sandbox: Confines every tool that has no sandbox of its own, except those that say
            `isolate=False`. It implies `isolate`.
        replay: A ledger export that answers the calls. No tool runs, nobody is asked, and `state`
            is not opened.
        reloadable: Let `reload` read `config` again.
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
        named = [modules] if isinstance(modules, str | os.PathLike | ModuleType) else modules
        files = [_source(each) for each in named]
        sources = [f"--tools={each}" for each in files]
        if config is not None:
            sources.append(f"--config={os.fspath(config)}")
        lists = [mcp_config] if isinstance(mcp_config, str | os.PathLike) else mcp_config
        sources += [f"--mcp-config={os.fspath(each)}" for each in lists]
        flags = [f"--python={sys.executable}"]
        if reloadable:
            flags.append("--reload")
        database = database_url(state)
        if state is not None and database is None:
            flags.append(f"--state={os.fspath(state)}")
        self._has_remote_tools = bool(sources)
        if package := sys._getframe(1).f_globals.get("__package__"):
            APPLICATIONS.add(package.partition(".")[0])
        pool_defaults = None if workers is None else as_workers(workers)
        isolates = isolate or sandbox is not None
        isolation = Isolation(isolates, pool_defaults, files, sandbox, database)
        replayed = None if replay is None else Replay(os.fspath(replay))
        port = as_port(approval)
        self._engine = Engine(registry, sources, flags, port, Hooks(hooks), isolation, replayed)

    @property
    def registry(self) -> Registry:
        """Every tool that is served. With `modules` or `config`, this starts the sidecar."""
        self._engine.adopt_given()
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
        """Run a tool, and return its value as JSON data. Ctrl-C cancels it.

        Args:
            tool: A name, or a spec or a callable, which always runs its own function.
            arguments: A mapping, or JSON text as a model wrote it.
            call_id: The model's id for this call.
            timeout: Seconds. It can only shorten the tool's own timeout.
            context: Added to the scope's, with keys such as `user_id` or `agent`.
            extras: Live objects for a host tool's `ToolContext.extras`.
            on_progress: Gets each value that the tool passes to `ToolContext.progress`.
        """
        return self._call(
            tool,
            arguments,
            call_id=call_id,
            timeout=timeout,
            context=context,
            extras=extras,
            on_progress=on_progress,
        ).value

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
        """As `call`. Cancelling the task cancels the tool, and ends once the tool has."""
        result = await self._engine.call(
            get_running_loop(),
            tool,
            arguments,
            call_id=call_id,
            timeout=timeout,
            context=context,
            extras=extras,
            on_progress=on_progress,
        )
        return result.value

    def scope(
        self,
        *,
        run_id: str | None = None,
        thread_id: str | None = None,
        user_id: str | None = None,
        **more: Any,
    ) -> AbstractContextManager[None]:
        """Set the context of the calls made inside. Leaving cancels those that are still open."""
        ids = {"run_id": run_id, "thread_id": thread_id, "user_id": user_id}
        context = wire_context(more | ids)
        try:
            codec.encode(context)
        except codec.NotJsonError as error:
            raise TypeError(f"A scope's values must be JSON, but {error}.") from None
        return entered(self._engine.owner, context)

    def approvals(
        self, *, include_approved: bool = False, limit: int | None = None
    ) -> list[ApprovalRequest]:
        """The open requests, oldest first; if asked, also those that only wait for `resume`.

        A request that is void, because this executor has its tool in another form, is left out.
        """
        filters = {"includeApproved": include_approved}
        return run_blocking(self._engine.approvals(None, filters, limit))

    def respond(
        self, approval_id: str, decision: Decision | bool, *, by: str | None = None
    ) -> None:
        """Decide on a request. A bad edit raises, and leaves it open. `by` goes in the ledger."""
        run_blocking(self._engine.respond(None, response(approval_id, decision, by)))

    def decisions(self) -> Decisions:
        """The decisions on deferred requests, as they are made: for `for` and for `async for`.

        It begins with those that nobody has heard, and with every approved request that has not
        been resumed. It ends when the executor is closed.
        """
        return Decisions(self._engine)

    def resume(
        self,
        approval_id: str,
        *,
        collect: bool = False,
        on_progress: Callable[[Any], object] | None = None,
    ) -> Any:
        """Run a deferred call that was approved, once, and return its value.

        With `collect`, a call that has been resumed before gives the outcome of that run.
        """
        return run_blocking(self._engine.resume(None, approval_id, collect, on_progress))

    async def aresume(
        self,
        approval_id: str,
        *,
        collect: bool = False,
        on_progress: Callable[[Any], object] | None = None,
    ) -> Any:
        """As `resume`."""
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
        """The entries that match, as `ledger/query` gives them. `limit=None` reads them all.

        `since` is a time or an age. As text it is like "1d", "90s", "2026-01-31" or RFC 3339.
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
        """As `ledger`."""
        filters = _ledger_filters(tool, outcome, run_id, call_id, thread_id, user_id, agent, since)
        return await self._ledger(get_running_loop(), filters, limit)

    def reload(self) -> dict[str, list[str]]:
        """Read `config` again, in an executor that is `reloadable`. A bad file changes nothing.

        Gives the result of `config/reload`: `warnings`, and the keys under `needsRestart`.
        """
        result: dict[str, list[str]] = self._request("config/reload")
        return result

    async def areload(self) -> dict[str, list[str]]:
        """As `reload`."""
        result: dict[str, list[str]] = await self._arequest("config/reload")
        return result

    def finish_replay(self) -> list[str]:
        """Close the executor, and give a line for each record that no call has used.

        Raises `ReplayMismatchError` if any call has strayed from the records, even one whose own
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
        """Start the sidecar now, and raise if it, or any of its tools, cannot be loaded."""
        run_blocking(self._start(None))

    def close(self) -> None:
        """Stop the sidecar and every call in flight. The next use would start another."""
        self._engine.close()

    async def aclose(self) -> None:
        """As `close`, without blocking the loop."""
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
        """Frameworks copy tools, and with them whatever they hold. There is still one sidecar."""
        return self

    async def _start(self, loop: Any) -> None:
        if _importing.is_active:  # in a worker, it starts only if it is used
            return
        await (self._engine.tools if self._has_remote_tools else self._engine.ready)(loop)

    async def _ledger(
        self, loop: Loop | None, filters: dict[str, Any], limit: int | None
    ) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = []
        params = dict(filters)
        while limit is None or len(entries) < limit:
            left = _LEDGER_PAGE if limit is None else limit - len(entries)
            params["limit"] = min(left, _LEDGER_PAGE)
            page = await self._engine.request(loop, "ledger/query", params)
            entries += page["entries"]
            if not page.get("nextCursor"):
                break
            params["cursor"] = page["nextCursor"]
        return entries

    # For the bridges.

    def _call(self, tool: Tool, arguments: Arguments = None, **options: Any) -> CallResult:
        return run_blocking(self._engine.call(None, tool, arguments, **options))

    def _acall(
        self, tool: Tool, arguments: Arguments = None, **options: Any
    ) -> Awaitable[CallResult]:
        return self._engine.call(get_running_loop(), tool, arguments, **options)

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
