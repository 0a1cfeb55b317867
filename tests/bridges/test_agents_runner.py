"""`AgentsRunner` on whichever AutoGen this environment has."""

import asyncio
import socket
import sys

import pytest

import bridge_tools as tools
from scripted_model import Call, Refusal, repeat_result
from sidecall import AgentsRunner, AutoApprove, Executor, InvalidFileError, SidecallError, tool
from sidecall._runner.team import LAST_TURN, MAX_ROUNDS

TEAM = """\
framework: autogen
topic: Lisbon
roles:
  forecaster:
    role: Weather Forecaster
    goal: Tell travellers what to pack
    backstory: Careful and brief.
    tools: [get_weather]
    tasks:
      outlook:
        description: Give the outlook for {topic}
        expected_output: One paragraph.
  accountant:
    role: Accountant
    llm: openai/claude-sonnet
    tools: [add]
    tasks:
      budget:
        description: Work out the budget
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, binary):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agents.yaml").write_text(TEAM)
    return tmp_path


def one_role(folder, lines):
    tasks = "tasks: {work: {description: Work}}"
    (folder / "agents.yaml").write_text("\n    ".join(["roles:\n  clerk:", *lines, tasks]))


def text_of(request):
    return "\n".join(message.get("content") or "" for message in request["messages"])


def offered(request):
    return [each["function"]["name"] for each in request.get("tools", ())]


def test_a_team_runs_its_tasks_in_order_each_role_with_its_own_tools(model, folder, capfd):
    model.turns += [
        Call("get_weather", {"city": "Lisbon"}, "c1", "Let me look."),
        repeat_result,
        "Cheap.",
    ]
    result = AgentsRunner(agent_file="agents.yaml", tools=[tools.get_weather, tools.add]).run()

    first, second, third = model.requests
    assert [offered(each) for each in model.requests] == [["get_weather"], ["get_weather"], ["add"]]
    assert first["tools"][0]["function"]["parameters"]["properties"] == {"city": {"type": "string"}}
    for words in "Weather Forecaster", "what to pack", "brief", "outlook for Lisbon", "paragraph":
        assert words in text_of(first)
    assert second["messages"][-1]["content"] == "Sunny in Lisbon"
    assert "Sunny in Lisbon" in text_of(third) and "Work out the budget" in text_of(third)

    assert str(result) == result.output == "Cheap."
    assert [(t.name, t.agent, t.output) for t in result.tasks] == [
        ("outlook", "forecaster", "Sunny in Lisbon"),
        ("budget", "accountant", "Cheap."),
    ]
    asked, called, answered, _ = result.tasks[0].messages
    assert (asked["role"], called["tool_calls"][0]["id"]) == ("user", "c1")
    assert called["content"] == "Let me look."
    assert answered == {"role": "tool", "tool_call_id": "c1", "content": "Sunny in Lisbon"}
    assert [path.name for path in folder.iterdir()] == ["agents.yaml"]
    assert capfd.readouterr().out == ""


async def test_arun_and_run_inside_a_loop_on_a_shared_executor(model):
    async with Executor([tools.get_weather, tools.add]) as executor:
        runner = AgentsRunner(topic="Faro", executor=executor)
        for run in runner.run, None:
            model.turns += [Call("get_weather", {"city": "Faro"}), "Fine.", "Cheap."]
            result = run() if run else await runner.arun()
            assert result.output == "Cheap." and "Faro" in result.tasks[0].description
        assert [entry["context"]["agent"] for entry in executor.ledger()] == ["forecaster"] * 2


def test_an_empty_answer_is_an_empty_output(model):
    model.otherwise = ""
    assert [task.output for task in AgentsRunner().run().tasks] == ["", ""]


def test_a_role_cannot_call_another_roles_tool(model):
    model.turns += ["Fine.", Call("get_weather", {"city": "Faro"}), repeat_result]
    result = AgentsRunner(tools=[tools.get_weather, tools.add]).run()
    assert "not found" in result.output
    assert result.warnings == [
        "budget: the model called 'get_weather', which accountant does not have"
    ]


def test_which_model_each_role_gets(model, monkeypatch):
    def models(**options):
        model.requests.clear()
        AgentsRunner(**options).run()
        return [request["model"] for request in model.requests]

    assert models() == ["gpt-4o-mini", "claude-sonnet"]
    monkeypatch.setenv("OPENAI_MODEL_NAME", "llama3")
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("OPENAI_API_BASE", model.url)
    assert models() == ["llama3", "claude-sonnet"]
    assert models(llm="openai/mine") == ["mine", "mine"]
    monkeypatch.delenv("OPENAI_API_KEY")
    assert models(llm={"model": "keyed", "api_key": "sk-given"}) == ["keyed", "keyed"]


def test_results_are_placed_once_and_never_read_as_placeholders(model, folder):
    (folder / "agents.yaml").write_text(
        "agents: {writer: {role: Writer}}\n"
        "steps:\n"
        "  - {agent: writer, action: Draft}\n"
        "  - {agent: writer, action: 'Shorten <{{previous_output}}>'}\n"
    )
    model.turns.append("{{previous_output}} {topic} TERMINATE")
    AgentsRunner(topic="tea").run()
    assert "Shorten <{{previous_output}} {topic} TERMINATE>" in text_of(model.requests[1])
    assert text_of(model.requests[1]).count("TERMINATE") == 1


@pytest.mark.parametrize(("in_file", "given"), [(0.2, None), (100, 0.2)])
def test_tool_timeout(model, folder, in_file, given):
    one_role(folder, ["tools: [hang]", f"tool_timeout: {in_file}"])
    model.turns += [Call("hang"), repeat_result]
    output = AgentsRunner(tools=[tools.hang], tool_timeout=given, isolate=True).run().output
    assert "exceeded 0.2s" in output


@pytest.mark.parametrize(("openai_name", "expected"), [("", "mistral"), ("llama3", "llama3")])
def test_model_name_is_read_after_openais_own(model, folder, monkeypatch, openai_name, expected):
    monkeypatch.setenv("OPENAI_MODEL_NAME", openai_name)
    monkeypatch.setenv("MODEL_NAME", "mistral")
    one_role(folder, [])
    AgentsRunner().run()
    assert model.requests[0]["model"] == expected


def test_warnings_are_logged_with_their_place(model, folder, caplog):
    one_role(folder, ["tools: [ad, get_weather]", "tool_timeout: 900"])
    unknown, too_long = AgentsRunner(tools=[tools.add, tools.get_weather]).run().warnings[-2:]
    assert unknown.startswith("agents.yaml:3:13: ") and "add" in unknown
    assert "get_weather stops at its own timeout of 300s" in too_long
    assert unknown in caplog.text


def test_approval(model, folder):
    one_role(folder, ["tools: [refund]"])
    refund = tool(tools.refund, confirm=True)
    model.turns += [Call("refund", {"order": "A1", "amount": 5}), repeat_result] * 2
    assert "refunded" not in AgentsRunner(tools=[refund]).run().output
    assert '"refunded": 5' in AgentsRunner(tools=[refund], approval=AutoApprove()).run().output
    with pytest.raises(ValueError, match="approval"):
        AgentsRunner(executor=Executor(), approval=AutoApprove())


def test_turns_are_bounded_and_code_is_not_run(model, folder):
    one_role(folder, ["tools: [add]"])
    code = "```sh\ntouch ran\n```"
    model.otherwise = lambda request: Call("add", {"a": 1, "b": 1}) if offered(request) else code
    result = AgentsRunner(tools=[tools.add]).run()
    assert (result.output, len(model.requests)) == (code, MAX_ROUNDS + 1)
    assert [m["role"] for m in model.requests[-1]["messages"][-2:]] == ["tool", "user"]
    assert result.tasks[0].messages[-2] == {"role": "user", "content": LAST_TURN}
    assert f"{MAX_ROUNDS} rounds" in result.warnings[-1]
    assert not list(folder.rglob("ran"))


async def test_cancelling_a_run_stops_its_tool(model, folder, beacon):
    one_role(folder, ["tools: [hang]"])
    model.turns.append(Call("hang", {"beacon": beacon.path}))
    run = asyncio.create_task(AgentsRunner(tools=[tools.hang], isolate=True).arun())
    await beacon.started()
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert not beacon.is_running()


def test_each_failure_is_one_clear_line(model, folder, monkeypatch):
    def failure(kind):
        with pytest.raises(SidecallError) as raised:
            AgentsRunner().run()
        assert raised.value.kind == kind and "\n" not in str(raised.value)
        return str(raised.value)

    model.turns.append(Refusal(401, "Incorrect\nAPI key"))
    assert failure("model_failed").endswith(f"gpt-4o-mini at {model.url}: Incorrect API key")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://me:key@127.0.0.1:{closed.getsockname()[1]}")
        assert failure("model_failed").startswith(
            "Cannot reach the model gpt-4o-mini at http://127"
        )
    monkeypatch.delenv("OPENAI_API_KEY")
    assert failure("setup").startswith("OPENAI_API_KEY is not set")
    (folder / "agents.yaml").write_text("roles: {idle: {role: Idler}}")
    assert "no tasks" in failure("setup")
    (folder / "agents.yaml").write_text("roles:\n  a: [\n")
    with pytest.raises(InvalidFileError):
        AgentsRunner().run()


async def test_every_file_of_the_corpus_runs_to_its_end(model, corpus, executor):
    paths, ran = sorted((corpus / "agents").glob("*.yaml")), 0
    assert len(paths) == 61
    for path in paths:
        tasks = (await executor._arequest("agents/load", {"path": str(path)}))["tasks"]
        if not tasks:
            continue
        model.requests.clear()
        result = await AgentsRunner(path, executor=executor).arun()
        assert len(result.tasks) == len(tasks)
        for task, request in zip(tasks, model.requests, strict=True):
            for piece in task["description"].split("{{previous_output}}"):
                assert piece.strip() in text_of(request), path.name
        ran += 1
    assert ran > 30


def test_what_cannot_be_a_tool_is_skipped_with_a_warning(model, caplog):
    def add(a: int, b: int) -> int:
        return 0

    model.turns += ["Sunny.", Call("add", {"a": 1, "b": 2}), repeat_result]
    given = [tools.add, lambda: 1, 7, add, tools.add, tools.get_weather]
    result = AgentsRunner(tools=given).run()
    assert result.output == "3"
    reasons = ["has no name", "7 is not callable", "a different tool of that name"]
    assert all(why in text for why, text in zip(reasons, result.warnings, strict=True))
    assert all(text in caplog.text for text in result.warnings)


@pytest.mark.parametrize("nothing", ["", " ", "null"])
def test_a_model_may_write_nothing_for_no_arguments(model, folder, nothing):
    def ping() -> str:
        return "pong"

    (folder / "agents.yaml").write_text("roles:\n  clerk:\n    tools: [ping]\n    tasks: [Ping]\n")
    model.turns += [Call("ping", nothing), repeat_result]
    assert AgentsRunner(tools=[ping]).run().output == "pong"


class SearchTool:
    name = "Web Search"
    description = "Searches."

    def _run(self, query: str):
        return f"All about {query}."


def test_a_role_may_name_a_tool_by_its_class(model, folder):
    role = "roles:\n  clerk:\n    tools: [SearchTool, Web Search]\n    tasks: [Look]\n"
    (folder / "agents.yaml").write_text(role)

    def search(request):
        [offered] = request["tools"]
        return Call(offered["function"]["name"], {"query": "ink"})

    model.turns += [search, repeat_result]
    result = AgentsRunner(tools=[SearchTool]).run()
    assert (result.output, result.warnings) == ("All about ink.", [])


@pytest.mark.skipif(sys.platform != "linux", reason="a sandbox needs Linux")
def test_a_role_runs_code_only_if_both_the_file_and_the_caller_allow_it(model, folder):
    (folder / ".env").write_text("KEY=hunter2")
    assert not AgentsRunner(tools=[tools.get_weather, tools.add], allow_code=True).run().warnings
    assert [offered(each) for each in model.requests] == [["get_weather"], ["add"]]

    one_role(folder, ["allow_code_execution: true"])
    [warning] = AgentsRunner().run().warnings
    assert "agents.yaml:3:" in warning and "allow_code=True" in warning
    assert offered(model.requests[-1]) == []

    code = "open('made', 'w').close(); print(6 * 7); open('../.env')"
    model.turns += [Call("execute_code", {"language": "python", "code": code}), repeat_result]
    output = AgentsRunner(allow_code=True).run().output
    assert "42" in output and f"The sandbox refused {folder}/.env" in output
    assert (folder / "coding/made").exists()
