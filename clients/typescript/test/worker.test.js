import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { SidecarError } from "sidecall";
import {
  cancelOnceStarted,
  configOf,
  folderOf,
  IMAGE,
  rejection,
  start,
  WORKER,
} from "./support.js";

function assertGone(pid) {
  assert.throws(() => process.kill(pid, 0), { code: "ESRCH" });
}

test("values pass through a worker unchanged", async (t) => {
  const sidecall = await start(t, { config: WORKER });
  const args = {
    large: [2n ** 80n, -(2n ** 53n), Number.MAX_SAFE_INTEGER, 0.1234567890123456, 6.02e23],
    text: 'é\u2028\n": 12345678901234567890',
    long: "é".repeat(500_000),
  };
  assert.deepEqual((await sidecall.call("echo", args)).value, args);

  const { value, content } = await sidecall.call("chart");
  assert.deepEqual([value, content], ["Sales", [{ type: "text", text: "Sales" }, IMAGE]]);
});

test("what a tool prints does not touch the wire", async (t) => {
  const sidecall = await start(t, { config: WORKER });
  assert.equal((await sidecall.call("noisy")).value, "real");
});

test("a cancel aborts the tool, lets it tidy up, and ends its process", async (t) => {
  const path = join(folderOf(t), "mark");
  const argv = JSON.stringify(["node", WORKER.replace(/toml$/, "js")]);
  const config = configOf(t, `grace = 60\n[[worker]]\nargv = ${argv}`);
  const sidecall = await start(t, { config });
  const { error, report } = await cancelOnceStarted(sidecall, "tidy", { path });
  assert.deepEqual([error.kind, error.data.stopped], ["cancelled", true]);
  assert.equal(readFileSync(path, "utf8"), "tidied");
  assertGone(report);
});

test("a busy loop and an exit each cost one call", async (t) => {
  const sidecall = await start(t, { config: WORKER });
  assertGone((await cancelOnceStarted(sidecall, "spin")).report);
  assert.equal((await rejection(sidecall.call("quit"))).data.exitStatus, 7);
  assert.deepEqual((await sidecall.call("echo")).value, {});
});

test("calls fail, and do not hang, when the sidecar dies", async (t) => {
  const sidecall = await start(t, { config: WORKER });
  const { value: pid } = await sidecall.call("parent");
  const onProgress = () => process.kill(pid, "SIGKILL");
  const error = await rejection(sidecall.call("spin", {}, { onProgress }));
  assert.ok(error instanceof SidecarError);
  assert.match(error.message, /SIGKILL/);
  assert.notEqual((await sidecall.call("parent")).value, pid);
});

test("a worker refuses what it does not know, and exits after its last answer", (t) => {
  const long = "x".repeat(900_000);
  const input = [
    { id: "a", method: "no/such" },
    { method: "no/such/notification" },
    { id: 1, method: "tools/execute", params: { tool: "missing", arguments: {} } },
    { id: 2, method: "tools/execute", params: { tool: "echo", arguments: { long } } },
  ]
    .map((message) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`)
    .join("");
  const path = join(folderOf(t), "input");
  writeFileSync(path, input);
  const file = openSync(path);
  t.after(() => closeSync(file));

  for (const stdin of [{ input }, { stdio: [file, "pipe", "pipe"] }]) {
    const options = { ...stdin, encoding: "utf8", timeout: 60_000, killSignal: "SIGKILL" };
    const { status, stdout } = spawnSync(process.execPath, [join(WORKER, "../worker.js")], options);
    assert.equal(status, 0);
    const [, method, tool, echo, ...rest] = stdout.split("\n").filter(Boolean).map(JSON.parse);
    assert.deepEqual([method.id, method.error.code], ["a", -32601]);
    assert.deepEqual([tool.id, tool.error.message], [1, "No tool 'missing' is registered here."]);
    assert.deepEqual([echo.result.value, rest], [{ long }, []]);
  }
});
