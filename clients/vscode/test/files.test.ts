import assert from "node:assert/strict";
import { test } from "node:test";
import { isCheckedFile } from "../src/files";

test("a file is checked for its name, or for a top-level key that lists agents", () => {
  const cases: [string, string, boolean][] = [
    ["sidecall.toml", "", true],
    ["pyproject.toml", "roles:", false],
    ["Agents.YML", "", true],
    ["agents.txt", "roles:", false],
    ["team.yaml", "topic: x\r\nroles:\r\n  a: {}", true],
    ["team.yaml", "roles: # a note\n  a: {}", true],
    ["team.yaml", "agents: [{name: a}]", true],
    ["team.yaml", "\uFEFFroles:", true],
    ["team.yaml", "users:\n  roles:\n# roles:\nroles_of_users:", false],
  ];
  for (const [name, text, isChecked] of cases) {
    const found = isCheckedFile(name, () => text);
    assert.equal(found, isChecked, `${name}: ${text}`);
  }
});
