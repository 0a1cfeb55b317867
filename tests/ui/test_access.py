"""Who gets in, and what a stranger's page or request can do."""

import re
import socket
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest

from store_kit import entries, printed, rows, run
from ui_kit import answer, ask, invite, text_of, with_refund
from wire import PATIENCE, files_holding, wait_until


def every_path(root, approval="x", invocation="x"):
    paths = re.findall(r'\.route\("([^"]+)"', (root / "src/ui/routes.rs").read_text())
    named = [each.replace("requests/{id}", f"requests/{approval}") for each in paths]
    return [each.replace("{id}", invocation) for each in named if "assets" not in each]


def test_nothing_is_shown_without_a_session_and_no_get_changes_anything(root, state, sidecar, ui):
    approval, site = ask(with_refund(sidecar()), order="A-private"), ui()
    link = invite("manager", "--ledger")
    paths = every_path(root, approval, entries()[0]["invocationId"])
    assert len(paths) == 13
    stranger, manager = site.visitor(), site.visitor(link)
    tables = "records", "approvals", "credentials"
    before = [rows(state, f"SELECT * FROM {table}") for table in tables]
    query = {"action": "approve", "link": link, "thread": "t1"}
    for path in paths:
        refused = stranger.get(path, params=query)
        assert refused.status_code == (200 if path == "/sign-in" else 401), path
        assert "A-private" not in refused.text and "set-cookie" not in refused.headers
        assert path == "/sign-in" or stranger.post(path).status_code == 401
        shown = manager.get(path, params=query)
        assert shown.status_code == (405 if path == "/sign-out" else 200), path
        for response in (refused, shown):
            policy = response.headers["content-security-policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
            assert "unsafe" not in policy and response.headers["cache-control"] == "no-store"
    assert [rows(state, f"SELECT * FROM {table}") for table in tables] == before


def test_another_site_can_neither_read_nor_answer(sidecar, ui):
    approval, site = ask(with_refund(sidecar())), ui()
    client, path = site.visitor(site.link), f"/requests/{approval}"
    [shown] = re.findall(r'name="shown" value="(\w+)"', client.get(path).text)
    form = {"shown": shown, "action": "approve"}
    for host in ("rebound.example", f"127.0.0.1.rebound.example:{site.port}", "a@localhost"):
        assert client.get("/", headers={"Host": host}).status_code == 421
    for origin in ("http://other.example", "null", f"http://127.0.0.1:{site.port + 1}"):
        assert client.post(path, data=form, headers={"Origin": origin}).status_code == 403
        signing_in = client.post("/sign-in", data={"link": site.link}, headers={"Origin": origin})
        assert signing_in.status_code == 403
    assert client.post(path, data=form | {"shown": "0" * 64}).status_code == 409
    del client.headers["Origin"]
    assert client.post(path, data=form).status_code == 403
    for destination, status in (("iframe", 403), ("script", 403), ("document", 200)):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        assert client.get(path, headers=headers).status_code == status
    assert entries()[0]["approval"]["state"] == "open"


@pytest.mark.parametrize(("origin", "status"), [("http://other.example", 403), (None, 401)])
def test_a_refusal_that_comes_before_the_body_says_that_the_connection_ends(ui, origin, status):
    site = ui()
    with closing(HTTPConnection("127.0.0.1", site.port, timeout=PATIENCE)) as connection:
        headers = {"Origin": origin or site.url, "Content-Length": "5"}
        connection.request("POST", "/requests/x", headers=headers)
        refused = connection.getresponse()
        assert (refused.status, refused.getheader("connection")) == (status, "close")
    assert "connection" not in site.visitor().get("/sign-in").headers


def test_an_answer_is_refused_if_the_request_is_not_the_one_that_was_shown(state, sidecar, ui):
    approval, site = ask(with_refund(sidecar())), ui()
    client, path = site.visitor(site.link), f"/requests/{approval}"
    [shown] = re.findall(r'name="shown" value="(\w+)"', client.get(path).text)
    rows(state, """UPDATE approvals SET call = replace(call, '"A1"', '"B2"')""")
    refused = client.post(path, data={"shown": shown, "action": "approve"})
    assert refused.status_code == 409 and "B2" in refused.text
    twice = '{"order": "B2", "amount": 1, "amount": 900}'
    assert answer(client, approval, "approve-edit", edit=twice).status_code == 400
    assert entries()[0]["approval"]["state"] == "open"


def test_an_invitation_opens_what_it_says_until_it_ends(each_store, state, root, ui):
    site, other_site = ui(), ui()
    links = {"a": invite("a"), "b": invite("b", "--ledger", "--expires", "30d")}
    listed = printed("ui", "invitations")["invitations"]
    assert [(each["name"], each["ledger"]) for each in listed] == [("a", False), ("b", True)]
    a, b, b_again = (site.visitor(links[name]) for name in "abb")
    [session] = b.cookies.values()
    for token in (session, links["b"].partition("#")[2]):
        assert not files_holding(state, token)
    refused = [path for path in every_path(root) if a.get(path).status_code == 403]
    assert len(refused) == 7 and b.get("/ledger").status_code == 200
    cookie = f"sidecall-{other_site.port}={session}"
    assert other_site.visitor(Cookie=cookie).get("/").status_code == 200

    b.post("/sign-out")
    assert other_site.visitor(Cookie=cookie).get("/").status_code == 401
    assert b_again.get("/").status_code == 200
    invite("b"), run("ui", "revoke", "a")
    for client, name in ((a, "a"), (b_again, "b")):
        assert client.get("/").status_code == 401
        assert client.post("/sign-in", data={"link": links[name]}).status_code == 401
    assert "'a' is not invited" in run("ui", "revoke", "a", status=2).stderr
    lapsed = invite("c", "--expires", "0.000001s")
    assert a.post("/sign-in", data={"link": lapsed}).status_code == 401


def test_a_session_ends_when_its_invitation_does(state, ui):
    client = ui().visitor(invite("a"))
    assert len({expiry for (expiry,) in rows(state, "SELECT expires_at FROM credentials")}) == 1
    rows(state, f"UPDATE credentials SET expires_at = {time.time_ns() // 1000}")
    assert client.get("/").status_code == 401


def test_a_proxy_names_people_only_from_its_own_address(sidecar, ui):
    approval = ask(with_refund(sidecar()))
    public = "https://approvals.example"
    flags = "--url", public, "--trust-header", "X-Email", "--trust-from"
    site = ui(*flags, "127.0.0.0/8")
    proxied = {"X-Email": "a@shop.example", "Host": "approvals.example"}
    assert ui(*flags, "192.0.2.7").visitor(**proxied).get("/").status_code == 401
    twice = [("X-Email", "boss@shop.example"), ("X-Email", "a@shop.example")]
    assert site.visitor().get("/", headers=twice).status_code == 401

    client = site.visitor(**proxied)
    assert client.get("/ledger").status_code == 403
    ui()  # A developer's look does not change the links.
    link = invite("a@shop.example", "--ledger")
    assert link.startswith(f"{public}/sign-in#") and client.get("/ledger").status_code == 200
    assert answer(client, approval, "approve").status_code == 303
    assert entries()[0]["approval"]["by"] == "a@shop.example"
    cookie = client.post("/sign-in", data={"link": link}).headers["set-cookie"]
    assert all(each in cookie for each in ("__Host-", "HttpOnly", "Secure", "SameSite=Lax"))


def test_sign_in_leads_only_to_this_site(ui):
    site = ui()
    client = site.visitor()
    for wanted, given in [("/decided", "/decided"), ("//other.example", "/"), ("/\\other", "/")]:
        response = client.post("/sign-in", data={"link": site.link, "next": wanted})
        assert response.headers["location"] == given


def test_bodies_connections_and_failed_sign_ins_are_bounded(sidecar, ui):
    approval, site = ask(with_refund(sidecar())), ui()
    signed_in, stranger = site.visitor(site.link), site.visitor()
    assert stranger.post("/sign-in", data={"link": "x" * 9000}).status_code == 413
    assert "too long" in text_of(answer(signed_in, approval, "deny", reason="x" * 4001))
    assert answer(signed_in, approval, "deny", reason="x" * (8 << 20)).status_code == 413
    tries = [stranger.post("/sign-in", data={"link": "guess"}).status_code for _ in range(11)]
    assert tries == [401] * 10 + [429]
    assert stranger.post("/sign-in", data={"link": site.link}).status_code == 429
    assert signed_in.get("/").status_code == 200
    signed_in.close(), stranger.close()

    def connect():
        connection = socket.create_connection(("127.0.0.1", site.port))
        connection.sendall(b"GET /assets/icon.svg HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return connection

    held = [each for each in (connect() for _ in range(200)) if each.recv(12) == b"HTTP/1.1 200"]
    with connect() as one_more:
        held[0].recv(9999), held[0].sendall(b"GET /x HTTP/1.1\r\nHost: localhost\r\n\r\n")
        wait_until(lambda: b"404" in held[0].recv(9999))
        with pytest.raises(BlockingIOError):
            one_more.recv(12, socket.MSG_DONTWAIT)
        for each in held:
            each.close()
        assert (len(held), one_more.recv(12)) == (200, b"HTTP/1.1 200")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--listen 0.0.0.0:0", "add --allow-remote"),
        ("--listen 0.0.0.0:0 --allow-remote", "Add --url"),
        ("--listen 8080", "an address and a port"),
        ("--trust-header X-Email", "--trust-from"),
        ("--url https://shop.example/approvals", "its own name"),
        ("--state :memory:", "No other process"),
        ("invite a --expires soon", "expected a time"),
        ("invite a\u202e", "no hidden characters"),
    ],
)
def test_unsafe_or_wrong_flags_are_refused(binary, words, message):
    assert message in run("ui", *words.split(), status=2).stderr


def test_invitations_and_decisions_move_to_postgresql(state, database, sidecar, ui, receiver):
    host = with_refund(sidecar(f'[[notify]]\nurl = "{receiver.url}"', "--state", state))
    approval, _ = ask(host), receiver.next()
    host.respond(approval, "deny", by="lead"), host.finish()
    link = invite("a", "--state", state, "--url", "https://approvals.example")
    run("ledger", "copy", "--state", state, "--to", database)
    assert "Answered by lead" in text_of(ui().visitor(link).get("/decided"))
    assert invite("b").startswith("https://approvals.example/")
