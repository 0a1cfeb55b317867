"""`Paused`, and its JSON. That is a stored format: every later release must read it."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

from sidecall._errors import CannotResumeError
from sidecall._host.approval import ApprovalRequest, request_from_wire
from sidecall._wire import codec

_FORMAT = "sidecall.paused"
_VERSION = 1


@dataclass(frozen=True)
class SavedRun:
    """What a `Paused` holds.

    Steps and requests are kept as JSON text, whose digits and order a database's JSON column leaves
    alone.
    """

    id: str
    #: The module or class that has paused the run. Only that one can resume it.
    made_by: str
    steps: list[str]
    #: For each request that the run waits for, the sidecar's answer to `approval/list`.
    approvals: list[str]


class Paused:
    """A run that has paused because some of its calls need approval.

    Store it with `to_json`, have its `approvals` answered, and pass it to `resume`, in this process
    or another. It holds the text of the conversation, with nothing masked.
    """

    _saved: SavedRun

    def __init__(self, saved: SavedRun) -> None:
        self._saved = saved

    @property
    def id(self) -> str:
        """The run's id, which is the same at every pause.

        Keep it as private as the conversation.
        """
        return self._saved.id

    @property
    def approvals(self) -> list[ApprovalRequest]:
        """The requests that the run waits for, as they stood when it paused."""
        answers = map(codec.decode_keeping_digits, self._saved.approvals)
        items = [item for answer in answers for item in answer["result"]["approvals"]]
        return [request_from_wire(item) for item in items]

    def to_json(self) -> str:
        """Return the run as JSON text, which this and every later release can read."""
        fields = asdict(self._saved)
        head = {"format": _FORMAT, "version": _VERSION, "checksum": _checksum(fields)}
        return json.dumps(head | fields)

    @staticmethod
    def from_json(text: str | bytes) -> Paused:
        """Read what `to_json` has written. Anything else raises `CannotResumeError`."""
        try:
            fields = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        except (ValueError, RecursionError) as error:
            raise CannotResumeError(f"This is not the JSON of a paused run: {error}.") from None
        if not isinstance(fields, dict) or fields.pop("format", None) != _FORMAT:
            raise CannotResumeError("This is JSON, but not what Paused.to_json() writes.")
        if (version := fields.pop("version", None)) != _VERSION:
            raise CannotResumeError(
                f"This paused run has version {version!r}, and this sidecall reads version "
                f"{_VERSION}. Upgrade sidecall."
            )
        if fields.pop("checksum", None) != _checksum(fields):
            raise CannotResumeError("This paused run has been changed since it was saved.")
        return Paused(SavedRun(**fields))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Paused) and self._saved == other._saved

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        waits = ", ".join(f"{each.tool} ({each.id})" for each in self.approvals)
        return f"<Paused for the approval of {waits}>"


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
