"""What a model is told about a tool, from its docstring."""

import functools

import pytest

from sidecall import ToolContext, ToolSpec

REST = "Returns:\n    order: The same order.\n\nNever cancel twice."
NUMPY_REST = "Returns\n-------\nint\n    A code.\n\nNotes\n-----\nNever cancel twice."
STYLES = {
    "google": (
        f"Cancel.\n\nArgs:\n    order (str): Its\n        number.\n    ctx: Hidden.\n\n{REST}",
        f"Cancel.\n\n{REST}",
    ),
    "numpy": (
        f"Cancel.\n\nParameters\n----------\norder : str\n    Its number.\n\n{NUMPY_REST}",
        f"Cancel.\n\n{NUMPY_REST}",
    ),
    "sphinx": (
        "Cancel.\n\n:param str order: Its\n    number.\n:type order: str\n:raises OSError: Gone.",
        "Cancel.\n\n:raises OSError: Gone.",
    ),
}


def documented(docstring):
    def cancel(order: str, ctx: ToolContext) -> int: ...

    cancel.__doc__ = "\n    ".join(docstring.split("\n"))
    return cancel


@pytest.mark.parametrize(("docstring", "description"), STYLES.values(), ids=STYLES)
def test_only_the_parameters_section_leaves_the_description(docstring, description):
    spec = ToolSpec(documented(docstring))
    assert spec.description == description
    assert spec.schema["properties"]["order"]["description"].split() == ["Its", "number."]


@pytest.mark.parametrize(
    "docstring",
    [
        "Cancel.\n\nArgs:\n    order: One of:\n    - late: it came late",
        "Cancel.\n\nArgs:\n    order: Its number.\n    Never pass a draft.",
        "Cancel.\n\nArgs:\n    order: Its number.\n    why: Gone from the signature.",
        "Cancel.\n\nArgs:\n    order (one of 'A1', 'B2'): Its number.",
        "Cancel.\n\nParameters\n----------\norder : {'A1', 'B2'}\n    Its number.",
        "Cancel.\n\nExample:\n    >>> cancel('A1')\n\nRaises:\n    KeyError: If gone.",
    ],
)
def test_text_that_no_parameter_takes_stays(docstring):
    assert ToolSpec(documented(docstring)).description == docstring


def test_what_a_partial_has_settled_is_not_described():
    cancel = functools.partial(documented("Cancel.\n\nArgs:\n    order: Its number."), order="A1")
    assert ToolSpec(cancel).description == "Cancel."


def test_no_description_is_empty(serve):
    def bare(): ...

    executor = serve(bare)
    assert (
        executor.registry["bare"].description == executor._list()[0]["description"] == "Tool bare"
    )
