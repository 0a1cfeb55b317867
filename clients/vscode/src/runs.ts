// Running a tool by hand: a page for its arguments, and one for its result.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { ProgressType } from "vscode-languageclient";
import type { Content, Page, Pages } from "./pages";
import type { ToolRef } from "./project";
import { type ExactResult, errorData } from "./server";
import { messageOf, plain, readProgress } from "./text";

interface Run extends ToolRef {
  input: Page;
  output?: Page;
}

export class Runs {
  /** One for each open page of arguments. */
  private readonly open = new Set<Run>();

  constructor(private readonly pages: Pages) {}

  async showArguments({ project, name }: ToolRef): Promise<void> {
    const text = await project.server.command<string>("sidecall.skeleton", name);
    const known = [...this.open].find((run) => run.project === project && run.name === name);
    if (known) return this.pages.show(known.input);
    const input = this.pages.create({
      title: `${name} (arguments)`,
      role: "input",
      text,
      language: "json",
      actions: [],
      schema: () => project.schemaOf(name),
      schemaUse: "check",
      onClose: () => this.open.delete(run),
    });
    const run: Run = { project, name, input };
    this.open.add(run);
    this.offerToRun(run);
    await this.pages.show(input);
  }

  private offerToRun(run: Run): void {
    const title = "$(play) Run with these arguments";
    this.pages.update(run.input, { actions: [{ title, name: "run", run: () => this.run(run) }] });
  }

  private async run(run: Run): Promise<void> {
    const { pages } = this;
    const text = pages.textOf(run.input);
    const source = new vscode.CancellationTokenSource();
    pages.update(run.input, {
      actions: [{ title: "$(debug-stop) Cancel", name: "cancel", run: () => source.cancel() }],
    });
    try {
      await pages.save(run.input);
      // The result's page opens now, so that a slow call does not take the focus later.
      const output = await this.showOutput(run);
      await pages.show(run.input);
      pages.update(output, await call(run, text, source).then(resultPage, errorPage));
    } finally {
      source.dispose();
      this.offerToRun(run);
    }
  }

  private async showOutput(run: Run): Promise<Page> {
    const running = {
      text: "",
      language: "plaintext",
      actions: [{ title: "Waiting for the result…" }],
    };
    const output =
      this.pages.at(run.output?.uri) ??
      this.pages.create({ ...running, title: `${run.name} (result)`, role: "output" });
    run.output = output;
    this.pages.update(output, running);
    await this.pages.show(output);
    return output;
  }
}

/** The arguments go as text, so that their numbers keep their digits. */
async function call(
  { project, name }: ToolRef,
  argumentsText: string,
  source: vscode.CancellationTokenSource,
): Promise<ExactResult> {
  const { client } = project.server;
  const location = vscode.ProgressLocation.Notification;
  const options = { location, title: plain(`Calling ${name}`), cancellable: true };
  return vscode.window.withProgress(options, (progress, cancelButton) => {
    cancelButton.onCancellationRequested(() => source.cancel());
    const progressToken = randomUUID();
    let shown = 0;
    const reports = client.onProgress(new ProgressType(), progressToken, (value) => {
      const { message, percent = shown } = readProgress(value);
      progress.report({ message, increment: percent > shown ? percent - shown : undefined });
      shown = Math.max(shown, percent);
    });
    const params = { name, arguments: argumentsText, progressToken };
    return client
      .sendRequest<ExactResult>("tools/call", params, source.token)
      .finally(() => reports.dispose());
  });
}

function resultPage(result: ExactResult): Content {
  let title = `$(pass) Returned in ${Math.round(result.durationMs).toLocaleString("en")} ms`;
  if (result.cached) title = "$(pass) From the cache";
  if (result.repeats) title = "$(pass) Not run again: this is an equal call's result";
  const text = result.text ?? result.value;
  return typeof text === "string"
    ? { text, language: "plaintext", actions: [{ title }] }
    : { text: result.valueText, language: "json", actions: [{ title }] };
}

function errorPage(error: unknown): Content {
  const data = errorData(error);
  const ending = (title: string, text: string) => ({
    text,
    language: "plaintext",
    actions: [{ title }],
  });
  const message = messageOf(error);
  switch (data?.kind) {
    case undefined:
      return ending(
        "$(error) No answer",
        `sidecall did not answer. The ledger says whether the tool ran.\n\n${message}`,
      );
    case "cancelled":
      return ending("$(debug-stop) Cancelled", message);
    case "denied":
      return ending("$(circle-slash) Denied", message);
    case "tool_failed":
      return ending("$(error) Failed", `${message}\n\n${data.traceback ?? ""}`);
    case "crashed":
      return ending("$(error) Crashed", `${message}\n\n${data.stderr}`);
    default:
      return ending(data?.ran === "no" ? "$(error) Not run" : "$(error) Failed", message);
  }
}
