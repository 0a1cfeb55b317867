import assert from "node:assert/strict";
import { test } from "node:test";
import { configOf, rejection, start, tool } from "./support.js";

const LONG = "1.123456789012345678";

const SEND = `
[[command]]
name = "send"
description = "Send."
argv = ["echo", "{amounts}", "{changed}"]
input_schema = { type = "object", properties = { amounts = { type = "array" }, changed = {} } }

[tool.send]
confirm = true
`;

test("an edit leaves the digits of the other numbers alone", async (t) => {
  const edit = ({ arguments: args }) => ({
    decision: "approve",
    arguments: { ...structuredClone(args), changed: args.changed * 2 },
  });
  const sidecall = await start(t, { config: configOf(t, SEND), onApproval: edit });
  const sent = `{"amounts":[${LONG},1.10,12345678901234567890],"changed":1.50}`;
  const edited = `${LONG} 1.10 12345678901234567890 3`;
  assert.equal((await sidecall.call("send", sent)).value.trim(), edited);

  await rejection(sidecall.call("send", sent, { approval: "defer" }));
  const { value: request } = await sidecall.approvals().next();
  await sidecall.request("approval/respond", { approvalId: request.approvalId, ...edit(request) });
  assert.equal((await sidecall.resume(request.approvalId)).value.trim(), edited);
});

test("a rule judges the double that the tool gets", async (t) => {
  const rule = '[[rule]]\ntool = "pay"\nwhen = "args.n == 100"\naction = "deny"';
  const sidecall = await start(t, { config: configOf(t, rule) });
  const runs = [];
  await sidecall.register([tool("pay", ({ n }) => runs.push(n))]);
  const refusal = await rejection(sidecall.call("pay", '{"n": 99.99999999999999999999}'));
  assert.equal(refusal.kind, "denied");
  await rejection(sidecall.call("pay", '{"n": 1e400}'));
  for (const n of [LONG, "1e20", "100000000000000000001"])
    await sidecall.call("pay", `{"n": ${n}}`);
  assert.deepEqual(runs, [Number(LONG), 1e20, 100000000000000000001n]);
});

test("closures share cached results only if their identity is equal", async (t) => {
  const sidecall = await start(t);
  const inbox = async (user, identity) => {
    const cached = tool("inbox", () => user, { cacheTtl: 60, cacheScope: "global", identity });
    await sidecall.register([cached], { replace: true });
    return (await sidecall.call("inbox")).value;
  };
  assert.deepEqual([await inbox("ann"), await inbox("bo")], ["ann", "bo"]);
  assert.deepEqual([await inbox("ann", "1"), await inbox("bo", "1")], ["ann", "ann"]);
});

test("an approver or a tool that calls itself is stopped", async (t) => {
  const kinds = [];
  const again = (name) =>
    sidecall.call(name).then(
      () => true,
      ({ kind }) => kinds.push(kind) > 0,
    );
  let calls = 0;
  const config = configOf(t, "[limits]\ncall_depth = 5");
  const sidecall = await start(t, { config, onApproval: () => ++calls > 50 || again("pay") });
  const loop = tool("loop", () => ++calls > 50 || again("loop"));
  await sidecall.register([tool("pay", () => 1, { confirm: true }), loop]);
  await sidecall.call("pay");
  await sidecall.call("loop");
  assert.deepEqual(kinds, ["limit", "limit"]);
});

test("requests are listed past the end of a page", async (t) => {
  const sidecall = await start(t);
  await sidecall.register([tool("pay", () => 1, { confirm: true })]);
  const defer = (_, n) => rejection(sidecall.call("pay", { n }, { approval: "defer" }));
  await Promise.all(Array.from({ length: 1001 }, defer));
  const listed = new Set();
  for await (const request of sidecall.approvals()) listed.add(request.arguments.n);
  assert.equal(listed.size, 1001);
});
