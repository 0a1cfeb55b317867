"""The clients' imports point one way: down the architecture's table, and inside a folder too.

Every import counts, wherever it stands. One inside a function only delays a circle. One under
`TYPE_CHECKING`, or a TypeScript `import type`, never runs, but a reader must still follow it.
`import_module` with a name that is partly computed counts as importing all that it could name.
"""

import ast
import posixpath
import re
from graphlib import CycleError, TopologicalSorter

import pytest

from docs_examples import ROOT

PACKAGE = ROOT / "clients/python/sidecall"


def python_sources():
    """The text of each module, by its dotted name."""
    sources = {}
    for path in PACKAGE.rglob("*.py"):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        sources[name.removesuffix(".__init__")] = path.read_text()
    return sources


def python_imports(sources):
    """The modules that each module takes something from."""
    graph = {module: set() for module in sources}
    for module, source in sources.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                graph[module].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import, which is not followed"
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    graph[module].add(submodule if submodule in sources else node.module)
        if module != "sidecall":  # it also imports each of its lazy names under `TYPE_CHECKING`
            for start in re.findall(r'import_module\(f?"(sidecall[\w.]*)', source):
                graph[module].update(each for each in sources if each.startswith(start))
    return {module: (used & sources.keys()) - {module} for module, used in graph.items()}


def rows_of_the_table():
    """The row of each folder in the architecture's table of the Python client, from the top."""
    page = (ROOT / "docs/architecture.md").read_text()
    table = page.split("| under `clients/python/sidecall/` |")[1].split("\n\n")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.M)
    return {name: row for row, cell in enumerate(cells) for name in re.findall(r"\w+", cell)}


def upward_imports(graph, rows):
    """The package's public modules are above the table, and its private files are below it."""

    def row_of(module):
        top = module.partition(".")[2].partition(".")[0]
        return rows.get(top, len(rows) if top.startswith("_") else -1)

    return [
        f"{module} imports {used}"
        for module in graph
        for used in graph[module]
        if row_of(used) < row_of(module)
    ]


def typescript_imports(sources):
    """The files that each file imports, by their paths without a suffix."""
    graph = {}
    for file, source in sources.items():
        relative = re.findall(r"""\b(?:from|import)\s*\(?["'](\.[^"']*?)(?:\.[jt]s)?["']""", source)
        graph[file] = {posixpath.normpath(f"{file}/../{each}") for each in relative}
    return graph


def circle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_python_imports_point_down_the_architectures_table():
    rows = rows_of_the_table()
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= rows.keys()
    assert upward_imports(python_imports(python_sources()), rows) == []


def test_python_imports_make_no_circle():
    graph = python_imports(python_sources())
    assert "sidecall._wire.codec" in graph["sidecall._host.engine"]
    assert circle_in(graph) is None


@pytest.mark.parametrize(
    "source",
    [
        "import sidecall._host.engine",
        "from sidecall._host import engine",
        "from sidecall import Executor",
        'importlib.import_module(f"sidecall._host.{name}")',
        "def lazily():\n    from sidecall._host.engine import Engine",
        "if TYPE_CHECKING:\n    from sidecall._host.engine import Engine",
    ],
)
def test_a_wrong_python_import_is_found(source):
    sources = {
        "sidecall": "from sidecall._host import engine",
        "sidecall._host.engine": "from sidecall._wire import codec",
        "sidecall._wire.codec": "",
    }
    good = python_imports(sources)
    assert not circle_in(good) and not upward_imports(good, rows_of_the_table())
    bad = python_imports(sources | {"sidecall._wire.codec": source})
    assert circle_in(bad) and upward_imports(bad, rows_of_the_table())


@pytest.mark.parametrize("client", ["typescript", "vscode"])
def test_typescript_imports_make_no_circle(client):
    paths = (ROOT / "clients" / client / "src").rglob("*.ts")
    graph = typescript_imports({str(path.with_suffix("")): path.read_text() for path in paths})
    assert graph.keys() & set().union(*graph.values())
    assert circle_in(graph) is None


@pytest.mark.parametrize(
    "source",
    [
        'import { a } from "./a.js";',
        'import type {\n  A,\n} from "./a";',
        'export * from "../src/a.ts";',
        'import "./a.js";',
        'const a = await import("./a.js");',
    ],
)
def test_a_circle_of_typescript_imports_is_found(source):
    sources = {"src/a": 'import { b } from "./b.js";', "src/b": ""}
    assert not circle_in(typescript_imports(sources))
    assert circle_in(typescript_imports(sources | {"src/b": source}))
