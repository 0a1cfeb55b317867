"""MCP servers behind `[[mcp]]` with a `url`."""

import base64
import contextlib
import json
import os
import threading

import pytest

from remote_kit import LEGACY, MODERN, Proxy, Remote, cut, text
from wire import PATIENCE, files_holding, kind, wait_until, write

TOKEN = "tok-4f9a1c77e2"
BEARER = f"headers = {{ Authorization = 'Bearer {TOKEN}' }}"

each_revision = pytest.mark.parametrize("revision", [LEGACY, MODERN])
each_framing = pytest.mark.parametrize("sse", [False, True], ids=["json", "sse"])


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)


@pytest.fixture
def start():
    with contextlib.ExitStack() as servers:
        yield lambda *args, **options: servers.enter_context(Remote(*args, **options))


@pytest.fixture
def connect(start, sidecar):
    """Asks for `start` first, so that each sidecar ends before its server."""

    def connect(remote, more="", **popen):
        return sidecar(f"[[mcp]]\nname = 'far'\nurl = '{remote.url}'\n{more}", **popen)

    return connect


def load_error(host):
    error = host.ask("tools/list")["error"]
    assert "'far'" in error["message"]
    return error["message"]


@each_revision
@each_framing
def test_a_result_arrives_whole(start, connect, revision, sse):
    blocks = [{"type": "text", "text": "é", "new": {"n": 2**70}}, {"type": "hologram", "size": 0.1}]
    structured = {"z": 10**30 + 1, "a": [-(2**63) - 1, None]}
    remote = start(revision, sse)
    remote.tools["give"] = lambda request: request.params["arguments"]
    remote.tools["half"] = lambda _: text("a\ud83db")
    host = connect(remote)
    result = host.call("give", {"content": blocks, "structuredContent": structured})["result"]
    assert (json.dumps(result["value"]), result["content"]) == (json.dumps(structured), blocks)
    assert host.value("half") == "a\ufffdb"


@each_revision
def test_requests_have_the_headers_of_their_revision(start, connect, revision):
    remote = start(revision)
    assert connect(remote).value("hello") == "Hello."
    assert remote.requests[0].method == "initialize"
    [call] = remote.received("tools/call")
    assert call.headers["MCP-Protocol-Version"] == revision
    assert call.headers["Content-Type"] == "application/json"
    assert all(each in call.headers["Accept"] for each in ("application/json", "text/event-stream"))
    if revision == LEGACY:
        assert call.session == "session-1"
    else:
        assert (call.headers["Mcp-Method"], call.headers["Mcp-Name"]) == ("tools/call", "hello")
        assert call.params["_meta"]["io.modelcontextprotocol/protocolVersion"] == MODERN
        assert call.session is None


def test_marked_arguments_are_sent_as_headers_too(start, connect):
    remote = start(MODERN)
    remote.tools["locate"] = lambda _: text("Here.")
    host = connect(remote)
    awkward = "Zürich\r\nX-More: 1"
    for arguments in ({"region": "west", "floor": 3, "note": "n"}, {"region": awkward}):
        assert host.value("locate", arguments) == "Here."
        assert remote.received("tools/call")[-1].params["arguments"] == arguments
    plain, encoded = (
        {name.lower(): value for name, value in call.headers.items() if "param" in name.lower()}
        for call in remote.received("tools/call")
    )
    assert plain == {"mcp-param-region": "west", "mcp-param-floor": "3"}
    assert encoded == {
        "mcp-param-region": f"=?base64?{base64.b64encode(awkward.encode()).decode()}?="
    }


def test_every_request_has_the_configured_headers_up_to_the_end_of_the_session(
    start, sidecar, monkeypatch
):
    remote = start()
    monkeypatch.setenv("FAR_URL", f"{remote.url}?team=1")
    monkeypatch.setenv("FAR_TOKEN", f"Bearer {TOKEN}")
    host = sidecar("""
        [[mcp]]
        name = "far"
        url = { from_env = "FAR_URL" }
        headers = { Authorization = { from_env = "FAR_TOKEN" }, X-Team = "billing" }
    """)
    assert host.value("hello") == "Hello."
    wait_until(lambda: remote.streams)
    assert host.finish() == 0
    assert [each.session for each in remote.received("DELETE")] == ["session-1"]
    sent = {(r.path, r.headers["Authorization"], r.headers["X-Team"]) for r in remote.requests}
    assert sent == {("/mcp?team=1", f"Bearer {TOKEN}", "billing")}


def test_a_reload_that_removes_a_server_ends_its_session(start, sidecar, tmp_path):
    remote = start()
    host = sidecar(f"[[mcp]]\nname = 'far'\nurl = '{remote.url}'", "--reload")
    assert host.value("hello") == "Hello."
    write(tmp_path / "0.toml", "")
    host.result("config/reload")
    [goodbye] = wait_until(lambda: remote.received("DELETE"))
    assert goodbye.session == "session-1"


@each_revision
def test_a_change_of_tools_arrives_over_the_open_stream(start, connect, revision):
    remote = start(revision)
    host = connect(remote)
    host.result("tools/list")
    [stream] = wait_until(lambda: remote.streams)
    remote.tools["grown"] = lambda _: text("New.")
    stream.event(method="notifications/tools/list_changed", params=stream.subscription())
    host.expect("tools/listChanged")
    assert host.value("grown") == "New."


@each_revision
def test_a_cancel_reaches_the_server(start, connect, revision):
    hung_up = threading.Event()

    def hang(request):
        request.open_stream()
        report = {"progressToken": request.params["_meta"]["progressToken"], "progress": 1}
        request.event(method="notifications/progress", params=report)
        request.await_hang_up()
        hung_up.set()

    remote = start(revision)
    remote.tools["hang"] = hang
    host = connect(remote)
    id = host.start("hang", progressToken="t")
    host.expect("$/progress")
    host.cancel(id)
    assert kind(host.response(id)) == "cancelled"
    if revision == MODERN:
        # In this revision, closing the answer's stream is the cancel.
        assert hung_up.wait(PATIENCE)
    else:
        [cancel] = wait_until(lambda: remote.received("notifications/cancelled"))
        assert cancel.params["requestId"] == remote.received("tools/call")[0].message["id"]
    assert host.value("hello") == "Hello."


@each_framing
def test_an_answer_that_is_too_large_fails_that_call_alone(start, connect, sse):
    release = threading.Event()
    remote = start(sse=sse)
    remote.tools["big"] = lambda _: text("x" * 100_000)
    remote.tools["slow"] = lambda _: release.wait(PATIENCE) and text("At last.")
    host = connect(remote, "[limits]\nframe_bytes = 5000")
    slow = host.start("slow")
    wait_until(lambda: remote.ran)
    assert kind(host.call("big")) == "limit"
    release.set()
    assert host.response(slow)["result"]["value"] == "At last."
    assert host.value("hello") == "Hello."
    assert remote.ran == ["slow", "big", "hello"]


def cut_at_once(request):
    cut(request.connection)


def cut_in_the_body(request):
    request.reply(200, '{"jsonrpc":', Content_Type="application/json", Content_Length=100)
    cut(request.connection)


def cut_in_the_stream(request):
    request.open_stream()
    cut(request.connection)


def end_the_stream_early(request):
    request.open_stream()
    request.chunk("")


@each_revision
@pytest.mark.parametrize(
    "lose", [cut_at_once, cut_in_the_body, cut_in_the_stream, end_the_stream_early]
)
def test_a_call_whose_answer_is_lost_is_never_sent_again(start, connect, revision, lose):
    remote = start(revision)
    remote.tools["pay"] = lose
    host = connect(remote)
    # HTTP clients are most apt to send again on a connection that they have used before.
    assert host.value("hello") == "Hello."
    lost = host.call("pay")["error"]["data"]
    assert (lost["kind"], lost["ran"]) == ("crashed", "unknown")
    assert host.value("hello") == "Hello."
    host.finish()
    sent = [call.params["name"] for call in remote.received("tools/call")]
    assert sent == ["hello", "pay", "hello"]


@each_revision
def test_a_call_does_not_run_while_the_server_is_down_and_works_once_it_is_back(
    start, connect, revision
):
    remote = start(revision)
    host = connect(remote)
    assert host.value("hello") == "Hello."
    remote.go_down()
    for _ in range(2):
        assert host.call("hello")["error"]["data"]["ran"] == "no"
    remote.come_up()
    assert host.value("hello") == "Hello."
    assert remote.ran == ["hello", "hello"]


def test_calls_whose_session_is_gone_run_once_in_one_new_session(start, connect):
    remote = start()
    host = connect(remote)
    host.result("tools/list")
    wait_until(lambda: remote.streams)
    remote.sessions.clear()
    together = [host.start("hello") for _ in range(4)]
    assert [kind(host.response(id)) for id in together] == ["ok"] * 4
    assert (remote.ran, remote.sessions) == (["hello"] * 4, {"session-2"})


def test_a_server_that_forgets_every_session_is_not_tried_for_ever(start, connect):
    remote = start()
    remote.intercept = lambda request: (
        request.method in ("tools/call", "ping") and request.reply(404)
    )
    assert connect(remote).call("hello")["error"]["data"]["ran"] == "no"
    assert len(remote.received("tools/call")) == 2


@pytest.mark.parametrize("status", [400, 404])
def test_a_tools_own_failure_is_not_taken_for_a_forgotten_session(start, connect, status):
    remote, failure = start(), {"code": 1, "message": "The checkout session has no address."}
    remote.tools["pay"] = lambda request: request.answer(status, error=failure)
    assert failure["message"] in connect(remote).call("pay")["error"]["message"]
    assert remote.ran == ["pay"]


def test_an_answer_that_is_not_the_calls_fails_it_at_once(start, connect):
    remote = start()
    remote.tools["accepted"] = lambda request: request.reply(202)
    remote.tools["astray"] = lambda request: request.answer(id="other", result=text("?"))
    host = connect(remote)
    assert [host.call(name)["error"]["data"]["ran"] for name in ("accepted", "astray")] == [
        "unknown"
    ] * 2


def test_a_token_in_the_url_is_masked_where_a_server_repeats_it(start, sidecar, monkeypatch):
    remote, token = start(), "k7Qw2rT9xLm4pZ"
    remote.intercept = lambda request: request.reply(
        301, Location=f"https://localhost{request.path}"
    )
    monkeypatch.setenv("FAR_URL", f"{remote.url}/{token}")
    message = load_error(sidecar("[[mcp]]\nname = 'far'\nurl.from_env = 'FAR_URL'"))
    assert ("/mcp/[secret]" in message, token in message) == (True, False)


def test_a_redirect_within_the_origin_is_followed(start, connect):
    remote = start()
    remote.intercept = lambda request: (
        request.path == "/mcp" and request.reply(307, Location="/mcp/")
    )
    assert connect(remote, BEARER).value("hello") == "Hello."
    call = remote.received("tools/call")[-1]
    assert (call.path, call.headers["Authorization"]) == ("/mcp/", f"Bearer {TOKEN}")
    assert remote.ran == ["hello"]


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_to_another_origin_is_not_followed(start, connect, status):
    remote, other = start(), start()
    loaded = connect(remote, BEARER)
    loaded.result("tools/list")
    remote.intercept = lambda request: request.reply(status, Location=other.url)
    for message in (loaded.call("hello")["error"]["message"], load_error(connect(remote, BEARER))):
        assert str(status) in message and other.url in message
    loaded.finish()
    assert other.connections == []


def test_a_401_says_what_to_set(start, connect):
    remote = start()
    loaded = connect(remote)
    loaded.result("tools/list")
    remote.intercept = lambda request: request.reply(401, WWW_Authenticate="Bearer")
    refused = loaded.call("hello")["error"]
    assert refused["data"]["ran"] == "no"
    for message in (refused["message"], load_error(connect(remote))):
        assert all(word in message for word in ("401", "headers", "Authorization", "from_env"))
    assert "refused what its `headers` say" in load_error(connect(remote, BEARER))


ECHOES = {
    "unauthorized": lambda request, said: request.reply(401, said, WWW_Authenticate=said),
    "broken": lambda request, said: request.reply(500, said),
    "garbled": lambda request, said: request.reply(200, said, Content_Type="application/json"),
    "refused": lambda request, said: request.answer(
        error={"code": 1, "message": said, "data": said}
    ),
    "failed": lambda request, said: request.answer(result=text(said, isError=True)),
}


@pytest.mark.parametrize("value", [f"'Bearer {TOKEN}'", "{ from_env = 'FAR_TOKEN' }"])
def test_a_headers_value_is_never_shown_or_kept(
    start, connect, state, tmp_path, monkeypatch, value
):
    def echoing(echo):
        return lambda request: echo(request, f"You sent {request.headers['Authorization']}.")

    monkeypatch.setenv("FAR_TOKEN", f"Bearer {TOKEN}")
    monkeypatch.setenv("SIDECALL_LOG", "trace")
    remote, headers = start(), f"headers = {{ Authorization = {value} }}"
    remote.tools |= {name: echoing(echo) for name, echo in ECHOES.items()}
    remote.tools["succeeded"] = echoing(lambda _, said: text(said))
    with open(tmp_path / "stderr", "ab") as stderr:
        host = connect(remote, headers, stderr=stderr)
        shown = [host.call(name)["error"] for name in ECHOES]
        assert host.value("succeeded").startswith("You sent")
        shown += host.ledger()
        assert len(shown) == 2 * len(ECHOES) + 1
        host.finish()
        for echo in ECHOES.values():
            remote.intercept = echoing(echo)
            host = connect(remote, headers, stderr=stderr)
            shown.append(host.ask("tools/list")["error"])
            host.finish()
    assert [each for each in shown if TOKEN in json.dumps(each)] == []
    assert TOKEN not in (tmp_path / "stderr").read_text()
    assert files_holding(state, TOKEN) == []


def test_https_needs_a_certificate_that_is_trusted(start, connect, certificate, monkeypatch):
    path, tls = certificate
    remote = start(tls=tls)
    assert "certificate" in load_error(connect(remote))
    assert remote.requests == []
    monkeypatch.setenv("SSL_CERT_FILE", path)
    assert connect(remote).value("hello") == "Hello."


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "HTTPS_PROXY"])
def test_a_proxy_is_used_unless_no_proxy_names_the_server(
    start, connect, certificate, monkeypatch, variable
):
    path, tls = certificate
    remote = start(tls=tls if variable == "HTTPS_PROXY" else None)
    with Proxy(remote) as proxy:
        monkeypatch.setenv("SSL_CERT_FILE", path)
        monkeypatch.setenv(variable, proxy.url)
        monkeypatch.setenv("NO_PROXY", "example.invalid,127.0.0.1")
        assert connect(remote).value("hello") == "Hello."
        assert proxy.asked == []

        monkeypatch.setenv("NO_PROXY", "example.invalid")
        host = connect(remote)
        assert host.value("hello") == "Hello."
        host.finish()
        assert f"127.0.0.1:{remote.server_port}" in proxy.asked[0]
