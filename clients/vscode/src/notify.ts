// Every notification with a message goes through here, so that none can hold a link.

import * as vscode from "vscode";
import { messageOf, plain } from "./text";

/** For each button's title, a command and its arguments. */
export type Buttons = Record<string, [string, ...unknown[]]>;

const SHOW = {
  info: vscode.window.showInformationMessage,
  warning: vscode.window.showWarningMessage,
  error: vscode.window.showErrorMessage,
};

export function notify(level: keyof typeof SHOW, text: string, buttons: Buttons = {}): void {
  void SHOW[level](plain(text), ...Object.keys(buttons)).then((title) => {
    const chosen = title && buttons[title];
    if (chosen) void vscode.commands.executeCommand(...chosen);
  });
}

/** Registers a command. VS Code itself would show its error with the links that are in it. */
export function command<Argument>(name: string, run: (argument?: Argument) => unknown) {
  return vscode.commands.registerCommand(name, async (argument?: Argument) => {
    try {
      await run(argument);
    } catch (error) {
      notify("error", messageOf(error));
    }
  });
}
