/** Waiting for the decisions on deferred requests, across restarts of the sidecar. */

import { SidecallError, SidecarError } from "./errors.js";
import { retryWhileStoreFails } from "./outage.js";
import type { DecidedApproval, WatchResult } from "./protocol.js";
import type { Session } from "./session.js";
import { type Supervisor, unlessAborted } from "./supervisor.js";

/** The last decision that was given out, and the cursor that follows it. */
interface Position {
  session: Session;
  cursor: string;
  invocationId: string;
}

/** A decision counts as delivered only when the next is asked for, so a crash loses none. */
export async function* followDecisions(
  supervisor: Supervisor,
  signal: AbortSignal | undefined,
): AsyncGenerator<DecidedApproval> {
  let position: Position | undefined;
  while (true) {
    let session: Session;
    let page: WatchResult | undefined;
    try {
      session = await supervisor.ready(signal);
      page = await watch(session, position, signal);
    } catch (error) {
      if (signal?.aborted || supervisor.isClosed) return;
      throw error;
    }
    if (!page) continue;
    for (const decision of page.decisions) {
      position = { session, cursor: page.cursor, invocationId: decision.request.invocationId };
      yield decision;
    }
  }
}

/** The next decision, or nothing if the sidecar ends first. */
async function watch(
  session: Session,
  position: Position | undefined,
  signal: AbortSignal | undefined,
): Promise<WatchResult | undefined> {
  try {
    return await retryWhileStoreFails("hear of decisions", async () => {
      const cursor = position && (await cursorFor(session, position));
      return session.request("approval/watch", { cursor, limit: 1 }, { signal });
    });
  } catch (error) {
    // A sidecar that is told to end cancels the watch first.
    const isCancelled = error instanceof SidecallError && error.is("cancelled");
    if (!(isCancelled || error instanceof SidecarError)) throw error;
    await unlessAborted(session.ended, signal);
    return undefined;
  }
}

/**
 * A cursor is valid only in its own state. If a restarted sidecar has a new one, as with
 * `:memory:`, the old cursor would skip decisions.
 */
async function cursorFor(session: Session, position: Position): Promise<string | undefined> {
  if (session === position.session) return position.cursor;
  const { invocationId } = position;
  const { entries } = await session.request("ledger/query", { invocationId, limit: 1 });
  return entries.length > 0 ? position.cursor : undefined;
}
