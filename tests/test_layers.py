"""Imports point one way: down the architecture's map, and inside a folder too."""

import re
from graphlib import CycleError, TopologicalSorter

import pytest

from docs_examples import ROOT


def without_tests(source):
    return source.split("#[cfg(test)]\nmod tests {")[0]


def test_imports_point_down_the_architectures_map():
    rows = re.findall(
        r"^\| (`\w+`(?:, `\w+`)*) \|", (ROOT / "docs/architecture.md").read_text(), re.M
    )
    layers = re.findall(r"\w+", " ".join(rows))
    for path in (ROOT / "src").rglob("*.rs"):
        module = path.relative_to(ROOT / "src").parts[0].removesuffix(".rs")
        if module in ("lib", "main", "testing", "fuzzing") or path.stem == "tests":
            continue
        source = without_tests(path.read_text())
        used = re.findall(r"crate::(\w+|\{[^;]*\});?", source)
        above = set(re.findall(r"\w+", " ".join(used))) & set(layers[: layers.index(module)])
        assert not above, f"{path} imports {above}"


def module_of(path):
    parts = path.relative_to(ROOT / "src").with_suffix("").parts
    return parts[:-1] if path.stem == "mod" else parts


def paths_named_in(source):
    """Each path that a Rust file names, as a list of segments, with `use` groups spelt out."""
    source = re.sub(r"//.*", "", without_tests(source))
    uses = " ".join(re.findall(r"\buse ([^;]+);", source))
    while group := re.search(r"((?:\w+::)+)\{([^{}]*)\}", uses):
        items = ",".join(group[1] + item.strip() for item in group[2].split(",") if item.strip())
        uses = uses.replace(group[0], items)
    rest = re.sub(r"\buse [^;]+;", "", source)
    return [path.split("::") for path in re.findall(r"\w+(?:::[\w*]+)+", f"{uses} {rest}")]


def imports(sources):
    """The modules that each module takes something from. One that is only for tests is left out."""
    for_tests = {
        (*module, name)
        for module, source in sources.items()
        for name in re.findall(r"#\[cfg\(test\)\]\nmod (\w+);", source)
    }
    graph = {module: set() for module in sources.keys() - for_tests}
    for module, used in graph.items():
        for path in paths_named_in(sources[module]):
            target = () if path[0] == "crate" else module
            for segment in path:
                if segment == "super":
                    target = target[:-1]
                elif (*target, segment) in sources:
                    target = (*target, segment)
                elif segment not in ("crate", "self"):
                    break
            used.update({target} - {module})
    return graph


@pytest.mark.parametrize("folder", sorted(path.parent.name for path in ROOT.glob("src/*/mod.rs")))
def test_no_circle_of_imports_inside_a_folder(folder):
    sources = {module_of(path): path.read_text() for path in (ROOT / "src" / folder).rglob("*.rs")}
    graph = imports(sources)
    assert graph[(folder,)]
    TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    "source",
    [
        "use super::b::B;",
        "use crate::{other::{C}, top::b::{self, B}};",
        "use super::Item;",
        "use super::*;",
        "fn f() { crate::top::b::g() }",
    ],
)
def test_a_circle_of_imports_is_found(source):
    sources = {("top",): "fn f() { b::g() }", ("top", "b"): "use super::a::A;", ("top", "a"): ""}
    TopologicalSorter(imports(sources)).prepare()
    with pytest.raises(CycleError):
        TopologicalSorter(imports(sources | {("top", "a"): source})).prepare()
