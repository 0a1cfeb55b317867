/** Repeating a request while the store is unreachable, for work that would otherwise be lost. */

import { setTimeout } from "node:timers/promises";
import { SidecallError } from "./errors.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;

/** `attempt` must be safe to repeat. `purpose` goes in the one warning that an outage gets. */
export async function retryWhileStoreFails<T>(
  purpose: string,
  attempt: () => Promise<T>,
): Promise<T> {
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof SidecallError && error.is("store_failed"))) throw error;
      if (pause === FIRST_PAUSE_MS) {
        process.emitWarning(`Waiting for the store, to ${purpose}. ${error.message}`);
      }
    }
    await setTimeout(pause);
  }
}
