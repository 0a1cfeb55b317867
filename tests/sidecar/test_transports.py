"""The one-line pipe of the docs, over every kind of descriptor and in both framings."""

import contextlib
import io
import os
import pty
import socket
import subprocess
import termios

import pytest

from wire import frame, read_message, request, write

KINDS = ["pipe", "socket", "file", "terminal"]
ECHO = '[[command]]\nname = "echo"\nargv = ["printf", "%s", "{text}"]'


def channel(kind, path):
    """A descriptor to read from, and one to write to."""
    if kind == "pipe":
        return os.pipe()
    if kind == "socket":
        return tuple(end.detach() for end in socket.socketpair())
    if kind == "file":
        writing = os.open(path, os.O_WRONLY | os.O_CREAT)
        return os.open(path, os.O_RDONLY), writing
    ours, theirs = pty.openpty()
    modes = termios.tcgetattr(theirs)
    modes[0] &= ~termios.ICRNL
    modes[1] &= ~termios.OPOST
    modes[3] &= ~termios.ECHO
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    return (theirs, ours) if path.name == "in" else (ours, theirs)


def read_all(descriptor):
    data = b""
    # A terminal whose other end has closed gives an error instead of an empty read.
    with contextlib.suppress(OSError):
        while chunk := os.read(descriptor, 65536):
            data += chunk
    return data


@pytest.mark.parametrize("headers", [False, True], ids=["lines", "headers"])
@pytest.mark.parametrize("stdout", KINDS)
@pytest.mark.parametrize("stdin", KINDS)
def test_a_list_and_a_call(binary, tmp_path, stdin, stdout, headers):
    config = write(tmp_path / "sidecall.toml", ECHO)
    their_input, our_output = channel(stdin, tmp_path / "in")
    our_input, their_output = channel(stdout, tmp_path / "out")
    call = request(2, "tools/call", {"name": "echo", "arguments": {"text": "hello"}})
    os.write(our_output, frame(request(1, "tools/list"), headers) + frame(call, headers))
    if stdin == "terminal":
        os.write(our_output, b"\x04\x04")
    else:
        os.close(our_output)

    command = [binary, "serve", "--config", config]
    subprocess.run(command, stdin=their_input, stdout=their_output, check=True)

    assert os.get_blocking(their_input) and os.get_blocking(their_output)
    os.close(their_output)
    output = read_all(our_input)
    assert output.startswith(b"Content-Length: " if headers else b"{")
    stream = io.BytesIO(output)
    assert read_message(stream)["result"]["tools"][0]["name"] == "echo"
    assert read_message(stream)["result"]["value"] == "hello"
    assert stream.read() == b""
