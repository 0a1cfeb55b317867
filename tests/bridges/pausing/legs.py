"""One leg of a run in a process of its own, which ends by SIGKILL whatever it has done."""

import asyncio
import functools
import json
import multiprocessing.forkserver
import os
import signal
import sys
import traceback
from unittest import mock

from bridge_drivers import HAS_07
from pausing.shop import TOOLS, World
from sidecall import DeferredApproval, Executor, Paused

if HAS_07:
    from pausing import shapes_07 as framework
else:
    from pausing import shapes_02 as framework

_processes = multiprocessing.get_context("forkserver")


@functools.cache
def _start_fork_server():
    _processes.set_forkserver_preload(["pausing.warm_up"])
    # Before Python 3.13, the server preloads its modules without the parent's `sys.path`.
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        multiprocessing.forkserver.ensure_running()


class Leg:
    """Starts a run, or resumes `saved`. With `requests`, it dies before it can make one more."""

    def __init__(self, shape, url, saved=None, requests=None):
        _start_fork_server()
        self._answers, writer = _processes.Pipe(duplex=False)
        arguments = shape, url, saved, requests, dict(os.environ), writer
        self._process = _processes.Process(target=_run, args=arguments)
        self._process.start()
        writer.close()

    def outcome(self):
        """A `Paused`, the transcript of the finished run, or None if it died on the way."""
        try:
            kind, text = self._answers.recv()
        except EOFError:
            kind = None
        self._process.join()
        assert self._process.exitcode == -signal.SIGKILL
        assert kind != "error", text
        return kind and (Paused.from_json(text) if kind == "paused" else json.loads(text))


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _die_after(requests):
    from openai.resources.chat.completions import AsyncCompletions, Completions

    left = iter(range(requests))
    for cls in (AsyncCompletions, Completions):

        def create(*arguments, _create=cls.create, **options):
            return _die() if next(left, None) is None else _create(*arguments, **options)

        cls.create = create


def _run(shape, url, saved, requests, environment, answers):
    async def leg():
        world = World(url, Executor(TOOLS, approval=DeferredApproval()))
        agents = framework.SHAPES[shape](world)
        with world.executor.scope(user_id="ana" if saved is None else "staff"):
            if saved is None:
                return await framework.start(world, agents)
            return await framework.resume(agents, Paused.from_json(saved.to_json()))

    os.environ.update(environment)
    if requests is not None:
        _die_after(requests)
    try:
        outcome = asyncio.run(leg())
        if isinstance(outcome, Paused):
            answers.send(("paused", outcome.to_json()))
        else:
            answers.send(("finished", json.dumps(framework.transcript(outcome))))
    except BaseException:
        answers.send(("error", traceback.format_exc()))
    _die()
