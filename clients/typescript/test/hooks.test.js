import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Sidecall, SidecallError, withContent } from "sidecall";
import { configOf, deferred, IMAGE, rejection, start, tool } from "./support.js";

const LONG = "1.123456789012345678";

/** A sidecar with two hooks whose methods a test sets as it goes, and the runs of its `echo`. */
async function hooked(t, options) {
  const idle = () => ({ beforeTool() {}, afterTool() {}, onToolError() {} });
  const hooks = [idle(), idle()];
  const use = (...methods) => {
    for (const [index, hook] of hooks.entries()) Object.assign(hook, idle(), methods[index]);
  };
  const sidecall = await start(t, { hooks, ...options });
  const runs = [];
  const inputSchema = { type: "object", properties: { n: { type: "integer" } } };
  await sidecall.register([
    tool("echo", (args) => runs.push(args) && args, { inputSchema }),
    tool("fail", () => Promise.reject(new Error("none left"))),
    tool("chart", () => withContent({ n: 1 }, [IMAGE])),
  ]);
  return { sidecall, runs, use };
}

function bug() {
  throw new Error("a bug");
}

test("hooks run in order, each on what the last has left", async (t) => {
  const { sidecall, runs, use } = await hooked(t);
  const double = { beforeTool: async (call) => ({ arguments: { n: call.arguments.n * 2 } }) };
  const inPlace = { beforeTool: (call) => void call.arguments.n++ };
  const wrap = { afterTool: async (call, value) => ({ value: [call.arguments.n, value] }) };
  for (const [hooks, value, ran] of [
    [[], { n: 5 }, 1],
    [[double, inPlace], { n: 11 }, 1],
    [[inPlace], { n: 6 }, 1],
    [[{ beforeTool: () => ({ value: undefined }) }, { beforeTool: bug }], null, 0],
    [[wrap, wrap], [5, [5, { n: 5 }]], 1],
    [[{ afterTool: (_, value) => void delete value.n }], {}, 1],
    [[{ afterTool: () => ({ value: undefined }) }], null, 1],
  ]) {
    use(...hooks);
    assert.deepEqual((await sidecall.call("echo", { n: 5 })).value, value);
    assert.equal(runs.splice(0).length, ran);
  }

  use({ beforeTool: ({ tool, callId, context }) => ({ value: [tool, callId, context.userId] }) });
  const seen = await sidecall.call("echo", {}, { callId: "c", context: { userId: "ada" } });
  assert.deepEqual(seen.value, ["echo", "c", "ada"]);

  use({ beforeTool: () => ({ arguments: { n: "many" } }) });
  await assert.rejects(sidecall.call("echo"), { message: /\bn\b.*integer/ });
  assert.deepEqual(runs, []);

  use({ afterTool: (_, value) => ({ value: { ...value } }) });
  assert.deepEqual((await sidecall.call("chart")).content.at(-1), IMAGE);
  use(wrap);
  assert.equal((await sidecall.call("chart")).content, undefined);
});

test("a hook that refuses, fails or is unclear lets nothing through", async (t) => {
  const { sidecall, runs, use } = await hooked(t);
  const unclear = [
    [bug, /a bug/],
    [() => Promise.reject(undefined), /a hook failed/],
    [() => false, /must return nothing or/],
    [() => "hidden", /must return nothing or/],
    [() => new Error("returned"), /must return nothing or/],
    [() => ({ n: "hidden" }), /must return nothing or/],
    [() => ({ value: 1, deny: "both" }), /must return nothing or/],
    [() => ({ value: Number.NaN }), /JSON cannot hold/],
    [() => ({ value: bug }), /JSON cannot hold/],
    [() => ({ value: withContent(1, []) }), /only be the whole/],
  ];
  for (const [beforeTool, message] of [
    [() => ({ deny: "not today" }), /not today/],
    [() => ({ deny: undefined }), /a hook refused it/],
    [() => ({ arguments: undefined }), /not an object/],
    [() => ({ arguments: null }), /not an object/],
    ...unclear,
  ]) {
    use({ beforeTool }, { beforeTool: () => {} });
    await assert.rejects(sidecall.call("echo"), { kind: "denied", message });
  }
  assert.deepEqual(runs, []);

  for (const [afterTool, message] of unclear) {
    use({ afterTool });
    const error = await rejection(sidecall.call("echo"));
    assert.deepEqual([error.kind, error.data.ran], ["denied", "yes"]);
    assert.match(error.message, message);
    assert.doesNotMatch(error.message, /hidden/);
  }
});

test("onToolError gives a value for a failed run, and cannot undo a denial", async (t) => {
  const { sidecall, use } = await hooked(t);
  const onToolError = (_, error) => ({ value: error instanceof SidecallError && error.kind });
  use({}, { onToolError });
  assert.equal((await sidecall.call("fail")).value, "tool_failed");
  use({ beforeTool: () => ({ deny: "no" }), onToolError });
  await assert.rejects(sidecall.call("fail"), { kind: "denied" });

  use({ onToolError: bug });
  const warned = once(process, "warning");
  await assert.rejects(sidecall.call("fail"), { kind: "tool_failed", message: /none left/ });
  assert.equal((await warned)[0].message, "a bug");
});

test("a late hook denies, is told so, and is the last to run", async (t) => {
  const { sidecall, runs, use } = await hooked(t, { config: configOf(t, "hook_timeout = 0.05") });
  const told = deferred();
  const late = ({ signal }) => (signal.aborted ? Promise.resolve() : once(signal, "abort"));
  use(
    { beforeTool: (call) => late(call).then(told.resolve) },
    { beforeTool: () => void runs.push("second hook") },
  );
  await assert.rejects(sidecall.call("echo"), { kind: "denied", message: /hook_timeout/ });
  await told.promise;
  await sidecall.list();
  assert.deepEqual(runs, []);
});

const NUMBERS = `
[[command]]
name = "send"
description = "Send."
argv = ["echo", "{kept}", "{changed}"]
input_schema = { type = "object", properties = { kept = { type = "array" }, changed = {} } }
`;

test("numbers that a hook leaves alone keep their digits", async (t) => {
  const { sidecall, use } = await hooked(t, { config: configOf(t, NUMBERS) });
  const send = async (kept) =>
    (await sidecall.call("send", `{"kept":${kept},"changed":1.50}`)).value.trim();
  const kept = `[${LONG},1.10,12345678901234567890,[-0],"\\\\","\\" 1.10"]`;
  const shown = `${LONG} 1.10 12345678901234567890 [-0] \\ " 1.10`;
  assert.equal(await send(kept), `${shown} 1.50`);
  use({
    beforeTool: (call) => ({ arguments: { ...structuredClone(call.arguments), changed: 3 } }),
  });
  assert.equal(await send(kept), `${shown} 3`);
  use({ beforeTool: (call) => void call.arguments.kept.shift() });
  assert.equal(await send(`[{"n":2.0},{"n":${LONG}}]`), `{"n":${LONG}} 1.50`);
});

test("so do those of a result", async (t) => {
  const result = `{"n":${LONG},"rows":[{"n":1.0},{"n":2.50}],"text":"private"}`;
  const script = `
    echo '{"jsonrpc":"2.0","id":0,"method":"tools/register","params":{"tools":[{"name":"raw","inputSchema":{}}]}}'
    while read -r line; do case $line in *tools/execute*)
      id=\${line#*'"id":'}; echo '{"jsonrpc":"2.0","id":'"\${id%%,*}"',"result":{"value":${result}}}'
    esac; done`;
  const config = configOf(
    t,
    `[[worker]]\nargv = ["sh", "-c", ${JSON.stringify(script)}]\n[tool.raw]\nmax_result_chars = 60`,
  );
  const afterTool = (_, { n, rows }) => ({
    value: { n, rows: rows.slice(1), pad: "x".repeat(60) },
  });
  const sidecall = await start(t, { config, hooks: { afterTool } });
  assert.match(
    (await sidecall.call("raw")).text,
    /^\{"n":1\.123456789012345678,"rows":\[\{"n":2\.50\}/,
  );
});

test("a hook's own calls are nested, so one that calls itself is stopped", async (t) => {
  const config = configOf(t, "[limits]\ncall_depth = 4");
  const { sidecall, use } = await hooked(t, { config });
  for (const method of ["beforeTool", "afterTool"]) {
    let depth = 0;
    const again = async () => void (++depth < 50 && (await sidecall.call("echo")));
    use({ [method]: again });
    await assert.rejects(sidecall.call("echo"), { kind: "denied", message: /call_depth/ });
    assert.ok(depth <= 5);
  }
  const outer = async (call) => void (call.tool === "echo" && (await sidecall.call("fail")));
  use({ beforeTool: outer }, { beforeTool: () => ({ deny: "the cause" }) });
  assert.equal((await rejection(sidecall.call("echo"))).data.reason, "the cause");
});

test("what is no hook is refused at the start, and a misspelt method is pointed out", async (t) => {
  class Audit {
    before_tool() {}
    afterTool() {
      return { value: this instanceof Audit };
    }
  }
  for (const hooks of [Audit, () => {}, {}, [undefined], null, { beforeTool: true }]) {
    await assert.rejects(Sidecall.start({ hooks }), { name: "TypeError", message: /not a hook/ });
  }
  const warned = once(process, "warning");
  const sidecall = await start(t, { hooks: new Audit() });
  assert.match((await warned)[0].message, /'before_tool' is never called.*'beforeTool'/);
  await sidecall.register([tool("t", () => 1)]);
  assert.equal((await sidecall.call("t")).value, true);
});
