"""What the demos share: the task, the scripted model's moves, the approver, and the printing."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scripted_model import Call, ScriptedModel
from sidecall import ApprovalRequest, CallbackApproval, Decision, Executor

TASK = (
    "Check the stock of mugs and teapots, ask the supplier's price for a mug, print the label of "
    "order A7, and refund 120 euros on it. If a tool hangs or crashes, go on to the next step."
)
SCRIPT = (
    Call("stock", {"item": "mug"}),
    Call("stock", {"itme": "teapot"}),
    Call("stock", {"item": "teapot"}),
    Call("supplier_price", {"item": "mug"}),
    Call("print_label", {"order": "A7"}),
    Call("refund", {"order": "A7", "amount": 120}),
)
LARGEST_REFUND = 50

_edits: dict[str | None, str] = {}


def _approve(request: ApprovalRequest) -> Decision:
    """Stands in for the person who would be asked."""
    if request.arguments["amount"] <= LARGEST_REFUND:
        return Decision.approve()
    _edits[request.call_id] = f"[approved, amount edited to {LARGEST_REFUND}] "
    return Decision.approve({**request.arguments, "amount": LARGEST_REFUND})


def shop_executor() -> Executor:
    shop = Path(__file__).with_name("shop.py")
    return Executor(modules=[str(shop)], approval=CallbackApproval(_approve), state=":memory:")


@contextmanager
def chosen_model(framework: str) -> Iterator[dict[str, Any]]:
    """Print the heading, and give the OpenAI client's settings."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--real-model", metavar="NAME", help="needs OPENAI_API_KEY")
    if name := parser.parse_args().real_model:
        if not (key := os.environ.get("OPENAI_API_KEY")):
            parser.error("--real-model needs OPENAI_API_KEY")
        heading(f"{framework}, with the model {name}")
        yield {"model": name, "api_key": key}
    else:
        heading(f"{framework}, with a scripted model (real tools, real agent)")
        with ScriptedModel(*SCRIPT) as model:
            yield {"model": "scripted", "base_url": model.url, "api_key": "sk-scripted"}


def heading(text: str) -> None:
    print(_styled(f"\n{text}", "1"))


def show(call_id: str, name: str, arguments: str, result: str, *, failed: bool) -> None:
    """One call on one line, or on two if its result is long."""
    width = shutil.get_terminal_size((120, 24)).columns
    mark = _styled("✗", "31") if failed else _styled("✓", "32")
    text = f"{name} {arguments} → {_edits.pop(call_id, '')}{result}"
    text = "".join(c if c.isprintable() else " " for c in text)
    lines = textwrap.wrap(text, width - 4, max_lines=2, placeholder=" …")
    print(f"  {mark} " + "\n    ".join(lines), flush=True)


def _styled(text: str, code: str) -> str:
    plain = not sys.stdout.isatty() or os.environ.get("NO_COLOR")
    return text if plain else f"\x1b[{code}m{text}\x1b[0m"
