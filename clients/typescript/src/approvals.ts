/** Asking the user's `onApproval` callback about requests. Anything but a clear yes denies. */

import { SidecallError, SidecarError } from "./errors.js";
import type { ApprovalRequest, RespondParams } from "./protocol.js";

/** `true` approves and `false` denies. An object can also edit the arguments or give a reason. */
export type Verdict = boolean | Omit<RespondParams, "approvalId">;

/**
 * Decides on a call that needs approval. If it throws, the call is denied. `signal` aborts when the
 * request is no longer open, so that a dialog can close.
 */
export type Approver = (
  request: ApprovalRequest,
  signal: AbortSignal,
) => Verdict | Promise<Verdict>;

/** The requests of one sidecar that the approver is being asked about. */
export class Approvals {
  /** By approval id. Aborting one tells the approver that its request has closed. */
  readonly #open = new Map<string, AbortController>();

  constructor(
    private readonly approver: Approver,
    private readonly respond: (params: RespondParams) => Promise<unknown>,
  ) {}

  async ask(request: ApprovalRequest): Promise<void> {
    if (request.mode === "defer") return;
    const { approvalId } = request;
    const dialog = new AbortController();
    this.#open.set(approvalId, dialog);
    try {
      const verdict = await this.approver(request, dialog.signal);
      const wasStillOpen = this.#open.delete(approvalId);
      if (wasStillOpen) await this.respond({ ...asAnswer(verdict), approvalId });
    } catch (error) {
      this.#open.delete(approvalId);
      if (dialog.signal.aborted || isTooLate(error)) return;
      // The callback threw, or its edit was refused. Either leaves the request open.
      const reason = `the approver failed: ${error instanceof Error ? error.message : error}`;
      await this.respond({ approvalId, decision: "deny", reason }).catch((error) => {
        if (!isTooLate(error)) process.emitWarning(error);
      });
    }
  }

  close(approvalId: string): void {
    this.#open.get(approvalId)?.abort();
    this.#open.delete(approvalId);
  }

  closeAll(): void {
    for (const approvalId of this.#open.keys()) this.close(approvalId);
  }
}

/** A truthy value, such as the text "no", is not a yes. */
function asAnswer(verdict: Verdict): Exclude<Verdict, boolean> {
  if (verdict && typeof verdict === "object") return verdict;
  return { decision: verdict === true ? "approve" : "deny" };
}

/** Whether the error only says that the request, or its sidecar, has ended meanwhile. */
function isTooLate(error: unknown): boolean {
  if (!(error instanceof SidecallError)) return error instanceof SidecarError;
  return error.kind === "unknown_approval" || error.kind === "approval_expired";
}
