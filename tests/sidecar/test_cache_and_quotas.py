"""The cache, retries, and the limits on how often and how many at once."""

import pytest

from wire import kind, wait_until

FAILURE = {"code": 1006, "message": "flaky"}


def is_hit(host, arguments=None, **context):
    return host.call("t", arguments, context=context)["result"]["cached"]


@pytest.mark.parametrize(
    ("scope", "hits"),
    [("run", "thread"), ("thread", "run"), ("global", "run thread")],
)
def test_the_cache_stays_within_its_scope_and_user(serve, scope, hits):
    host = serve()
    host.echo(), host.register("t", cacheTtl=600, cacheScope=scope)
    context = {"runId": "r", "threadId": "t", "userId": "u"}
    assert not is_hit(host, {"a": 1, "b": 2}, **context)
    assert is_hit(host, {"b": 2, "a": 1}, **context)
    assert not is_hit(host, {"a": 1, "b": 3}, **context)
    for other in ("run", "thread", "user"):
        changed = context | {f"{other}Id": "another"}
        assert is_hit(host, {"a": 1, "b": 2}, **changed) == (other in hits.split()), other


@pytest.mark.parametrize(("scope", "shared"), [("global", True), ("run", False), ("thread", False)])
def test_without_ids_only_the_global_cache_outlives_the_sidecar(serve, scope, shared):
    for expected in (False, shared):
        host = serve()
        host.echo(), host.register("t", cacheTtl=600, cacheScope=scope)
        assert is_hit(host) is expected


def test_a_changed_tool_misses_and_so_does_an_old_result(serve):
    host = serve()
    host.echo()
    for digest, hit in [("v1", False), ("v1", True), ("v2", False)]:
        host.register("t", cacheTtl=600, digest=digest)
        assert is_hit(host) is hit
    host.register("t", cacheTtl=0.05)
    is_hit(host)
    wait_until(lambda: not is_hit(host))


def test_a_hit_still_asks_and_an_error_is_not_cached(serve):
    host = serve()
    host.register("t", cacheTtl=600, confirm=True)
    for run in ({"error": FAILURE}, {"result": {"value": 1}}, None):
        id = host.start("t")
        host.respond(host.expect("approval/requested")["params"]["approvalId"])
        if run:
            host.answer(host.expect("tools/execute"), **run)
        assert host.response(id).get("result", {}).get("cached", False) is (run is None)
    assert kind(host.call("t", approval="deny")) == "denied"


@pytest.mark.parametrize("options", [{}, {"confirm": True, "idempotent": True}])
def test_a_failed_attempt_is_retried_up_to_the_limit(serve, options):
    host = serve()
    host.register("t", retries=1, **options)
    for last, outcome in [({"result": {"value": 1}}, "ok"), ({"error": FAILURE}, "tool_failed")]:
        id = host.start("t")
        if options:
            host.respond(host.expect("approval/requested")["params"]["approvalId"])
        host.answer(host.expect("tools/execute"), error=FAILURE)
        host.answer(host.expect("tools/execute"), **last)
        assert kind(host.response(id)) == outcome


def test_no_retry_follows_a_cancel(serve):
    host = serve(config="grace = 60")
    host.register("t", retries=5)
    id = host.start("t")
    asked = host.expect("tools/execute")
    host.cancel(id), host.expect("$/cancelRequest"), host.answer(asked, error=FAILURE)
    assert host.response(id)["error"]["data"]["ran"] == "yes"
    assert not any(message["method"] == "tools/execute" for message in host.unread)


def test_max_calls_counts_a_run_across_sidecars(serve):
    outcomes = []
    for run in ("a", "a", "b", "a"):
        host = serve()
        host.echo(), host.register("t", maxCalls=2)
        outcomes.append(kind(host.call("t", context={"runId": run})))
    assert outcomes == ["ok", "ok", "ok", "limit"]


def test_a_call_that_did_not_run_is_not_counted(serve):
    host = serve()
    host.register("t", maxCalls=1)
    id = host.start("t")
    host.answer(host.expect("tools/execute"), error={"code": 1002, "message": "not like that"})
    assert kind(host.response(id)) == "invalid_arguments"
    host.echo()
    assert [kind(host.call("t")) for _ in range(2)] == ["ok", "limit"]


def test_the_rate_limit_says_when_to_come_back(serve):
    host = serve()
    ran = host.echo()
    host.register("t", maxCallsPerMinute=2)
    error = [host.call("t") for _ in range(3)][-1]["error"]
    assert (error["data"]["limit"], len(ran)) == ("max_calls_per_minute", 2)
    assert "Try again in" in error["message"]


def test_a_call_waits_for_a_slot_but_never_for_its_own_ancestor(serve):
    host = serve()
    host.register("outer", maxConcurrency=1), host.register("middle")
    first = host.start("outer")
    outer = host.expect("tools/execute")
    host.start("middle", parent=outer["params"]["invocationId"])
    middle = host.expect("tools/execute")
    second = host.start("outer")
    nested = host.call("outer", parent=middle["params"]["invocationId"])
    assert nested["error"]["data"]["limit"] == "max_concurrency"
    assert not any(message["method"] == "tools/execute" for message in host.unread)
    host.answer(outer, {"value": 1})
    host.answer(host.expect("tools/execute"), {"value": 2})
    assert [host.response(id)["result"]["value"] for id in (first, second)] == [1, 2]


def test_lowering_the_ttl_drops_older_results(serve):
    host = serve()
    host.echo(), host.register("t", cacheTtl=600)
    assert [host.call("t")["result"]["cached"] for _ in range(2)] == [False, True]
    host.register("t", cacheTtl=0.000001)
    assert host.call("t")["result"]["cached"] is False


def test_instances_share_results_only_with_an_equal_identity(serve):
    host = serve()
    host.echo()

    def is_hit(**options):
        host.register("t", cacheTtl=600, **options)
        return host.call("t")["result"]["cached"]

    assert [is_hit(instance=each) for each in "aba"] == [False, False, True]
    assert [is_hit(instance=i, identity=n) for i, n in ["cx", "dx", "dy"]] == [False, True, False]


def test_calls_from_hooks_nest_only_so_deep(serve):
    host = serve(config="[limits]\ncall_depth = 2")
    host.echo(), host.register("t"), host.result("hooks/register", {"before": ["*"]})
    parent = None
    for _ in range(3):
        host.start("t", parent=parent)
        parent = host.expect("hooks/before")["params"]["invocationId"]
    assert host.call("t", parent=parent)["error"]["data"]["limit"] == "call_depth"
