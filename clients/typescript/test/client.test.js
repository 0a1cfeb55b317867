import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ArgumentsError, Sidecall, SidecallError, SidecarError, withContent } from "sidecall";
import {
  cancelOnceStarted,
  configOf,
  deferred,
  folderOf,
  IMAGE,
  rejection,
  start,
  tool,
} from "./support.js";

const hang = tool("hang", async (_, { signal, progress }) => {
  progress("started");
  await once(signal, "abort");
  throw signal.reason;
});

/** A sidecar with one tool that needs approval, and the list of its runs. */
async function guarded(t, onApproval) {
  const sidecall = await start(t, { onApproval });
  const runs = [];
  const inputSchema = { type: "object", properties: { n: { type: "integer" } } };
  await sidecall.register([tool("pay", (args) => runs.push(args), { confirm: true, inputSchema })]);
  return { sidecall, runs };
}

test("lists and calls a host tool, with progress and context", async (t) => {
  const sidecall = await start(t);
  const changed = deferred();
  sidecall.on("tools/listChanged", changed.resolve);
  const add = tool("add", ({ a, b }, { progress, context, callId }) => {
    progress(1);
    progress(2);
    return [a + b, context.agent, callId];
  });
  await sidecall.register([add, tool("nothing", () => {})]);
  await changed.promise;
  assert.deepEqual((await sidecall.list()).map(({ name }) => name).sort(), ["add", "nothing"]);

  const reports = [];
  const options = { context: { agent: "x" }, callId: "c", onProgress: (n) => reports.push(n) };
  assert.deepEqual((await sidecall.call("add", '{"a": 1, "b": 2}', options)).value, [3, "x", "c"]);
  assert.deepEqual(reports, [1, 2]);
  assert.equal((await sidecall.call("nothing")).value, null);
  const { entries } = await sidecall.request("ledger/query", { callId: "c" });
  assert.equal(entries[0].outcome, "ok");
});

test("tools are listed in each format", async (t) => {
  const sidecall = await start(t);
  await sidecall.register([tool("a", () => 1, { tags: ["x"], inputSchema: {} }), hang]);
  for (const [format, schemaOf] of Object.entries({
    plain: (listed) => listed.inputSchema,
    openai: (listed) => listed.function.parameters,
    anthropic: (listed) => listed.input_schema,
    mcp: (listed) => listed.inputSchema,
  })) {
    const [listed, ...others] = await sidecall.list({ format, tags: ["x"] });
    const seen = [schemaOf(listed).type, "toolId" in listed, others];
    assert.deepEqual(seen, ["object", format === "plain", []]);
  }
});

test("a tool returns content beside its value", async (t) => {
  const sidecall = await start(t);
  let run;
  await sidecall.register([tool("t", () => run())]);
  const text = (text) => ({ type: "text", text });
  const file = { type: "resource", resource: { uri: "file:///a", blob: "AA==" } };
  for (const [returned, value, content] of [
    [withContent({ n: 1 }, [IMAGE]), { n: 1 }, [text('{"n":1}'), IMAGE]],
    [withContent(1, [file, text("one")]), 1, [file, text("one")]],
    [withContent(undefined, [IMAGE]), null, [IMAGE]],
    [{ value: 1, content: [IMAGE] }, { value: 1, content: [IMAGE] }, undefined],
  ]) {
    run = () => returned;
    const result = await sidecall.call("t");
    assert.deepEqual([result.value, result.content], [value, content]);
  }
  for (const [mistake, message] of [
    [() => withContent([IMAGE]), /takes a value and an array/],
    [() => withContent(1, [IMAGE, null]), /content\[1\]\.type must be a string/],
    [() => withContent(1, [{ ...IMAGE, data: Buffer.of(1) }]), /content\[0\]\.data .*base64/],
    [() => withContent(1, [{ type: "resource" }]), /content\[0\]\.resource\.uri/],
    [() => [withContent(1, [IMAGE])], /only be the whole/],
  ]) {
    run = mistake;
    await assert.rejects(sidecall.call("t"), { kind: "tool_failed", message });
  }
});

test("a tool gets its caller's traceparent, and a taken name leaves it unlisted", async (t) => {
  const sidecall = await start(t);
  await sidecall.register([tool("trace", () => "first")]);
  const second = tool("trace", (_, { traceparent }) => traceparent);
  const { registered } = await sidecall.register([second], { unlistedIfTaken: true });
  const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  assert.equal((await sidecall.call(registered[0], {}, { traceparent })).value, traceparent);
  assert.equal((await sidecall.call("trace")).value, "first");
});

test("a subscriber gets a worker's log records", async (t) => {
  const config = new URL("../../../protocol/conformance/fixtures/worker.toml", import.meta.url);
  const sidecall = await start(t, { config: config.pathname });
  const logged = deferred();
  sidecall.on("telemetry/log", logged.resolve);
  await sidecall.subscribe({ logLevels: { "": 20 } });
  await sidecall.call("report");
  assert.equal((await logged.promise).message, "the token is none");
});

test("calls side by side each get their own answer", async (t) => {
  const sidecall = await start(t);
  const { registered } = await sidecall.register([tool("echo", ({ n }) => n)], { listed: false });
  const numbers = [...Array(200).keys()];
  const results = await Promise.all(numbers.map((n) => sidecall.call(registered[0], { n })));
  assert.deepEqual(
    results.map(({ value }) => value),
    numbers,
  );
  await sidecall.unregister([registered[0].toolId]);
  assert.equal((await rejection(sidecall.call(registered[0]))).kind, "unknown_tool");
});

test("errors have a kind and its data", async (t) => {
  class StockError extends Error {}
  const sidecall = await start(t);
  const issues = [{ path: "/n", message: "It is odd." }];
  await sidecall.register([
    tool("fail", () => Promise.reject(new StockError("none left"))),
    tool("picky", () => Promise.reject(new ArgumentsError(issues))),
    tool("checked", () => 1, { confirm: true, validate: () => issues }),
    tool("lossy", () => ({ n: Number.NaN })),
  ]);
  const failed = await rejection(sidecall.call("fail"));
  assert.ok(failed instanceof SidecallError && failed.is("tool_failed") && !failed.is("denied"));
  assert.deepEqual([failed.code, failed.data.type, failed.data.ran], [1006, "StockError", "yes"]);
  assert.match(failed.data.traceback, /client\.test\.js/);
  for (const name of ["picky", "checked"]) {
    const refused = await rejection(sidecall.call(name, {}, { approval: "wait" }));
    assert.deepEqual(refused.data.issues, issues);
  }
  assert.match((await rejection(sidecall.call("lossy"))).message, /'n' is NaN/);
  await assert.rejects(sidecall.call("fail", { n: new Set() }), TypeError);
  await assert.rejects(sidecall.register([hang, hang]), /Two tools are named 'hang'/);
});

test("a signal or a timeout stops a host tool", async (t) => {
  const sidecall = await start(t, { config: configOf(t, "grace = 60") });
  await sidecall.register([hang]);
  const early = await rejection(sidecall.call("hang", {}, { signal: AbortSignal.abort() }));
  assert.deepEqual([early.kind, early.data.ran], ["cancelled", "no"]);
  assert.deepEqual((await sidecall.request("ledger/query", {})).entries, []);

  const { error } = await cancelOnceStarted(sidecall, "hang");
  assert.deepEqual([error.kind, error.data.stopped], ["cancelled", true]);
  assert.equal((await rejection(sidecall.call("hang", {}, { timeout: 0.05 }))).kind, "timeout");
});

test("the callback approves, and may edit", async (t) => {
  const edit = { decision: "approve", arguments: { n: 5 } };
  const { sidecall, runs } = await guarded(t, async (asked) => asked.arguments.n === 1 || edit);
  await sidecall.call("pay", { n: 1 });
  await sidecall.call("pay", { n: 500 });
  assert.deepEqual(runs, [{ n: 1 }, { n: 5 }]);
});

for (const [name, onApproval] of Object.entries({
  "no callback": undefined,
  "a no": () => false,
  "no verdict": () => {},
  "a truthy verdict that is not true": () => "no",
  "an object with no decision": () => ({}),
  "a callback that throws": () => Promise.reject(new Error("a bug")),
  "a bad edit": () => ({ decision: "approve", arguments: { n: "many" } }),
})) {
  test(`${name} denies`, async (t) => {
    const { sidecall, runs } = await guarded(t, onApproval);
    assert.equal((await rejection(sidecall.call("pay"))).kind, "denied");
    assert.deepEqual(runs, []);
  });
}

test("cancelling closes the dialog, and its late yes runs nothing", async (t) => {
  const controller = new AbortController();
  const closed = deferred();
  const { sidecall, runs } = await guarded(t, async (_, signal) => {
    controller.abort();
    closed.resolve(await once(signal, "abort"));
    return true;
  });
  const error = await rejection(sidecall.call("pay", {}, { signal: controller.signal }));
  await closed.promise;
  assert.deepEqual([error.kind, runs], ["cancelled", []]);
});

test("a queued call keeps its tool, though that is replaced meanwhile", async (t) => {
  const sidecall = await start(t);
  const gate = deferred();
  await sidecall.register([tool("t", () => gate.promise, { maxConcurrency: 1 })]);
  const calls = [sidecall.call("t"), sidecall.call("t")];
  await sidecall.register([tool("t", () => "new")], { replace: true });
  gate.resolve("old");
  const results = await Promise.all([...calls, sidecall.call("t")]);
  assert.deepEqual(
    results.map(({ value }) => value),
    ["old", "old", "new"],
  );
});

test("a deferred call is resumed, and does not reach the callback", async (t) => {
  const { sidecall, runs } = await guarded(t, () => false);
  const { approvalId } = (await rejection(sidecall.call("pay", {}, { approval: "defer" }))).data;
  await sidecall.request("approval/respond", { approvalId, decision: "approve" });
  await sidecall.resume(approvalId);
  assert.deepEqual(runs, [{}]);
});

test("closing stops calls and refuses new ones", async (t) => {
  const sidecall = await start(t);
  await sidecall.register([hang]);
  const onProgress = () => sidecall.close();
  assert.equal((await rejection(sidecall.call("hang", {}, { onProgress }))).kind, "cancelled");
  await assert.rejects(sidecall.list(), SidecarError);
});

test("a sidecar that cannot start says why", async () => {
  const missing = { name: "SidecarError", message: /Could not start .*SIDECALL_BIN/ };
  await assert.rejects(Sidecall.start({ binary: "./missing" }), missing);
  const refused = { name: "SidecarError", message: /status 2[\s\S]*missing\.toml/ };
  await assert.rejects(Sidecall.start({ config: "missing.toml", state: ":memory:" }), refused);
});

test("a replay answers from the export, and a reloaded rule applies to it", async (t) => {
  const [config, replay] = [configOf(t, ""), join(folderOf(t), "a run.jsonl")];
  writeFileSync(replay, '{"tool": "stock", "arguments": {}, "value": 12}\n'.repeat(2));
  const sidecall = await start(t, { config, replay, reloadable: true });
  await sidecall.register([tool("stock", () => assert.fail("the tool ran"))]);
  assert.equal((await sidecall.call("stock")).value, 12);

  writeFileSync(config, 'default_action = "deny"');
  assert.deepEqual(await sidecall.request("config/reload", {}), { needsRestart: [], warnings: [] });
  assert.equal((await rejection(sidecall.call("stock"))).kind, "denied");
});
