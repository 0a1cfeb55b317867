/** Tools written in JavaScript, and running them for the sidecar. Hosts and workers share this. */

import { createHash, randomUUID } from "node:crypto";
import type { CancellationToken, MessageConnection } from "vscode-jsonrpc/node";
import { outputOf } from "./content.js";
import type { Jobs } from "./jobs.js";
import { withExponents } from "./json.js";
import type { ExecuteParams, Issue, ToolDeclaration, ValidateParams } from "./protocol.js";

/** What a running tool can know about its call. */
export interface ToolContext
  extends Pick<
    ExecuteParams,
    "tool" | "invocationId" | "callId" | "context" | "traceparent" | "attachment"
  > {
  /**
   * A key to pass to the API that the tool calls. It is the same for a call's retries, its resumes,
   * and its repeats under `once`.
   */
  idempotencyKey: string;
  /** Aborts on a timeout, on a cancel, and when the sidecar ends. */
  signal: AbortSignal;
  /** Sends a JSON value to the caller's `onProgress`. Without a listener, this does nothing. */
  progress(value: unknown): void;
}

/** A tool that is written in JavaScript. `Arguments` is the type that `inputSchema` guarantees. */
export interface Tool<Arguments = never>
  extends Omit<ToolDeclaration, "validates" | "converts" | "pickle" | "pickledWith" | "service"> {
  /** Runs one call. It returns the value, or `withContent(value, blocks)`, and may be async. */
  run(args: Arguments, context: ToolContext): unknown;
  /** Checks the arguments before anyone is asked to approve them. An empty list accepts them. */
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

/**
 * Adds a token for this tool object. JavaScript hides what a function has closed over, so two
 * objects with the same code may have different state, and must not share cached results.
 */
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
