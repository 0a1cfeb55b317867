"""The public names of a checkout, read from its snapshots and its published schemas."""

import ast
import json
import re


def public_names(root):
    """A set of short texts. A later release must have each one that an earlier release has."""
    return {
        *python_names((root / "tests/client/public_api.txt").read_text()),
        *flags((root / "src/cli/surface.txt").read_text()),
        *(root / "clients/typescript/test/surface.txt").read_text().splitlines(),
        *wire_names(json.loads((root / "protocol/openrpc.json").read_text())),
        *keys(json.loads((root / "protocol/schemas/sidecall-toml.json").read_text()), "config key"),
        *keys(json.loads((root / "protocol/schemas/agents-yaml.json").read_text()), "agents key"),
    }


def python_names(snapshot):
    """Each name, with the position and default of each of its parameters."""
    path = []
    for line in snapshot.splitlines():
        indent, name, rest = re.fullmatch(r"( *)((?:\w+ )?[\w.]+)(.*)", line).groups()
        path[len(indent) // 4 :] = [name]
        qualified = " > ".join(path)
        yield qualified
        if rest and not name.startswith("class "):
            yield from (f"{qualified}: {each}" for each in parameters(rest))


def parameters(signature):
    # A default such as <factory> is no Python.
    source = re.sub(r"<[^<>]*>", "...", signature)
    arguments = ast.parse(f"def f{source}: pass").body[0].args
    positional = arguments.posonlyargs + arguments.args
    for position, each in enumerate(positional):
        yield f"{each.arg} at {position}"
    defaults = [
        *zip(reversed(positional), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    for each, default in defaults:
        yield f"{each.arg}={ast.unparse(default)}" if default else each.arg


def flags(snapshot):
    """Each command and each of its flags. What the help calls a flag's value may change."""
    for line in snapshot.splitlines():
        if not line.startswith(" "):
            command = line
            yield command
        yield from (f"{command} {flag}" for flag in re.findall(r"(?<= )--?[\w-]+", line))


def wire_names(document):
    for method in document["methods"] + document["x-sidecar-to-host"]:
        yield f"method {method['name']}"
        yield from (f"method {method['name']}: {each['name']}" for each in method["params"])
    for kind, error in document["components"]["errors"].items():
        yield f"error {kind} {error['code']}"
    schemas = document["components"]["schemas"]
    for name, schema in schemas.items():
        yield from keys(schema, f"field of {name}")
        # A branch that gets a name of its own keeps its fields.
        for branch in schema.get("anyOf", ()):
            named = branch.get("$ref", "").rpartition("/")[2]
            yield from keys(schemas.get(named), f"field of {name}")


def keys(schema, kind):
    """The names of the properties anywhere in a JSON Schema."""
    if isinstance(schema, dict):
        yield from (f"{kind}: {name}" for name in schema.get("properties", ()))
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            yield from keys(part, kind)
