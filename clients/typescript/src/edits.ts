/** Giving the numbers that an approver's edit leaves alone the digits that they came with. */

import { type Digits, digitsOf, withDigits } from "./json.js";
import type { RespondParams } from "./protocol.js";

/** Past this, the oldest request's digits are forgotten. */
const MOST_REQUESTS = 10_000;

export class Edits {
  readonly #digits = new Map<string, Digits>();

  /** Must come before the user's code can change the request. */
  remember(request: { approvalId: string; arguments: unknown }): void {
    const digits = digitsOf(request.arguments);
    if (digits) this.#digits.set(request.approvalId, digits);
    for (const oldest of this.#digits.keys()) {
      if (this.#digits.size <= MOST_REQUESTS) break;
      this.#digits.delete(oldest);
    }
  }

  exact(answer: RespondParams): RespondParams {
    const edited = withDigits(answer.arguments, this.#digits.get(answer.approvalId));
    return { ...answer, arguments: edited as RespondParams["arguments"] };
  }
}
