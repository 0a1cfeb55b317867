// A workspace folder: keeps its server running, and knows its tools and its open requests.

import * as path from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import type { Middleware } from "vscode-languageclient";
import { coalesce } from "./coalesce";
import { configFile, forFilesOnly, type Launch, planLaunch, setting } from "./launch";
import { type Buttons, notify } from "./notify";
import type { ApprovalRequest, ToolInfo } from "./protocol";
import { errorData, Server } from "./server";
import { messageOf } from "./text";

export const MOST_APPROVALS = 100;
/** A server that ends this often within `CRASH_MINUTES` is left stopped. */
const MOST_CRASHES = 4;
const CRASH_MINUTES = 3;
const SEARCH_SECONDS = 3;

/** Why a project has the tools that it has. package.json has a welcome text for each. */
export type Status =
  "loading" | "ready" | "noFolder" | "untrusted" | "noProgram" | "noConfig" | "refused" | "stopped";

export interface ToolRef {
  project: Project;
  name: string;
}

export interface RequestRef {
  project: Project;
  request: ApprovalRequest;
}

export interface Listener {
  toolsChanged(): void;
  approvalsChanged(project: Project): void;
  /** A call that was made from this window needs approval. */
  approvalRequested(ref: RequestRef): void;
}

export class Project {
  status: Status = "loading";
  tools: ToolInfo[] = [];
  approvals: ApprovalRequest[] = [];
  private running: Server | undefined;
  /** How the server was meant to start, even if it has fallen back to checking files only. */
  private launch: Launch | undefined;
  private crashTimes: number[] = [];
  /** The status whose problem has been shown to the user. */
  private reported: Status | undefined;
  private nextSearch: NodeJS.Timeout | undefined;
  private isDisposed = false;

  /** Without a folder, it checks the files that are in none. */
  constructor(
    readonly folder: vscode.WorkspaceFolder | undefined,
    private readonly log: vscode.LogOutputChannel,
    private readonly listener: Listener,
  ) {}

  get server(): Server {
    if (!this.running) throw new Error("sidecall is not running.");
    return this.running;
  }

  schemaOf(name: string): unknown {
    return this.tools.find((tool) => tool.name === name)?.inputSchema;
  }

  /** Starts the server again if it is failing, or would now be started in another way. */
  readonly update = coalesce(async () => {
    clearTimeout(this.nextSearch);
    const launch = this.isDisposed ? undefined : await planLaunch(this.folder);
    if (this.running && this.status !== "refused" && isDeepStrictEqual(launch, this.launch)) return;
    const old = this.running;
    this.running = undefined;
    this.launch = launch;
    if (old || launch) this.reset("loading");
    await old?.stop();
    if (launch) await this.startOrFallBack(launch);
    else if (!this.isDisposed) this.awaitProgram();
  });

  restart(): Promise<void> {
    this.launch = undefined;
    this.crashTimes = [];
    this.reported = undefined;
    return this.update();
  }

  dispose(): Promise<void> {
    this.isDisposed = true;
    return this.update();
  }

  /**
   * With a bad sidecall.toml the server exits at once, just when its diagnostics are needed. So a
   * server that only checks files is started in its place.
   */
  private async startOrFallBack(launch: Launch): Promise<void> {
    try {
      await this.start(launch, this.statusOf(launch));
      this.reported = undefined;
    } catch (error) {
      const reason = messageOf(error);
      if (launch.serves !== "files" && (await this.startForFilesOnly(launch))) {
        this.reportRefusal(launch, reason);
      } else {
        this.reportStop(`${launch.file} did not start: ${reason}`);
      }
    }
  }

  /** Says whether the server has started. */
  private async startForFilesOnly(launch: Launch): Promise<boolean> {
    try {
      await this.start(forFilesOnly(launch), "refused");
      return true;
    } catch {
      return false;
    }
  }

  private statusOf({ serves }: Launch): Status {
    if (serves === "tools") return "loading";
    if (serves === "approvals") return "noConfig";
    return this.folder ? "untrusted" : "noFolder";
  }

  private async start(launch: Launch, status: Status): Promise<void> {
    const { folder, log } = this;
    const server = new Server(launch, { folder, log, middleware: this.middleware() });
    // A list fails only if the server is ending, or its store is unreachable for now.
    const refresh = (list: () => Promise<void>) =>
      coalesce(() => list().catch((error) => log.warn(messageOf(error))));
    const listTools = refresh(() => this.listTools(server));
    const listApprovals = refresh(() => this.listApprovals(server));
    server.client.onNotification("tools/listChanged", () => void listTools());
    server.client.onNotification("approval/listChanged", () => void listApprovals());
    server.client.onNotification("approval/resolved", () => void listApprovals());
    server.client.onNotification("approval/requested", (request: ApprovalRequest) => {
      this.listener.approvalRequested({ project: this, request });
      void listApprovals();
    });
    await server.start();
    this.running = server;
    this.reset(status);
    void server.ended.then((reason) => {
      if (this.running === server) this.crashed(reason);
    });
    void listTools();
    void listApprovals();
  }

  private async listTools(server: Server): Promise<void> {
    const listed = await server.request("tools/list", {}).catch((error) => {
      // The server itself tells the user, and marks the line.
      if (errorData(error)?.kind !== "invalid_file") throw error;
      this.log.error(messageOf(error));
      return { tools: [] };
    });
    if (this.running !== server) return;
    this.tools = listed.tools as ToolInfo[];
    if (this.status === "loading") this.status = "ready";
    this.listener.toolsChanged();
  }

  private async listApprovals(server: Server): Promise<void> {
    const { approvals } = await server.request("approval/list", { limit: MOST_APPROVALS });
    if (this.running !== server) return;
    this.approvals = approvals;
    this.listener.approvalsChanged(this);
  }

  private reset(status: Status): void {
    this.status = status;
    this.tools = [];
    this.approvals = [];
    this.listener.toolsChanged();
    this.listener.approvalsChanged(this);
  }

  private crashed(reason: string): void {
    this.log.error(`sidecall has ended. ${reason}`);
    this.running = undefined;
    const now = Date.now();
    this.crashTimes = [...this.crashTimes.filter((at) => now - at < CRASH_MINUTES * 60_000), now];
    if (this.crashTimes.length < MOST_CRASHES) void this.update();
    else this.reportStop(`sidecall keeps ending, and is not started again. ${reason}`);
  }

  /** Every server is offered every file, and folders may be nested, so each takes only its own. */
  private middleware(): Middleware {
    const owns = ({ uri }: vscode.TextDocument) =>
      vscode.workspace.getWorkspaceFolder(uri)?.uri.toString() === this.folder?.uri.toString();
    return {
      didOpen: async (document, next) => (owns(document) ? next(document) : undefined),
      didChange: async (change, next) => (owns(change.document) ? next(change) : undefined),
      provideCodeLenses: async (document, token, next) => {
        const lenses = owns(document) ? await next(document, token) : [];
        for (const { command } of lenses ?? []) {
          if (command?.command !== "sidecall.run") continue;
          command.arguments = [{ project: this, name: command.arguments?.[0] } satisfies ToolRef];
        }
        return lenses;
      },
    };
  }

  private awaitProgram(): void {
    if (!vscode.workspace.isTrusted) {
      // The program may well be in the workspace's own environment.
      this.reset("untrusted");
      return;
    }
    // Watchers miss files in folders that are new, and the program may be installed anywhere.
    this.nextSearch = setTimeout(() => void this.update(), SEARCH_SECONDS * 1000);
    if (this.status === "noProgram" && this.reported) return;
    this.reset("noProgram");
    const named = setting("path", this.folder);
    const problem = named
      ? `The setting sidecall.path names ${named}, which is not a program.`
      : "The sidecall program was not found in the Python environment or on the PATH.";
    this.report(problem, {
      "Set the Path": ["workbench.action.openSettings", "sidecall.path"],
    });
  }

  private reportRefusal({ serves }: Launch, reason: string): void {
    const buttons: Buttons = {};
    if (serves === "tools" && this.folder) {
      const config = configFile(this.folder);
      buttons[`Open ${path.basename(config)}`] = ["vscode.open", vscode.Uri.file(config)];
    }
    buttons["Show Log"] = ["sidecall.showLog"];
    this.report(`sidecall has no tools or approvals for now: ${reason}`, buttons);
  }

  private reportStop(problem: string): void {
    this.reset("stopped");
    this.report(problem, { Restart: ["sidecall.restart"], "Show Log": ["sidecall.showLog"] });
  }

  /** A broken file is saved many times while it is fixed, so each kind of problem is shown once. */
  private report(problem: string, buttons: Buttons): void {
    this.log.error(problem);
    if (this.reported !== this.status) notify("warning", this.named(problem), buttons);
    this.reported = this.status;
  }

  /** Puts the folder's name before a text, where there are several folders. */
  named(text: string): string {
    const isOneOfMany = (vscode.workspace.workspaceFolders?.length ?? 0) > 1;
    return isOneOfMany && this.folder ? `${this.folder.name}: ${text}` : text;
  }
}
