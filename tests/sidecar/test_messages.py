"""Messages as they really come, and each limit of the wire just below and just above."""

import json
import socket
import subprocess

import pytest

from wire import frame, kind, read_message, request

LIST = b'{"jsonrpc":"2.0","id":%b,"method":"tools/list"}'
ECHO = b'{"jsonrpc":"2.0","id":"e","method":"tools/call","params":{"name":"echo","arguments":%b}}'
MANY = [1] * 300_000
both_framings = pytest.mark.parametrize("headers", [False, True], ids=["lines", "headers"])


@pytest.mark.parametrize("id", [b"0", b"-7", b"1.5", b'"a\\"b"', b'""', b"null", b"1" * 30])
def test_an_id_comes_back_as_it_was_sent(binary, id):
    done = subprocess.run([binary, "serve"], input=LIST % id, capture_output=True, check=True)
    assert done.stdout == b'{"jsonrpc":"2.0","id":%b,"result":{"tools":[]}}\n' % id


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + LIST % b"1" + b"\n",
        b"\r\n\r\n" + LIST % b"1" + b"\r\n",
        json.dumps(request(1, "tools/list"), indent=2).encode() + b"\n",
        json.dumps(request(1, "tools/list"), indent="\t").replace("\n", "\r\n").encode() + b"\r\n",
        b"content-type: application/vscode-jsonrpc; charset=utf-8\r\n"
        + frame(LIST % b"1", headers=True).replace(b"Content-Length", b"CONTENT-LENGTH"),
    ],
)
def test_input_as_scripts_write_it(serve, text):
    host = serve()
    host.write(text)
    assert host.take() == {"jsonrpc": "2.0", "id": 1, "result": {"tools": []}}


@both_framings
@pytest.mark.parametrize(
    ("text", "id", "code", "says"),
    [
        (b"{oops", None, -32700, "not JSON"),
        (b'{"jsonrpc":"2.0","id":9,"method":', None, -32700, "EOF"),
        (ECHO % b'{"a":NaN}', "e", -32700, "column"),
        (ECHO % b'{"a":"\xff"}', "e", -32700, "not UTF-8"),
        (ECHO % b'{"a":"\\ud800"}', "e", 1002, "cannot be read"),
        (ECHO % b'{"a":1,"a":2}', "e", 1002, "'a' is given twice"),
        (b'{"jsonrpc":"2.0","id":9,"method":"a","method":"b"}', 9, -32600, "given twice"),
        (b'{"id":9,"method":"tools/list"}', 9, -32600, "jsonrpc"),
        (LIST % b"{}", None, -32600, "'id'"),
        (b"[]", None, -32600, "empty"),
        (b"7", None, -32600, "object"),
        (b'{"jsonrpc":"2.0","id":9,"method":"tool/list"}', 9, -32601, "Did you mean 'tools/list'"),
        (json.dumps(request(9, "tools/call", {"nam": "x"})).encode(), 9, -32602, "nam"),
        (json.dumps(request(9, "tools/call", {"timeout": -1})).encode(), 9, -32602, "timeout"),
        (json.dumps(request(9, "tools/call")).encode(), 9, -32602, "'name'"),
    ],
)
def test_a_bad_message_is_named_and_the_next_is_served(serve, headers, text, id, code, says):
    host = serve(headers=headers)
    host.register("echo")
    host.write(frame(text, headers))
    error = host.response(id)["error"]
    assert (error["code"], says in error["message"]) == (code, True), error
    assert kind(host.ask("tools/list")) == "ok"


def test_numbers_and_the_order_of_keys_pass_through_exactly(binary):
    exact = b'{"z":123456789012345678901234567890,"a":0.10000000000000000000001,"m":1.0}'
    tools = {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}], "listed": True}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([binary, "serve"], **pipes) as sidecar:
        sidecar.stdin.write(frame(request(1, "tools/register", tools)) + frame(ECHO % exact))
        assert exact in next(line for line in sidecar.stdout if b"tools/execute" in line)
        sidecar.stdin.write(frame(b'{"jsonrpc":"2.0","id":1,"result":{"value":%b}}' % exact))
        assert exact in sidecar.stdout.readline()


def test_a_batch_gets_one_array_with_no_answer_to_notifications(serve):
    host = serve()
    initialized = {"jsonrpc": "2.0", "method": "initialized"}
    host.write(frame([initialized]))
    host.write(frame([request("a", "tools/list"), initialized, 3, request("b", "nope")]))
    answers = [(answer["id"], kind(answer)) for answer in host.take()]
    assert answers == [("a", "ok"), (None, "invalid_request"), ("b", "method_not_found")]


def test_an_id_in_flight_is_not_taken_again(serve):
    host = serve()
    host.register("echo")
    host.write(frame(ECHO % b"{}") * 2)
    assert kind(host.response("e")) == "invalid_request"
    host.answer(host.expect("tools/execute"), {"value": 1})
    assert kind(host.response("e")) == "ok"


def test_a_cancel_in_the_same_write_does_not_miss_its_call(serve):
    host = serve()
    host.register("echo")
    cancel = {"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": "e"}}
    host.write(frame(ECHO % b"{}") + frame(cancel))
    assert host.response("e")["error"]["data"]["ran"] == "no"


def notification(method, params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


@pytest.mark.parametrize("batch", [False, True])
def test_a_request_does_not_overtake_a_large_one(serve, batch):
    host = serve()
    host.echo()
    tool = {"name": "late", "description": "x" * 2_000_000, "inputSchema": {}}
    messages = [
        request("r", "tools/register", {"tools": [tool]}),
        request("c", "tools/call", {"name": "late"}),
    ]
    host.write(frame(messages) if batch else b"".join(map(frame, messages)))
    answer = host.take(lambda m: isinstance(m, list))[1] if batch else host.response("c")
    assert kind(answer) == "ok"


def test_a_cancel_passes_a_large_message_and_still_reaches_its_own_call(serve):
    host = serve()
    host.register("echo")
    earlier = host.start("echo")
    running = host.execution(earlier)
    large = {"name": "echo", "attachment": MANY}
    messages = [
        request("unknown", "tools/call", large | {"name": "unknown"}),
        notification("$/cancelRequest", {"id": earlier}),
        request("large", "tools/call", large),
        notification("$/cancelRequest", {"id": "large"}),
    ]
    host.unread.clear()
    host.write(b"".join(map(frame, messages)))
    assert host.take() == notification("$/cancelRequest", {"id": running["id"]})
    assert kind(host.response("large")) == "cancelled"


def test_a_large_report_and_result_come_in_order_and_outlast_the_input(serve):
    host = serve()
    host.register("echo", cancellable=False)
    id = host.start("echo", progressToken="t")
    running = host.execution(id)
    host.unread.clear()
    host.notify("$/progress", {"token": running["params"]["invocationId"], "value": MANY})
    host.answer(running, {"value": MANY})
    assert host.finish() == 0
    assert [host.take()["params"]["value"], host.take()["result"]["value"]] == [MANY, MANY]


def limit_of(response):
    data = response["error"]["data"]
    return data["kind"], data["limit"], data["max"]


@both_framings
def test_the_frame_limit(serve, headers):
    host = serve(config="[limits]\nframe_bytes = 4096", headers=headers)
    host.write(frame((LIST % b'"a"').ljust(4096), headers))
    assert kind(host.response("a")) == "ok"
    host.write(frame((LIST % b'"b"').ljust(4097), headers))
    assert limit_of(host.response("b")) == ("limit", "frame_bytes", 4096)
    assert kind(host.ask("tools/list")) == "ok"


def test_an_oversized_body_that_follows_its_header_keeps_its_id(serve):
    host = serve(config="[limits]\nframe_bytes = 4096", headers=True)
    host.result("tools/list")
    host.write(b"Content-Length: 5000\r\n\r\n")
    host.write((LIST % b'"big"').ljust(5000))
    assert limit_of(host.response("big"))[1] == "frame_bytes"


def test_a_false_length_is_refused_at_once(serve):
    host = serve(headers=True)
    host.write(b"Content-Length: 99999999999999\r\n\r\n")
    assert limit_of(host.response(None)) == ("limit", "frame_bytes", 64 << 20)
    assert kind(host.ask("tools/list")) == "ok"


@pytest.mark.parametrize("depth", [128, 129, 1_000_000])
def test_the_nesting_limit(serve, depth):
    host = serve()
    host.register("echo")
    host.handlers["tools/execute"] = lambda _: {"value": 1}
    inner = depth - 3
    host.write(frame(ECHO % (b'{"a":' + b"[" * inner + b"]" * inner + b"}")))
    response = host.response("e")
    assert kind(response) == "ok" if depth == 128 else limit_of(response)[1] == "json_depth"


def test_the_limit_on_values_counts_only_what_is_taken_apart(serve):
    host = serve(config="[limits]\ntree_values = 1000")
    host.register("echo")
    host.handlers["tools/execute"] = lambda call: {"value": call.get("attachment")}
    many, past = [1] * 1000, ("limit", "tree_values", 1000)
    assert host.value("echo", {"a": many}, attachment=many) == many
    # The params, their four members and the list are six values.
    assert kind(host.call("echo", attachment=None, context={"a": many[6:]})) == "ok"
    assert limit_of(host.call("echo", attachment=None, context={"a": many[5:]})) == past
    command = {"command": "sidecall.call", "arguments": [{"name": "echo", "attachment": many}]}
    assert host.result("workspace/executeCommand", command)["value"] == many
    command["arguments"][0]["context"] = {"a": many}
    for method, params in [
        ("workspace/executeCommand", command),
        ("initialize", {"arguments": many}),
        ("tools/register", {"tools": [{"name": "b", "inputSchema": {"enum": many}}]}),
        ("textDocument/hover", {"unknown": many}),
    ]:
        assert limit_of(host.ask(method, params)) == past

    del host.handlers["tools/execute"]
    id = host.start("echo")
    host.answer(host.execution(id), error={"code": 1, "message": "no", "data": many})
    assert limit_of(host.response(id)) == past


def test_a_long_id_method_or_value_is_not_quoted_back(serve):
    host, long = serve(), "x" * 100_000
    host.write(frame(request(long, "tools/list")))
    refusals = [host.response(None), host.ask(long), host.ask("tools/call", {"timeout": long})]
    assert list(map(kind, refusals)) == ["invalid_request", "invalid_request", "invalid_params"]
    assert len(json.dumps(refusals)) < 3000


def test_the_batch_limit(serve):
    host = serve()
    host.write(frame([request(n, "tools/list") for n in range(1000)]))
    assert [answer["id"] for answer in host.take()] == list(range(1000))
    host.write(frame([request(n, "tools/list") for n in range(1001)]))
    assert limit_of(host.take()) == ("limit", "batch", 1000)


def test_the_limit_on_tools(serve):
    host = serve(config="[limits]\ntools = 2")
    host.register("a"), host.register("b"), host.register("b")
    refused = host.ask("tools/register", {"tools": [{"name": "c", "inputSchema": {}}]})
    assert limit_of(refused) == ("limit", "tools", 2)


def test_past_the_calls_in_flight_cancels_and_approvals_still_get_through(serve):
    host = serve(config="[limits]\ncalls_in_flight = 2")
    host.register("refund", confirm=True)
    host.echo()
    first, second = host.start("refund"), host.start("refund")
    assert kind(host.call("refund")) == "overloaded"
    asked = host.take(lambda m: m.get("params", {}).get("requestId") == first)
    host.cancel(second)
    assert kind(host.respond(asked["params"]["approvalId"])) == "ok"
    assert [kind(host.response(id)) for id in (first, second)] == ["ok", "cancelled"]


def test_a_host_that_does_not_read_is_refused_and_never_blocked(binary):
    ours, theirs = socket.socketpair()
    big = {"name": "big", "description": "x" * 8_000_000, "inputSchema": {}}
    with subprocess.Popen([binary, "serve"], stdin=theirs, stdout=theirs), ours:
        ours.sendall(frame(request(0, "tools/register", {"tools": [big]})))
        for id in range(1, 21):
            # The padding is more than the socket holds, so the list before it has been handled.
            ours.sendall(frame(request(id, "tools/list")) + b" " * 2_000_000 + b"\n")
        with ours.makefile("rb") as stream:
            answers = [read_message(stream) for _ in range(22)]
    kinds = [kind(answer) for answer in answers if answer.get("id")]
    assert kinds == ["ok"] * 9 + ["overloaded"] * 11
