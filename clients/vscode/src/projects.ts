// Which folders have a server, and the events after which one may have to start again.

import { existsSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";
import { isCheckedFile } from "./files";
import { configFile } from "./launch";
import { type Listener, Project } from "./project";
import { onDidSelectInterpreter } from "./python";

export class Projects {
  /** By the folder's URI. The empty key is for files outside every folder. */
  private readonly byFolder = new Map<string, Project>();
  private readonly subscriptions: vscode.Disposable[] = [];
  private watchers: vscode.Disposable[] = [];
  private interpreterListener: ReturnType<typeof onDidSelectInterpreter> | undefined;

  constructor(
    private readonly log: vscode.LogOutputChannel,
    private readonly listener: Listener,
  ) {}

  get all(): Project[] {
    const index = ({ folder }: Project) => folder?.index ?? Number.MAX_SAFE_INTEGER;
    return [...this.byFolder.values()].sort((a, b) => index(a) - index(b));
  }

  start(): void {
    const { workspace } = vscode;
    this.subscriptions.push(
      workspace.onDidOpenTextDocument((document) => this.openFor(document)),
      workspace.onDidSaveTextDocument((document) => this.openFor(document)),
      workspace.onDidChangeWorkspaceFolders((change) => this.foldersChanged(change)),
      workspace.onDidGrantWorkspaceTrust(() => this.updateAll()),
      workspace.onDidChangeConfiguration((change) => {
        if (change.affectsConfiguration("sidecall")) this.updateAll();
      }),
    );
    this.updateAll();
  }

  /**
   * Starts a server in every folder, for the views: an agent can ask for approval without a
   * sidecall.toml.
   */
  openAll(): void {
    for (const folder of foldersOnDisk()) this.open(folder);
  }

  async dispose(): Promise<void> {
    vscode.Disposable.from(...this.subscriptions, ...this.watchers).dispose();
    void this.interpreterListener?.then((listener) => listener?.dispose());
    await Promise.all(this.all.map((project) => project.dispose()));
  }

  /**
   * When a folder is added or removed, open files move between it and the project around it. That
   * project's server learns of this only by a restart.
   */
  private foldersChanged({ added, removed }: vscode.WorkspaceFoldersChangeEvent): void {
    this.updateAll();
    const changed = [...added, ...removed].map(keyOf);
    for (const [key, project] of this.byFolder) {
      if (changed.some((each) => !key || each.startsWith(`${key}/`))) void project.restart();
    }
  }

  private updateAll(): void {
    const folders = foldersOnDisk();
    for (const [key, project] of this.byFolder) {
      if (project.folder && !folders.some((folder) => keyOf(folder) === key)) {
        this.byFolder.delete(key);
        void project.dispose();
      }
    }
    vscode.Disposable.from(...this.watchers).dispose();
    this.watchers = folders.map((folder) => this.watchConfig(folder));
    for (const folder of folders) this.update(folder);
    void this.byFolder.get("")?.update();
    for (const document of vscode.workspace.textDocuments) this.openFor(document);
  }

  private watchConfig(folder: vscode.WorkspaceFolder): vscode.Disposable {
    const config = configFile(folder);
    const pattern = new vscode.RelativePattern(path.dirname(config), path.basename(config));
    const watcher = vscode.workspace.createFileSystemWatcher(pattern);
    for (const on of [watcher.onDidCreate, watcher.onDidChange, watcher.onDidDelete]) {
      on(() => this.update(folder));
    }
    return watcher;
  }

  private update(folder: vscode.WorkspaceFolder): void {
    const project = this.byFolder.get(keyOf(folder));
    if (project) void project.update();
    else if (existsSync(configFile(folder))) this.open(folder);
    this.followInterpreter();
  }

  private openFor(document: vscode.TextDocument): void {
    const { uri } = document;
    if (uri.scheme === "file" && isCheckedFile(path.basename(uri.path), () => document.getText())) {
      this.open(vscode.workspace.getWorkspaceFolder(uri));
    }
  }

  private open(folder: vscode.WorkspaceFolder | undefined): void {
    if (this.byFolder.has(keyOf(folder))) return;
    const project = new Project(folder, this.log, this.listener);
    this.byFolder.set(keyOf(folder), project);
    void project.update();
    this.followInterpreter();
  }

  /** Listening activates the Python extension, so it is put off until there is a project. */
  private followInterpreter(): void {
    if (!vscode.workspace.isTrusted || this.byFolder.size === 0) return;
    this.interpreterListener ??= onDidSelectInterpreter(() => this.updateAll());
  }
}

function keyOf(folder: vscode.WorkspaceFolder | undefined): string {
  return folder?.uri.toString() ?? "";
}

function foldersOnDisk(): vscode.WorkspaceFolder[] {
  return (vscode.workspace.workspaceFolders ?? []).filter(({ uri }) => uri.scheme === "file");
}
