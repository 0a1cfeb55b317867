/** One sidecar: the handshake, the requests that it is sent, and those that it makes. */

import {
  type CancellationToken,
  CancellationTokenSource,
  ErrorCodes,
  type MessageConnection,
  ResponseError,
} from "vscode-jsonrpc/node";
import { Approvals, type Approver } from "./approvals.js";
import { connect } from "./connection.js";
import type { RequestDigits } from "./digits.js";
import { cancelledBeforeSending, SidecallError, SidecarError, warnOnThrow } from "./errors.js";
import type { Hooks } from "./hooks.js";
import { Jobs } from "./jobs.js";
import { Nesting } from "./nesting.js";
import { retryWhileStoreFails } from "./outage.js";
import { KillDeadline, type Launch, type Sidecar, startSidecar } from "./process.js";
import type * as wire from "./protocol.js";
import { PROTOCOL_VERSION } from "./protocol.js";
import { serveTools, type Tool } from "./tools.js";

/** What a client gives to each of its sessions. */
export interface ClientServices {
  hooks: Hooks;
  onApproval?: Approver;
  requestDigits: RequestDigits;
  findTool(sidecarsId: string): Tool | undefined;
  callersId(sidecarsId: string): string;
  emit(method: string, params: unknown): void;
}

export interface SendOptions {
  signal?: AbortSignal;
  onProgress?: (value: unknown) => void;
}

type Requests = wire.HostRequests;

/** How long a new sidecar has to answer the handshake. */
const HANDSHAKE_SECONDS = 30;
/** How long `close` waits before it kills. A sidecar ends within two seconds of SIGTERM. */
const STOP_SECONDS = 5;

export class Session {
  /** Says how the sidecar ended, once its process is gone and all its output has been handled. */
  readonly ended: Promise<SidecarError>;
  readonly #child: Sidecar["child"];
  readonly #connection: MessageConnection;
  readonly #approvals?: Approvals;
  readonly #nesting = new Nesting();
  readonly #jobs = new Jobs(this.#nesting);
  readonly #inFlight = new Set<Promise<unknown>>();
  readonly #progress = new Map<wire.RequestId, (value: unknown) => void>();
  #lastToken = 0;
  #isOpen = true;

  constructor(
    launch: Launch,
    private readonly services: ClientServices,
  ) {
    const { child, ended } = startSidecar(launch);
    const { stdin, stdout } = child;
    this.#child = child;
    child.on("exit", () => {
      this.#isOpen = false;
    });
    this.#connection = connect(
      stdout,
      (text) => stdin.write(text),
      () => this.#onEnd(),
    );
    this.ended = new Promise((resolve) => this.#connection.onDispose(() => resolve(ended)));
    if (services.onApproval) this.#approvals = this.#approvalsFor(services.onApproval);
    serveTools(this.#connection, this.#jobs, (call) => services.findTool(call.toolId));
    this.#serveHooks("before");
    this.#serveHooks("after");
    this.#connection.onNotification("$/progress", ({ token, value }: wire.Progress) =>
      warnOnThrow(() => this.#progress.get(token)?.(value)),
    );
    this.#connection.onNotification((method, params) => this.#onNotification(method, params));
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  /** The call of this sidecar inside whose tool, hook or approver the current code runs. */
  get parent(): string | undefined {
    return this.#nesting.parent;
  }

  /** No call may be sent before this has resolved, or it would run without its hooks. */
  async handshake(): Promise<void> {
    const deadline = new KillDeadline(this.#child, HANDSHAKE_SECONDS);
    try {
      await this.#initialize();
    } catch (error) {
      if (!deadline.hasPassed) throw error;
      const why = `It did not answer within ${HANDSHAKE_SECONDS} seconds.`;
      throw new SidecarError(`${this.#child.spawnfile} did not start. ${why}`, { cause: error });
    } finally {
      deadline.cancel();
    }
  }

  async #initialize(): Promise<void> {
    const { protocolVersion, serverInfo } = await this.request("initialize", {});
    if (protocolVersion !== PROTOCOL_VERSION) {
      throw new SidecarError(
        `sidecall ${serverInfo.version} speaks protocol ${protocolVersion}, and this client ` +
          `speaks ${PROTOCOL_VERSION}. Install matching versions.`,
      );
    }
    const { stages } = this.services.hooks;
    if (stages.before || stages.after) await this.request("hooks/register", stages);
  }

  async request<M extends keyof Requests>(
    method: M,
    params: Requests[M]["params"],
    { signal, onProgress }: SendOptions = {},
  ): Promise<Requests[M]["result"]> {
    if (signal?.aborted) throw cancelledBeforeSending();
    if (!this.#isOpen) throw await this.ended;
    const progressToken = ++this.#lastToken;
    if (onProgress) this.#progress.set(progressToken, onProgress);
    const cancellation = new CancellationTokenSource();
    const cancel = () => cancellation.cancel();
    const sent = onProgress ? { ...params, progressToken } : params;
    const answer = this.#connection.sendRequest(method, sent, cancellation.token);
    signal?.addEventListener("abort", cancel);
    if (method !== "approval/watch") this.#inFlight.add(answer);
    try {
      return (await answer) as Requests[M]["result"];
    } catch (error) {
      if (!(error instanceof ResponseError)) throw error;
      if (error.code === ErrorCodes.PendingResponseRejected) throw await this.ended;
      if (error.code === ErrorCodes.MessageWriteError) throw new TypeError(error.message);
      throw new SidecallError(error.code, error.message, error.data);
    } finally {
      signal?.removeEventListener("abort", cancel);
      this.#inFlight.delete(answer);
      this.#progress.delete(progressToken);
    }
  }

  async subscribe(wanted: wire.Subscribe): Promise<void> {
    if (!this.#isOpen) throw await this.ended;
    await this.#connection.sendNotification("telemetry/subscribe", wanted);
  }

  /**
   * Resolves when the requests now in flight have ended, except `approval/watch`, which needs no
   * tool and may never be answered.
   */
  async afterRequestsInFlight(): Promise<void> {
    await Promise.allSettled(this.#inFlight);
  }

  async close(): Promise<void> {
    this.#isOpen = false;
    if (this.#child.pid !== undefined) this.#child.kill();
    const deadline = new KillDeadline(this.#child, STOP_SECONDS);
    await this.ended;
    deadline.cancel();
  }

  #onEnd(): void {
    this.#isOpen = false;
    this.#approvals?.closeAll();
    void this.#jobs.stop();
    this.#nesting.close();
    this.#connection.dispose();
  }

  #onNotification(method: string, params: unknown): void {
    if (method === "approval/requested") {
      const request = params as wire.ApprovalRequest;
      request.toolId = this.services.callersId(request.toolId);
      this.services.requestDigits.remember(request);
      void this.#approvals?.ask(request);
    } else if (method === "approval/resolved") {
      this.#approvals?.close((params as wire.ApprovalResolved).approvalId);
    }
    this.services.emit(method, params);
  }

  #serveHooks(stage: "before" | "after"): void {
    const { hooks } = this.services;
    if (!hooks.stages[stage]) return;
    const serve = (call: wire.AfterParams, token: CancellationToken) => {
      call.toolId = this.services.callersId(call.toolId);
      return this.#jobs.run(call.invocationId, token, (signal) => hooks[stage](call, signal));
    };
    this.#connection.onRequest(`hooks/${stage}`, serve);
  }

  /** A held request ends with its sidecar, so its answer is never sent to a restarted one. */
  #approvalsFor(onApproval: Approver): Approvals {
    return new Approvals(
      (request, signal) =>
        this.#nesting.inside(request.invocationId, () => onApproval(request, signal)),
      (answer) =>
        retryWhileStoreFails(`record the answer to ${answer.approvalId}`, () =>
          this.request("approval/respond", this.services.requestDigits.withOriginalDigits(answer)),
        ),
    );
  }
}
