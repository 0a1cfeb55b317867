// Completion, hover and diagnostics in a page of arguments, from the tool's schema. VS Code's own
// JSON support cannot be given a schema for one document, and would fetch whatever it refers to.

import * as vscode from "vscode";
import {
  getLanguageService,
  type JSONSchema,
  type Range,
  TextDocument,
} from "vscode-json-languageservice";
import { DiagnosticSeverity } from "vscode-languageclient";
import { type Pages, SCHEME } from "./pages";

export function registerSchemaSupport(pages: Pages): vscode.Disposable {
  const diagnostics = vscode.languages.createDiagnosticCollection("sidecall arguments");

  function analyze(document: vscode.TextDocument) {
    const schema = pages.at(document.uri)?.schema?.() as JSONSchema | undefined;
    if (!schema) return undefined;
    const service = getLanguageService({});
    service.configure({
      schemas: [{ uri: "tool:schema", fileMatch: ["*"], schema: structuredClone(schema) }],
    });
    const text = TextDocument.create("tool:/arguments.json", "json", 0, document.getText());
    return { service, text, json: service.parseJSONDocument(text) };
  }

  async function check(document: vscode.TextDocument): Promise<void> {
    if (pages.at(document.uri)?.schemaUse !== "check") return;
    const found = analyze(document);
    if (!found) return;
    const problems = await found.service.doValidation(found.text, found.json);
    // The service reports only syntax mistakes as errors, and VS Code marks those already.
    const warnings = problems.filter(({ severity }) => severity !== DiagnosticSeverity.Error);
    diagnostics.set(
      document.uri,
      warnings.map(
        ({ range, message }) =>
          new vscode.Diagnostic(asRange(range), String(message), vscode.DiagnosticSeverity.Warning),
      ),
    );
  }

  async function provideCompletionItems(document: vscode.TextDocument, at: vscode.Position) {
    const found = analyze(document);
    const list = await found?.service.doComplete(found.text, at, found.json);
    return list?.items.map(({ label, kind = 1, filterText, documentation, textEdit }) => {
      const item = new vscode.CompletionItem(label, kind - 1); // LSP counts kinds from 1
      item.filterText = filterText;
      item.documentation = typeof documentation === "object" ? documentation.value : documentation;
      if (textEdit && "range" in textEdit) {
        item.insertText = new vscode.SnippetString(textEdit.newText);
        item.range = asRange(textEdit.range);
      }
      return item;
    });
  }

  async function provideHover(document: vscode.TextDocument, at: vscode.Position) {
    const found = analyze(document);
    const hover = await found?.service.doHover(found.text, at, found.json);
    const parts = [hover?.contents ?? []].flat().filter((part) => typeof part === "string");
    // A tool's own Markdown is not trusted, so no link in it runs a command.
    return new vscode.Hover(parts.map((part) => new vscode.MarkdownString(part)));
  }

  return vscode.Disposable.from(
    diagnostics,
    vscode.workspace.onDidOpenTextDocument(check),
    vscode.workspace.onDidChangeTextDocument(({ document }) => check(document)),
    pages.onDidClose(({ uri }) => diagnostics.delete(uri)),
    vscode.languages.registerCompletionItemProvider(
      { scheme: SCHEME },
      { provideCompletionItems },
      '"',
      ":",
    ),
    vscode.languages.registerHoverProvider({ scheme: SCHEME }, { provideHover }),
  );
}

function asRange({ start, end }: Range): vscode.Range {
  return new vscode.Range(start.line, start.character, end.line, end.character);
}
