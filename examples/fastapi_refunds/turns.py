"""The app's own database: what each customer has said, and the reply or the run that waits."""

import sqlite3
from typing import NamedTuple


class Turn(NamedTuple):
    id: int
    message: str
    reply: str | None
    paused: str | None


class Turns:
    def __init__(self, path: str) -> None:
        # Only the event loop uses it, but that need not be on the thread that has imported the app.
        self._sql = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        columns = "id INTEGER PRIMARY KEY, user, message, reply, paused"
        self._sql.execute(f"CREATE TABLE IF NOT EXISTS turns ({columns})")

    def of(self, user: str | None) -> list[Turn]:
        query = "SELECT id, message, reply, paused FROM turns WHERE user = ? ORDER BY id"
        return [Turn(*row) for row in self._sql.execute(query, [user])]

    def add(self, user: str, message: str) -> int:
        added = self._sql.execute(
            "INSERT INTO turns (user, message) VALUES (?, ?)", [user, message]
        )
        assert added.lastrowid is not None
        return added.lastrowid

    def pause(self, turn: int, paused: str) -> None:
        query = "UPDATE turns SET paused = ? WHERE id = ? AND reply IS NULL"
        self._sql.execute(query, [paused, turn])

    def finish(self, turn: int, reply: str) -> None:
        self._sql.execute("UPDATE turns SET reply = ?, paused = NULL WHERE id = ?", [reply, turn])
