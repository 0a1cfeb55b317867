// A folder's Python environments.

import * as path from "node:path";
import * as vscode from "vscode";

const VENV_NAMES = [".venv", "venv"];

/** The part of the Python extension's API that is used here. */
interface Environments {
  getActiveEnvironmentPath(resource: vscode.Uri): { path: string };
  resolveEnvironment(active: {
    path: string;
  }): Promise<{ executable: { uri?: vscode.Uri } } | undefined>;
  onDidChangeActiveEnvironmentPath: vscode.Event<unknown>;
}

/** The `bin` of the environment that the Python extension has selected, then the usual ones. */
export async function pythonBins(folder: vscode.Uri): Promise<string[]> {
  const usual = VENV_NAMES.map((name) => path.join(folder.fsPath, name, "bin"));
  const selected = await selectedInterpreter(folder).catch(() => undefined);
  return selected ? [path.dirname(selected.fsPath), ...usual] : usual;
}

export async function onDidSelectInterpreter(listener: () => void) {
  return (await environments().catch(() => undefined))?.onDidChangeActiveEnvironmentPath(listener);
}

async function selectedInterpreter(folder: vscode.Uri): Promise<vscode.Uri | undefined> {
  const api = await environments();
  return (await api?.resolveEnvironment(api.getActiveEnvironmentPath(folder)))?.executable.uri;
}

async function environments(): Promise<Environments | undefined> {
  // The Python extension learns about an interpreter by running it.
  if (!vscode.workspace.isTrusted) return undefined;
  const python = vscode.extensions.getExtension<{ environments: Environments }>("ms-python.python");
  return (await python?.activate())?.environments;
}
