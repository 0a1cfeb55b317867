// One sidecall process, and the language client that talks with it.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type * as vscode from "vscode";
import {
  CloseAction,
  type DynamicFeature,
  ErrorAction,
  ExecuteCommandRequest,
  LanguageClient,
  type Middleware,
  ResponseError,
  RevealOutputChannelOn,
  type StaticFeature,
  StreamMessageReader,
  StreamMessageWriter,
} from "vscode-languageclient/node";
import type { Launch } from "./launch";
import type { CallResult, ErrorData, HostRequests } from "./protocol";
import { exactValue } from "./text";

const START_SECONDS = 60;
const CLOSED = "The connection has closed.";
/**
 * The kinds of file that the server is offered: those that it checks, and those that may define a
 * tool.
 */
const FILES = "**/*.{yaml,yml,toml,py,js,mjs,cjs,ts,mts,rs,go,rb,pl,sh}";

export interface ExactResult extends CallResult {
  /** `value` as JSON text, with the tool's own digits. */
  valueText: string;
}

export interface ServerOptions {
  folder: vscode.WorkspaceFolder | undefined;
  log: vscode.LogOutputChannel;
  middleware: Middleware;
}

class Client extends LanguageClient {
  // `Project` reports once why a server has ended. The library's own errors would bury that.
  override error(message: string, data?: unknown): void {
    if (this.isRunning() && message !== CLOSED) super.error(message, data, false);
    else this.debug(message, data, false);
  }

  // The library would register the server's commands with VS Code, which fails for a second folder.
  override registerFeature(feature: StaticFeature | DynamicFeature<unknown>): void {
    const method = "registrationType" in feature && feature.registrationType.method;
    if (method !== ExecuteCommandRequest.method) super.registerFeature(feature);
  }
}

export class Server {
  readonly client: LanguageClient;
  /** Resolves once the process is gone, with the reason: its own error message, if it wrote one. */
  readonly ended: Promise<string>;
  private readonly child: ChildProcessWithoutNullStreams;

  constructor({ file, args, cwd, env }: Launch, { folder, log, middleware }: ServerOptions) {
    log.info(`Starting ${[file, ...args].join(" ")} in ${cwd}`);
    const child = spawn(file, args, { cwd, env });
    this.child = child;
    let firstError: string | undefined;
    createInterface(child.stderr).on("line", (line) => {
      log.info(line);
      firstError ??= line.match(/^(?:error|sidecall(?!: warning)): (.*)/)?.[1];
    });
    this.ended = new Promise((resolve) => {
      child.on("error", (error) => resolve(error.message));
      child.on("close", (status, signal) => {
        if (signal) resolve(`It was ended by ${signal}.`);
        else if (status === 2 && firstError) resolve(firstError);
        else resolve(`It exited with status ${status}.`);
      });
    });

    const contentTypeDecoder = { name: "application/json", decode };
    const transports = {
      reader: new StreamMessageReader(child.stdout, { contentTypeDecoder }),
      writer: new StreamMessageWriter(child.stdin),
    };
    this.client = new Client("sidecall", "sidecall", async () => transports, {
      documentSelector: [{ scheme: "file", pattern: FILES }],
      workspaceFolder: folder,
      initializationOptions: { lenses: true, inbox: true },
      middleware,
      outputChannel: log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      initializationFailedHandler: () => false,
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue, handled: true }),
        closed: () => ({ action: CloseAction.DoNotRestart, message: CLOSED }),
      },
    });
  }

  /** Throws the reason if the process ends, or stays silent, before it has answered. */
  async start(): Promise<void> {
    const timer = setTimeout(() => this.child.kill("SIGKILL"), START_SECONDS * 1000);
    const started = this.client.start().catch(() => {
      // A process that has closed its output is about to say why on stderr, so it is not killed.
      if (!this.child.stdout.readableEnded && this.child.stdin.writable) this.child.kill();
      return this.ended;
    });
    const reason = await Promise.race([started, this.ended]);
    clearTimeout(timer);
    if (reason !== undefined) throw new Error(reason);
  }

  /** Calls that are still running after two seconds are cancelled. */
  async stop(): Promise<void> {
    await this.client.dispose().catch(() => {});
    this.child.kill();
  }

  request<Method extends keyof HostRequests>(
    method: Method,
    params: HostRequests[Method]["params"],
  ): Promise<HostRequests[Method]["result"]> {
    return this.client.sendRequest(method, params);
  }

  command<Result>(command: string, ...args: string[]): Promise<Result> {
    return this.client.sendRequest(ExecuteCommandRequest.method, { command, arguments: args });
  }
}

/** The `data` of an error that the server has answered with, or undefined for any other error. */
export function errorData(error: unknown): ErrorData | undefined {
  return error instanceof ResponseError ? error.data : undefined;
}

async function decode(bytes: Uint8Array) {
  const text = new TextDecoder().decode(bytes);
  const message = JSON.parse(text);
  if (message.result?.invocationId) message.result.valueText = exactValue(text);
  return message;
}
