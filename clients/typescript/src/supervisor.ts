/** Starting a client's sidecar, and starting another when one is needed after it has died. */

import { AsyncResource } from "node:async_hooks";
import { setTimeout } from "node:timers/promises";
import { cancelledBeforeSending, SidecarError, warn } from "./errors.js";
import type { Session } from "./session.js";

/**
 * While sidecars keep dying, the least time between two starts doubles from the first of these up
 * to the second.
 */
const SHORTEST_GAP_MS = 100;
const LONGEST_GAP_MS = 5000;
/** If a sidecar has lived this long, the next one starts without a delay. */
const BACKOFF_RESET_MS = 10_000;

export class Supervisor {
  readonly #closing = new AbortController();
  /** Tools and hooks run in the first start's async context, not in that of a later caller. */
  readonly #context = new AsyncResource("sidecall");
  /** The latest session, which may be dead or still starting. */
  #session?: Session;
  #restart?: Promise<Session>;
  #startedAt = 0;
  #gap = 0;

  constructor(
    private readonly create: () => Session,
    private readonly restore: (session: Session) => Promise<void>,
  ) {}

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** The session, if requests may be sent to it now. */
  get live(): Session | undefined {
    return this.#session?.isOpen && !this.#restart ? this.#session : undefined;
  }

  async start(): Promise<void> {
    await this.#launch(async () => {});
  }

  /** A session that has its hooks and tools. Callers share one restart, and continue in order. */
  async ready(signal?: AbortSignal): Promise<Session> {
    if (signal?.aborted) throw cancelledBeforeSending();
    if (this.isClosed) throw closed();
    if (this.live) return this.live;
    this.#restart ??= this.#context
      .runInAsyncScope(() => this.#startAgain())
      .finally(() => {
        this.#restart = undefined;
      });
    return unlessAborted(this.#restart, signal);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#session?.close();
  }

  async #startAgain(): Promise<Session> {
    try {
      const ending = await this.#session?.ended;
      await this.#waitOutGap();
      this.#closing.signal.throwIfAborted();
      const session = await this.#launch(this.restore);
      warn(`${ending?.message.split("\n")[0]} A new one has been started.`);
      return session;
    } catch (cause) {
      if (this.isClosed) throw closed();
      const why = cause instanceof Error ? cause.message : cause;
      const message = `The sidecar has ended, and could not be started again. ${why}`;
      throw new SidecarError(message, { cause });
    }
  }

  /**
   * Delays a restart. Callers wait for it, because failing at once would let their retries spin.
   */
  async #waitOutGap(): Promise<void> {
    const elapsed = performance.now() - this.#startedAt;
    const gap = elapsed > BACKOFF_RESET_MS ? 0 : this.#gap;
    this.#gap = Math.min(Math.max(2 * gap, SHORTEST_GAP_MS), LONGEST_GAP_MS);
    if (gap > elapsed) await setTimeout(gap - elapsed, null, { signal: this.#closing.signal });
  }

  async #launch(prepare: (session: Session) => Promise<void>): Promise<Session> {
    this.#startedAt = performance.now();
    const session = this.create();
    this.#session = session;
    try {
      await session.handshake();
      await prepare(session);
      this.#closing.signal.throwIfAborted();
      return session;
    } catch (error) {
      await session.close();
      throw error;
    }
  }
}

function closed(): SidecarError {
  return new SidecarError("The client has been closed.");
}

/** Stops waiting when `signal` aborts. The work goes on, for whoever else waits. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(cancelledBeforeSending());
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}
