"""A service's object in a worker: building it, and entering and leaving it as a context manager."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sidecall._tools.service import INSTANCES, ServiceSpec

if TYPE_CHECKING:
    import asyncio

    from sidecall._worker.tasks import AsyncCalls


class RunningService:
    """`tasks` gives the worker's event loop. It is not called for a service that is all sync."""

    def __init__(self, service_spec: ServiceSpec, tasks: Callable[[], AsyncCalls]) -> None:
        self._service_spec = service_spec
        self._tasks = tasks
        self._stack = contextlib.ExitStack()
        #: For an async service: the task that holds it open, and the future that ends that task.
        self._task_and_ending: (
            tuple[asyncio.Task[None], asyncio.Future[BaseException | None]] | None
        ) = None
        if service_spec.has_async_methods:  # its clients may need a running loop as they are made
            self._start_on_loop(service_spec.factory)
        elif _needs_loop(made := service_spec.factory()):
            self._start_on_loop(lambda: made)
        else:
            self._store_instance(made, self._stack.enter_context(_sync_manager(made)))

    def leave(self, interruption: BaseException | None) -> None:
        """If a call was stopped, `__exit__` gets that exception, and so can roll back."""
        if self._task_and_ending is None:
            self._stack.__exit__(*_exception_info(interruption))
            return
        task, ending = self._task_and_ending
        if not task.done():
            ending.set_result(interruption)
        self._tasks().complete(task)

    def _start_on_loop(self, make: Callable[[], Any]) -> None:
        loop = self._tasks().loop
        started = loop.create_future()
        ending = loop.create_future()
        self._task_and_ending = (
            loop.create_task(self._enter_and_hold(make, started, ending)),
            ending,
        )
        self._tasks().complete(started)

    async def _enter_and_hold(
        self, make: Callable[[], Any], started: asyncio.Future[None], ending: asyncio.Future[Any]
    ) -> None:
        """One task both enters and leaves, as task groups and cancel scopes demand."""
        stack = contextlib.AsyncExitStack()
        try:
            made = make()
            if inspect.iscoroutine(made):
                made = await made
            if inspect.isasyncgen(made):
                generator = made
                made = contextlib.asynccontextmanager(lambda: generator)()
            if hasattr(type(made), "__aenter__"):
                self._store_instance(made, await stack.enter_async_context(made))
            else:
                self._store_instance(made, stack.enter_context(_sync_manager(made)))
        except BaseException as error:
            started.set_exception(error)
            return
        started.set_result(None)
        interruption = await ending
        await stack.__aexit__(*_exception_info(interruption))

    def _store_instance(self, made: Any, entered: Any) -> None:
        """Chooses the object whose methods are called: the factory's, or what entering it gave.

        A class's own `__enter__` may return nothing, or a cursor. But a factory that returns a
        context manager gives the object through that.
        """
        is_the_object = self._service_spec.cls in type(made).__mro__
        built = made if is_the_object or entered is None else entered
        self._service_spec.refuse_unknown_marks(built)
        INSTANCES[self._service_spec.id] = built


def _needs_loop(made: Any) -> bool:
    is_async_only = hasattr(type(made), "__aenter__") and not hasattr(type(made), "__enter__")
    return is_async_only or inspect.iscoroutine(made) or inspect.isasyncgen(made)


def _sync_manager(made: Any) -> contextlib.AbstractContextManager[Any]:
    if inspect.isgenerator(made):
        return contextlib.contextmanager(lambda: made)()
    return made if hasattr(type(made), "__enter__") else contextlib.nullcontext(made)


def _exception_info(error: BaseException | None) -> tuple[Any, Any, Any]:
    return (None, None, None) if error is None else (type(error), error, error.__traceback__)
