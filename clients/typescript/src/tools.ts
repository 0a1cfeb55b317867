/** Tools written in JavaScript, and running them for the sidecar. Hosts and workers share this. */

import { createHash, randomUUID } from "node:crypto";
import { type CancellationToken, type MessageConnection, ResponseError } from "vscode-jsonrpc/node";
import { abortOn } from "./connection.js";
import { ArgumentsError } from "./errors.js";
import { withExponents } from "./json.js";
import type { Nesting } from "./nesting.js";
import type { ExecuteParams, Issue, ToolDeclaration, ValidateParams } from "./protocol.js";

const INVALID_ARGUMENTS = 1002;
const TOOL_FAILED = 1006;
const CANCELLED = -32800;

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
export class Runner {
  readonly #running = new Map<AbortController, Promise<unknown>>();
  #isStopped = false;

  constructor(
    private readonly connection: MessageConnection,
    private readonly find: (call: ExecuteParams) => Tool | undefined,
    private readonly nesting?: Nesting,
  ) {
    connection.onRequest("tools/execute", (call: ExecuteParams, token: CancellationToken) =>
      this.#answer(call, token, async (tool, context) => ({
        value: (await tool.run((call.settled ?? call.arguments) as never, context)) ?? null,
      })),
    );
    connection.onRequest("tools/validate", (call: ValidateParams, token: CancellationToken) =>
      this.#answer(call, token, async (tool) => ({
        arguments: call.convert ? withExponents(call.arguments) : undefined,
        issues: (await tool.validate?.(call.arguments as never)) ?? [],
      })),
    );
  }

  /** Aborts every tool, starts no more, and resolves when they have ended. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const controller of this.#running.keys()) controller.abort();
    await Promise.allSettled(this.#running.values());
  }

  async #answer<T>(
    call: ExecuteParams,
    token: CancellationToken,
    work: (tool: Tool, context: ToolContext) => Promise<T>,
  ): Promise<T> {
    const controller = abortOn(token);
    const { signal } = controller;
    const progress = (value: unknown) => {
      if (!call.progress || this.#isStopped) return;
      const report = { token: call.invocationId, value: value ?? null };
      this.connection.sendNotification("$/progress", report).catch(process.emitWarning);
    };
    try {
      if (this.#isStopped) controller.abort();
      signal.throwIfAborted();
      const tool = this.find(call);
      if (!tool) throw new Error(`No tool '${call.tool}' is registered here.`);
      const { invocationId, callId, context, traceparent, attachment } = call;
      const known = { tool: call.tool, invocationId, callId, context, traceparent, attachment };
      const idempotencyKey = call.idempotencyKey ?? invocationId;
      const begin = () => work(tool, { ...known, idempotencyKey, signal, progress });
      const done = this.nesting?.inside(invocationId, begin) ?? begin();
      this.#running.set(controller, done);
      return await done;
    } catch (error) {
      throw signal.aborted ? new ResponseError(CANCELLED, "cancelled") : failure(error);
    } finally {
      this.#running.delete(controller);
    }
  }
}

function failure(error: unknown): ResponseError<unknown> {
  if (error instanceof ArgumentsError) {
    return new ResponseError(INVALID_ARGUMENTS, error.message, { issues: error.issues });
  }
  if (error instanceof Error) {
    // A subclass that sets no name inherits "Error".
    const type = error.name === "Error" ? error.constructor.name : error.name;
    return new ResponseError(TOOL_FAILED, error.message, { type, traceback: error.stack });
  }
  return new ResponseError(TOOL_FAILED, String(error), { type: "Error" });
}
