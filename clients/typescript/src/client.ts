/** The host's side: one sidecar, and typed requests to it. */

import { EventEmitter } from "node:events";
import {
  CancellationTokenSource,
  ErrorCodes,
  type MessageConnection,
  ResponseError,
} from "vscode-jsonrpc/node";
import { Approvals, type Approver } from "./approvals.js";
import { connect } from "./connection.js";
import { Edits } from "./edits.js";
import { SidecallError, SidecarError } from "./errors.js";
import { Nesting } from "./nesting.js";
import { retryWhileStoreFails } from "./outage.js";
import { type ProcessOptions, type Sidecar, startSidecar } from "./process.js";
import type * as wire from "./protocol.js";
import { PROTOCOL_VERSION } from "./protocol.js";
import { declarations, Runner, type Tool, withInstance } from "./tools.js";

export interface StartOptions extends ProcessOptions {
  /** Asked when a call needs approval. Without it such a call is denied, unless it says otherwise. */
  onApproval?: Approver;
}

export interface RunOptions {
  /** Cancels the call. It then rejects, once the tool has stopped, with the kind `cancelled`. */
  signal?: AbortSignal;
  onProgress?: (value: unknown) => void;
  /** The W3C trace context of the caller's span. The tool gets it. */
  traceparent?: string;
}

export interface CallOptions
  extends RunOptions,
    Pick<
      wire.CallParams,
      "callId" | "callKey" | "timeout" | "approval" | "context" | "parent" | "attachment"
    > {}

export interface ResumeOptions
  extends RunOptions,
    Pick<wire.ResumeParams, "collect" | "attachment"> {}

type Requests = wire.HostRequests;
type Events = Omit<wire.SidecarNotifications, `$/${string}`>;

const PAGE = 1000;

export class Sidecall {
  readonly #sidecar: Sidecar;
  readonly #connection: MessageConnection;
  readonly #approvals?: Approvals;
  readonly #edits = new Edits();
  readonly #nesting = new Nesting();
  readonly #events = new EventEmitter();
  readonly #inFlight = new Set<Promise<unknown>>();
  readonly #progress = new Map<wire.RequestId, (value: unknown) => void>();
  /** This host's tools by their id, and the ids of the listed ones by name. */
  readonly #tools = new Map<string, Tool>();
  readonly #listed = new Map<string, string>();
  #lastToken = 0;
  #isOpen = true;

  /** Starts a sidecar. It keeps this process alive until `close`. */
  static async start(options: StartOptions = {}): Promise<Sidecall> {
    const client = new Sidecall(options);
    try {
      const { protocolVersion, serverInfo } = await client.request("initialize", {});
      if (protocolVersion !== PROTOCOL_VERSION) {
        throw new SidecarError(
          `sidecall ${serverInfo.version} speaks protocol ${protocolVersion}, and this client ` +
            `speaks ${PROTOCOL_VERSION}. Install matching versions.`,
        );
      }
    } catch (error) {
      await client.close();
      throw error;
    }
    return client;
  }

  private constructor(options: StartOptions) {
    this.#sidecar = startSidecar(options);
    const { stdin, stdout } = this.#sidecar.child;
    const onEnd = () => {
      this.#isOpen = false;
      this.#approvals?.closeAll();
      void runner.stop();
      this.#nesting.close();
      this.#connection.dispose();
    };
    this.#connection = connect(stdout, (text) => stdin.write(text), onEnd);
    const runner = new Runner(
      this.#connection,
      (call) => this.#tools.get(call.toolId),
      this.#nesting,
    );

    this.#connection.onNotification("$/progress", ({ token, value }: wire.Progress) =>
      warnOnThrow(() => this.#progress.get(token)?.(value)),
    );
    this.#connection.onNotification((method, params) => void this.#events.emit(method, params));
    this.on("approval/requested", (request) => this.#edits.remember(request));
    const { onApproval } = options;
    if (onApproval) {
      const respond = (params: wire.RespondParams) =>
        retryWhileStoreFails(`record the answer to ${params.approvalId}`, () =>
          this.request("approval/respond", params),
        );
      const approvals = new Approvals(
        (request, signal) =>
          this.#nesting.inside(request.invocationId, () => onApproval(request, signal)),
        respond,
      );
      this.on("approval/requested", (request) => approvals.ask(request));
      this.on("approval/resolved", ({ approvalId }) => approvals.close(approvalId));
      this.#approvals = approvals;
    }
  }

  /** The tools, in the plain format. `request("tools/list", ...)` gives the others. */
  async list(filter: Omit<wire.ListParams, "format"> = {}): Promise<wire.ToolInfo[]> {
    return (await this.request("tools/list", filter)).tools as wire.ToolInfo[];
  }

  /** Calls a tool, by its name or by its id. `args` may also be the JSON text that a model wrote. */
  call(
    tool: string | { toolId: string },
    args: object | string = {},
    { signal, onProgress, ...params }: CallOptions = {},
  ): Promise<wire.CallResult> {
    const which = typeof tool === "string" ? { name: tool } : { toolId: tool.toolId };
    const approval = params.approval ?? (this.#approvals ? "wait" : "deny");
    const parent = params.parent ?? this.#nesting.parent;
    const call = { ...params, ...which, arguments: args, approval, parent };
    return this.#run("tools/call", call, { signal, onProgress });
  }

  /** The open requests for approval, oldest first. It reads a page at a time. */
  async *approvals(
    filter: Omit<wire.ApprovalListParams, "limit" | "cursor"> = {},
  ): AsyncGenerator<wire.ListedApproval> {
    let cursor: string | null | undefined;
    do {
      const page = await this.request("approval/list", { ...filter, limit: PAGE, cursor });
      yield* page.approvals;
      cursor = page.nextCursor;
    } while (cursor);
  }

  /**
   * The decisions on deferred requests, as they are made, beginning with those that nobody has
   * heard. It ends when `signal` aborts, and waits for a store that is away.
   */
  async *decisions({
    signal,
  }: {
    signal?: AbortSignal;
  } = {}): AsyncGenerator<wire.DecidedApproval> {
    let cursor: string | undefined;
    while (!signal?.aborted) {
      const watch = () => this.request("approval/watch", { cursor, limit: 1 }, { signal });
      const page = await retryWhileStoreFails("hear of decisions", watch).catch((error) => {
        if (!signal?.aborted) throw error;
      });
      yield* page?.decisions ?? [];
      cursor = page?.cursor;
    }
  }

  /** Runs a deferred call that has been approved. With `collect`, one that has run gives its outcome. */
  resume(
    approvalId: string,
    { signal, onProgress, ...params }: ResumeOptions = {},
  ): Promise<wire.CallResult> {
    const { collect, attachment, traceparent } = params;
    const resume = { approvalId, collect, attachment, traceparent };
    return this.#run("tools/resume", resume, { signal, onProgress });
  }

  /** Adds tools that run in this process. Those that the sidecar refuses are in `skipped`. */
  async register(
    tools: readonly Tool[],
    options: Omit<wire.RegisterParams, "tools"> = {},
  ): Promise<wire.RegisterResult> {
    const byName = new Map(tools.map((tool) => [tool.name, tool]));
    const declared = declarations(tools).map((each) =>
      withInstance(byName.get(each.name) as Tool, each),
    );
    const result = await this.request("tools/register", { ...options, tools: declared });
    for (const { name, toolId, nameTaken } of result.registered) {
      this.#tools.set(toolId, byName.get(name) as Tool);
      if (options.listed === false || nameTaken) continue;
      const replaced = this.#listed.get(name);
      this.#listed.set(name, toolId);
      if (replaced !== undefined) this.#forget([replaced]);
    }
    return result;
  }

  async unregister(toolIds: string[]): Promise<void> {
    await this.request("tools/unregister", { toolIds });
    this.#forget(toolIds);
  }

  /** Sends any request of the protocol. */
  async request<M extends keyof Requests>(
    method: M,
    params: Requests[M]["params"],
    { signal }: { signal?: AbortSignal } = {},
  ): Promise<Requests[M]["result"]> {
    if (signal?.aborted) {
      const data = { kind: "cancelled", stopped: true, ran: "no" } as const;
      throw new SidecallError(-32800, "The request was cancelled before it was sent.", data);
    }
    if (!this.#isOpen) throw await this.#sidecar.ended;
    const cancellation = new CancellationTokenSource();
    const cancel = () => cancellation.cancel();
    const sent =
      method === "approval/respond" ? this.#edits.exact(params as wire.RespondParams) : params;
    const answer = this.#connection.sendRequest(method, sent, cancellation.token);
    signal?.addEventListener("abort", cancel);
    this.#inFlight.add(answer);
    try {
      const result = await answer;
      if (method === "approval/list") {
        for (const each of (result as wire.ApprovalListResult).approvals)
          this.#edits.remember(each);
      }
      return result as Requests[M]["result"];
    } catch (error) {
      if (!(error instanceof ResponseError)) throw error;
      if (error.code === ErrorCodes.PendingResponseRejected) throw await this.#sidecar.ended;
      if (error.code === ErrorCodes.MessageWriteError) throw new TypeError(error.message);
      throw new SidecallError(error.code, error.message, error.data);
    } finally {
      signal?.removeEventListener("abort", cancel);
      this.#inFlight.delete(answer);
    }
  }

  /** Listens to a notification. Returns the function that stops listening. */
  on<M extends keyof Events>(method: M, listener: (params: Events[M]) => void): () => void {
    const guarded = (params: Events[M]) => warnOnThrow(() => listener(params));
    this.#events.on(method, guarded);
    return () => void this.#events.off(method, guarded);
  }

  /** Asks for the workers' log records and spans, which then come as `telemetry/*` events. */
  async subscribe(wanted: wire.Subscribe): Promise<void> {
    if (!this.#isOpen) throw await this.#sidecar.ended;
    await this.#connection.sendNotification("telemetry/subscribe", wanted);
  }

  /** Stops every call, and resolves when the sidecar is gone. */
  async close(): Promise<void> {
    this.#isOpen = false;
    if (this.#sidecar.child.pid !== undefined) this.#sidecar.child.kill();
    await this.#sidecar.ended;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #run<M extends "tools/call" | "tools/resume">(
    method: M,
    params: Requests[M]["params"],
    { signal, onProgress }: RunOptions,
  ): Promise<wire.CallResult> {
    if (!onProgress) return this.request(method, params, { signal });
    const progressToken = ++this.#lastToken;
    this.#progress.set(progressToken, onProgress);
    try {
      return await this.request(method, { ...params, progressToken }, { signal });
    } finally {
      this.#progress.delete(progressToken);
    }
  }

  /** A call that is already in flight may still need these tools. */
  #forget(toolIds: string[]): void {
    void Promise.allSettled(this.#inFlight).then(() => {
      for (const toolId of toolIds) {
        const name = this.#tools.get(toolId)?.name ?? "";
        if (this.#listed.get(name) === toolId) this.#listed.delete(name);
        this.#tools.delete(toolId);
      }
    });
  }
}

/** A listener's bug must neither vanish nor keep the next listener from its turn. */
function warnOnThrow(listen: () => void): void {
  try {
    listen();
  } catch (error) {
    process.emitWarning(error instanceof Error ? error : String(error));
  }
}
