"""On the wire: the guards see the values that the tool gets."""

import pytest

from wire import frame, kind, request, schema

PURGE = schema(table="string")
PURGE["properties"]["dryRun"] = {"type": "boolean", "default": True}


def deny(when):
    return f'[[rule]]\nwhen = "{when}"\naction = "deny"'


def converting(host, convert, **options):
    """Registers `t`, whose owner converts. Gives the calls that it was asked to convert."""
    asked = []
    host.handlers["tools/validate"] = lambda call: (
        asked.append(call) or {"issues": [], "arguments": convert(call["arguments"])}
    )
    host.handlers["tools/execute"] = lambda call: {"value": call.get("settled", "unsettled")}
    host.register("t", **{"converts": True} | options)
    return asked


def approve(host, call, **params):
    asked = host.expect("approval/requested")["params"]
    answer = host.respond(asked["approvalId"], **params)
    return asked["arguments"], host.response(call)["result"][
        "value"
    ] if "result" in answer else answer


def with_number(host, name, digits):
    call = frame(request("long", "tools/call", {"name": name, "arguments": {"x": 0}}))
    host.write(call.replace(b'"x": 0', b'"x": ' + digits))
    return host.response("long")


def test_a_default_that_an_approver_saw_is_sent_and_otherwise_none_is(serve):
    host = serve()
    host.echo()
    host.register("plain", PURGE), host.register("asked", PURGE, confirm=True)
    assert host.value("plain", {"table": "a"}) == {"table": "a"}
    shown, got = approve(host, host.start("asked", {"table": "a"}))
    assert (
        shown == got == host.ledger(tool="asked")[0]["arguments"] == {"table": "a", "dryRun": True}
    )


def test_a_default_that_the_schema_refuses_is_not_sent_and_only_null_is_shown(serve):
    host = serve()
    host.echo()
    defaults = {"none": None, "wrong": 5, "right": "r"}
    properties = {name: {"type": "string", "default": value} for name, value in defaults.items()}
    host.register("t", {"properties": properties}, confirm=True)
    assert approve(host, host.start("t")) == ({"right": "r", "none": None}, {"right": "r"})


@pytest.mark.parametrize("guard", ["none", "rule", "hook", "cache"])
def test_the_owner_converts_only_for_a_guard(serve, guard):
    host = serve(config=deny("args.x == 'z'") if guard == "rule" else None)
    asked = converting(host, lambda sent: {"x": sent["x"].lower()}, cacheTtl=9 * (guard == "cache"))
    if guard == "hook":
        host.handlers["hooks/after"] = lambda call: None
        host.result("hooks/register", {"after": ["*"]})
    expected = ("unsettled", 0, "A") if guard == "none" else ({"x": "a"}, 1, "a")
    assert (host.value("t", {"x": "A"}), len(asked), host.ledger()[0]["arguments"]["x"]) == expected


def test_a_plain_tool_is_asked_only_about_a_number_that_it_may_round(serve):
    host = serve(config=deny("args.x >= 100"))
    asked = converting(host, lambda sent: sent, converts=False, validates=True)
    assert (kind(with_number(host, "t", b"99.5")), asked) == ("ok", [])
    assert kind(with_number(host, "t", b"99.99999999999999999999")) == "denied"
    assert [call["convert"] for call in asked] == [True]


def test_a_long_number_does_not_hide_a_default_from_the_rules(serve):
    host = serve(config=deny("has(args.purge) && args.purge"))
    properties = {"x": {}, "purge": {"default": True}}
    converting(
        host,
        lambda sent: sent,
        input_schema={"properties": properties},
        converts=False,
        validates=True,
    )
    assert kind(with_number(host, "t", b"0.10000000000000000001")) == "denied"


def test_rules_hold_both_ways_for_an_owner_that_does_not_say_how_it_reads_numbers(serve):
    host = serve(config=deny("args.x >= 100 || args.x < 1"))
    host.echo(), host.register("t")
    assert kind(with_number(host, "t", b"99.99999999999999999999")) == "denied"
    assert kind(with_number(host, "t", b"0.99999999999999999999")) == "denied"
    assert kind(with_number(host, "t", b"50.00000000000000000001")) == "ok"


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"memo": "m"}, {"memo": "m"}),
        ({"name": "BO"}, {"name": "bo"}),
        ({"cents": 5}, {"cents": 5}),
        ({"cents": 300, "name": "BO"}, {"cents": 300, "name": "bo"}),
    ],
)
def test_an_edit_is_converted_only_where_that_comes_to_rest(serve, edit, expected):
    host, ids = serve(), iter(range(99))

    def convert(sent):
        return (
            {"id": next(ids)} | sent | {"cents": sent["cents"] * 100, "name": sent["name"].lower()}
        )

    converting(host, convert, confirm=True)
    seen = {"id": 0, "cents": 500, "name": "ann"}
    call = host.start("t", {"cents": 5, "name": "Ann"})
    assert approve(host, call, arguments=seen | edit) == (seen, seen | expected)
    assert host.ledger()[0]["approval"]["arguments"] == seen | expected


def test_a_deferred_call_runs_with_the_values_of_the_day_it_was_asked(serve):
    first, later = serve(), serve()
    converting(first, lambda sent: {"day": "monday", "x": sent["x"].lower()}, confirm=True)
    converting(later, lambda sent: {"day": "friday", "x": sent["x"].lower()}, confirm=True)
    error = first.call("t", {"x": "A"}, approval="defer")["error"]
    asked = {"approvalId": error["data"]["approvalId"]}
    assert kind(serve().respond(asked["approvalId"], arguments={"day": "monday", "x": "B"})) == "ok"
    assert later.result("tools/resume", asked)["value"] == {"day": "monday", "x": "b"}
    assert later.ledger()[0]["approval"]["arguments"] == {"day": "monday", "x": "b"}


def test_an_answer_that_cannot_be_read_stops_the_call(serve):
    host = serve()
    converting(host, lambda sent: [sent], cacheTtl=9)
    error = host.call("t")["error"]
    assert (error["data"]["kind"], error["data"]["ran"]) == ("tool_failed", "no")
