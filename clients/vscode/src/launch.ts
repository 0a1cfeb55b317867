// How a folder's server is started. What an untrusted workspace may run is decided here alone.

import { existsSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";
import { findProgram, type Program, resolveSetting } from "./program";
import { pythonBins } from "./python";

export interface Launch extends Program {
  args: string[];
  cwd: string;
  /** What the server has: tools and a state, only a state, or neither. */
  serves: "tools" | "approvals" | "files";
}

type SettingName = "path" | "config" | "state" | "approver";

export function setting(name: SettingName, folder?: vscode.WorkspaceFolder) {
  const value = vscode.workspace.getConfiguration("sidecall", folder).get(name);
  return typeof value === "string" ? value.trim() : "";
}

export function configFile(folder: vscode.WorkspaceFolder): string {
  return resolveSetting(folder.uri.fsPath, setting("config", folder) || "sidecall.toml");
}

/**
 * How to start the folder's server, or undefined if there is no program. Without a folder, the
 * first folder's program is used.
 */
export async function planLaunch(folder?: vscode.WorkspaceFolder): Promise<Launch | undefined> {
  const { isTrusted, workspaceFolders = [] } = vscode.workspace;
  const home = folder ?? workspaceFolders[0];
  const program = findProgram({
    setting: setting("path", home),
    folder: home?.uri.fsPath ?? "/",
    pythonBins: home && isTrusted ? await pythonBins(home.uri) : [],
    untrusted: isTrusted ? [] : workspaceFolders.map((each) => each.uri.fsPath),
    env: process.env,
  });
  if (!program) return undefined;
  if (!folder || !isTrusted) return forFilesOnly(program);

  const state = setting("state", folder);
  // A database's URL may hold a password, which a flag would show to the machine's other users.
  const env = { ...program.env };
  if (state) {
    const isPath = !state.includes(":"); // and not a URL or ":memory:"
    env.SIDECALL_STATE = isPath ? resolveSetting(folder.uri.fsPath, state) : state;
  }
  const { file } = program;
  const config = configFile(folder);
  if (!existsSync(config)) {
    return { file, env, args: ["serve"], cwd: folder.uri.fsPath, serves: "approvals" };
  }
  // The default state depends on the working directory. In the file's folder, the server shares the
  // state of an agent that is run there.
  const cwd = path.dirname(config);
  return { file, env, args: ["serve", "--config", path.basename(config)], cwd, serves: "tools" };
}

/**
 * A server that only checks files. It runs outside the workspace, because shims such as pyenv's
 * obey files in their working directory.
 */
export function forFilesOnly({ file, env }: Program): Launch {
  return { file, env, args: ["serve", "--state", ":memory:"], cwd: "/", serves: "files" };
}
