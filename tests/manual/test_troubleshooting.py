"""Makes the mistakes of docs/troubleshooting.md, and finds each message that the page quotes."""

import re
import sys

from docs_examples import blocks, run_python, run_shell
from wire import write

MESSAGES = [
    line for block in blocks("docs/troubleshooting.md", "text") for line in block.text.splitlines()
]

SHOP = """
import os, socket, sqlite3, threading

LIMIT = 5
client = None

def limit(): return LIMIT
def ask_client(): return str(client)
def debug(): breakpoint()
def wait(): threading.Event().wait()
def read_keys(): return open("keys.txt").read()
def open_socket(): socket.socket()
def read_variable(): return os.environ["SHOP_KEY"]

class Notes:
    def __init__(self): self.database = sqlite3.connect(":memory:")
    def count(self): return 0

class Cart:
    def __init__(self): self.items = []
    def put(self): self.items.append("mug")
    def crash(self): os._exit(1)
"""
MISTAKES_IN_PYTHON = """
import logging, os, shutil, sys, threading
import shop
from sidecall import Executor, Sandbox, SidecallError, service, tool

logging.basicConfig(stream=sys.stdout)

def call_each(executor, *names):
    for name in names:
        try:
            executor.call(name)
        except SidecallError as error:
            print(error)

try:
    Executor([shop.Notes().count], isolate=True).start()
except SidecallError as error:
    print(error)

shop.client = threading.Lock()
isolated = [shop.limit, shop.ask_client, shop.debug, shop.Cart().put]
in_process = [
    tool(shop.wait, timeout=1, isolate=False),
    tool(lambda: None, name="pay", confirm=True, isolate=False),
]
tools = [*isolated, *in_process, service(shop.Cart, methods=["crash"])]
with Executor(tools, isolate=True, state="deleted") as executor:
    call_each(executor, "ask_client", "put", "debug", "crash", "wait", "pay")
    shop.LIMIT = 6
    call_each(executor, "limit")
    shutil.rmtree("deleted")
    call_each(executor, "limit")

if sys.platform == "linux":
    os.environ["SHOP_KEY"] = "a key"
    tools = [shop.read_keys, shop.open_socket, shop.read_variable]
    call_each(Executor(tools, sandbox=Sandbox()), *(each.__name__ for each in tools))
    call_each(Executor(tools, sandbox=Sandbox(read=["."]), state="inside"), "read_keys")
"""

MARKED_TOOLS = """
from sidecall import tool

def stock(): return 12

@tool(confirm=True)
def refund(): return "Refunded."
"""
INJECTED_TOOL = """
from fastapi import Depends

def stock(db=Depends(dict)): return 12
"""
RULE = """
[[rule]]
tool = "refund"
when = "context.userId == 'ana'"
action = "allow"
"""
MISTAKES_IN_A_SHELL = """
set +e
exec 2>&1
python -m venv --without-pip bare
PYTHONPATH= sidecall list --tools marked.py --python bare/bin/python
echo 'import warehouse' > needs_a_package.py
sidecall list --tools needs_a_package.py
echo 'class Notes: pass' > only_a_class.py
sidecall list --tools only_a_class.py
sidecall check --tools injected.py
sidecall call stock
sidecall call stock --tools marked.py
sidecall call refund --tools marked.py
sidecall approvals list --state elsewhere

sidecall call refund --tools marked.py --approval defer
id=$(sidecall approvals list | awk 'NR == 2 { print $1 }')
sidecall approvals approve "$id"
sed s/Refunded/Paid/ marked.py > edited.py
sidecall approvals resume "$id" --tools edited.py

mkdir corrupt && echo 'These words are no database.' > corrupt/store.db
sidecall call stock --state corrupt

cp rule.toml sidecall.toml
sidecall call refund --tools marked.py
echo '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}' | sidecall serve --tools marked.py
"""


def test_sidecall_says_what_the_page_quotes(binary, tmp_path):
    write(tmp_path / "shop.py", SHOP)
    write(tmp_path / "keys.txt", "a key")
    write(tmp_path / "marked.py", MARKED_TOOLS)
    write(tmp_path / "injected.py", INJECTED_TOOL)
    write(tmp_path / "rule.toml", RULE)
    printed = run_python(MISTAKES_IN_PYTHON, tmp_path) + run_shell(MISTAKES_IN_A_SHELL, tmp_path)

    expected = [each for each in MESSAGES if sys.platform == "linux" or "sandbox" not in each]
    missing = [each for each in expected if not re.search(as_pattern(each), printed)]
    assert not missing, printed


def as_pattern(message):
    return ".+".join(map(re.escape, message.split("…")))
