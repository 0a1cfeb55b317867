"""An entry's times, when its call had to wait before anything was written."""

from datetime import datetime, timedelta, timezone

import pytest

from store_kit import printed, run
from wire import Host, write

SLOW_TO_LOAD = '''
    import time

    time.sleep(0.5)

    def add(a: int) -> int:
        """Add nothing."""
        return a
'''


def moment(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def test_an_entry_starts_when_its_call_was_received(binary, tmp_path):
    with Host(binary, "--tools", write(tmp_path / "tools.py", SLOW_TO_LOAD)) as host:
        calls = [host.start("add", {"a": 1}), host.start("add", {"a": "no"}), host.start("gone")]
        for id in calls:
            host.response(id)
        found = host.ledger()
        assert len(found) == 3
        for entry in found:
            span = moment(entry["finishedAt"]) - moment(entry["receivedAt"])
            assert span / timedelta(milliseconds=1) == pytest.approx(entry["durationMs"], rel=0.5)

        (ran,) = host.ledger(outcome="ok")
        received, started, _ = printed("ledger", "show", ran["invocationId"])["events"]
        assert received["at"] == ran["receivedAt"]
        assert moment(received["at"]) < moment(started["at"]) < datetime.now(timezone.utc)
        assert host.ledger(outcome="ok", since=received["at"]) == [ran]
        assert host.ledger(outcome="ok", since=started["at"]) == []
    run("ledger", "verify")
