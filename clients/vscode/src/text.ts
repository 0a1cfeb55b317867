// Showing what tools and models wrote, without changing its meaning or letting it act.

import { applyEdits, findNodeAtLocation, format, parseTree } from "jsonc-parser";

const LONGEST_NOTIFICATION = 300;
/** Laying out a longer answer would hold up every extension in the window. */
const LONGEST_ANSWER = 1 << 20;

/** For a notification, where `[text](command:id)` would be a link that runs a command. */
export function plain(text: string): string {
  const cut = text.length > LONGEST_NOTIFICATION ? `${text.slice(0, LONGEST_NOTIFICATION)}…` : text;
  return cut.replace(/[\p{Cc}\p{Cf}\s]+/gu, " ").replaceAll("](", "] (");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/**
 * The value in an answer to `tools/call`, laid out from the answer's own text, because JavaScript
 * would round its numbers and reorder its keys. A very long answer is given whole, as it came.
 */
export function exactValue(answer: string): string {
  const root = answer.length <= LONGEST_ANSWER ? parseTree(answer) : undefined;
  const node = root && findNodeAtLocation(root, ["result", "value"]);
  if (!node) return answer;
  const value = answer.slice(node.offset, node.offset + node.length);
  return applyEdits(value, format(value, undefined, { insertSpaces: true, tabSize: 2 }));
}

/** A tool may report any JSON. A text and MCP's `{progress, total, message}` are understood. */
export function readProgress(value: unknown): { message: string; percent?: number } {
  if (typeof value === "string") return { message: plain(value) };
  const { progress, total, message } = Object(value);
  const text = typeof message === "string" ? message : undefined;
  if (typeof progress !== "number" || typeof total !== "number" || total <= 0) {
    return { message: plain(text ?? JSON.stringify(value ?? null)) };
  }
  const percent = Math.min(100, Math.max(0, (100 * progress) / total));
  return { message: plain(text ?? `${progress} of ${total}`), percent };
}
