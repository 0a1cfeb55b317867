/** The client: typed requests to a sidecar, and the state that must outlive its process. */

import { EventEmitter } from "node:events";
import type { Approver } from "./approvals.js";
import { followDecisions } from "./decisions.js";
import { RequestDigits } from "./digits.js";
import { warnOnThrow } from "./errors.js";
import type { ToolFormats } from "./formats.js";
import { type Hook, Hooks } from "./hooks.js";
import { snapshot } from "./json.js";
import { launchOf, type ProcessOptions } from "./process.js";
import type * as wire from "./protocol.js";
import { Registrations } from "./registrations.js";
import { type ClientServices, type SendOptions, Session } from "./session.js";
import { Supervisor } from "./supervisor.js";
import { declarations, type Tool, withInstance } from "./tools.js";

export interface StartOptions extends ProcessOptions {
  /**
   * Asked when a call needs approval. Without it such a call is denied, unless the call's own
   * `approval` option says otherwise.
   */
  onApproval?: Approver;
  /** Hooks see every call. They run in this order, and each gets the changes of those before it. */
  hooks?: Hook | readonly Hook[];
}

export interface RunOptions {
  /** Cancels the call. It then rejects, once the tool has stopped, with the kind `cancelled`. */
  signal?: AbortSignal;
  onProgress?: (value: unknown) => void;
  /** The W3C trace context of the caller's span, which is passed on to the tool. */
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
type ListFilter = Omit<wire.ListParams, "format">;

const APPROVALS_PER_PAGE = 1000;

/** A client of one sidecar, which validates, approves, records and stops tool calls. */
export class Sidecall {
  readonly #supervisor: Supervisor;
  readonly #defaultApproval: wire.ApprovalMode;
  readonly #requestDigits = new RequestDigits();
  readonly #events = new EventEmitter();
  readonly #registrations = new Registrations();
  #subscription?: wire.Subscribe;

  /**
   * Starts a sidecar. It keeps this process alive until `close`. If it dies, the requests in flight
   * fail, and the next one starts another.
   */
  static async start(options: StartOptions = {}): Promise<Sidecall> {
    const client = new Sidecall(options);
    await client.#supervisor.start();
    return client;
  }

  private constructor(options: StartOptions) {
    const launch = launchOf(options);
    const services: ClientServices = {
      hooks: new Hooks(options.hooks),
      onApproval: options.onApproval,
      requestDigits: this.#requestDigits,
      findTool: (id) => this.#registrations.tool(id),
      callersId: (id) => this.#registrations.callersId(id),
      emit: (method, params) => void this.#events.emit(method, params),
    };
    this.#defaultApproval = options.onApproval ? "wait" : "deny";
    this.#supervisor = new Supervisor(
      () => new Session(launch, services),
      (session) => this.#restore(session),
    );
  }

  /** The tools, in the form that a model provider or an MCP client takes. */
  list<F extends wire.Format>(filter: ListFilter & { format: F }): Promise<ToolFormats[F][]>;
  /** The tools, in the plain format. */
  list(filter?: ListFilter & { format?: "plain" }): Promise<wire.ToolInfo[]>;
  async list(filter: wire.ListParams = {}): Promise<wire.ListedTool[]> {
    return (await this.request("tools/list", filter)).tools;
  }

  /**
   * Calls a tool, by its name or by its id. `args` may also be the JSON text that a model wrote. A
   * call that gives no value rejects with a `SidecallError`, whose `kind` says why.
   */
  call(
    tool: string | { toolId: string },
    args: object | string = {},
    { signal, onProgress, ...params }: CallOptions = {},
  ): Promise<wire.CallResult> {
    const which = typeof tool === "string" ? { name: tool } : { toolId: tool.toolId };
    const approval = params.approval ?? this.#defaultApproval;
    const parent = params.parent ?? this.#supervisor.live?.parent;
    const call = { ...params, ...which, arguments: args, approval, parent };
    return this.#request("tools/call", call, { signal, onProgress });
  }

  /** Iterates over the open requests for approval, oldest first, reading a page at a time. */
  async *approvals(
    filter: Omit<wire.ApprovalListParams, "limit" | "cursor"> = {},
  ): AsyncGenerator<wire.ListedApproval> {
    let cursor: string | null | undefined;
    do {
      const page = await this.request("approval/list", {
        ...filter,
        limit: APPROVALS_PER_PAGE,
        cursor,
      });
      yield* page.approvals;
      cursor = page.nextCursor;
    } while (cursor);
  }

  /**
   * Iterates over the decisions on deferred requests as they are made, beginning with those that no
   * such loop has had yet. It goes on after a sidecar's death or an outage of the store, and ends
   * when `signal` aborts or the client is closed.
   */
  decisions({ signal }: { signal?: AbortSignal } = {}): AsyncGenerator<wire.DecidedApproval> {
    return followDecisions(this.#supervisor, signal);
  }

  /**
   * Runs a deferred call that has been approved. With `collect`, a call that has been resumed
   * before gives the outcome of that run.
   */
  resume(
    approvalId: string,
    { signal, onProgress, ...params }: ResumeOptions = {},
  ): Promise<wire.CallResult> {
    const { collect, attachment, traceparent } = params;
    const resume = { approvalId, collect, attachment, traceparent };
    return this.#request("tools/resume", resume, { signal, onProgress });
  }

  /** Adds tools that run in this process. Those that the sidecar refuses are in `skipped`. */
  async register(
    tools: readonly Tool[],
    options: Omit<wire.RegisterParams, "tools"> = {},
  ): Promise<wire.RegisterResult> {
    const declared = declarations(tools).map((each, i) => withInstance(tools[i] as Tool, each));
    return this.#request("tools/register", { ...options, tools: declared }, { tools: [...tools] });
  }

  /** Removes tools that `register` has added, by the ids that it returned. */
  async unregister(toolIds: string[]): Promise<void> {
    await this.request("tools/unregister", { toolIds });
  }

  /** Sends any request of the protocol. */
  request<M extends keyof Requests>(
    method: M,
    params: Requests[M]["params"],
    { signal }: { signal?: AbortSignal } = {},
  ): Promise<Requests[M]["result"]> {
    return this.#request(method, params, { signal });
  }

  /** Listens to a notification. Returns the function that stops listening. */
  on<M extends keyof Events>(method: M, listener: (params: Events[M]) => void): () => void {
    const guarded = (params: Events[M]) => warnOnThrow(() => listener(params));
    this.#events.on(method, guarded);
    return () => void this.#events.off(method, guarded);
  }

  /** Asks for the workers' log records and spans, which then come as `telemetry/*` events. */
  async subscribe(wanted: wire.Subscribe): Promise<void> {
    this.#subscription = snapshot(wanted);
    await (this.#supervisor.live ?? (await this.#supervisor.ready())).subscribe(wanted);
  }

  /**
   * Stops every call, and resolves when the sidecar has exited. The client cannot be used again.
   */
  close(): Promise<void> {
    return this.#supervisor.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** If a sidecar is running, this sends before its first `await`, so requests keep their order. */
  async #request<M extends keyof Requests>(
    method: M,
    given: Requests[M]["params"],
    options: SendOptions & { tools?: readonly Tool[] },
  ): Promise<Requests[M]["result"]> {
    const registrations = this.#registrations;
    const live = this.#supervisor.live;
    let params: unknown = given;
    if (method === "approval/respond")
      params = this.#requestDigits.withOriginalDigits(given as wire.RespondParams);
    // Params that are kept for later must not follow what the caller does to its objects.
    if (!live || method === "tools/register") params = snapshot(params);
    const session = live ?? (await this.#supervisor.ready(options.signal));

    if (method === "tools/register") {
      return registrations.register(session, params as wire.RegisterParams, options);
    }
    if (method === "tools/unregister") {
      return registrations.unregister(session, params as wire.UnregisterParams, options);
    }
    const sent = registrations.translated(params as typeof given);
    const result = await session.request(method, sent, options);
    if (method === "tools/list") {
      for (const tool of (result as wire.ListResult).tools as wire.ToolInfo[]) {
        if (tool.toolId) tool.toolId = registrations.callersId(tool.toolId);
      }
    }
    if (method === "approval/list") {
      for (const each of (result as wire.ApprovalListResult).approvals)
        this.#requestDigits.remember(each);
    }
    return result;
  }

  /** Gives a restarted sidecar the subscription and the tools of the one before it. */
  async #restore(session: Session): Promise<void> {
    if (this.#subscription) await session.subscribe(this.#subscription);
    await this.#registrations.restore(session);
    // The configured tools have new ids, and their files may have changed.
    this.#events.emit("tools/listChanged", {});
  }
}
