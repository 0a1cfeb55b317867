"""What a client does with each server. A visit is the same directly and through sidecall."""

import json

from wire import wait_until

LOG = "notifications/message"
TRACE = {
    "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    "tracestate": "vendor=1",
    "baggage": "user=ann",
}
ANN = {"action": "accept", "content": {"name": "Ann"}}


def text_of(result):
    assert "content" in result, result
    return result["content"][0]["text"]


def elicit(client, tool, arguments, label, reply):
    result = client.call(tool, arguments, label, reply=reply)
    assert "error" not in result and not result.get("isError"), result
    client.note("elicitation", label, client.expect("elicitation/create"))


def follow_progress(client, tool, arguments):
    client.call(tool, arguments, meta={"progressToken": "mine"})
    client.note("progress", tool, client.expect("notifications/progress", '"progress": 2'))


def note_notifications(client, *methods):
    for method in methods:
        # How often a list is said to have changed depends on timing.
        client.note("notification", method, client.expect(f"notifications/{method}")[0])


def note_logs_outside_a_call(client, label, last):
    # 2026-07-28 has no way to send these, so there it would be no use to wait.
    if not client.is_modern:
        client.note("log", f"outside-a-call.{label}", client.expect(LOG, last))


def everything(client, _folder):
    # The server asks for roots on a timer. What follows must not race with that.
    note_logs_outside_a_call(client, "roots", "Roots updated")
    client.list_all()
    everything_tools(client)
    everything_mistakes(client)
    everything_questions(client)
    everything_resources_and_prompts(client)
    everything_notifications(client)


def everything_tools(client):
    client.call("echo", {"message": 'Grüße, "世界" 🌍\n'}, meta=TRACE)
    client.call("get-sum", {"a": 0.1, "b": 2e21})
    client.call("get-annotated-message", {"messageType": "error", "includeImage": True})
    client.call("get-tiny-image")
    client.call("get-resource-links")
    client.call("get-resource-reference", {"resourceType": "Text"})
    client.call("get-resource-reference", {"resourceType": "Blob"}, "blob")
    client.call("get-structured-content", {"location": "Chicago"})
    follow_progress(client, "trigger-long-running-operation", {"duration": 0.02, "steps": 2})
    # Without `data`, this tool would download a file.
    packed = {"name": "a.gz", "data": "data:text/plain,hello", "outputType": "resource"}
    client.call("gzip-file-as-resource", packed)
    # Only names are kept, so that no failure can print a value.
    block = client.call("get-env")["content"][0]
    block["text"] = dict.fromkeys(json.loads(block["text"]), "set")


def everything_mistakes(client):
    client.call("get-resource-reference", {"resourceId": -1}, "failing")
    client.call("get-sum", {"a": 1}, "invalid-arguments")
    client.call("get-sum", {"a": 1, "b": "2"}, "repairable-arguments")
    client.call("get-sum", {"a": 1, "b": 2, "unheard_of": 3}, "unknown-argument")
    client.call("unknown-tool")
    client.read("unknown", "demo://nothing")
    client.prompt("unknown")
    client.prompt("args-prompt", label="invalid-arguments")


def everything_questions(client):
    client.call("get-roots-list")
    for reply in (ANN, {"action": "decline"}, {"action": "cancel"}):
        elicit(client, "trigger-elicitation-request", {}, reply["action"], reply)
    # The client opens no link.
    link = {"url": "https://example.invalid/consent", "elicitationId": "e1"}
    elicit(client, "trigger-url-elicitation", link, "url", {"action": "accept"})
    client.call("trigger-url-elicitation", {**link, "errorPath": True}, "url-required")
    # These two are listed only directly.
    client.called |= {"trigger-sampling-request", "simulate-research-query"}


def everything_resources_and_prompts(client):
    client.read("static", "demo://resource/static/document/features.md")
    client.read("text", "demo://resource/dynamic/text/1")
    client.read("blob", "demo://resource/dynamic/blob/2")
    client.read("made-by-a-tool", "demo://resource/session/a.gz")
    client.prompt("simple-prompt")
    client.prompt("args-prompt", {"city": "Oslo"})
    client.prompt("completable-prompt", {"department": "Sales", "name": "Eve"})
    client.prompt("resource-prompt", {"resourceType": "Text", "resourceId": "3"})
    prompt = {"type": "ref/prompt", "name": "completable-prompt"}
    client.complete("prompt", prompt, "department", "S")
    client.complete("context", prompt, "name", "", context={"arguments": {"department": "Sales"}})
    template = {"type": "ref/resource", "uri": "demo://resource/dynamic/text/{resourceId}"}
    client.complete("template", template, "resourceId", "4")


def everything_notifications(client):
    if not client.is_modern:
        # The server logs these at "info". Neither that nor an update may be heard of below.
        client.set_level("error")
        for method in ("resources/subscribe", "resources/unsubscribe"):
            assert client.send(method, {"uri": "demo://resource/dynamic/text/1"}) == {}
    client.set_level("debug")
    client.subscribe("demo://resource/dynamic/text/2")
    note_logs_outside_a_call(client, "subscription", "text/2")

    client.call("toggle-subscriber-updates")
    note_notifications(client, "resources/updated")
    client.call("toggle-subscriber-updates", label="updates-off")

    client.call("toggle-simulated-logging")
    message = client.expect(LOG, "message")[-1]
    # Its level is drawn at random.
    assert message.pop("data").lower().startswith(message.pop("level"))
    client.note("log", "simulated", message)
    client.call("toggle-simulated-logging", label="logging-off")

    client.call("gzip-file-as-resource", {"name": "b.gz", "data": "data:,b"}, "link")
    note_notifications(client, "resources/list_changed")


def await_allowed(client, folder):
    """The server takes up new roots in the background, and says nothing when it has."""
    params = {"name": "list_allowed_directories", "arguments": {}}
    wait_until(lambda: str(folder) in text_of(client.send("tools/call", params)))


def filesystem(client, folder):
    root = folder / "root"
    for name in ("a.png", "a.wav", "a.svg", "a.bin"):
        (root / name).write_bytes(bytes(range(256)))
    (root / "empty.txt").touch()
    note, moved = str(root / "note.txt"), str(root / "sub/moved.txt")
    client.list_all()
    await_allowed(client, root)
    client.call("list_allowed_directories")
    client.call("write_file", {"path": note, "content": "one\ntwö\nthree\n"})
    client.call("edit_file", {"path": note, "edits": [{"oldText": "one", "newText": "1"}]})
    client.call("read_file", {"path": note})
    client.call("read_text_file", {"path": note, "head": 2})
    client.call("read_text_file", {"path": str(root / "empty.txt")}, "empty")
    client.call("read_multiple_files", {"paths": [note, str(root / "missing")]})
    for kind in ("png", "wav", "svg", "bin"):
        client.call("read_media_file", {"path": str(root / f"a.{kind}")}, kind)
    client.call("create_directory", {"path": str(root / "sub")})
    client.call("move_file", {"source": note, "destination": moved})
    for tool in ("list_directory", "list_directory_with_sizes", "directory_tree"):
        client.call(tool, {"path": str(root)})
    client.call("search_files", {"path": str(root), "pattern": "**/*.txt"})
    client.call("get_file_info", {"path": moved})
    client.call("read_text_file", {"path": note}, "missing")
    # The roots have replaced the folder that the command line allows.
    outside = client.call("list_directory", {"path": str(folder / "given")}, "outside")
    assert text_of(outside).startswith("Access denied")

    client.set_root(root / "sub")
    if not client.is_modern:
        await_allowed(client, root / "sub")
    client.call("list_allowed_directories", label="after-roots-change")


def library(client, folder):
    client.list_all()
    client.subscribe("library://hours")
    client.call("find", {"title": "Moby-Dick ü"})
    for tool in ("undescribed", "media", "burn", "roots"):
        client.call(tool)
    client.set_root(folder / "given")
    client.call("roots", label="roots-again")
    client.call("count", label="only-structured")
    client.call("excerpt", {"fails": False})
    client.call("excerpt", {"fails": True}, "failing")
    client.call("request_meta", meta={**TRACE, "example.org/tenant": {"id": 7}})
    if "refuse" in client.seen["tools"]:
        client.call("refuse", label="json-rpc-error")
    elicit(client, "borrow", {}, "borrow", ANN)

    client.set_level("warning")
    follow_progress(client, "shelve", {})
    client.note("log", "shelve", client.expect(LOG, "fell"))
    client.call("announce")
    note_notifications(
        client, "resources/updated", "resources/list_changed", "prompts/list_changed"
    )

    client.read("text", "library://hours")
    client.read("blob", "library://covers/moby")
    client.read("unknown", "library://nothing")
    client.prompt("review", {"title": "Moby-Dick"})
    client.complete("prompt", {"type": "ref/prompt", "name": "review"}, "title", "Mo")
