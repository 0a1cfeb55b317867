"""One sidecar of a chaos run, seen from its host, which writes down every request and answer."""

import asyncio
import itertools
import json
import os
import subprocess
import time

from processes import MARK


class Connection:
    """`handle(connection, message)` gets the sidecar's requests and notifications."""

    def __init__(self, argv, history, handle, *, headers, stderr, state):
        self.number = len(history["lives"])
        variables = os.environ | {"SIDECALL_STATE": state, MARK: str(self.number)}
        self.process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, env=variables
        )
        self.history, self.handle, self.headers = history, handle, headers
        self.life = {"kills": 0, "ending": None, "status": None, "strays": [], "leftovers": []}
        self.life["began"] = time.monotonic()
        history["lives"].append(self.life)
        # Whether the sidecar may get a signal before it answers what is sent now.
        self.doomed = False
        self.waiting = {}
        self.ended = asyncio.Event()
        self._requests, self._ids, self._unread = {}, itertools.count(), b""
        self._loop = asyncio.get_running_loop()

    async def open(self):
        self.input, _ = await self._loop.connect_write_pipe(asyncio.Protocol, self.process.stdin)
        self.resume_reading()
        return self

    def pause_reading(self):
        if not self.ended.is_set():
            self._loop.remove_reader(self.process.stdout)

    def resume_reading(self):
        if not self.ended.is_set():
            self._loop.add_reader(self.process.stdout, self._read)

    def send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        header = b"Content-Length: %d\r\n\r\n" % len(body)
        if not self.input.is_closing():
            self.input.write(header + body if self.headers else body + b"\n")

    def ask(self, method, params, **notes):
        """The id, and a future of the answer, which is None if the sidecar ends first."""
        id, future = next(self._ids), self._loop.create_future()
        if self.input.is_closing() or self.life["ending"]:
            future.set_result(None)
            return id, future
        request = {"life": self.number, "method": method, "params": params, "answers": [], **notes}
        self._requests[id] = request | {"doomed": self.doomed, **now()}
        self.history["requests"].append(self._requests[id])
        self.waiting[id] = future
        self.send(id=id, method=method, params=params)
        return id, future

    async def result(self, method, params):
        answer = await self.ask(method, params)[1]
        assert answer and "result" in answer, answer
        return answer["result"]

    def cancel(self, id):
        self.send(method="$/cancelRequest", params={"id": id})

    def _read(self):
        data = os.read(self.process.stdout.fileno(), 1 << 20)
        if not data:
            self.pause_reading()
            self.process.stdout.close()
            self.life["ended"] = time.monotonic()
            self.ended.set()
            while self.waiting:
                self.waiting.popitem()[1].set_result(None)
        self._unread += data
        moment = now()
        for message in map(json.loads, self._frames()):
            if "method" in message:
                self.handle(self, message)
            elif request := self._requests.get(message["id"]):
                message.get("error", {}).get("data", {}).pop("traceback", None)
                request["answers"].append(message | moment)
                if future := self.waiting.pop(message["id"], None):
                    future.set_result(message)
            else:
                self.life["strays"].append(message)

    def _frames(self):
        if not self.headers:
            *frames, self._unread = self._unread.split(b"\n")
            return frames
        frames, start = [], 0
        while (body := self._unread.find(b"\r\n\r\n", start) + 4) > 3:
            end = body + int(self._unread[start:body].removeprefix(b"Content-Length:"))
            if end > len(self._unread):
                break
            frames.append(self._unread[body:end])
            start = end
        self._unread = self._unread[start:]
        return frames


def now():
    """The size of the effects' file, and a time by which all of that had been written."""
    return {"at": os.stat(os.environ["CHAOS_EFFECTS"]).st_size, "time": time.monotonic()}
