"""Checks a server's messages against MCP's published schemas."""

import json

from jsonschema.validators import validator_for

RESULTS = {
    "initialize": "InitializeResult",
    "server/discover": "DiscoverResult",
    "tools/list": "ListToolsResult",
    "tools/call": "CallToolResult",
    "subscriptions/listen": "SubscriptionsListenResult",
    "ping": "EmptyResult",
    "resources/list": "ListResourcesResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "resources/read": "ReadResourceResult",
    "prompts/list": "ListPromptsResult",
    "prompts/get": "GetPromptResult",
    "completion/complete": "CompleteResult",
}


def check_messages(corpus, version, sent, received):
    """`sent` are the client's messages, which tell what each result should be."""
    schema = json.loads((corpus / "mcp" / f"{version}.json").read_text())
    definitions = "$defs" if "$defs" in schema else "definitions"
    methods = {each["id"]: each["method"] for each in sent if {"id", "method"} <= each.keys()}

    def check(value, name):
        validator_for(schema)({**schema, "$ref": f"#/{definitions}/{name}"}).validate(value)

    assert received
    for message in received:
        check(message, "JSONRPCMessage")
        if "method" in message:
            check(message, "ServerRequest" if "id" in message else "ServerNotification")
        elif "result" in message:
            asks = message["result"].get("resultType") == "input_required"
            name = "InputRequiredResult" if asks else RESULTS[methods[message["id"]]]
            check(message["result"], name)
