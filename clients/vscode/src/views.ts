// The two lists in the side bar. Their labels and tooltips are plain text.

import * as vscode from "vscode";
import { MOST_APPROVALS, Project, type RequestRef, type Status, type ToolRef } from "./project";
import type { ToolInfo } from "./protocol";

const LONGEST_TOOLTIP = 2000;

const STATUS_OF_FOLDER: Record<Status, string> = {
  loading: "loading…",
  ready: "no tool has loaded",
  noFolder: "",
  untrusted: "not trusted",
  noProgram: "sidecall was not found",
  noConfig: "no sidecall.toml",
  refused: "did not load",
  stopped: "stopped",
};

type ToolNode = ToolRef & { tool: ToolInfo };

export class Views {
  private readonly toolChanges = new vscode.EventEmitter<void>();
  private readonly approvalChanges = new vscode.EventEmitter<void>();

  readonly tools = vscode.window.createTreeView<Project | ToolNode>("sidecall.tools", {
    treeDataProvider: {
      onDidChangeTreeData: this.toolChanges.event,
      getTreeItem: (node) => (node instanceof Project ? folderItem(node) : toolItem(node)),
      getChildren: (node) => {
        if (node) return node instanceof Project ? toolsOf(node) : [];
        const folders = this.folders();
        return folders.length > 1 ? folders : folders.flatMap(toolsOf);
      },
    },
  });

  readonly approvals = vscode.window.createTreeView<RequestRef>("sidecall.approvals", {
    treeDataProvider: {
      onDidChangeTreeData: this.approvalChanges.event,
      getTreeItem: requestItem,
      getChildren: (node) => (node ? [] : this.requests()),
    },
  });

  constructor(private readonly projects: () => Project[]) {}

  refreshTools(): void {
    const status: Status = this.folders()[0]?.status ?? "noFolder";
    void vscode.commands.executeCommand("setContext", "sidecall.status", status);
    this.toolChanges.fire();
  }

  refreshApprovals(): void {
    const value = this.requests().length;
    this.approvals.badge = { value, tooltip: `${value} waiting for approval` };
    const isCut = this.projects().some(({ approvals }) => approvals.length >= MOST_APPROVALS);
    this.approvals.message = isCut ? `These are the oldest ${MOST_APPROVALS}.` : undefined;
    this.approvalChanges.fire();
  }

  pickTool(): Promise<ToolRef | undefined> {
    return pick(this.folders().flatMap(toolsOf), toolItem, "No tool is loaded.");
  }

  pickRequest(): Promise<RequestRef | undefined> {
    return pick(this.requests(), requestItem, "No call is waiting for approval.");
  }

  private folders(): Project[] {
    return this.projects().filter(({ folder }) => folder);
  }

  /** Folders that share a state list the same requests. */
  private requests(): RequestRef[] {
    const refs = this.projects().flatMap((project) =>
      project.approvals.map((request) => ({ project, request })),
    );
    return [...new Map(refs.map((ref) => [ref.request.approvalId, ref])).values()];
  }
}

async function pick<Node extends { project: Project }>(
  nodes: Node[],
  itemOf: (node: Node) => vscode.TreeItem,
  ifNone: string,
): Promise<Node | undefined> {
  if (nodes.length === 0) throw new Error(ifNone);
  const items = nodes.map((node) => {
    const { label, description } = itemOf(node);
    return { node, label: node.project.named(String(label)), description: String(description) };
  });
  return (await vscode.window.showQuickPick(items, { matchOnDescription: true }))?.node;
}

function toolsOf(project: Project): ToolNode[] {
  return project.tools.map((tool) => ({ project, name: tool.name, tool }));
}

function folderItem({ folder, status, tools }: Project): vscode.TreeItem {
  return {
    id: folder?.uri.toString(),
    label: folder?.name,
    description: tools.length > 0 ? undefined : STATUS_OF_FOLDER[status],
    collapsibleState: vscode.TreeItemCollapsibleState.Expanded,
  };
}

function toolItem(node: ToolNode): vscode.TreeItem {
  const { name, description, location, confirm } = node.tool;
  const line = (location?.line ?? 1) - 1;
  const selection = new vscode.Range(line, 0, line, 0);
  return {
    label: name,
    description: description.split("\n")[0],
    tooltip: (confirm ? "Asks before each call.\n" : "") + description.slice(0, LONGEST_TOOLTIP),
    iconPath: new vscode.ThemeIcon(confirm ? "shield" : "symbol-method"),
    contextValue: "tool",
    command: location
      ? {
          title: "Go to Definition",
          command: "vscode.open",
          arguments: [vscode.Uri.file(location.file), { selection }],
        }
      : { title: "Run Tool", command: "sidecall.run", arguments: [node] },
  };
}

function requestItem(ref: RequestRef): vscode.TreeItem {
  const { approvalId, tool, text, mode, requestedAt, context } = ref.request;
  const time = new Date(requestedAt).toLocaleTimeString(vscode.env.language, {
    timeStyle: "short",
  });
  const details = [
    typeof context.agent === "string" && context.agent,
    mode === "defer" && "deferred",
    time,
  ];
  return {
    id: approvalId,
    label: tool,
    description: details.filter(Boolean).join(" · "),
    tooltip: text.length > LONGEST_TOOLTIP ? `${text.slice(0, LONGEST_TOOLTIP)}…` : text,
    iconPath: new vscode.ThemeIcon("question"),
    command: { title: "Review", command: "sidecall.review", arguments: [ref] },
  };
}
