// Puts the parts together. The server makes every decision about files, tools and approvals.

import * as vscode from "vscode";
import { command } from "./notify";
import { Pages } from "./pages";
import type { RequestRef, ToolRef } from "./project";
import { Projects } from "./projects";
import { Reviews } from "./reviews";
import { Runs } from "./runs";
import { registerSchemaSupport } from "./schemas";
import { Views } from "./views";

let active: Projects | undefined;

export function activate({ subscriptions }: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("sidecall", { log: true });
  const pages = new Pages();
  const runs = new Runs(pages);
  const reviews = new Reviews(pages);
  const views: Views = new Views(() => projects.all);
  const projects = new Projects(log, {
    toolsChanged: () => views.refreshTools(),
    approvalsChanged: (project) => {
      views.refreshApprovals();
      reviews.listChanged(project);
    },
    approvalRequested: (ref) => void vscode.commands.executeCommand("sidecall.review", ref),
  });
  const openAllIfShown = () => {
    if (views.tools.visible || views.approvals.visible) projects.openAll();
  };

  subscriptions.push(
    log,
    pages.register(),
    registerSchemaSupport(pages),
    views.tools,
    views.approvals,
    views.tools.onDidChangeVisibility(openAllIfShown),
    views.approvals.onDidChangeVisibility(openAllIfShown),
    command("sidecall.run", async (given?: ToolRef) => {
      const tool = given?.project ? given : await views.pickTool();
      if (tool) await runs.showArguments(tool);
    }),
    command("sidecall.review", async (given?: RequestRef) => {
      const request = given?.project ? given : await views.pickRequest();
      if (request) await reviews.show(request);
    }),
    command("sidecall.restart", () => Promise.all(projects.all.map((each) => each.restart()))),
    command("sidecall.showLog", () => log.show()),
  );
  active = projects;
  projects.start();
  views.refreshTools();
  openAllIfShown();
}

export async function deactivate(): Promise<void> {
  await active?.dispose();
}
