/** Tools written in JavaScript, and running them for the sidecar. Hosts and workers share this. */

import { createHash, randomUUID } from "node:crypto";
import type { CancellationToken, MessageConnection } from "vscode-jsonrpc/node";
import { outputOf } from "./content.js";
import type { Jobs } from "./jobs.js";
import { withExponents } from "./json.js";
import type { ExecuteParams, Issue, ToolDeclaration, ValidateParams } from "./protocol.js";

export interface ToolContext
  extends Pick<
    ExecuteParams,
    "tool" | "invocationId" | "callId" | "context" | "traceparent" | "attachment"
  > {
  /** For the tool's own API: the same for a call's retries, resumes and repeats under `once`. */
  idempotencyKey: string;
  /** Aborts on a timeout, on a cancel, and when the sidecar ends. */
  signal: AbortSignal;
  /** Reports any JSON to the caller, if it listens. */
  progress(value: unknown): void;
}

/** `Arguments` is the shape that `inputSchema` guarantees. */
export interface Tool<Arguments = never>
  extends Omit<ToolDeclaration, "validates" | "converts" | "pickle" | "pickledWith" | "service"> {
  /** Returns the value, or `withContent(value, blocks)`. */
  run(args: Arguments, context: ToolContext): unknown;
  /** Asked before anybody is asked to approve. No issues means that the arguments will do. */
  validate?(args: Arguments): Issue[] | Promise<Issue[]>;
}

export function declarations(tools: readonly Tool[]): ToolDeclaration[] {
  const names = new Set<string>();
  return tools.map((tool) => {
    const { run, validate, ...declared } = tool;
    if (typeof tool.run !== "function") throw new TypeError(`Tool '${tool.name}' has no run().`);
    if (names.has(tool.name)) throw new TypeError(`Two tools are named '${tool.name}'.`);
    names.add(tool.name);
    const digest = createHash("sha256").update(String(tool.run)).digest("hex");
    // Every tool validates, so that a guard is shown the double that a long number becomes.
    return { digest, ...declared, validates: true };
  });
}

const instances = new WeakMap<Tool, string>();

/** JavaScript hides what a function has closed over, so each tool object may have its own state. */
export function withInstance(tool: Tool, declared: ToolDeclaration): ToolDeclaration {
  if (!instances.has(tool)) instances.set(tool, randomUUID());
  return { instance: instances.get(tool), ...declared };
}

/** Answers `tools/execute` and `tools/validate`. */
export function serveTools(
  connection: MessageConnection,
  jobs: Jobs,
  find: (call: ExecuteParams) => Tool | undefined,
): void {
  function found(call: ExecuteParams): Tool {
    const tool = find(call);
    if (!tool) throw new Error(`No tool '${call.tool}' is registered here.`);
    return tool;
  }

  function contextOf(call: ExecuteParams, signal: AbortSignal): ToolContext {
    const { tool, invocationId, callId, context, traceparent, attachment } = call;
    const progress = (value: unknown) => {
      if (!call.progress || jobs.isStopped) return;
      const report = { token: invocationId, value: value ?? null };
      connection.sendNotification("$/progress", report).catch(process.emitWarning);
    };
    const known = { tool, invocationId, callId, context, traceparent, attachment };
    return { ...known, idempotencyKey: call.idempotencyKey ?? invocationId, signal, progress };
  }

  connection.onRequest("tools/execute", (call: ExecuteParams, token: CancellationToken) =>
    jobs.run(call.invocationId, token, async (signal) => {
      const args = (call.settled ?? call.arguments) as never;
      return outputOf(await found(call).run(args, contextOf(call, signal)));
    }),
  );
  connection.onRequest("tools/validate", (call: ValidateParams, token: CancellationToken) =>
    jobs.run(call.invocationId, token, async () => ({
      arguments: call.convert ? withExponents(call.arguments) : undefined,
      issues: (await found(call).validate?.(call.arguments as never)) ?? [],
    })),
  );
}
