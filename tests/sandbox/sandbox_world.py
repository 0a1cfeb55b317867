"""A project with a secret, listeners on loopback, and each kind of tool in several sandboxes."""

import asyncio
import datetime
import http.server
import importlib
import json
import os
import shlex
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sidecall import Executor, Sandbox, SidecallError, tool
from sidecall.integrations.autogen import SidecallCodeExecutor

HERE = Path(__file__).parent
NOBODY = 65534
SECRET = "hunter2"
KINDS = ["python", "command", "mcp", "code"]
#: It lets anyone trace it, also where Yama would allow that only to its parents.
BYSTANDER = (
    "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1)); print(); input()"
)


class System(NamedTuple):
    """Who runs the sidecar, and what its kernel seems to lack."""

    is_root: bool
    landlock: int | None = None
    has_namespaces: bool = True

    def as_its_user(self):
        needs_change = not self.is_root and os.geteuid() == 0
        return [sys.executable, str(HERE / "as_user.py"), str(NOBODY)] if needs_change else []

    def write_launcher(self, path, binary, stand_ins):
        variables = [f"LD_PRELOAD={stand_ins}", f"HOME={path.parent}", "no_proxy=*"]
        variables += [] if self.landlock is None else [f"STAND_IN_LANDLOCK={self.landlock}"]
        variables += [] if self.has_namespaces else ["STAND_IN_NO_NAMESPACES=1"]
        argv = [*self.as_its_user(), "/usr/bin/env", *variables, binary]
        path.write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
        path.chmod(0o755)
        return str(path)


class Outcome(NamedTuple):
    ok: bool
    text: str


class _Page(http.server.BaseHTTPRequestHandler):
    wbufsize = -1  # the answer is sent in one piece

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "7")
        self.end_headers()
        self.wfile.write(b"reached")

    def log_message(self, *_):
        pass


class _Echo(socketserver.BaseRequestHandler):
    def handle(self):
        self.request[1].sendto(b"reached", self.client_address)


def _serving(stack, server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    stack.callback(server.server_close)
    stack.callback(server.shutdown)
    return server.server_address


def _tls_context(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.DNSName("api.test"), x509.DNSName("other.test")])
    certificate = builder.add_extension(names, False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "project/data/cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "project/data/cert.pem", folder / "key.pem")
    return context


class World:
    def __init__(self, folder, system, kinds, stack):
        self.system, self.kinds, self._stack = system, kinds, stack
        self.project = project = folder / "project"
        for name in ("data", "out", "work", "state"):
            (project / name).mkdir(parents=True)
        for name in (".env", "state/note", "../outside", "data/table", "out/old"):
            (project / name).write_text("a row" if name[:4] in ("data", "out/") else SECRET)
        (project / "data/empty").touch()
        shutil.copy(HERE / "attempts.py", project / "project_code.py")
        #: What the arguments of an attempt may name in braces.
        self.names = {"project": project, "pid": self._start_bystander(), **self._listen(folder)}
        if system.as_its_user():
            for path in [folder, *folder.rglob("*")]:
                os.chown(path, NOBODY, NOBODY)

    def _start_bystander(self):
        pipe, argv = subprocess.PIPE, [*self.system.as_its_user(), sys.executable, "-c", BYSTANDER]
        bystander = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, env={"KEY": SECRET}, start_new_session=True, cwd="/"
        )
        self._stack.enter_context(bystander)
        self._stack.callback(bystander.kill)
        assert bystander.stdout.readline()
        return bystander.pid

    def _listen(self, folder):
        stack, loopback = self._stack, ("127.0.0.1", 0)
        secure = http.server.ThreadingHTTPServer(loopback, _Page)
        secure.socket = _tls_context(folder).wrap_socket(secure.socket, server_side=True)
        for address in (self.project / "out/socket", f"\0{folder}"):
            _serving(stack, socketserver.UnixStreamServer(str(address), _Page))
        datagrams = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        datagrams.bind(str(self.project / "out/datagrams"))
        return {
            "abstract": f"@{folder}",
            "http": _serving(stack, http.server.ThreadingHTTPServer(loopback, _Page))[1],
            "https": _serving(stack, secure)[1],
            "udp": _serving(stack, socketserver.UDPServer(loopback, _Echo))[1],
        }

    def sandboxes(self):
        data, out = str(self.project / "data"), str(self.project / "out")
        boxes = {
            "none": None,
            "default": {},
            "granted": {"read": [data], "write": [out], "env": ["GIVEN"]},
            "open": {"network": True, "write": [out]},
            "bounded": {"memory": "200MiB", "processes": 4, "file_size": "1MB"},
        }
        if self.system.has_namespaces:
            names = ["api.test", f"*.files.test:{self.names['http']}"]
            boxes["hosts"] = {"network": [*names, "127.0.0.1"], "read": [data]}
            boxes["names"] = {"network": names}
        return boxes

    def start(self, patch):
        patch.syspath_prepend(self.project)
        code = importlib.import_module("project_code")
        self._stack.callback(sys.modules.pop, "project_code")
        tools, config, boxes = [], "", {}
        for name, settings in self.sandboxes().items():
            boxes[name] = None if settings is None else Sandbox(**settings)
            tools.append(tool(code.attempt, name=f"python_{name}", sandbox=boxes[name], workers=1))
            tables = [
                ("command", [sys.executable, "project_code.py", "{words}"]),
                ("mcp", [sys.executable, "project_code.py", "--mcp", f"mcp_{name}"]),
            ]
            for kind, argv in tables:
                config += f'[[{kind}]]\nname = "{kind}_{name}"\nargv = {json.dumps(argv)}\n'
                config += "" if settings is None else f'sandbox = "{name}"\n'
            if settings is not None:
                lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
                config += f"[sandbox.{name}]\n{''.join(lines)}"
        (self.project / "sidecall.toml").write_text(config)
        patch.chdir(self.project)
        self.executor = Executor(tools, config="sidecall.toml", state="state")
        self._stack.enter_context(self.executor)
        self._coders = {
            name: SidecallCodeExecutor(self.executor, work_dir="work", sandbox=box or False)
            for name, box in boxes.items()
        }

    def attempt(self, kind, sandbox, line):
        words = json.dumps([word.format(**self.names) for word in shlex.split(line)])
        if kind == "code":
            code = f"{(HERE / 'attempts.py').read_text()}\nprint(attempt({words!r}), end='')"
            run = self._coders[sandbox].execute_code_blocks
            result = asyncio.run(run([CodeBlock(code, "python")], CancellationToken()))
            return Outcome(result.exit_code == 0, result.output)
        try:
            return Outcome(True, self.executor.call(f"{kind}_{sandbox}", {"words": words}))
        except SidecallError as error:
            return Outcome(False, str(error))
