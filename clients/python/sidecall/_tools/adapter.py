"""`Adapter`: the one form that everything which can be a tool is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pydantic import BaseModel

    from sidecall._tools.context import ToolContext


class Handover:
    """How settled values reach a framework's tool. This base class passes the parsed model on."""

    def __init__(self, run: Callable[..., Any]) -> None:
        self.run = run

    def received(self, arguments: dict[str, Any], parsed: Any) -> Any:
        """What the tool would get. `parsed` is None for a tool that has only a schema."""
        return arguments if parsed is None else parsed

    def converted_again(self, received: Any) -> Any:
        """What the framework would make of `received`. It may also raise `BadArguments`."""
        return received

    def call(self, arguments: dict[str, Any], received: Any, context: ToolContext) -> Any:
        if isinstance(received, dict):
            return self.run(received, None, context)
        return self.run(arguments, received, context)


class Adapter(NamedTuple):
    name: str | None
    description: str
    #: Runs the tool. With a `model` or a `schema`, it gets the arguments, their parsed form and the
    #: `ToolContext`. With neither, it gets the parameters of `code`.
    run: Callable[..., Any]
    is_async: bool
    #: The author's own function, whose source and place stand for the tool.
    code: Any
    model: type[BaseModel] | None = None
    #: The JSON Schema to offer, in place of the one that `model` would give.
    schema: Mapping[str, Any] | None = None
    #: A schema for a `run` that gets the arguments as keywords, as they came.
    keyword_schema: Mapping[str, Any] | None = None
    #: The settings that the tool has in its own framework, as sidecall's options.
    options: Mapping[str, Any] = {}
    #: The parts of a call's `Attachment` that the tool uses, beyond those that its parameters ask
    #: for.
    attachments: tuple[str, ...] = ()
    #: The arguments that `model` leaves out, and whether each is required. `fixed` can fill them.
    injected: Mapping[str, bool] = {}
    #: The name of the tool's class, by which PraisonAI's agents.yaml files refer to it.
    class_name: str | None = None
    #: For a tool with a `model` or a `schema`, whose `run` would not pass on settled values.
    handover: Handover | None = None
    #: Whether `run` gives what `code` returns. A framework may turn that into something else.
    returns_as_annotated: bool = False

    @property
    def has_own_schema(self) -> bool:
        return self.model is not None or self.schema is not None
