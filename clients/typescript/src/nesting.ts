/** Which call the current code runs inside, as its tool, its hook or its approver. */

import { AsyncLocalStorage } from "node:async_hooks";

export class Nesting {
  readonly #enclosing = new AsyncLocalStorage<{ invocationId?: string }>();

  get parent(): string | undefined {
    return this.#enclosing.getStore()?.invocationId;
  }

  async inside<T>(invocationId: string, work: () => T | Promise<T>): Promise<T> {
    const call: { invocationId?: string } = { invocationId };
    try {
      return await this.#enclosing.run(call, work);
    } finally {
      call.invocationId = undefined; // a timer that outlives the work is not inside the call
    }
  }

  /** Node does not collect an `AsyncLocalStorage` until it has been disabled. */
  close(): void {
    this.#enclosing.disable();
  }
}
