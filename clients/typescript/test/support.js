import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Sidecall } from "sidecall";

export const WORKER = fileURLToPath(new URL("fixtures/worker.toml", import.meta.url));

/** A sidecar that ends with the test. */
export async function start(t, options = {}) {
  const sidecall = await Sidecall.start({ state: ":memory:", ...options });
  t.after(() => sidecall.close());
  return sidecall;
}

/** An empty folder that is removed after the test. */
export function folderOf(t) {
  const folder = mkdtempSync(join(tmpdir(), "sidecall-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

export function configOf(t, text) {
  const path = join(folderOf(t), "sidecall.toml");
  writeFileSync(path, text);
  return path;
}

export const IMAGE = { type: "image", data: "R0lGODlhAQABAAAAACw=", mimeType: "image/gif" };

export function tool(name, run, options = {}) {
  return { name, inputSchema: { type: "object" }, run, ...options };
}

export function deferred() {
  let resolve;
  const promise = new Promise((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** The error that a promise rejects with. */
export function rejection(promise) {
  return promise.then(
    (value) => Promise.reject(new Error(`expected an error, got ${JSON.stringify(value)}`)),
    (error) => error,
  );
}

/** Calls a tool, and cancels it at its first progress report. Gives the report and the error. */
export async function cancelOnceStarted(sidecall, name, args = {}) {
  const controller = new AbortController();
  const onProgress = (report) => controller.abort(report);
  const error = await rejection(
    sidecall.call(name, args, { signal: controller.signal, onProgress }),
  );
  return { error, report: controller.signal.reason };
}
