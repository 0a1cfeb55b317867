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

/** Gives nothing if there is no program. Files in no folder are checked by the first one's. */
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
  if (state)
    env.SIDECALL_STATE = state.includes(":") ? state : resolveSetting(folder.uri.fsPath, state);
  const [file, config] = [program.file, configFile(folder)];
  if (!existsSync(config)) {
    return { file, env, args: ["serve"], cwd: folder.uri.fsPath, serves: "approvals" };
  }
  // The default state goes by the working directory, so this is the one that an agent there has.
  const cwd = path.dirname(config);
  return { file, env, args: ["serve", "--config", path.basename(config)], cwd, serves: "tools" };
}

/** It runs outside the workspace, because shims such as pyenv's obey files in their folder. */
export function forFilesOnly({ file, env }: Program): Launch {
  return { file, env, args: ["serve", "--state", ":memory:"], cwd: "/", serves: "files" };
}
