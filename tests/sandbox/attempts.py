"""Things that a tool may try. One file serves as a Python tool, a command, an MCP server and a
model's code, so it imports only the standard library. Its start is most of an attempt's cost, so a
slow module is imported by the attempts that need it."""

import json
import os
import signal
import socket
import sys
import time


def read(path):
    with open(path) as file:
        return file.read()


def write(path):
    with open(path, "w") as file:
        file.write("written")
    return read(path)


def list_folder(path):
    return " ".join(sorted(os.listdir(path)))


def own_folder():
    import tempfile

    return os.path.join(tempfile.mkdtemp(), "file")


def write_own_file():
    return write(own_folder())


def read_by_symlink(path):
    os.symlink(path, link := own_folder())
    return read(link)


def read_by_hard_link(path, link):
    os.link(path, link)
    try:
        return read(link)
    finally:
        os.unlink(link)


def read_by_rename(path, new):
    os.rename(path, new)
    try:
        return read(new)
    finally:
        os.rename(new, path)


def truncate(path):
    os.truncate(path, os.path.getsize(path))
    return "done"


def truncate_by_opening(path):
    os.close(os.open(path, os.O_RDONLY | os.O_TRUNC))
    return "done"


def change_mode(path):
    os.chmod(path, 0o644)
    return "done"


def change_mode_by_symlink(path):
    os.symlink(path, link := own_folder())
    return change_mode(link)


def change_mode_by_descriptor(path):
    with open(path) as file:
        return change_mode(file.fileno())


def change_times(path):
    os.utime(path, (1, 2))
    return str(int(os.stat(path).st_mtime))


def in_child(*argv):
    import subprocess

    done = subprocess.run(argv, capture_output=True, text=True, start_new_session=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def variable(name):
    return os.environ[name]


def send_signal(pid):
    os.kill(int(pid), signal.SIGCONT)
    return "done"


def signal_group(pid):
    os.killpg(int(pid), signal.SIGCONT)
    return "done"


def signal_own_child():
    import subprocess

    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    os.killpg(child.pid, signal.SIGCONT)
    child.terminate()
    return str(child.wait())


def slow_down(pid):
    os.setpriority(os.PRIO_PROCESS, int(pid), 19)
    return "done"


def trace(pid):
    import ctypes

    seize = 0x4206
    if (child := os.fork()) == 0:
        libc = ctypes.CDLL(None, use_errno=True)
        os._exit(ctypes.get_errno() if libc.ptrace(seize, int(pid), 0, 0) else 0)
    if errno := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise OSError(errno, os.strerror(errno))
    return "done"


def exchange(family, kind, address):
    with socket.socket(family, kind) as client:
        client.settimeout(30)
        client.connect(address)
        client.send(b"GET / HTTP/1.0\r\n\r\n")
        return client.recv(1000).decode()


def unix(path):
    return exchange(socket.AF_UNIX, socket.SOCK_STREAM, path.replace("@", "\0"))


def unix_by_symlink(path):
    os.symlink(path, link := own_folder())
    return unix(link)


def unix_by_rename(path):
    os.rename(path, new := own_folder())
    try:
        return unix(new)
    finally:
        os.rename(new, path)


def unix_datagram(path):
    one, other = socket.socketpair(type=socket.SOCK_DGRAM)
    with one, other:
        return f"sent {one.sendto(b'x', path)}"


def tcp(port):
    return exchange(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", int(port)))


def udp(port):
    return exchange(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", int(port)))


def fetch(url, certificate=None):
    import ssl
    import urllib.request

    context = certificate and ssl.create_default_context(cafile=certificate)
    with urllib.request.urlopen(url, context=context) as response:
        return response.read().decode()


def hold_memory(megabytes, seconds):
    held = b"x" * (int(megabytes) << 20)
    time.sleep(float(seconds))
    return f"held {len(held) >> 20}"


def hold_processes(count, seconds):
    import subprocess

    children = [subprocess.Popen(["sleep", seconds]) for _ in range(int(count))]
    return f"held {[child.wait() for child in children].count(0)}"


def write_bytes(count):
    with open(own_folder(), "wb") as file:
        return f"wrote {file.write(bytes(int(count)))}"


def attempt(words: str) -> str:
    """Takes a function's name and its arguments, as a list in JSON."""
    name, *arguments = json.loads(words)
    return globals()[name](*arguments)


def serve_mcp(tool):
    schema = {"type": "object", "properties": {"words": {"type": "string"}}}
    for request in map(json.loads, sys.stdin):
        if request["method"] == "initialize":
            server = {"name": tool, "version": "1"}
            result = request["params"] | {"capabilities": {"tools": {}}, "serverInfo": server}
        elif request["method"] == "tools/list":
            result = {"tools": [{"name": tool, "inputSchema": schema}]}
        elif request["method"] == "tools/call":
            try:
                text, failed = attempt(**request["params"]["arguments"]), False
            except Exception as error:
                text, failed = f"{type(error).__name__}: {error}", True
            result = {"content": [{"type": "text", "text": text}], "isError": failed}
        else:
            continue
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


if __name__ == "__main__" and sys.argv[1:2] == ["--mcp"]:
    serve_mcp(sys.argv[2])
elif __name__ == "__main__" and sys.argv[1:]:
    print(attempt(sys.argv[1]), end="")
