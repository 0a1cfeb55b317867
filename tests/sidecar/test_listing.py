"""What a model is shown of a tool, and the calls that it then writes."""

import subprocess

import pytest

from wire import kind, schema

SEARCH = {
    "type": "object",
    "properties": {"query": {"type": "string"}, "limit": {"type": "integer"}},
    "required": ["query"],
}


def listed(host, format="plain"):
    [tool] = host.result("tools/list", {"format": format})["tools"]
    return tool.get("function", tool)


@pytest.mark.parametrize("format", ["plain", "openai", "anthropic", "mcp"])
def test_no_description_is_blank(serve, format):
    host = serve()
    for blank in (None, "", " \n\t"):
        host.register("add", description=blank)
        assert listed(host, format)["description"] == "Tool add"


def test_a_condition_that_is_only_described_is_still_enforced(serve):
    host = serve()
    host.echo()
    choice = [{"required": ["id"]}, {"required": ["url"]}]
    either = {**schema(id="string", url="string"), "required": [], "oneOf": choice}
    host.register("read", either, description="Read a page.\n")
    tool = listed(host)
    assert tool["description"] == "Read a page.\n\nGive exactly one of these: 'id'; 'url'."
    assert "oneOf" not in tool["inputSchema"]
    assert kind(host.call("read", {"id": "1", "url": "u"})) == "invalid_arguments"


def test_the_configuration_makes_a_tool_strict(serve):
    host = serve(config="[tool.search]\nstrict = true\nrepair = false\n")
    host.echo()
    host.register("search", SEARCH)
    assert listed(host)["strict"] is listed(host, "openai")["strict"] is True
    # Long arguments are otherwise passed on unread.
    for query in ("pen", "pen" * 50_000):
        assert host.value("search", {"query": query, "limit": None}) == {"query": query}
    assert kind(host.call("search", {"query": None, "limit": 1})) == "invalid_arguments"


def test_a_tool_is_not_strict_unless_it_asks(serve):
    host = serve()
    host.register("search", SEARCH)
    assert "strict" not in listed(host) and "strict" not in listed(host, "openai")
    assert listed(host)["inputSchema"]["required"] == ["query"]


def test_a_tool_with_no_strict_form_is_served_with_a_warning(serve):
    host = serve(stderr=subprocess.PIPE)
    host.echo()
    host.register("label", schema(labels="object"), strict=True)
    assert listed(host)["strict"] is False
    assert host.value("label", {"labels": {"a": None}}) == {"labels": {"a": None}}
    host.finish()
    with host.process.stderr as stderr:
        warning = b"the tool 'label' is served, but not as strict: 'labels' can have keys"
        assert warning in stderr.read()
