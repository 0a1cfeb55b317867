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
      call.invocationId = undefined; // a timer that it has left behind is nested in nothing
    }
  }

  /** Node keeps a storage alive until it is told. */
  close(): void {
    this.#enclosing.disable();
  }
}
