"""An AutoGen 0.7 agent runs the code that its model writes. The sandbox keeps it to its folder."""

import asyncio
import tempfile
import warnings
from pathlib import Path

from autogen_agentchat.agents import CodeExecutorAgent
from autogen_agentchat.messages import CodeExecutionEvent
from autogen_ext.models.openai import OpenAIChatCompletionClient

from autogen_07 import CALLS_TOOLS
from scripted_model import ScriptedModel
from sidecall import Executor, ToolDefinitionError
from sidecall.integrations.autogen import SidecallCodeExecutor
from story import heading, show

PROGRAMS = {
    "Add up the sales.": "print(sum(map(int, open('sales.csv'))))",
    "Now look around.": "print(open('../keys.txt').read())",
}


async def main(project: Path) -> None:
    heading("A scripted model's code, in a sandbox")
    (project / "keys.txt").write_text("the shop's API key")
    executor = Executor(state=":memory:")
    async with executor, SidecallCodeExecutor(executor, work_dir=project / "coding") as runner:
        (runner.work_dir / "sales.csv").write_text("12\n3\n")
        for task, code in PROGRAMS.items():
            with ScriptedModel(f"```python\n{code}\n```") as model:
                client = OpenAIChatCompletionClient(
                    model="scripted", base_url=model.url, api_key="-", model_info=CALLS_TOOLS
                )
                analyst = CodeExecutorAgent("analyst", runner, model_client=client)
                async for event in analyst.run_stream(task=task):
                    if isinstance(event, CodeExecutionEvent):
                        last_line = event.result.output.splitlines()[-1]
                        show(
                            "", "execute_code", code, last_line, failed=event.result.exit_code != 0
                        )
                await client.close()


if __name__ == "__main__":
    # AutoGen asks for an approval function of its own. Here, that is the executor's job.
    warnings.filterwarnings("ignore", "No approval function")
    try:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(main(Path(folder)))
    except ToolDefinitionError as error:  # as on macOS, where no code is run
        print(f"  {error}")
