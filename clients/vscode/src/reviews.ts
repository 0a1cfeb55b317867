// Answering a request for approval: a page that shows it, and one on which to edit its arguments.

import * as vscode from "vscode";
import { coalesce } from "./coalesce";
import { setting } from "./launch";
import { type Buttons, notify } from "./notify";
import type { Action, Page, Pages } from "./pages";
import type { Project, RequestRef } from "./project";
import type { ApprovalState } from "./protocol";
import { errorData } from "./server";
import { messageOf } from "./text";

const approver = () => setting("approver") || "editor";

const ENDINGS: Record<Exclude<ApprovalState, "open"> | "unknown", string> = {
  approved: "$(pass) Already approved",
  used: "$(pass) Already approved",
  denied: "$(circle-slash) Already denied",
  expired: "$(clock) Expired",
  cancelled: "$(debug-stop) The call was cancelled",
  void: "$(warning) Void: the tool has changed",
  unknown: "$(warning) This request cannot be reached",
};

export class Reviews {
  /** One for each request whose page is open. */
  private readonly open = new Map<string, Review>();
  /** The ids in each project's last list, so that a request is announced once. */
  private readonly announced = new WeakMap<Project, Set<string>>();

  constructor(private readonly pages: Pages) {}

  async show(ref: RequestRef): Promise<void> {
    const id = ref.request.approvalId;
    const review =
      this.open.get(id) ??
      new Review(ref, this.pages, {
        closed: () => this.open.delete(id),
        // The caller may refuse an edit, which opens the request again.
        answered: () => this.announced.get(ref.project)?.delete(id),
      });
    this.open.set(id, review);
    await review.show();
  }

  listChanged(project: Project): void {
    for (const review of this.open.values()) {
      if (review.ref.project === project) void review.refresh();
    }
    const earlier = this.announced.get(project);
    this.announced.set(project, new Set(project.approvals.map(({ approvalId }) => approvalId)));
    const [request, ...more] = project.approvals.filter(
      ({ approvalId: id, mode }) => mode !== "wait" && !earlier?.has(id) && !this.open.has(id),
    );
    if (!request) return;
    // A notification cannot show a whole request or be taken back, so it only leads to the page.
    const text = more.length
      ? `${more.length + 1} calls are waiting for approval.`
      : `A call of ${request.tool} is waiting for approval.`;
    const ref = more.length ? undefined : { project, request };
    notify("info", project.named(text), { Review: ["sidecall.review", ref] });
  }
}

class Review {
  private readonly page: Page;
  private edit: { page: Page; original: string } | undefined;
  private state: ApprovalState | "unknown" = "open";

  constructor(
    readonly ref: RequestRef,
    private readonly pages: Pages,
    private readonly events: { closed(): void; answered(): void },
  ) {
    this.page = pages.create({
      title: `${ref.request.tool} (request)`,
      role: "output",
      text: ref.request.text,
      language: "sidecall-request",
      actions: [],
      onClose: () => {
        events.closed();
        if (this.edit) void pages.close(this.edit.page);
      },
    });
  }

  async show(): Promise<void> {
    await this.refresh();
    await this.pages.show(this.page);
  }

  /** Asks the server for the request's state, because it may have been answered elsewhere. */
  readonly refresh = coalesce(async () => {
    const { project, request } = this.ref;
    try {
      const found = await project.server.request("approval/list", {
        approvalId: request.approvalId,
      });
      this.state = found.approvals[0]?.state ?? "unknown";
    } catch {
      this.state = "unknown";
    }
    this.updateActions();
  });

  /** Gives both pages the same actions, so that Approve on either one includes the edit. */
  private updateActions(): void {
    const title =
      this.editedText() === undefined ? "$(check) Approve" : "$(check) Approve as edited";
    const answers: Action[] = [
      { title, name: "approve", run: () => this.approve() },
      { title: "$(edit) Edit arguments", name: "edit", run: () => this.showArguments() },
      { title: "$(circle-slash) Deny", name: "deny", run: () => this.deny() },
    ];
    const actions = this.state === "open" ? answers : [{ title: ENDINGS[this.state] }];
    this.pages.update(this.page, { actions });
    if (!this.edit) return;
    this.pages.update(this.edit.page, { actions: actions.filter(({ name }) => name !== "edit") });
  }

  private editedText(): string | undefined {
    const text = this.edit && this.pages.textOf(this.edit.page);
    return text === this.edit?.original ? undefined : text;
  }

  private async showArguments(): Promise<void> {
    const { project, request } = this.ref;
    const original = await project.server.command<string>(
      "sidecall.approvalArguments",
      request.approvalId,
    );
    this.edit ??= {
      original,
      page: this.pages.create({
        title: `${request.tool} (edit)`,
        role: "input",
        text: original,
        language: "json",
        actions: [],
        schema: () => project.schemaOf(request.tool),
        // A request also shows masks and `fixed` arguments, which the schema would mark as wrong.
        schemaUse: "explain",
        onEdit: () => this.updateActions(),
        onClose: () => {
          this.edit = undefined;
          this.updateActions();
        },
      }),
    };
    this.updateActions();
    await this.pages.show(this.edit.page);
  }

  private async approve(): Promise<void> {
    const { server } = this.ref.project;
    const { approvalId, mode, tool } = this.ref.request;
    const edited = this.editedText();
    const isAccepted = await this.answer(
      edited === undefined
        ? server.request("approval/respond", { approvalId, decision: "approve", by: approver() })
        : server.command("sidecall.approve", approvalId, edited, approver()),
    );
    if (isAccepted && mode === "defer") {
      notify("info", `Approved. ${tool} runs when its caller resumes it.`);
    }
  }

  private async deny(): Promise<void> {
    const reason = await vscode.window.showInputBox({
      title: "Deny the call",
      prompt: "Tell the model why, or leave this empty.",
    });
    if (reason === undefined) return;
    const { approvalId } = this.ref.request;
    const params = {
      approvalId,
      decision: "deny",
      reason: reason || undefined,
      by: approver(),
    } as const;
    await this.answer(this.ref.project.server.request("approval/respond", params));
  }

  /** Says whether the server has accepted the answer. If it has not, the pages stay open. */
  private async answer(sent: Promise<unknown>): Promise<boolean> {
    try {
      await sent;
    } catch (error) {
      const edit: Buttons = { "Edit Arguments": ["sidecall.page.edit", this.page.uri] };
      const isOfEdit = this.editedText() !== undefined;
      notify("warning", `Your answer was not taken. ${causeOf(error)}`, isOfEdit ? edit : {});
      return false;
    }
    this.events.answered();
    await this.pages.close(this.page);
    return true;
  }
}

/** The message of `invalid_arguments` is worded for a model, so only its issues are shown. */
function causeOf(error: unknown): string {
  const data = errorData(error);
  if (data?.kind !== "invalid_arguments") return messageOf(error);
  return data.issues.map(({ path, message }) => (path ? `${path}: ${message}` : message)).join(" ");
}
