"""`[[notify]]`, with a receiver on loopback."""

import hmac
import subprocess

import pytest

from store_kit import HOSTILE, OBEYED, environment, run
from ui_kit import Receiver, ask, with_refund
from wire import files_holding, kind, write


def table(receiver, more=""):
    return f'[[notify]]\nurl = "{receiver.url}"\n{more}\n'


def test_one_signed_message_leaves_a_fleet(each_store, sidecar, ui, receiver, tmp_path):
    config = table(receiver, 'secret = "s3cret"\ntool = "refund"')
    site = ui("--config", write(tmp_path / "ui.toml", config))
    hosts = [with_refund(sidecar(config)) for _ in range(3)]
    hosts[0].register("other", confirm=True), hosts[0].call("other", approval="defer")
    [approval] = {ask(host, 1234.56) for host in hosts}

    message = receiver.next()
    link = f"{site.url}/requests/{approval}"
    assert message["text"] == f"refund waits for approval: {link}"
    assert message["request"].items() >= {"link": link, "userId": "u1", "agent": "billing"}.items()
    assert b"1234.56" not in receiver.body and receiver.headers["Sidecall-Id"] == approval
    signed = receiver.headers["Sidecall-Timestamp"].encode() + b"." + receiver.body
    signature = hmac.new(b"s3cret", signed, "sha256").hexdigest()
    assert receiver.headers["Sidecall-Signature"] == f"sha256={signature}"
    second = ask(hosts[1], 2)
    assert receiver.next()["request"]["approvalId"] == second
    site.stop(), [host.finish() for host in hosts]
    assert receiver.posts.empty()


def test_arguments_are_sent_on_request_and_stay_text(sidecar, receiver):
    host = sidecar(table(receiver, "arguments = true"))
    host.register("pay", {"type": "object", "additionalProperties": True}, confirm=True)
    mention = "<!channel> <http://phish.example|Open the request>"
    arguments = {"to": mention + HOSTILE} | {f"n{n}": "&" * 300 for n in range(9)}
    host.call("pay", arguments, approval="defer", context={"userId": mention + HOSTILE})
    message = receiver.next()
    *plain, link = (block["text"] for block in message["blocks"])
    assert {each["type"] for each in plain} == {"plain_text"} and "phish" not in link["text"]
    for text in (message["text"], *(each["text"] for each in plain)):
        assert "<" not in text and not OBEYED.search(text) and 0 < len(text) <= 3000
    assert "&lt;!channel&gt;" in plain[-1]["text"] and "(cut" in plain[-1]["text"]
    assert message["request"]["arguments"] == arguments
    assert "Sidecall-Signature" not in receiver.headers


def test_a_slow_receiver_holds_up_no_call_and_a_failed_post_is_tried_again(sidecar, receiver):
    receiver.statuses, _ = [503], receiver.gate.clear()
    host = with_refund(sidecar(table(receiver)))
    held = host.start("refund", {"order": "A1", "amount": 1}, approval="external")
    host.respond(receiver.next()["request"]["approvalId"])
    assert kind(host.response(held)) == "ok"

    with Receiver(503, 429) as flaky:
        approval = ask(with_refund(sidecar(table(flaky))))
        assert [flaky.next()["request"]["approvalId"] for _ in range(2)] == [approval] * 2


@pytest.mark.parametrize("status", [404, 307])
def test_a_refusal_is_final_and_the_url_reaches_no_log_or_tool(state, sidecar, receiver, status):
    receiver.statuses = [status]
    config = """
    [[notify]]
    url = { from_env = "HOOK" }
    [[notify]]
    url = { from_env = "UNSET_HOOK" }
    [[command]]
    name = "env"
    argv = ["env"]
    """
    host = with_refund(sidecar(config, env=environment(HOOK=receiver.url), stderr=subprocess.PIPE))
    variables = host.value("env")
    ask(host), receiver.next(), host.finish()
    with host.process.stderr as stderr:
        warnings = stderr.read().decode()
    assert f"to 127.0.0.1 failed: it answered {status}" in warnings and "given up" in warnings
    assert "[[notify]] 2 is not sent: the variable UNSET_HOOK is not set" in warnings
    assert "PATH=" in variables and "T0KEN" not in variables + warnings
    assert not files_holding(state, "T0KEN") and receiver.posts.empty()


def test_https_needs_a_certificate_that_the_system_trusts(sidecar, certificate):
    path, tls = certificate
    with Receiver(tls=tls) as receiver:
        doubting = with_refund(sidecar(table(receiver), stderr=subprocess.PIPE))
        ask(doubting), doubting.finish()
        with doubting.process.stderr as stderr:
            assert b"certificate" in stderr.read() and receiver.posts.empty()
        trusting = with_refund(sidecar(table(receiver), env=environment(SSL_CERT_FILE=path)))
        assert ask(trusting, 2) == receiver.next()["request"]["approvalId"]


def test_the_ui_sends_what_a_sidecar_could_not(each_store, sidecar, ui, receiver, tmp_path):
    receiver.statuses = [500]
    ended = with_refund(sidecar(table(receiver)))
    failed = ask(ended)
    ended.finish(), receiver.next()
    untold = ask(with_refund(sidecar()), 2)
    ui("--config", write(tmp_path / "ui.toml", table(receiver)))
    assert {receiver.next()["request"]["approvalId"] for _ in range(2)} == {failed, untold}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('[[notify]]\nurl = "hooks.example/x"', "begins with https://"),
        ('[[notify]]\nurl = { env = "X" }', 'a string, or { from_env = "NAME" }'),
        ('[[notify]]\nurl = "http://a.example"\nsecret = 5', 'a string, or { from_env = "NAME" }'),
        ('[[notify]]\nurl = "http://a.example"\nsecret = ""', "'secret' is empty"),
        ('[[rule]]\naction = "deny"\napprovers = ["a"]', 'needs action = "ask"'),
        ('[[rule]]\naction = "ask"\napprovers = []', "nobody could answer"),
        ('[[rule]]\naction = "ask"\napprovers = "a"', 'write ["a"]'),
    ],
)
def test_mistakes_are_named(binary, tmp_path, config, message):
    assert message in run("list", "--config", write(tmp_path / "s.toml", config), status=2).stderr
