"""Tools follow their file for an editor, and for nobody else."""

import pytest

TEAM = "roles: {a: {tasks: [x], tools: [added]}}"
ADDED = "def added() -> int:\n    return 1\n"


def in_place(path, text):
    path.write_text(text)


def by_rename(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def names(client):
    return [tool["name"] for tool in client.request("tools/list", {})["tools"]]


@pytest.mark.parametrize("save", [in_place, by_rename])
def test_each_save_reloads_and_a_broken_one_keeps_the_old_tools(editor, folder, save):
    assert editor.diagnostics("agents.yaml", editor.open("agents.yaml", TEAM))
    save(folder / "tools.py", ADDED)
    editor.diagnostics("agents.yaml", until=lambda found: not found)
    assert names(editor) == ["added"]

    save(folder / "tools.py", ADDED + "\ndef broken(:\n")
    [why] = editor.diagnostics("tools.py", until=bool)
    assert (why["range"]["start"]["line"], why["severity"]) == (3, 1)
    assert "SyntaxError" in why["message"]
    assert editor.request("tools/call", {"name": "added"})["value"] == 1

    editor.unread.clear()
    save(folder / "tools.py", ADDED.replace("1", "2"))
    assert editor.diagnostics("tools.py") == []
    assert editor.request("tools/call", {"name": "added"})["value"] == 2


def test_a_file_that_is_broken_at_the_start_loads_once_it_is_mended(connect, folder):
    (folder / "tools.py").write_text("\nraise ValueError('not yet')\n")
    editor = connect("--tools", "tools.py")
    [why] = editor.diagnostics("tools.py")
    assert "not yet" in why["message"]
    assert "not yet" in editor.expect("window/showMessage")["params"]["message"]
    assert editor.diagnostics("agents.yaml", editor.open("agents.yaml", TEAM)) == []
    (folder / "tools.py").write_text(ADDED)
    editor.diagnostics("tools.py", until=lambda found: not found)
    assert names(editor) == ["added"]


def test_a_module_that_the_configuration_names_is_watched_too(connect, folder):
    (folder / "sidecall.toml").write_text('[[python]]\nmodule = "tools"\n')
    editor = connect("--config", "sidecall.toml")
    assert editor.diagnostics("agents.yaml", editor.open("agents.yaml", TEAM), until=bool)
    editor.unread.clear()
    by_rename(folder / "tools.py", ADDED)
    editor.diagnostics("agents.yaml", until=lambda found: not found)
    assert names(editor) == ["added"]


def test_an_agents_tools_do_not_change_under_it(connect, editor, folder):
    agent = connect("--tools", "tools.py", capabilities={})
    before = names(agent)
    # By the time that an editor has seen two saves, a watcher would have acted on the first.
    for text in (ADDED, "def broken(:"):
        editor.unread.clear()
        by_rename(folder / "tools.py", text)
        editor.expect("tools/listChanged" if text == ADDED else "window/showMessage")
    assert names(agent) == before


def test_saving_the_configuration_reloads_it_and_follows_its_new_files(connect, folder):
    first, more = '[[python]]\nfile = "tools.py"\n', '[[python]]\nfile = "more.py"\n'
    (folder / "tools.py").write_text(ADDED)
    (folder / "sidecall.toml").write_text(first)
    editor = connect("--config", "sidecall.toml")
    agent = connect("--config", "sidecall.toml", capabilities={})
    assert names(editor) == names(agent) == ["added"]

    def save(name, text, then):
        editor.unread.clear()
        by_rename(folder / name, text)
        return editor.expect(then)["params"]

    save("sidecall.toml", 'default_action = "deny"\n' + first, "tools/listChanged")
    call = editor.answer(editor.start("tools/call", {"name": "added"}))
    assert call["error"]["data"]["kind"] == "denied"
    assert agent.request("tools/call", {"name": "added"})["value"] == 1

    said = save("sidecall.toml", first + more, "window/showMessage")["message"]
    assert said.startswith("The configuration stays as it was.")
    # The file that was missing is all that it waited for.
    save("more.py", "def more(): ...", "tools/listChanged")
    assert names(editor) == ["added", "more"]
    save("more.py", "def most(): ...", "tools/listChanged")
    assert names(editor) == ["added", "most"]

    said = save("sidecall.toml", "grace = 2\n" + first, "window/showMessage")["message"]
    assert said.endswith("need a restart: grace.")


def test_an_editor_is_told_of_a_configuration_that_it_does_not_load(connect, folder):
    (folder / "sidecall.toml").write_text("[tool.refund]\nconfirm = true\n")
    said = connect("--tools", "tools.py").expect("window/showMessage")["params"]
    assert (said["type"], "sidecall.toml is not read" in said["message"]) == (2, True)
