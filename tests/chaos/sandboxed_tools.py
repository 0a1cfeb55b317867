"""The tools of the workers that run in a sandbox, which lets them write only their effects."""

from effects import act
from sidecall import ToolContext, tool


@tool
def do_sandboxed(key: str, amount: int, plan: str, context: ToolContext) -> str:
    return act(key, amount, plan, context.progress)


do_sandboxed_again = tool(do_sandboxed, name="do_sandboxed_again")
