"""Slips in a model's arguments that are mended, and those that are not."""

import json

import pytest

from wire import kind

FILTERS = {
    "type": "object",
    "properties": {
        "gift": {"type": "boolean"},
        "limit": {"type": ["integer", "null"]},
        "note": {"type": ["string", "null"]},
        "flags": {"type": "array", "items": {"type": ["boolean", "null"]}},
    },
}


@pytest.fixture
def host(serve):
    host = serve()
    host.echo()
    host.register("find", FILTERS)
    host.register("exact", FILTERS, repair=False)
    return host


def test_pythons_constants_are_read_where_no_string_is_wanted(host):
    sent = {"gift": "True", "limit": "None", "note": "None", "flags": ["False", "None"]}
    meant = {"gift": True, "limit": None, "note": "None", "flags": [False, None]}
    assert host.value("find", sent) == meant
    assert kind(host.call("exact", sent)) == "invalid_arguments"
    for unclear in ({"gift": "TRUE"}, {"gift": "None"}, {"limit": "True"}, {"flags": "[True]"}):
        assert kind(host.call("find", unclear)) == "invalid_arguments"


def test_arguments_may_be_encoded_three_times_over(host):
    sent = {"note": 'a "b"'}
    for _ in range(3):
        sent = json.dumps(sent)
        assert host.value("find", sent) == {"note": 'a "b"'}
        assert kind(host.call("exact", sent)) == "invalid_arguments"
    for refused in (json.dumps(sent), json.dumps("pen")):
        assert (
            "must be a JSON object, not a string" in host.call("find", refused)["error"]["message"]
        )
    assert host.value("find", json.dumps("")) == {}
