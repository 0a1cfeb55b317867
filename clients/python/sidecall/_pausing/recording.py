"""The record of a run, which is replayed into new agents in order to resume it.

A step that is on record is not taken again. The steps up to a pause are in `Paused`. Later ones are
stored by the sidecar as they are taken, so that neither a crash nor a second resume repeats one.
The steps' names and values are part of the format of `Paused`.
"""

from __future__ import annotations

import json
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from sidecall._errors import ApprovalPending, CannotResumeError, SidecallError
from sidecall._host.call import KEYED_CALL, KeyedCall
from sidecall._host.executor import Executor
from sidecall._host.scopes import SCOPE, Scope, context_of, scopes_of
from sidecall._pausing.paused import Paused, SavedRun
from sidecall._pausing.shape import STRICT_ADVICE, RunShape, digest, mismatch_error
from sidecall._pausing.step import Halted, Step
from sidecall._pausing.stored import StoredRun, retry_saving
from sidecall._wire.loops import Loop, run_blocking

#: Failures that are not the call's outcome. They end a resume, which can then be tried again.
_TRANSIENT_FAILURES = ("sidecar_failed", "store_failed", "overloaded", "cancelled")


class Recording:
    """The steps of one run. Use it in a `with` block, and call `conclude` before that ends.

    A run that `is_findable` is stored whole, so that `load_paused` finds it by its id. That id is
    also its `runId`.
    """

    def __init__(
        self,
        made_by: str,
        shape: RunShape,
        paused: Paused | None,
        *,
        strict: bool,
        is_findable: bool = False,
    ) -> None:
        if paused is not None:
            _check_maker(paused, made_by)
        self.id = secrets.token_hex(16) if paused is None else paused.id
        #: What has stopped the run, other than a call that waits.
        self.failure: BaseException | None = None
        #: Whether the replay has come to where the run had paused.
        self.is_past_pause = paused is None
        self._made_by = made_by
        self._executors = shape.executors
        self._is_strict = strict
        self._is_findable = is_findable
        self._is_resumed = paused is not None
        #: Each step's line, `[name, value]` as JSON, by its name, in the order of writing.
        self._lines: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        #: For each step whose call waits: the index of its executor, and its approval's id.
        self._waiting: dict[str, tuple[int, str]] = {}
        if paused is None:
            shape.refuse_undeferrable_tools()
            self.note("shape", shape.as_saved())
            self.note("contexts", self._current_contexts())
            self.note("waiting", {})
        else:
            self._load(paused._saved.steps)
            shape.check(self.get("shape"), strict=strict)
            if not self._executors:
                raise mismatch_error("none of them has a tool of sidecall")
        #: The names of the steps in the order of their start, beginning with those that had waited.
        self._order = dict.fromkeys(self.get("waiting"))
        #: Set inside a tool, to the places of the agents that the tool has used.
        self._in_tool: ContextVar[set[str] | None] = ContextVar("in_tool", default=None)
        self._in_failed_step: ContextVar[bool] = ContextVar("in_failed_step", default=False)
        self._waiting_at_pause: dict[str, tuple[int, str]] = self.get("waiting")
        #: The steps that were waiting at the pause, and that this resume has not come to yet.
        self._unreached = set(self._waiting_at_pause)
        self._before_pause = set(self._lines)
        self._stored = StoredRun(self._executors[0]._engine, self.id) if self._executors else None

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._stored is not None:
            self._stored.abandon()

    async def open(self, loop: Loop | None) -> None:
        """Waits until no other resume holds the run, and loads the steps that those have added."""
        if self._is_resumed and self._stored is not None:
            self._load(await self._stored.hold(loop))

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def is_in_tool(self) -> bool:
        return self._in_tool.get() is not None

    def get(self, name: str) -> Any:
        """A new copy of the value that is recorded under this name, or None."""
        return json.loads(self._lines[name])[1] if name in self._lines else None

    def note(self, name: str, value: Any) -> None:
        """Records a value for the next `Paused`, without storing it in the sidecar."""
        self._add(name, json.dumps([name, value]))

    def last_of(self, *names: str) -> str:
        """The one of these steps that ended last."""
        return next(name for name in reversed(self._lines) if name in names)

    async def put(self, loop: Loop | None, name: str, value: Any) -> None:
        """Records a value. In a resumed run it is also stored in the sidecar at once."""
        self.note(name, value)
        if self._is_resumed and self._stored is not None:
            try:
                await self._stored.append(loop, self._lines[name])
            except SidecallError as error:
                raise self.fail(error) from None

    def fail(self, error: BaseException) -> Halted:
        """Notes the error that has stopped the run, and gives the `Halted` to raise for it."""
        self.failure = self.failure or error
        return Halted()

    def next_name(self, kind: str, place: str) -> str:
        """Each place counts its own steps, so branches that run at once cannot mix theirs up."""
        counter = f"{kind} {place}"
        self._counts[counter] += 1
        return f"{kind} {self._counts[counter]} of '{place}'"

    def step(self, kind: str, place: str, request: Any = None) -> Step:
        """The next step of this kind. Raises `Halted` unless it may be replayed or taken."""
        step = self.enclosing_step(kind, place, request)
        if not step.is_recorded and self._in_failed_step.get():
            raise RuntimeError("This is where it failed the first time.")
        # At the pause, each branch had ended or was waiting. So a new step can only come after the
        # replay has reached a waiting call.
        if not (step.is_recorded or self.is_past_pause):
            raise self.fail(mismatch_error(f"they come to {step.name}, which the run had not"))
        return step

    def enclosing_step(self, kind: str, place: str, request: Any = None) -> Step:
        """As `step`, for one that is made of other steps, and so may be under way at a pause."""
        if self.failure is not None:
            raise Halted
        if (places := self._in_tool.get()) is not None:
            places.add(place)  # a replay skips the tool, and so these steps too
            return Step(kind, "", None, None)
        name = self.next_name(kind, place)
        step = Step(name, digest(request), self.get(name), self.put)
        self._order[name] = None
        if self._is_strict and not step.fits:
            raise self.fail(mismatch_error(f"{step.name} has changed", STRICT_ADVICE))
        is_later = step.is_recorded and step.name not in self._before_pause
        self.is_past_pause |= is_later or step.name in self._waiting_at_pause
        self._unreached.discard(step.name)
        return step

    @contextmanager
    def in_tool(self) -> Iterator[set[str]]:
        """Marks the inside of a tool, and gives the places of the run's agents that the tool uses.

        The calls made inside have the context that the run began with, whoever resumes it.
        """
        places = self._in_tool.get()
        if places is None:
            places = set()
        scope = SCOPE.get()
        contexts = self.get("contexts")
        for index, executor in enumerate(self._executors):
            context = contexts[index] if index < len(contexts) else contexts[0]
            scope = Scope(executor._engine.scope_key, context, scope, replaces_outer=True)
        with _set_to(SCOPE, scope), _set_to(self._in_tool, places):
            yield places

    def in_failed_step(self) -> AbstractContextManager[None]:
        """For replaying an enclosing step that had failed.

        It fails again at its first missing step.
        """
        return _set_to(self._in_failed_step, True)

    @contextmanager
    def sidecar_call(self, step: Step, executor: Executor) -> Iterator[None]:
        """For a framework's call of one of sidecall's tools. Raises `Halted` if it waits."""
        call = KeyedCall(f"{self.id} {step.name}")
        with _set_to(KEYED_CALL, None if step.is_off_the_record else call):
            yield
        if isinstance(error := call.error, ApprovalPending):
            self._waiting[step.name] = self._executors.index(executor), error.approval_id
            raise Halted
        if error is not None and self._is_resumed and self._is_transient(step, error):
            raise self.fail(error)

    def keep_waiting(self, step: Step) -> bool:
        """Keeps a call waiting that waited at the pause, answered or not. False for any other."""
        if step.name in self._waiting_at_pause:
            self._waiting[step.name] = self._waiting_at_pause[step.name]
        return step.name in self._waiting_at_pause

    def raise_if_failed(self) -> None:
        """Once the agents have stopped: raises if the run has failed or skipped a waiting call."""
        if self.failure is not None:
            raise self.failure
        if unreached := self._unreached - self._lines.keys():
            raise mismatch_error(f"they never come to {min(unreached)}, which waits for approval")

    async def conclude(self, loop: Loop | None) -> Paused | None:
        """Stores the run and releases it. Gives its `Paused`, or None if it has finished."""
        self.raise_if_failed()
        if self._stored is None or not (self._waiting or self._is_resumed):
            return None
        paused = await self._paused(loop) if self._waiting else None
        if paused is not None and not self._is_resumed:
            await self._stored.create(loop)
            if self._is_findable:
                await self._stored.append(loop, json.dumps(["paused", paused.to_json()]))
        await self._stored.release(loop, [approval for _, approval in self._waiting.values()])
        return paused

    async def _paused(self, loop: Loop | None) -> Paused:
        in_order = [(name, self._waiting[name]) for name in self._order if name in self._waiting]
        self.note("waiting", dict(in_order))
        executor_indexes = {approval_id: index for _, (index, approval_id) in in_order}
        approvals = []
        for approval_id, index in executor_indexes.items():
            engine = self._executors[index]._engine
            params = {"approvalId": approval_id}
            listing = partial(engine.request_frame, loop, "approval/list", params)
            approvals.append((await retry_saving(loop, listing)).decode())
        steps = [line for name, line in self._lines.items() if name != "paused"]
        return Paused(SavedRun(self.id, self._made_by, steps, approvals))

    def _is_transient(self, step: Step, error: SidecallError) -> bool:
        # An approved call must not be lost to a rate limit, or because its tool is not loaded here.
        is_busy = error.data.get("limit") == "max_calls_per_minute"
        is_put_off = step.name in self._waiting_at_pause and (
            is_busy or error.kind == "unknown_tool"
        )
        return is_put_off or error.kind in _TRANSIENT_FAILURES

    def _current_contexts(self) -> list[dict[str, Any]]:
        """The context of each executor's calls, with a `runId` that later sidecars will use too.

        Without one, the sidecar would count the calls under its own session's id.
        """
        contexts = []
        for engine in (each._engine for each in self._executors):
            run_id = self.id if self._is_findable else run_blocking(engine.ready(None)).id
            contexts.append({"runId": run_id} | context_of(scopes_of(engine.scope_key)))
        return contexts

    def _load(self, lines: list[str]) -> None:
        for line in lines:
            self._add(json.loads(line)[0], line)

    def _add(self, name: str, line: str) -> None:
        self._lines.pop(name, None)
        self._lines[name] = line


class DryRun(Recording):
    """Replays the steps up to the pause and takes no new one, to check that the agents fit.

    Where branches run at once, one could otherwise run its approved call before another is found
    not to fit.
    """

    def step(self, kind: str, place: str, request: Any = None) -> Step:
        step = super().step(kind, place, request)
        if not step.is_recorded:
            raise Halted
        return step

    async def put(self, loop: Loop | None, name: str, value: Any) -> None:
        self.note(name, value)


@contextmanager
def _set_to(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


async def load_paused(executor: Executor, run_id: str, loop: Loop | None) -> Paused:
    """The first pause of a run that was stored whole. A resume from it replays the later steps."""
    stored = StoredRun(executor._engine, run_id)
    try:
        steps = dict(map(json.loads, await stored.hold(loop)))
    finally:
        stored.abandon()
    if "paused" not in steps:
        raise CannotResumeError("This run was not stored whole. Resume it from its Paused.")
    return Paused.from_json(steps["paused"])


def start_of(paused: Paused, made_by: str) -> Any:
    """The run's arguments, which its maker has recorded under `start`."""
    _check_maker(paused, made_by)
    return dict(map(json.loads, paused._saved.steps))["start"]


def _check_maker(paused: Paused, made_by: str) -> None:
    if not isinstance(paused, Paused):
        raise TypeError(
            f"Expected a Paused, as from Paused.from_json, not {type(paused).__name__}."
        )
    if paused._saved.made_by != made_by:
        raise CannotResumeError(
            f"This run was paused by {paused._saved.made_by}, so {made_by} cannot resume it."
        )
