import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { after, test } from "node:test";
import { findProgram, type ProgramSearch } from "../src/program";

const root = mkdtempSync(path.join(tmpdir(), "sidecall-"));
const at = (name: string) => path.join(root, name);
after(() => rmSync(root, { recursive: true }));

for (const bin of ["work/.venv/bin", "work/own", "work-tools", "conda/bin", "data", "links"]) {
  mkdirSync(at(bin), { recursive: true });
}
for (const bin of ["work/.venv/bin", "work/own", "work-tools"]) {
  writeFileSync(at(`${bin}/sidecall`), "", { mode: 0o755 });
}
writeFileSync(at("data/sidecall"), "", { mode: 0o644 });
writeFileSync(at("work/.venv/pyvenv.cfg"), "");
symlinkSync(at("work/own/sidecall"), at("links/sidecall"));
symlinkSync(at("work"), at("alias"));

const onPath = (...folders: string[]) => ({ PATH: folders.map(at).join(":") });
const find = (search: Partial<ProgramSearch>) =>
  findProgram({
    setting: "",
    folder: at("work"),
    pythonBins: [],
    untrusted: [],
    env: onPath("data", "work-tools"),
    ...search,
  });

test("the setting comes first, then Python's environments, then the PATH", () => {
  const pythonBins = [at("conda/bin"), at("work/.venv/bin")];
  const cases: [Partial<ProgramSearch>, string | undefined][] = [
    [{ pythonBins, setting: "own/sidecall" }, "work/own/sidecall"],
    [{ pythonBins, setting: `\${workspaceFolder}/own/sidecall` }, "work/own/sidecall"],
    [{ pythonBins, setting: "missing/sidecall" }, undefined],
    [{ pythonBins, setting: "./own" }, undefined],
    [{ pythonBins }, "work/.venv/bin/sidecall"],
    [{}, "work-tools/sidecall"],
    [{ env: {} }, undefined],
  ];
  for (const [search, file] of cases) assert.equal(find(search)?.file, file && at(file));
});

test("nothing in an untrusted folder is found, however it is reached", () => {
  const searches: Partial<ProgramSearch>[] = [
    { setting: "own/sidecall" },
    { setting: at("links/sidecall") },
    { pythonBins: [at("work/.venv/bin")], env: {} },
    { env: onPath("work/.venv/bin", "alias/own", "links") },
    { env: { PATH: path.relative(".", at("work/own")) } },
  ];
  for (const untrusted of [[at("work")], [at("alias")]]) {
    for (const search of searches) assert.equal(find({ ...search, untrusted }), undefined);
    const program = find({ untrusted, env: onPath("work/own", "work-tools") });
    assert.deepEqual(program, { file: at("work-tools/sidecall"), env: onPath("work-tools") });
  }
});

test("the program runs in the environment that has it, else in the likeliest", () => {
  const env = { ...onPath("work-tools"), VIRTUAL_ENV: "/another" };
  assert.deepEqual(find({ env, pythonBins: [at("conda/bin"), at("work/.venv/bin")] })?.env, {
    ...onPath("work/.venv/bin", "work-tools"),
    VIRTUAL_ENV: at("work/.venv"),
  });
  assert.deepEqual(find({ env, pythonBins: [at("missing/bin"), at("conda/bin")] })?.env, {
    ...onPath("conda/bin", "work-tools"),
    VIRTUAL_ENV: undefined,
  });
});
