/** Results that have MCP's content blocks, such as images, beside their value. */

import { stringify } from "./json.js";
import type { Output } from "./protocol.js";

type Resource = { uri: string; mimeType?: string } & ({ text: string } | { blob: string });

/** A content block of MCP. `data` and `blob` are base64. */
export type ContentBlock = { annotations?: object; _meta?: object } & (
  | { type: "text"; text: string }
  | { type: "image" | "audio"; data: string; mimeType: string }
  | { type: "resource"; resource: Resource }
  | { type: "resource_link"; uri: string; name: string; description?: string; mimeType?: string }
);

/** A global symbol, because a library of tools may bring its own copy of this package. */
const OUTPUT = Symbol.for("sidecall.output");

const REQUIRED_STRINGS = new Map([
  ["text", ["text"]],
  ["image", ["data", "mimeType"]],
  ["audio", ["data", "mimeType"]],
  ["resource_link", ["uri", "name"]],
]);

/** Return this from a tool's `run` to give the caller `content` beside `value`. */
export function withContent(value: unknown, content: readonly ContentBlock[]): object {
  if (!Array.isArray(content)) throw new TypeError("withContent() takes a value and an array.");
  content.forEach(check);
  const output: Output = { value: value ?? null, content: withText(value, content) };
  return {
    [OUTPUT]: output,
    toJSON() {
      throw new TypeError("withContent() can only be the whole of what a tool's run() returns");
    },
  };
}

/** The answer to `tools/execute` for what a tool has returned. */
export function outputOf(returned: unknown): Output {
  return (returned as { [OUTPUT]?: Output } | undefined)?.[OUTPUT] ?? { value: returned ?? null };
}

/** An MCP client shows its model the blocks alone, so one of them has to say the value. */
function withText(value: unknown, content: readonly ContentBlock[]): readonly ContentBlock[] {
  const hasText = content.some((block) => block.type === "text");
  if (hasText || value === undefined || value === null) return content;
  return [{ type: "text", text: typeof value === "string" ? value : stringify(value) }, ...content];
}

function check(block: ContentBlock, index: number): void {
  const place = `content[${index}]`;
  requireStrings(block, ["type"], place);
  requireStrings(block, REQUIRED_STRINGS.get(block.type) ?? [], place);
  if (block.type === "resource") {
    const body = "blob" in Object(block.resource) ? "blob" : "text";
    requireStrings(block.resource, ["uri", body], `${place}.resource`);
  }
}

function requireStrings(holder: unknown, keys: string[], place: string): void {
  for (const key of keys) {
    const member = (holder as Record<string, unknown> | undefined)?.[key];
    if (typeof member === "string") continue;
    const advice = member instanceof Uint8Array ? ' Encode bytes with toString("base64").' : "";
    throw new TypeError(`${place}.${key} must be a string.${advice}`);
  }
}
