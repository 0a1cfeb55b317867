/** Running the user's code, a tool or a hook, for a request of the sidecar. */

import { type CancellationToken, ResponseError } from "vscode-jsonrpc/node";
import { abortOn } from "./connection.js";
import { ArgumentsError, CANCELLED } from "./errors.js";
import type { Nesting } from "./nesting.js";

const INVALID_ARGUMENTS = 1002;
const TOOL_FAILED = 1006;

/** The tools and hooks that are running, so that all can be aborted when the sidecar ends. */
export class Jobs {
  readonly #running = new Map<AbortController, Promise<unknown>>();
  #isStopped = false;

  constructor(private readonly nesting?: Nesting) {}

  get isStopped(): boolean {
    return this.#isStopped;
  }

  /** Gives the answer to the request. What `work` throws becomes the wire's error. */
  async run<T>(
    invocationId: string,
    token: CancellationToken,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const controller = abortOn(token);
    const { signal } = controller;
    try {
      if (this.#isStopped) controller.abort();
      signal.throwIfAborted();
      const start = () => work(signal);
      const done = this.nesting ? this.nesting.inside(invocationId, start) : start();
      this.#running.set(controller, done);
      return await done;
    } catch (error) {
      throw signal.aborted ? new ResponseError(CANCELLED, "cancelled") : failure(error);
    } finally {
      this.#running.delete(controller);
    }
  }

  /** Aborts every job, starts no more, and resolves when they have ended. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const controller of this.#running.keys()) controller.abort();
    await Promise.allSettled(this.#running.values());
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
