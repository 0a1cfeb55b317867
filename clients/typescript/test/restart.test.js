import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Sidecall, SidecarError } from "sidecall";
import { configOf, deferred, folderOf, rejection, tool } from "./support.js";

/** Notes each start's process id, and fails while there is a file `broken`. */
const WRAPPER = `#!/bin/sh
echo $$ >> starts
if [ -e broken ]; then echo "the disk is gone" >&2; exit 2; fi
exec "\${SIDECALL_BIN:-sidecall}" "$@"
`;

/** A client whose sidecars a test can count and kill. */
async function mortal(t, options = {}) {
  let sidecall;
  t.after(() => sidecall?.close());
  const cwd = folderOf(t);
  writeFileSync(join(cwd, "wrapper"), WRAPPER, { mode: 0o755 });
  sidecall = await Sidecall.start({ state: ":memory:", binary: "./wrapper", cwd, ...options });
  const starts = () => readFileSync(join(cwd, "starts"), "utf8").trim().split("\n").map(Number);
  const signal = (name) => process.kill(starts().at(-1), name);
  /** Resolves when the client knows of the death. */
  const kill = async () => {
    const inFlight = rejection(sidecall.request("approval/watch", { cursor: "0.999" }));
    signal("SIGKILL");
    assert.ok((await inFlight) instanceof SidecarError);
  };
  return { sidecall, cwd, starts, signal, kill };
}

test("calls in flight fail once, and those that follow share a sidecar with the hooks", async (t) => {
  const seen = [];
  const hooks = { beforeTool: (call) => void seen.push(call.arguments.n) };
  const asked = deferred();
  const onApproval = async (request, signal) => {
    asked.resolve(signal);
    if (request.arguments.n === 0) await once(signal, "abort");
    return true;
  };
  const { sidecall, starts, kill } = await mortal(t, { hooks, onApproval });
  const running = deferred();
  const runs = [];
  const hang = (_, { signal }) => {
    runs.push("hang");
    running.resolve(signal);
    return once(signal, "abort");
  };
  await sidecall.register([
    tool("hang", hang),
    tool("pay", ({ n }) => runs.push(n) && n, { confirm: true }),
  ]);
  const inFlight = ["hang", "pay"].map((name) => rejection(sidecall.call(name, { n: 0 })));
  const signals = await Promise.all([running.promise, asked.promise]);
  await kill();
  for (const error of await Promise.all(inFlight)) assert.match(error.message, /SIGKILL/);
  assert.ok(signals.every(({ aborted }) => aborted));

  const warned = once(process, "warning");
  const numbers = Array.from({ length: 20 }, (_, index) => index + 1);
  const args = {};
  const calls = numbers.map((n) => sidecall.call("pay", Object.assign(args, { n })));
  assert.deepEqual(
    (await Promise.all(calls)).map(({ value }) => value),
    numbers,
  );
  const sorted = (list) => list.toSorted((a, b) => a - b);
  assert.deepEqual(sorted(seen), [0, 0, ...numbers]);
  assert.deepEqual([runs[0], sorted(runs.slice(1))], ["hang", numbers]);
  assert.equal(starts().length, 2);
  assert.match((await warned)[0].message, /SIGKILL\. A new one has been started/);
});

const COMMAND = '[[command]]\nname = "taken"\ndescription = "Say."\nargv = ["printf", "command"]\n';

test("each name and id reaches what it did before", async (t) => {
  const ids = [];
  const note = ({ toolId }) => void ids.push(toolId);
  const { sidecall, kill } = await mortal(t, {
    config: configOf(t, COMMAND),
    hooks: { beforeTool: note, afterTool: note },
    onApproval: (request) => !note(request),
  });
  const add = async (name, value, options, own) => {
    const { registered } = await sidecall.register([tool(name, () => value, own)], options);
    return registered[0];
  };
  const shadowed = await add("taken", "shadowed", { unlistedIfTaken: true });
  await add("taken", "skipped");
  const replaced = await add("taken", "replaced", { replace: true });
  const taken = await add("taken", "host", { replace: true }, { confirm: true });
  const unlisted = await add("unlisted", "unlisted", { listed: false });
  const removed = await add("removed", "removed");
  await sidecall.request("tools/unregister", { toolIds: [removed.toolId] });
  const later = await add("later", "later");
  await kill();
  await sidecall.unregister([later.toolId]);
  const second = await add("second", "second");
  await kill();

  const listed = await sidecall.list();
  assert.deepEqual(
    listed.map(({ name, toolId }) => ({ name, toolId })),
    [taken, second],
  );
  assert.equal((await sidecall.list({ toolIds: [unlisted.toolId] }))[0].toolId, unlisted.toolId);
  assert.equal((await sidecall.call("taken")).value, "host");
  assert.deepEqual(ids, [taken.toolId, taken.toolId, taken.toolId]);
  for (const [held, value] of [
    [shadowed, "shadowed"],
    [unlisted, "unlisted"],
    [second, "second"],
  ]) {
    assert.equal((await sidecall.call(held)).value, value);
  }
  for (const gone of [replaced, removed, later, "unlisted"]) {
    await assert.rejects(sidecall.call(gone), { kind: "unknown_tool" });
  }
});

test("listeners and the subscription hold, and a caller's context stays its own", async (t) => {
  const config = new URL("../../../protocol/conformance/fixtures/worker.toml", import.meta.url);
  const user = new AsyncLocalStorage();
  const hooks = { afterTool: () => ({ value: user.getStore() ?? "nobody" }) };
  const { sidecall, kill } = await mortal(t, { config: config.pathname, hooks });
  const [logged, changed] = [deferred(), deferred()];
  sidecall.on("telemetry/log", logged.resolve);
  await sidecall.subscribe({ logLevels: { "": 20 } });
  await kill();
  sidecall.on("tools/listChanged", changed.resolve);
  await user.run("ada", () => sidecall.list());
  await changed.promise;
  assert.equal((await sidecall.call("report")).value, "nobody");
  assert.equal((await logged.promise).message, "the token is none");
});

test("a sidecar that cannot start again says why, and is tried again at a slowing pace", async (t) => {
  const config = configOf(t, "");
  const { sidecall, cwd, starts, kill } = await mortal(t, { config });
  const inputSchema = { type: "object", properties: { n: {} } };
  await sidecall.register([tool("t", () => "ran", { inputSchema })]);
  writeFileSync(join(cwd, "broken"), "");
  await kill();
  const began = performance.now();
  const message = /could not be started again[\s\S]*status 2[\s\S]*the disk is gone/;
  const refused = (work) => assert.rejects(work, { name: "SidecarError", message });
  await Promise.all(
    [sidecall.call("t"), sidecall.list(), sidecall.decisions().next()].map(refused),
  );
  assert.equal(starts().length, 2);

  rmSync(join(cwd, "broken"));
  writeFileSync(config, '[tool.t]\nsecret = ["missing"]');
  await assert.rejects(sidecall.call("t"), {
    name: "SidecarError",
    message: /refuses the tool 't'/,
  });
  assert.throws(() => process.kill(starts().at(-1), 0), { code: "ESRCH" });

  writeFileSync(config, "");
  const controller = new AbortController();
  const impatient = rejection(sidecall.call("t", {}, { signal: controller.signal }));
  const patient = sidecall.call("t");
  controller.abort();
  assert.deepEqual([(await impatient).kind, (await impatient).data.ran], ["cancelled", "no"]);
  assert.equal((await patient).value, "ran");
  assert.equal((await sidecall.request("ledger/query", {})).entries.length, 1);
  // A busy machine can only make this longer.
  assert.ok(performance.now() - began > 290);
});

for (const moment of ["before", "at the start of", "late in"]) {
  test(`closing ${moment} a restart is final`, async (t) => {
    const { sidecall, starts, kill } = await mortal(t);
    await sidecall.register([tool("t", () => "ran")]);
    await kill();
    if (moment === "before") await sidecall.close();
    if (moment === "late in") sidecall.on("tools/listChanged", () => void sidecall.close());
    const waiting = rejection(sidecall.call("t"));
    if (moment === "at the start of") await sidecall.close();
    for (const error of [await waiting, await rejection(sidecall.list())]) {
      assert.deepEqual(
        [error.name, error.message],
        ["SidecarError", "The client has been closed."],
      );
    }
    assert.equal(starts().length, moment === "late in" ? 2 : 1);
    assert.throws(() => process.kill(starts().at(-1), 0), { code: "ESRCH" });
  });
}

for (const [state, name] of [
  ["state", "SIGKILL"],
  [":memory:", "SIGTERM"],
]) {
  test(`decisions go on after ${name}, each once, with the state ${state}`, async (t) => {
    const { sidecall, signal } = await mortal(t, { state });
    await sidecall.register([tool("pay", ({ n }) => n, { confirm: true })]);
    const approve = async (n) => {
      const { data } = await rejection(sidecall.call("pay", { n }, { approval: "defer" }));
      await sidecall.request("approval/respond", {
        approvalId: data.approvalId,
        decision: "approve",
      });
    };
    const decisions = sidecall.decisions();
    await approve(1);
    const first = (await decisions.next()).value.request;

    const next = decisions.next();
    const restarted = once(process, "warning");
    await sidecall.list();
    signal(name);
    await restarted;
    await approve(2);
    assert.deepEqual([first.arguments.n, (await next).value.request.arguments.n], [1, 2]);
    if (state === "state") assert.equal((await sidecall.resume(first.approvalId)).value, 1);

    const last = decisions.next();
    await sidecall.close();
    assert.equal((await last).done, true);
  });
}

test("a program that never answers the handshake is killed, and the start fails", async (t) => {
  const cwd = folderOf(t);
  writeFileSync(join(cwd, "silent"), "#!/bin/sh\nwhile read -r _; do :; done\n", { mode: 0o755 });
  t.mock.timers.enable({ apis: ["setInterval"] });
  const failure = rejection(Sidecall.start({ binary: "./silent", cwd }));
  t.mock.timers.tick(30_000);
  const error = await failure;
  assert.ok(error instanceof SidecarError);
  assert.equal(error.message, "./silent did not start. It did not answer within 30 seconds.");
});

test("close kills a sidecar that does not end by itself", async (t) => {
  const { sidecall, signal } = await mortal(t);
  signal("SIGSTOP");
  t.mock.timers.enable({ apis: ["setInterval"] });
  const closed = sidecall.close();
  t.mock.timers.tick(5000);
  await closed;
  assert.throws(() => signal(0), { code: "ESRCH" });
});
