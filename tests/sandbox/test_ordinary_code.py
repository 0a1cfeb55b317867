"""The libraries and programs that people use work inside a sandbox."""

import http.server
import json
import subprocess
import sys
import threading

import pytest

from sidecall import InvalidFileError, Sandbox, ToolFailedError, service, tool

PROGRAMS = {
    "asyncio": """
import asyncio
async def main():
    child = await asyncio.create_subprocess_exec("echo", "4", stdout=-1)
    return int(await child.stdout.read()) * 10 + await asyncio.to_thread(int, "2")
print(asyncio.run(main()))
""",
    "multiprocessing": """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.shared_memory import SharedMemory
if __name__ == "__main__":
    total = 0
    for method in ("fork", "spawn", "forkserver"):
        with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
            total += sum(pool.map(abs, [-4, 6]))
    with multiprocessing.Manager() as manager:
        total += manager.list([5])[0]
    made = SharedMemory(create=True, size=1)
    made.buf[0] = 7
    found = SharedMemory(made.name)
    print(total + found.buf[0])
    found.close(), made.close(), made.unlink()
""",
    "files": """
import os, shutil, sqlite3, ssl, tarfile, tempfile, zoneinfo, mimetypes, getpass
ssl.create_default_context(), mimetypes.guess_type("a.txt"), getpass.getuser()
with tempfile.TemporaryDirectory() as folder:
    database = sqlite3.connect(f"{folder}/a.db")
    database.executescript("pragma journal_mode=wal; create table t(n); insert into t values (42)")
    database.close()
    shutil.copytree(folder, "out/copy")
    with tarfile.open(f"{folder}/a.tar", "w") as archive:
        archive.add("out/copy", "unpacked")
    shutil.unpack_archive(f"{folder}/a.tar", "out")
    print(*sqlite3.connect("out/unpacked/a.db").execute("select n from t").fetchone())
""",
}
LIBRARIES = """
import matplotlib.pyplot, pandas
table = pandas.DataFrame({"n": [40, 2]})
table.plot().figure.savefig("out/chart.png")
table.to_csv("out/table.csv")
print(pandas.read_csv("out/table.csv").n.sum())
"""


def command(argv, settings='write = ["out"]'):
    table = f'[[command]]\nname = "run"\nargv = {json.dumps(argv)}\nsandbox = "box"'
    return f"{table}\n[sandbox.box]\n{settings}"


@pytest.mark.parametrize("landlock", [None, 2], ids=["this kernel", "Linux 5.19"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_standard_library(serve, project, pretend, name, landlock):
    pretend(landlock=landlock, has_namespaces=False)
    (project / "program.py").write_text(PROGRAMS[name])
    assert serve(toml=command([sys.executable, "program.py"])).call("run") == "42\n"


def test_pandas_and_matplotlib(serve, project):
    (project / "program.py").write_text(LIBRARIES)
    executor = serve(
        toml=command([sys.executable, "program.py"], 'write = ["out"]\nmemory = "1GiB"')
    )
    assert executor.call("run") == "42\n"
    assert (project / "out/chart.png").read_bytes().startswith(b"\x89PNG")


def test_node_loads_its_own_code_and_packages_but_not_the_rest(serve, project):
    for name, text in {
        "node_modules/forty/index.js": "module.exports = 40",
        "app/lib/two.mjs": "export default 2",
        "app/secrets.json": "{}",
        "app/main.mjs": """
            import { execSync } from "node:child_process";
            import fs from "node:fs";
            import forty from "forty";
            import two from "./lib/two.mjs";
            await fs.promises.writeFile("out/n", execSync(`echo ${forty + two}`));
            fs.readFileSync(process.argv[2]);
            process.stdout.write(fs.readFileSync("out/n"));
        """,
    }.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    executor = serve(toml=command(["node", "app/main.mjs", "{path}"]))
    assert executor.call("run", {"path": "out/n"}) == "42\n"
    with pytest.raises(ToolFailedError, match=r"refused \S+/secrets\.json\. To allow it, add it"):
        executor.call("run", {"path": "app/secrets.json"})


def test_a_script_is_run_by_the_interpreter_that_it_names(serve, project):
    (project / "helper.py").write_text("ANSWER = 42")
    (project / "report").write_text(f"#!{sys.executable}\nimport helper\nprint(helper.ANSWER)")
    (project / "report").chmod(0o755)
    assert serve(toml=command(["./report"])).call("run") == "42\n"
    (project / "answer").write_text("echo 42")
    assert serve(toml=command(["sh", "answer"])).call("run") == "42\n"


def test_a_tools_file_imports_its_package_and_libraries(serve, project):
    (project / "shop/prices").mkdir(parents=True)
    (project / "shop/__init__.py").touch()
    (project / "shop/prices/table.py").write_text("PRICES = [40, 2]")
    (project / "shop/tools.py").write_text(
        "import asyncio, numpy\n"
        "async def total() -> int:\n"
        "    from .prices.table import PRICES\n"
        "    return await asyncio.to_thread(lambda: int(numpy.sum(PRICES)))\n"
    )
    assert serve(modules=["shop/tools.py"], sandbox=Sandbox()).call("total") == 42


def test_a_server_of_the_mcp_sdk(serve, project):
    (project / "server.py").write_text(
        "from mcp.server.fastmcp import FastMCP\n"
        "server = FastMCP()\n"
        "@server.tool(structured_output=False)\n"
        "def read(path: str) -> str:\n"
        "    return open(path).read()\n"
        "server.run()\n"
    )
    toml = command([sys.executable, f"{project}/server.py"], "").replace("[[command]]", "[[mcp]]")
    with pytest.raises(InvalidFileError, match="only looks for it, give the tool another `cwd`"):
        serve(toml=toml).start()  # the SDK reads its own settings from ./.env
    executor = serve(toml=toml.replace("argv", 'cwd = "/"\nargv'))
    assert "FastMCP" in executor.call("read", {"path": f"{project}/server.py"})
    with pytest.raises(ToolFailedError, match=r"The sandbox refused \S+/\.env"):
        executor.call("read", {"path": f"{project}/.env"})


def test_a_service_keeps_its_connection(serve):
    class Notes:
        def __init__(self):
            import sqlite3

            self._database = sqlite3.connect("out/notes.db")
            self._database.execute("create table notes(text)")

        def add(self, text: str) -> int:
            return self._database.execute("insert into notes values (?)", [text]).lastrowid

        def peek(self) -> str:
            with open(".env") as file:
                return file.read()

    executor = serve(service(Notes, sandbox=Sandbox(write=["out"])))
    assert [executor.call("add", {"text": text}) for text in "ab"] == [1, 2]
    with pytest.raises(ToolFailedError, match="The sandbox refused"):
        executor.call("peek")


def test_threads_do_not_count_as_processes_nor_shared_pages_twice(serve):
    def work() -> int:
        import os
        import time
        from concurrent.futures import ThreadPoolExecutor

        held = b"x" * (150 << 20)
        if (child := os.fork()) == 0:
            time.sleep(0.2)
            os._exit(0)
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(time.sleep, [0.2] * 8))
        os.waitpid(child, 0)
        return len(held) >> 20

    assert serve(tool(work, sandbox=Sandbox(memory="250MiB", processes=2))).call("work") == 150


def test_clients_that_keep_their_connections_go_through_the_proxy(serve):
    class Echo(http.server.BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def post(url: str) -> list:
        import httpx
        import requests

        with httpx.Client() as one, requests.Session() as other:
            sizes = [*range(20), 1_000_000]
            answers = [each.post(url, json="x" * n) for each in (one, other) for n in sizes]
        return [sum(len(each.json()) for each in answers), answers[0].headers["Connection"]]

    if subprocess.run(["unshare", "--user", "--net", "--map-root-user", "true"]).returncode:
        pytest.skip("this system gives no network namespace")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        executor = serve(tool(post, sandbox=Sandbox(network=[host])))
        assert executor.call("post", {"url": f"http://{host}/"}) == [2_000_380, "close"]
        server.shutdown()
