/** What a call can throw, what a tool may throw to refuse its arguments, and warnings. */

import type { ErrorData, Issue } from "./protocol.js";

export const CANCELLED = -32800;

export type ErrorKind = ErrorData["kind"];

/** The sidecar answered with an error. Its `message` is written for the model. */
export class SidecallError extends Error {
  override readonly name = "SidecallError";

  constructor(
    readonly code: number,
    message: string,
    readonly data: ErrorData,
  ) {
    super(message);
  }

  /** A later sidecar may send kinds that this type does not list. */
  get kind(): ErrorKind {
    return this.data.kind;
  }

  /** Narrows `data` to the fields of one kind. */
  is<K extends ErrorKind>(kind: K): this is { data: Extract<ErrorData, { kind: K }> } {
    return this.data.kind === kind;
  }
}

/** The sidecar did not start, or has ended. A call that was in flight may have run. */
export class SidecarError extends Error {
  override readonly name = "SidecarError";
}

/** Thrown by a tool before it has done anything. The call fails as `invalid_arguments`. */
export class ArgumentsError extends Error {
  override readonly name = "ArgumentsError";

  constructor(readonly issues: Issue[]) {
    super(issues.map((issue) => issue.message).join(" "));
  }
}

export function cancelledBeforeSending(): SidecallError {
  const data = { kind: "cancelled", stopped: true, ran: "no" } as const;
  return new SidecallError(CANCELLED, "The request was cancelled before it was sent.", data);
}

export function warn(problem: unknown): void {
  process.emitWarning(problem instanceof Error ? problem : String(problem));
}

/** A listener's bug must neither vanish nor keep the next listener from its turn. */
export function warnOnThrow(listen: () => void): void {
  try {
    listen();
  } catch (error) {
    warn(error);
  }
}
