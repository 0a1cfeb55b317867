"""protocol/ is valid, agrees with the code, and its examples run."""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from jsonschema import Draft7Validator
from referencing import Registry
from referencing.jsonschema import DRAFT7

from docs_examples import block, blocks, run_shell, write_files
from wire import Host

README = "protocol/README.md"
OTHER_ROUTES = ["x-sidecar-to-host", "x-worker-to-sidecar", "x-sidecar-to-worker"]
META_SCHEMAS = """JSON.stringify([
  require("@open-rpc/meta-schema").openrpcDocument,
  require("@json-schema-tools/meta-schema").jsonSchema,
])"""


def test_the_document_is_valid_openrpc(document, package):
    printed = subprocess.check_output(["node", "-p", META_SCHEMAS], cwd=package)
    openrpc, json_schema = json.loads(printed)
    names = json_schema["$id"], json_schema["$id"].rstrip("/")
    registry = Registry().with_resources((n, DRAFT7.create_resource(json_schema)) for n in names)
    meta = Draft7Validator(openrpc, registry=registry)
    for route in ["methods", *OTHER_ROUTES]:
        meta.validate({**document, "methods": document[route]})
    bad_schema = {"name": "m", "params": [{"name": "p", "schema": {"type": "nothing"}}]}
    assert not meta.is_valid({**document, "methods": [bad_schema]})


@pytest.mark.parametrize(
    "name", ["openrpc", "schemas/messages", "schemas/sidecall-toml", "schemas/agents-yaml"]
)
def test_every_reference_resolves(root, name):
    text = (root / f"protocol/{name}.json").read_text()
    Draft7Validator.check_schema(whole := json.loads(text))
    references = set(re.findall(r'"\$ref": "#/([^"]+)"', text))
    assert references
    for reference in references:
        found = whole
        for key in reference.split("/"):
            found = found[key]


def test_discover_returns_the_published_document(binary, document):
    with Host(binary) as host:
        assert host.result("rpc.discover") == document


def test_every_method_with_a_wire_type_is_documented(root, document):
    source = "".join(path.read_text() for path in (root / "src/protocol").glob("*.rs"))
    documented = {m["name"] for route in ["methods", *OTHER_ROUTES] for m in document[route]}
    assert set(re.findall(r'^method!\("([^"]+)"', source, re.MULTILINE)) == documented


def test_the_file_schemas_take_real_files_and_refuse_slips(root):
    tomllib = pytest.importorskip("tomllib")
    schemas = root / "protocol/schemas"
    config = Draft7Validator(json.loads((schemas / "sidecall-toml.json").read_text()))
    for path in (root / "protocol/conformance/fixtures").glob("*.toml"):
        assert config.is_valid(tomllib.loads(path.read_text())) == (path.stem != "misspelt"), path
    config.validate(tomllib.loads(block("docs/configuration.md", "toml", containing="[[python]]")))
    agents = Draft7Validator(json.loads((schemas / "agents-yaml.json").read_text()))
    agents.validate({"roles": {"a": {"tools": ["x"], "tasks": {"t": {"description": "Do."}}}}})
    assert not agents.is_valid({"roles": {"a": {"tools": {"x": 1}}}})


def table(root, heading):
    """The cells of the README's table whose first column has this heading."""
    rows = (root / README).read_text().split(f"\n| {heading} |")[1].split("\n\n")[0]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows.splitlines()[2:]]


@pytest.mark.parametrize(
    ("heading", "route"), [("host to sidecar", "methods"), ("sidecar to host", "x-sidecar-to-host")]
)
def test_the_readme_lists_every_method_and_param(root, document, heading, route):
    call = ["tool", "toolId", "arguments", "invocationId", "callId", "requestId", "context"]
    written = {
        name.strip("`"): {*re.findall(r"`(\w+\??)`", params), *(call if "*call*" in params else [])}
        for name, params, _ in table(root, heading)
    }
    assert written == {
        method["name"]: {p["name"] + ("" if p["required"] else "?") for p in method["params"]}
        for method in document[route]
    }


@pytest.mark.parametrize("way", ["worker to sidecar", "sidecar to worker"])
def test_the_readme_lists_every_method_of_a_worker(root, document, way):
    written = {name for names, *_ in table(root, way) for name in re.findall(r"`(.+?)`", names)}
    assert written == {method["name"] for method in document["x-" + way.replace(" ", "-")]}


def test_the_readme_lists_every_key_of_a_tool(root, document):
    written = {key.strip("`") for key, *_ in table(root, "option") + table(root, "key")}
    declared = document["components"]["schemas"]["ToolDeclaration"]["properties"]
    assert written | {"name", "inputSchema", "description"} == {*declared}


def test_the_readme_lists_every_error(root, document):
    written = {kind.strip("`"): int(code) for code, kind, *_ in table(root, "code")}
    assert written == {kind: e["code"] for kind, e in document["components"]["errors"].items()}


def test_the_readmes_examples_run(tmp_path):
    write_files(README, tmp_path)
    listing, kit = (each.text for each in blocks(README, "sh"))
    assert json.loads(run_shell(listing, tmp_path))["result"] == {"tools": []}
    assert "0 failed, 0 skipped" in run_shell(kit, tmp_path)
    assert run_shell(f"{sys.executable} client.py", tmp_path) == "refunded A-7\n"
    transcripts = blocks(README, "rpc")
    for number, each in enumerate(transcripts):
        (tmp_path / f"{number}.rpc").write_text(f"ignore tools/listChanged\n{each.text}")
    assert f"{len(transcripts)} passed" in run_shell("sidecall test .", tmp_path)


def test_the_examples_of_scripted_tests_run(tmp_path):
    page = "docs/scripted-tests.md"
    write_files(page, tmp_path)
    playing, recording = (each.text for each in blocks(page, "sh"))
    assert run_shell(recording, tmp_path).startswith("updated")
    assert "6 passed, 0 failed" in run_shell(playing, tmp_path)
    assert ElementTree.parse(tmp_path / "report.xml").getroot().get("tests") == "6"
