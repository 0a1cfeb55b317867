// Pages: editor tabs whose text is kept in memory, each with a row of actions above it.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { command } from "./notify";

export const SCHEME = "sidecall";
/** Each is the command `sidecall.page.NAME`, which package.json puts in the tab's title bar. */
const ACTION_NAMES = ["run", "cancel", "approve", "edit", "deny"] as const;

/**
 * A button above a page, or without a `name`, a label. A title is parsed for icons, so it must
 * never hold text from a tool.
 */
export type Action =
  | { title: string; name: (typeof ACTION_NAMES)[number]; run: () => unknown }
  | { title: string; name?: never };

export interface Content {
  text: string;
  language: string;
  actions: Action[];
}

export interface PageOptions extends Content {
  title: string;
  /** Inputs can be edited, and stand in a group above the outputs. */
  role: "input" | "output";
  /** The JSON Schema that helps to edit an input. */
  schema?: () => unknown;
  /** Whether the schema also marks mistakes, or only completes and explains. */
  schemaUse?: "check" | "explain";
  onEdit?: () => void;
  onClose?: () => void;
}

export interface Page extends PageOptions {
  readonly uri: vscode.Uri;
  version: number;
}

/** The open pages, served as a file system. A page is forgotten when its last tab closes. */
export class Pages implements vscode.FileSystemProvider, vscode.CodeLensProvider {
  private readonly open = new Map<string, Page>();
  private readonly fileChanges = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  private readonly lensChanges = new vscode.EventEmitter<void>();
  private readonly closings = new vscode.EventEmitter<Page>();
  readonly onDidClose = this.closings.event;
  readonly onDidChangeFile = this.fileChanges.event;
  readonly onDidChangeCodeLenses = this.lensChanges.event;

  register(): vscode.Disposable {
    // Tabs that were restored from an earlier window have no page any more.
    const restored = tabsWhere((uri) => uri.scheme === SCHEME).filter((tab) => !tab.isDirty);
    void vscode.window.tabGroups.close(restored);
    return vscode.Disposable.from(
      vscode.workspace.registerFileSystemProvider(SCHEME, this, { isCaseSensitive: true }),
      vscode.languages.registerCodeLensProvider({ scheme: SCHEME }, this),
      vscode.workspace.onDidChangeTextDocument(({ document }) => this.at(document.uri)?.onEdit?.()),
      vscode.window.tabGroups.onDidChangeTabs(({ closed }) => {
        for (const page of closed.flatMap((tab) => this.at(uriOf(tab)) ?? [])) {
          if (tabsOf(page).length === 0) this.forget(page);
        }
      }),
      ...ACTION_NAMES.map((name) =>
        command(`sidecall.page.${name}`, (uri?: vscode.Uri) => {
          const page = this.at(uri ?? vscode.window.activeTextEditor?.document.uri);
          const action = page?.actions.find((each) => each.name === name);
          return action?.name ? action.run() : undefined;
        }),
      ),
    );
  }

  at(uri: vscode.Uri | undefined): Page | undefined {
    return uri && this.open.get(uri.toString());
  }

  create(options: PageOptions): Page {
    const path = `/${options.title.replace(/[^\p{L}\p{N} ().-]/gu, "_")}`;
    const uri = vscode.Uri.from({ scheme: SCHEME, authority: randomUUID(), path });
    const page = { ...options, uri, version: 1 };
    this.open.set(uri.toString(), page);
    this.actionsChanged();
    return page;
  }

  async show(page: Page): Promise<void> {
    await this.applyLanguage(page);
    const viewColumn = await this.columnFor(page);
    await vscode.window.showTextDocument(page.uri, { viewColumn, preview: false });
  }

  /** Changes a page, unless it has been closed. */
  update(page: Page, change: Partial<Content>): void {
    if (!this.at(page.uri)) return;
    Object.assign(page, change);
    if (change.text !== undefined) this.textChanged(page);
    if (change.language) void this.applyLanguage(page);
    if (change.actions) this.actionsChanged();
  }

  /** The text in the editor, saved or not. */
  textOf(page: Page): string {
    return documentOf(page)?.getText() ?? page.text;
  }

  /** Saves a page that has been edited, so that VS Code asks nothing when its tab is closed. */
  async save(page: Page): Promise<void> {
    const document = documentOf(page);
    if (document?.isDirty) await document.save();
  }

  async close(page: Page): Promise<void> {
    await this.save(page);
    await vscode.window.tabGroups.close(tabsOf(page));
  }

  private forget(page: Page): void {
    this.open.delete(page.uri.toString());
    page.onClose?.();
    this.closings.fire(page);
    this.actionsChanged();
  }

  private async applyLanguage(page: Page): Promise<void> {
    const document = await vscode.workspace.openTextDocument(page.uri);
    if (document.languageId === page.language) return;
    await vscode.languages.setTextDocumentLanguage(document, page.language);
  }

  /** The page's own editor group, else that of the pages with its role, else a new one. */
  private async columnFor(page: Page): Promise<vscode.ViewColumn> {
    const others = [...this.open.values()].filter((each) => tabsOf(each).length > 0);
    const [tab] = [page, ...others.filter(({ role }) => role === page.role)].flatMap(tabsOf);
    if (tab) return tab.group.viewColumn;
    const [neighbor] = others;
    if (neighbor) {
      const viewColumn = tabsOf(neighbor)[0]?.group.viewColumn;
      await vscode.window.showTextDocument(neighbor.uri, { viewColumn, preview: false });
      const side = page.role === "input" ? "Above" : "Below";
      await vscode.commands.executeCommand(`workbench.action.newGroup${side}`);
      return vscode.ViewColumn.Active;
    }
    const isEmpty = vscode.window.tabGroups.activeTabGroup.tabs.length === 0;
    return isEmpty ? vscode.ViewColumn.Active : vscode.ViewColumn.Beside;
  }

  private textChanged(page: Page): void {
    page.version += 1;
    this.fileChanges.fire([{ type: vscode.FileChangeType.Changed, uri: page.uri }]);
  }

  private actionsChanged(): void {
    this.lensChanges.fire();
    for (const name of ACTION_NAMES) {
      const uris = [...this.open]
        .filter(([, page]) => page.actions.some((action) => action.name === name))
        .map(([uri]) => uri);
      void vscode.commands.executeCommand("setContext", `sidecall.pagesWith.${name}`, uris);
    }
  }

  provideCodeLenses({ uri }: vscode.TextDocument): vscode.CodeLens[] {
    const top = new vscode.Range(0, 0, 0, 0);
    return (this.at(uri)?.actions ?? []).map(({ title, name }) => {
      const command = name ? `sidecall.page.${name}` : "";
      // A lens drops an ordinary space after an icon.
      const spaced = title.replace(") ", ")\u00a0");
      return new vscode.CodeLens(top, { title: spaced, command, arguments: [uri] });
    });
  }

  stat(uri: vscode.Uri): vscode.FileStat {
    if (uri.path === "/") return { type: vscode.FileType.Directory, ctime: 0, mtime: 0, size: 0 };
    const { role, version, text } = this.existing(uri);
    const permissions = role === "output" ? vscode.FilePermission.Readonly : undefined;
    const size = Buffer.byteLength(text);
    return { type: vscode.FileType.File, ctime: 0, mtime: version, size, permissions };
  }

  readFile(uri: vscode.Uri): Uint8Array {
    return Buffer.from(this.existing(uri).text);
  }

  writeFile(uri: vscode.Uri, content: Uint8Array): void {
    const page = this.existing(uri);
    page.text = new TextDecoder().decode(content);
    page.version += 1;
  }

  private existing(uri: vscode.Uri): Page {
    const page = this.at(uri);
    if (!page) throw vscode.FileSystemError.FileNotFound(uri);
    return page;
  }

  watch = () => vscode.Disposable.from();
  readDirectory = () => [];
  createDirectory = refuse;
  delete = refuse;
  rename = refuse;
}

function refuse(uri: vscode.Uri): never {
  throw vscode.FileSystemError.NoPermissions(uri);
}

function uriOf({ input }: vscode.Tab): vscode.Uri | undefined {
  return input instanceof vscode.TabInputText ? input.uri : undefined;
}

function tabsWhere(isWanted: (uri: vscode.Uri) => boolean): vscode.Tab[] {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  return tabs.filter(({ input }) => input instanceof vscode.TabInputText && isWanted(input.uri));
}

function tabsOf(page: Page): vscode.Tab[] {
  return tabsWhere((uri) => uri.toString() === page.uri.toString());
}

function documentOf(page: Page): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find(({ uri }) => uri.toString() === page.uri.toString());
}
