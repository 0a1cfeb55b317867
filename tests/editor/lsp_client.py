"""A bare LSP client, which knows nothing of sidecall, as an editor does not."""

import itertools
import json
import queue
import subprocess
import sys
import threading

from wire import PATIENCE, frame

EDITOR = {"textDocument": {}, "window": {"workDoneProgress": True}}


class Client:
    def __init__(self, binary, folder, *flags, capabilities=EDITOR, options=None):
        argv = [binary, "serve", "--python", sys.executable, *flags]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(argv, cwd=folder, stdin=pipe, stdout=pipe)
        self.folder = folder
        self.unread = []
        self._incoming = queue.Queue()
        self._numbers = itertools.count(1)
        threading.Thread(target=self._read, daemon=True).start()
        params = {"processId": None, "rootUri": folder.as_uri(), "capabilities": capabilities}
        params["initializationOptions"] = options
        self.capabilities = self.request("initialize", params)["capabilities"]
        self.notify("initialized", {})

    def _read(self):
        with self.process.stdout as output:
            while header := output.readline():
                output.readline()
                self._incoming.put(json.loads(output.read(int(header.split(b":")[1]))))

    def send(self, **message):
        self.process.stdin.write(frame({"jsonrpc": "2.0", **message}, headers=True))
        self.process.stdin.flush()

    def notify(self, method, params):
        self.send(method=method, params=params)

    def start(self, method, params):
        id = next(self._numbers)
        self.send(id=id, method=method, params=params)
        return id

    def take(self, wanted):
        """The first message that is `wanted`. Others are kept for later."""
        for index in itertools.count():
            if index == len(self.unread):
                self.unread.append(self._incoming.get(timeout=PATIENCE))
            if wanted(self.unread[index]):
                return self.unread.pop(index)

    def answer(self, id):
        return self.take(lambda message: message.get("id") == id and "method" not in message)

    def request(self, method, params):
        answer = self.answer(self.start(method, params))
        assert "result" in answer, answer
        return answer["result"]

    def expect(self, method):
        return self.take(lambda message: message.get("method") == method)

    def uri(self, name):
        return (self.folder / name).as_uri()

    def open(self, name, text):
        """Opens a document, and returns its version."""
        version = next(self._numbers)
        document = {"uri": self.uri(name), "languageId": "", "version": version, "text": text}
        self.notify("textDocument/didOpen", {"textDocument": document})
        return version

    def change(self, name, text):
        document = {"uri": self.uri(name), "version": next(self._numbers)}
        changes = [{"text": text}]
        self.notify("textDocument/didChange", {"textDocument": document, "contentChanges": changes})
        return document["version"]

    def diagnostics(self, name, version=None, until=lambda found: True):
        def wanted(message):
            params = message.get("params", {})
            return (
                message.get("method") == "textDocument/publishDiagnostics"
                and params["uri"] == self.uri(name)
                and version in (None, params.get("version"))
                and until(params["diagnostics"])
            )

        return self.take(wanted)["params"]["diagnostics"]

    def at(self, method, name, marked):
        """Opens `marked`, in which ^ is the cursor, and asks `method` there."""
        self.open(name, marked.replace("^", ""))
        params = {"textDocument": {"uri": self.uri(name)}, "position": position(marked, "^")}
        return self.request(f"textDocument/{method}", params)

    def close(self):
        self.request("shutdown", None)
        self.notify("exit", None)
        assert self.process.wait(PATIENCE) == 0
        self.process.stdin.close()


def position(text, part):
    *above, line = text[: text.index(part)].split("\n")
    return {"line": len(above), "character": len(line.encode("utf-16-le")) // 2}


def range_of(text, part):
    start = position(text, part)
    return {"start": start, "end": {**start, "character": start["character"] + len(part)}}
