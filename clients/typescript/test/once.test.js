import assert from "node:assert/strict";
import { test } from "node:test";
import { rejection, start, tool } from "./support.js";

test("a decision is heard, and its result can be collected", async (t) => {
  const sidecall = await start(t);
  let runs = 0;
  await sidecall.register([tool("pay", () => ++runs, { confirm: true })]);
  const { approvalId } = (await rejection(sidecall.call("pay", {}, { approval: "defer" }))).data;
  const controller = new AbortController();
  const decisions = sidecall.decisions({ signal: controller.signal });
  const first = decisions.next();

  await sidecall.request("approval/respond", { approvalId, decision: "approve", by: "ada" });
  const { request, outcome, by } = (await first).value;
  assert.deepEqual([request.approvalId, outcome, by], [approvalId, "approved", "ada"]);
  assert.equal((await sidecall.resume(approvalId)).value, 1);
  assert.equal((await sidecall.resume(approvalId, { collect: true })).value, 1);

  const second = decisions.next();
  controller.abort();
  assert.equal((await second).done, true);
});

test("a repeat gets the first call's result, and the tool its key", async (t) => {
  const sidecall = await start(t);
  await sidecall.register([tool("key", (_, context) => context.idempotencyKey, { once: 60 })]);
  const first = await sidecall.call("key");
  const repeat = await sidecall.call("key");
  assert.equal(first.value, first.invocationId);
  assert.deepEqual([repeat.value, repeat.repeats], [first.value, first.invocationId]);
});
