// Finding the sidecall program, and the environment in which it runs.

import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";

export interface ProgramSearch {
  /** `sidecall.path`, or the empty text. */
  setting: string;
  /** Relative paths start here. */
  folder: string;
  /** The `bin` folders of the project's Python environments, the likeliest first. */
  pythonBins: string[];
  /** Nothing in these folders may be run. */
  untrusted: string[];
  env: NodeJS.ProcessEnv;
}

export interface Program {
  file: string;
  env: NodeJS.ProcessEnv;
}

/** Takes the setting, else a Python environment's program, else the PATH's. */
export function findProgram(search: ProgramSearch): Program | undefined {
  const { setting, folder, untrusted, env } = search;
  const isAllowed = (file: string) => !untrusted.some((each) => isWithin(each, file));
  // An editor that was started from a shell has that shell's active environment on its PATH.
  const onPath = (env.PATH ?? "")
    .split(path.delimiter)
    .filter((each) => path.isAbsolute(each) && isAllowed(each));
  const pythonBins = search.pythonBins.filter((each) => existsSync(each) && isAllowed(each));

  const candidates = setting.includes("/")
    ? [resolveSetting(folder, setting)]
    : [...pythonBins, ...onPath].map((bin) => path.join(bin, setting || "sidecall"));
  const file = candidates.find((each) => isExecutable(each) && isAllowed(each));
  if (!file) return undefined;
  const pythonBin = pythonBins.find((bin) => bin === path.dirname(file)) ?? pythonBins[0];
  return { file, env: activated(pythonBin, onPath, env) };
}

/** A path in a setting may start with `~` or with VS Code's variable for the folder. */
export function resolveSetting(folder: string, setting: string): string {
  const expanded = setting
    .replace(/^~(?=\/)/, () => homedir())
    .replace(/^\$\{workspaceFolder\}/, () => folder);
  return path.resolve(folder, expanded);
}

/** The variables of a shell that has activated the environment, so that tools get its Python. */
function activated(bin: string | undefined, onPath: string[], env: NodeJS.ProcessEnv) {
  if (!bin) return { ...env, PATH: onPath.join(path.delimiter) };
  const prefix = path.dirname(bin);
  const isVenv = existsSync(path.join(prefix, "pyvenv.cfg"));
  // Moving /usr/bin to the front would hide the user's own versions of other programs.
  const folders = isVenv || !onPath.includes(bin) ? [bin, ...onPath] : onPath;
  return { ...env, PATH: folders.join(path.delimiter), VIRTUAL_ENV: isVenv ? prefix : undefined };
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

/** Whether the file is in the folder, either by its path or by where its links lead. */
function isWithin(folder: string, file: string): boolean {
  const spellings = (each: string) => (existsSync(each) ? [each, realpathSync(each)] : [each]);
  return spellings(folder).some((outer) =>
    spellings(file).some((inner) => path.relative(outer, inner).split(path.sep)[0] !== ".."),
  );
}
