/**
 * The tools that this host has registered. Each sidecar gives them new ids, and the caller goes on
 * using the first, so ids are translated on their way out and in.
 */

import { SidecarError } from "./errors.js";
import type * as wire from "./protocol.js";
import type { Session } from "./session.js";
import type { Tool } from "./tools.js";

/**
 * The options with which tools are registered again after a restart. Tools that share one such
 * object came in one request, so they are known to fit in one frame.
 */
type Batch = { replace: true } | { listed: false };

interface Registration {
  readonly callersId: string;
  sidecarsId: string;
  readonly declaration: wire.ToolDeclaration;
  readonly batch: Batch;
  /** Absent for a declaration that was sent with `request`. */
  readonly tool?: Tool;
}

/** Its tables are bounded by the sidecar's `limits.tools`, and by the calls in flight. */
export class Registrations {
  /** In the order of registration. */
  readonly #byCallersId = new Map<string, Registration>();
  readonly #listedByName = new Map<string, Registration>();
  /** It also has tools that have been removed, for as long as a call in flight may need them. */
  readonly #bySidecarsId = new Map<string, Registration>();

  tool(sidecarsId: string): Tool | undefined {
    return this.#bySidecarsId.get(sidecarsId)?.tool;
  }

  callersId(sidecarsId: string): string {
    return this.#bySidecarsId.get(sidecarsId)?.callersId ?? sidecarsId;
  }

  /** A request's params, with the ids that the present sidecar knows. */
  translated<P>(params: P): P {
    const translate = (id: string) => this.#byCallersId.get(id)?.sidecarsId ?? id;
    const { toolId, toolIds } = Object(params);
    if (toolId) return { ...params, toolId: translate(toolId) };
    return Array.isArray(toolIds) ? { ...params, toolIds: toolIds.map(translate) } : params;
  }

  /** `params` must be a snapshot, and `tools` in the order of its declarations. */
  async register(
    session: Session,
    params: wire.RegisterParams,
    { signal, tools }: { signal?: AbortSignal; tools?: readonly Tool[] },
  ): Promise<wire.RegisterResult> {
    const result = await session.request("tools/register", params, { signal });
    const listed: Batch = { replace: true };
    const unlisted: Batch = { listed: false };
    let next = 0;
    for (const { name, toolId, nameTaken } of result.registered) {
      // The answer is in the order of the declarations, without those that were skipped.
      while (next < params.tools.length && params.tools[next]?.name !== name) next++;
      const index = next++;
      const registration: Registration = {
        callersId: toolId,
        sidecarsId: toolId,
        declaration: params.tools[index] as wire.ToolDeclaration,
        batch: params.listed === false || nameTaken ? unlisted : listed,
        tool: tools?.[index],
      };
      if (registration.batch === listed) {
        this.#remove(session, this.#listedByName.get(name));
        this.#listedByName.set(name, registration);
      }
      this.#byCallersId.set(toolId, registration);
      this.#bySidecarsId.set(toolId, registration);
    }
    return result;
  }

  async unregister(
    session: Session,
    params: wire.UnregisterParams,
    options: { signal?: AbortSignal },
  ): Promise<wire.Empty> {
    const result = await session.request("tools/unregister", this.translated(params), options);
    for (const id of params.toolIds) this.#remove(session, this.#byCallersId.get(id));
    return result;
  }

  /** Gives a new sidecar every tool, so that each name and id reaches what it did before. */
  async restore(session: Session): Promise<void> {
    this.#bySidecarsId.clear();
    const batches = new Map<Batch, Registration[]>();
    for (const registration of this.#byCallersId.values()) {
      if (!batches.has(registration.batch)) batches.set(registration.batch, []);
      batches.get(registration.batch)?.push(registration);
    }
    for (const [batch, members] of batches) {
      const tools = members.map(({ declaration }) => declaration);
      const { registered, skipped } = await session.request("tools/register", { ...batch, tools });
      if (skipped[0]) {
        throw new SidecarError(`It refuses the tool '${skipped[0].name}': ${skipped[0].reason}`);
      }
      members.forEach((registration, index) => {
        registration.sidecarsId = (registered[index] as wire.Registered).toolId;
        this.#bySidecarsId.set(registration.sidecarsId, registration);
      });
    }
  }

  #remove(session: Session, registration: Registration | undefined): void {
    if (!registration) return;
    const { callersId, sidecarsId, declaration } = registration;
    this.#byCallersId.delete(callersId);
    if (this.#listedByName.get(declaration.name) === registration) {
      this.#listedByName.delete(declaration.name);
    }
    void session.afterRequestsInFlight().then(() => this.#bySidecarsId.delete(sidecarsId));
  }
}
