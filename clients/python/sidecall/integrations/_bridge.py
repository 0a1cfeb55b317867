"""What all bridges share: a tool as the sidecar describes it, and its outcome as text."""

from __future__ import annotations

import json
from asyncio import get_running_loop
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_jsonable_python

from sidecall._errors import SidecallError, ToolDefinitionError, ToolFailedError
from sidecall._host.call import CallOptions, CallResult
from sidecall._host.default import default_executor
from sidecall._host.executor import Executor
from sidecall._tools.attachment import CALL_CONTEXT, Attachment
from sidecall._tools.injection import UnservableParameterError
from sidecall._tools.spec import ToolSpec, as_spec, each_tool
from sidecall._wire.loops import run_blocking

#: A spec, or anything that a spec can be made from.
ToolLike = Any
#: What the model wrote: parsed, or still JSON text.
Arguments = Mapping[str, Any] | str | None
#: One item of `tools/list`.
Listing = Mapping[str, Any]

_ENCODER = json.JSONEncoder(ensure_ascii=False, default=to_jsonable_python)


@contextmanager
def needs(framework: str, *, extra: str) -> Iterator[None]:
    """Turn a failed import of a framework into advice."""
    try:
        yield
    except ImportError as error:
        advice = f"This needs {framework}: pip install 'sidecall[{extra}]' ({error})"
        raise ImportError(advice, name=error.name) from error


class BridgedTool:
    """A tool as the bridges need it: the sidecar's description of it, and a way to call it.

    `tool` is a spec, or the name of a listed tool. With no executor, each use takes whichever is
    the default at that moment.
    """

    def __init__(
        self, tool: ToolSpec | str, executor: Executor | None, listing: Listing | None = None
    ) -> None:
        self._tool = tool
        self._executor = executor
        self._described = None if listing is None else (self.executor, listing)
        #: Shortens the tool's own timeout.
        self.timeout: float | None = None

    def __deepcopy__(self, memo: object) -> BridgedTool:
        # Frameworks copy their tools, and a copy must still run the same function.
        return self

    @property
    def executor(self) -> Executor:
        return default_executor() if self._executor is None else self._executor

    @property
    def spec(self) -> ToolSpec:
        return self.executor.registry[self._tool] if isinstance(self._tool, str) else self._tool

    @property
    def listing(self) -> Listing:
        executor = self.executor
        if self._described is None or self._described[0] is not executor:
            self._described = (executor, executor._describe([self.spec])[0])
        return self._described[1]

    @property
    def name(self) -> str:
        """The name that the model sees, which every provider accepts."""
        return str(self.listing["alias"])

    @property
    def description(self) -> str:
        return str(self.listing.get("description") or "")

    @property
    def parameters(self) -> dict[str, Any]:
        """The rendered schema, as a copy: frameworks edit what they are given."""
        copy: dict[str, Any] = json.loads(json.dumps(self.listing["inputSchema"]))
        return copy

    def logged_arguments(self, sent: Any, result: CallResult) -> dict[str, Any]:
        """The arguments as a framework's own log may hold them: masked, or left out."""
        if self.listing["confirm"] or self.listing.get("secret"):
            return {}
        arguments = sent if result.masked is None else result.masked["arguments"]
        return dict(arguments) if isinstance(arguments, Mapping) else {}

    def targets(self, framework: str) -> bool:
        targets = self.listing.get("targets")
        return targets is None or framework in targets

    def uses(self, attachment: str) -> bool:
        if isinstance(self._tool, str):
            return attachment in self.listing.get("attachments", ())
        return attachment in self._tool._attachments

    def new_attachment(self, call_context: object = None) -> Attachment:
        attachment = Attachment(is_live=self.listing["provider"] == "host")
        if call_context is not None and self.uses(CALL_CONTEXT):
            attachment.given[CALL_CONTEXT] = call_context
        return attachment

    def call(self, arguments: Arguments, options: CallOptions) -> CallResult:
        options.timeout = self.timeout
        return run_blocking(self.executor._engine.call(None, self._tool, arguments, options))

    async def acall(self, arguments: Arguments, options: CallOptions) -> CallResult:
        options.timeout = self.timeout
        engine = self.executor._engine
        try:
            return await engine.call(get_running_loop(), self._tool, arguments, options)
        except SidecallError as error:
            # Frameworks put an exception's causes in spans and logs, and only its text is masked.
            if error.__cause__ is not None and self._may_have_secrets():
                error.__cause__ = None
            raise

    def _may_have_secrets(self) -> bool:
        """A listing names only whole secret arguments.

        Nested ones are known for local tools alone.
        """
        spec = self._tool
        if isinstance(spec, str):
            addition = self.executor._engine.registry._additions.get(spec)
            if addition is None:
                return True
            spec = addition.spec
        return spec.function is None or bool(self.listing.get("secret")) or spec._has_secrets


def agent_context(agent: str | None) -> dict[str, str] | None:
    return None if agent is None else {"agent": agent}


def bridge(tools: Iterable[ToolLike], executor: Executor | None) -> list[BridgedTool]:
    """Describe many tools with one request."""
    specs = [as_spec(tool) for tool in each_tool(tools)]
    listings = (default_executor() if executor is None else executor)._describe(specs)
    return [BridgedTool(spec, executor, item) for spec, item in zip(specs, listings, strict=True)]


def usable_specs(
    tools: Iterable[ToolLike], executor: Executor, skip: Callable[[object, str], object]
) -> list[ToolSpec]:
    """The specs of the items that can be tools. `skip` is called with each other one, and why."""
    specs = []
    for tool in each_tool(tools):
        try:
            spec = as_spec(tool)
        except ToolDefinitionError as error:
            skip(tool, str(error))
            continue
        try:
            _ = spec.schema  # a mistake in a signature is raised, as the frameworks raise it
            if spec.function is not None and executor._engine._isolation.is_wanted(spec):
                spec._check_for_worker()
        except UnservableParameterError as error:
            skip(spec.name, str(error))
        else:
            specs.append(spec)
    return specs


def value_for_model(result: CallResult) -> Any:
    """What the model should get: the value, unless the sidecar has a text in its place."""
    return result.value if result.text is None else result.text


def logged_result(result: CallResult) -> str:
    """The result as a framework's own log may hold it, with secrets masked."""
    return as_text(value_for_model(result) if result.masked is None else result.masked["value"])


def as_text(value: Any) -> str:
    """Text as it is, anything else as JSON."""
    if isinstance(value, str):
        return value
    return _ENCODER.encode(value)


def blocks_of(error: Exception) -> list[dict[str, Any]]:
    """The content of an MCP tool's error. Its text is in the message already."""
    return error.content if isinstance(error, ToolFailedError) else []


def error_text(error: SidecallError) -> str:
    """For frameworks in which the model can tell a failure only by its text."""
    return f"Error: {error}"
