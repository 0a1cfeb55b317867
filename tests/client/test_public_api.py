"""What users import: the names and signatures, the types, and the pytest plugin."""

import ast
import inspect
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import sidecall
from client_support import run_script
from docs_examples import write_files

SNAPSHOT = Path(__file__).with_name("public_api.txt")


def parameters(function):
    """Without annotations, whose text differs between versions of Python."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(bare))


def surface():
    for name in sidecall.__all__:
        value = getattr(sidecall, name)
        if not inspect.isclass(value):
            yield f"{name}{parameters(value)}"
            continue
        bases = [base.__name__ for base in value.__bases__ if base is not object]
        yield f"class {name}({', '.join(bases)})"
        members = dict.fromkeys(inspect.get_annotations(value)) | dict(vars(value))
        for member in sorted(members):
            is_own_init = member == "__init__" and "Protocol" not in bases
            if member.startswith("_") and not is_own_init:
                continue
            found = getattr(value, member, None)
            prefix = "async " if inspect.iscoroutinefunction(found) else ""
            yield f"    {prefix}{member}{parameters(found) if inspect.isroutine(found) else ''}"


def written_signature(node):
    for argument in ast.walk(node.args):
        argument.annotation = None
    prefix = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
    return f"{prefix}{node.name}({ast.unparse(node.args)})"


def definitions_in(path):
    return {node.name: node for node in ast.parse(path.read_text()).body if hasattr(node, "name")}


def surface_of_bridges():
    """Read from their source, as no one environment can import all the frameworks."""
    for path in sorted(Path(sidecall.__file__).parent.glob("integrations/[!_]*.py")):
        yield f"module integrations.{path.stem}"
        body = ast.parse(path.read_text()).body
        defined = definitions_in(path)
        for node in ast.walk(ast.Module(body)):
            if isinstance(node, ast.ImportFrom) and ".integrations._" in node.module:
                defined = definitions_in(Path(find_spec(node.module).origin)) | defined
        (names,) = [node.value for node in body if ast.unparse(node).startswith("__all__ =")]
        for name in ast.literal_eval(names):
            node = defined.get(name)
            yield f"    {written_signature(node) if hasattr(node, 'args') else name}"
            for member in node.body if isinstance(node, ast.ClassDef) else ():
                if hasattr(member, "args") and (member.name[0] != "_" or member.name == "__init__"):
                    yield f"        {written_signature(member)}"


def test_the_public_surface_changes_only_on_purpose():
    text = "\n".join([*surface(), *surface_of_bridges()]) + "\n"
    if os.environ.get("SIDECALL_GENERATE"):
        SNAPSHOT.write_text(text)
    assert text == SNAPSHOT.read_text(), "If this change breaks no user, run `make generate`."


def test_importing_is_light(tmp_path):
    code = """
        import sys, sidecall
        print("pydantic" in sys.modules)
        from sidecall import *
        print([name for name in sys.modules if name.startswith(("autogen", "ag2", "cloudpickle"))])
    """
    assert run_script(tmp_path, code) == "False\n[]\n"


def test_tool_keeps_the_signature_for_type_checkers(root, write):
    script = write(
        "typed.py",
        """
        from sidecall import tool
        @tool
        def bare(a: int) -> str: return ""
        @tool(confirm=True, tags=["shop"])
        async def guarded(*, b: float = 1) -> bool: return True
        reveal_type(bare)
        reveal_type(guarded)
        tool(confrim=True)
        """,
    )
    mypy = [sys.executable, "-m", "mypy", "--cache-dir", ".mypy_cache/main", script]
    report = subprocess.run(mypy, cwd=root, capture_output=True, text=True).stdout
    report = report.replace("builtins.", "")
    assert '"def (a: int) -> str"' in report
    assert '"def (*, b: float =) -> typing.Coroutine[Any, Any, bool]"' in report
    assert "confrim" in report and "Found 1 error" in report
    assert (root / "clients/python/sidecall/py.typed").exists()


def test_the_pytest_plugin_keeps_its_state_to_itself(binary, tmp_path, state):
    write_files("docs/python.md", tmp_path)
    argv = [sys.executable, "-m", "pytest", "-p", "sidecall.pytest_plugin", "test_shop.py"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
    assert list(state.iterdir()) == []
