"""The tools of the Python workers. The host also ships the first of them as a pickle."""

import logging

from effects import act
from sidecall import ToolContext, Workers, service, tool


@tool
def do_python(key: str, amount: int, plan: str, context: ToolContext) -> str:
    if plan == "noisy":
        print('{"jsonrpc": "2.0", "id": 1, "result": {"value": "printed"}}')
        logging.getLogger("chaos").warning("noise")
    return act(key, amount, plan, context.progress)


class Desk:
    def do_service(self, key: str, amount: int, plan: str, context: ToolContext) -> str:
        return do_python(key, amount, plan, context)

    do_service_again = do_service


desk = service(Desk)
do_python_again = tool(do_python, name="do_python_again")
do_spawned = tool(do_python, name="do_spawned", workers=Workers(2, start="spawn"))
do_spawned_again = tool(do_spawned, name="do_spawned_again")
