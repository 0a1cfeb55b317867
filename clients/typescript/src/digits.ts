/** Keeping the exact digits of the numbers that an approver's edit leaves unchanged. */

import { type Digits, digitsOf, withDigits } from "./json.js";
import type { RespondParams } from "./protocol.js";

/** The most requests whose digits are kept. Beyond it, those of the oldest are forgotten. */
const MOST_REQUESTS = 10_000;

export class RequestDigits {
  readonly #digits = new Map<string, Digits>();

  /** Call this before the user's code gets the request, which it may change in place. */
  remember(request: { approvalId: string; arguments: unknown }): void {
    const digits = digitsOf(request.arguments);
    if (digits) this.#digits.set(request.approvalId, digits);
    for (const oldest of this.#digits.keys()) {
      if (this.#digits.size <= MOST_REQUESTS) break;
      this.#digits.delete(oldest);
    }
  }

  withOriginalDigits(answer: RespondParams): RespondParams {
    const edited = withDigits(answer.arguments, this.#digits.get(answer.approvalId));
    return { ...answer, arguments: edited as RespondParams["arguments"] };
  }
}
