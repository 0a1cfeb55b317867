/** Starting `sidecall serve`, telling why it ended, and killing it if it does not respond. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import path from "node:path";
import { SidecarError } from "./errors.js";

/** How much of the end of its stderr goes into the error for a sidecar that has ended. */
const STDERR_TAIL = 4096;

export interface ProcessOptions {
  /** The program: by default `SIDECALL_BIN`, else `sidecall` in the PATH. */
  binary?: string;
  /** Python files or modules of tools. */
  tools?: readonly string[];
  /** The path of a sidecall.toml. */
  config?: string;
  /** JSON lists of MCP servers, as Claude, Cursor and VS Code keep them. */
  mcpConfig?: readonly string[];
  /** The interpreter that runs Python tools. */
  python?: string;
  /** The folder of the ledger, approvals and cache, `:memory:`, or a `postgresql://` URL. */
  state?: string;
  /** A ledger export. Each call is answered from its record there, and no tool runs. */
  replay?: string;
  /** Lets `request("config/reload", {})` and SIGHUP make the sidecar read `config` again. */
  reloadable?: boolean;
  cwd?: string;
  /** Added to this process's environment. */
  env?: Record<string, string>;
}

export interface Sidecar {
  child: ChildProcessWithoutNullStreams;
  /** Resolves once the process is gone, with the error to give to requests that needed it. */
  ended: Promise<SidecarError>;
}

/** How to start a sidecar. It is worked out once, so a later `chdir` cannot move a restart. */
export interface Launch {
  binary: string;
  flags: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
}

export function launchOf(options: ProcessOptions): Launch {
  const binary = options.binary ?? (process.env.SIDECALL_BIN || "sidecall");
  const flags = (options.tools ?? []).map((tools) => `--tools=${tools}`);
  flags.push(...(options.mcpConfig ?? []).map((file) => `--mcp-config=${file}`));
  for (const flag of ["config", "python", "replay"] as const) {
    if (options[flag] !== undefined) flags.push(`--${flag}=${options[flag]}`);
  }
  if (options.reloadable) flags.push("--reload");
  const env = { ...process.env, ...options.env };
  // A URL may hold a password, and any user of the machine can read a flag.
  if (options.state?.includes("://")) env.SIDECALL_STATE = options.state;
  else if (options.state !== undefined) flags.push(`--state=${options.state}`);
  return { binary, flags, cwd: path.resolve(options.cwd ?? "."), env };
}

export function startSidecar({ binary, flags, cwd, env }: Launch): Sidecar {
  const child = spawn(binary, ["serve", ...flags], { cwd, env });

  let stderr = "";
  const ended = new Promise<SidecarError>((resolve) => {
    child.on("error", (cause) => {
      const advice = "Install sidecall, or name it with the option `binary` or with SIDECALL_BIN.";
      resolve(
        new SidecarError(`Could not start ${binary}: ${cause.message}. ${advice}`, { cause }),
      );
    });
    child.on("close", (status, signal) => {
      const how = signal ? `was ended by ${signal}` : `exited with status ${status}`;
      resolve(new SidecarError(`The sidecar ${how}.\n${stderr}`.trimEnd()));
    });
  });
  if (!child.stderr) throw new SidecarError(`Could not start ${binary}: too many files are open.`);

  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-STDERR_TAIL);
    process.stderr.write(text);
  });
  // A write fails only if the process has ended, which `ended` reports.
  child.stdin.on("error", () => {});
  return { child, ended };
}

/** Kills a process after some seconds, unless it is cancelled first. */
export class KillDeadline {
  readonly #timer: NodeJS.Timeout;
  #secondsLeft: number;

  constructor(child: ChildProcessWithoutNullStreams, seconds: number) {
    this.#secondsLeft = seconds;
    // Seconds are counted one by one, so that time in which this process is busy does not count.
    this.#timer = setInterval(() => {
      this.#secondsLeft -= 1;
      if (!this.hasPassed) return;
      this.cancel();
      child.kill("SIGKILL");
      // Its own children may still hold the other ends, and would keep "close" from coming.
      child.stdout.destroy();
      child.stderr.destroy();
    }, 1000);
  }

  get hasPassed(): boolean {
    return this.#secondsLeft <= 0;
  }

  cancel(): void {
    clearInterval(this.#timer);
  }
}
