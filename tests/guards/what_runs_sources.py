"""Writing drawn tools out as what users write: Python modules, schemas and a sidecall.toml."""

import sys
import textwrap
from pathlib import Path

from what_runs_drawing import RECORDS
from what_runs_forms import ABSENT, dumps
from wire import PATIENCE

SERVER = Path(__file__).with_name("what_runs_server.py")
IMPORTS = """\
import dataclasses
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Union
from uuid import UUID, uuid4

from pydantic import AliasChoices, BaseModel, Field, HttpUrl, SecretStr
from typing_extensions import TypedDict

from sidecall import service, tool
from what_runs_types import Cents, Copied, Lower, Ordered, Signed, Stage, report
"""
CLASS_HEADS = {
    "model": "class {}(BaseModel):",
    "dataclass": "@dataclasses.dataclass(kw_only=True)\nclass {}:",
    "typed dict": "class {}(TypedDict):",
}


def python_of(tool):
    """The tool's classes and its function."""
    return "\n".join([*_classes(tool), _function(tool)])


def host_module(tools):
    """Its `TOOLS` are for an `Executor`."""
    functions = _of(tools, "sync", "async", "isolated")
    methods = _of(tools, "service")
    return "\n".join(
        [
            IMPORTS,
            *map(python_of, functions),
            *(source for tool in methods for source in _classes(tool)),
            "class Service:",
            *(textwrap.indent(_function(tool), "    ") for tool in methods),
            f"TOOLS = [service(Service), {', '.join(tool.name for tool in functions)}]",
        ]
    )


def write_config(folder, tools):
    """Writes sidecall.toml and the files that it names, and returns its path."""
    (folder / "filed.py").write_text("\n".join([IMPORTS, *map(python_of, _of(tools, "file"))]))
    tables = [f"approval_timeout = {PATIENCE}", _table("[[python]]", file="filed.py", count=1)]
    for role, keys in {"worker": {"count": 1}, "mcp": {"name": "echo"}}.items():
        listed = [{"name": t.name, "inputSchema": t.parameters.schema} for t in _of(tools, role)]
        (folder / f"{role}.json").write_text(dumps({"tools": listed}))
        argv = [sys.executable, "-S", str(SERVER), role, f"{role}.json"]
        tables.append(_table(f"[[{role}]]", argv=argv, **keys))
    for tool in _of(tools, "command"):
        argv = ["printf", "%s\\n", *(f"{name}={{{name}}}" for name in tool.parameters.members)]
        schema = tool.parameters.schema
        tables.append(_table("[[command]]", name=tool.name, argv=argv, input_schema=schema))
    for tool in tools:
        tables.append(_table(f"[tool.{tool.name}]", **options_of(tool)))
        for case in (case for case in tool.cases if case.rule):
            when = f"context.case == '{case.id}' && {case.rule.condition()}"
            tables.append(_table("[[rule]]", tool=tool.name, when=when, action=case.rule.action))
    (folder / "sidecall.toml").write_text("\n".join(tables), encoding="utf-8")
    return folder / "sidecall.toml"


def options_of(tool):
    members = tool.parameters.members
    fixed = {name: member.fixed for name, member in members.items() if member.fixed is not ABSENT}
    return {"confirm": tool.confirms, "cache_ttl": 3600 if tool.is_cached else 0, "fixed": fixed}


def _of(tools, *providers):
    return [tool for tool in tools if tool.provider in providers]


def _table(head, **keys):
    return "".join([head + "\n", *(f"{key} = {dumps(each, '=')}\n" for key, each in keys.items())])


def _classes(tool):
    for kind in reversed(list(tool.parameters.walk())):
        if kind.name in RECORDS:
            fields = (f"    {_declaration(each, kind.name)}\n" for each in kind.members.values())
            yield CLASS_HEADS[kind.name].format(kind.annotation) + "\n" + "".join(fields)


def _function(tool):
    members = tool.parameters.members.values()
    parameters = ["*", *(_declaration(member, "function") for member in members)]
    got = ", ".join(f"{member.attribute}={member.attribute}" for member in members)
    head = {"async": "async def", "isolated": "@tool(isolate=True)\ndef"}.get(tool.provider, "def")
    if tool.provider == "service":
        parameters.insert(0, "self")
    return f"{head} {tool.name}({', '.join(parameters)}):\n    return report(dict({got}))\n"


def _declaration(member, holder):
    annotation, default = member.kind.annotation, member.default
    if len(member.names) > 1:
        choices = f"AliasChoices{tuple(member.names)}"
        annotation = f"Annotated[{annotation}, Field(validation_alias={choices})]"
    elif member.names != [member.attribute]:
        annotation = f"Annotated[{annotation}, Field(alias={member.names[0]!r})]"
    declared = f"{member.attribute}: {annotation}"
    if not default:
        return declared
    if holder == "dataclass":  # it refuses a default that can change
        return f"{declared} = dataclasses.field(default_factory=lambda: {default.source})"
    if default.is_factory:
        return f"{declared} = Field(default_factory=lambda: {default.source})"
    return f"{declared} = {default.source}"
