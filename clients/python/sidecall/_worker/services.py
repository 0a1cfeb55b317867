"""The life of a service's object in a worker: built, entered, and left."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sidecall._tools.service import INSTANCES, Recipe

if TYPE_CHECKING:
    import asyncio

    from sidecall._worker.tasks import Tasks


class RunningService:
    """`tasks` gives the worker's event loop, which a sync service does without."""

    def __init__(self, recipe: Recipe, tasks: Callable[[], Tasks]) -> None:
        self._recipe = recipe
        self._tasks = tasks
        self._stack = contextlib.ExitStack()
        self._life: tuple[asyncio.Task[None], asyncio.Future[BaseException | None]] | None = None
        if recipe.has_async_methods:  # its clients may need a running loop as they are made
            self._start_on_loop(recipe.factory)
        elif _needs_loop(made := recipe.factory()):
            self._start_on_loop(lambda: made)
        else:
            self._keep(made, self._stack.enter_context(_sync_manager(made)))

    def leave(self, interruption: BaseException | None) -> None:
        """If a call was stopped, `__exit__` gets that exception, and so can roll back."""
        if self._life is None:
            self._stack.__exit__(*_exception_info(interruption))
            return
        task, ending = self._life
        if not task.done():
            ending.set_result(interruption)
        self._tasks().complete(task)

    def _start_on_loop(self, make: Callable[[], Any]) -> None:
        loop = self._tasks().loop
        started, ending = loop.create_future(), loop.create_future()
        self._life = loop.create_task(self._live(make, started, ending)), ending
        self._tasks().complete(started)

    async def _live(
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
                self._keep(made, await stack.enter_async_context(made))
            else:
                self._keep(made, stack.enter_context(_sync_manager(made)))
        except BaseException as error:
            started.set_exception(error)
            return
        started.set_result(None)
        await stack.__aexit__(*_exception_info(await ending))

    def _keep(self, made: Any, entered: Any) -> None:
        """A class's `__enter__` may return nothing, or a cursor. A factory's gives the object."""
        is_the_object = self._recipe.cls in type(made).__mro__
        built = made if is_the_object or entered is None else entered
        self._recipe.refuse_unknown_marks(built)
        INSTANCES[self._recipe.id] = built


def _needs_loop(made: Any) -> bool:
    is_async_only = hasattr(type(made), "__aenter__") and not hasattr(type(made), "__enter__")
    return is_async_only or inspect.iscoroutine(made) or inspect.isasyncgen(made)


def _sync_manager(made: Any) -> contextlib.AbstractContextManager[Any]:
    if inspect.isgenerator(made):
        return contextlib.contextmanager(lambda: made)()
    return made if hasattr(type(made), "__enter__") else contextlib.nullcontext(made)


def _exception_info(error: BaseException | None) -> tuple[Any, Any, Any]:
    return (None, None, None) if error is None else (type(error), error, error.__traceback__)
