export type { Approver, Verdict } from "./approvals.js";
export {
  type CallOptions,
  type ResumeOptions,
  type RunOptions,
  Sidecall,
  type StartOptions,
} from "./client.js";
export { type ContentBlock, withContent } from "./content.js";
export { ArgumentsError, type ErrorKind, SidecallError, SidecarError } from "./errors.js";
export type { ToolFormats } from "./formats.js";
export type { Hook, ToolCall } from "./hooks.js";
export type * as protocol from "./protocol.js";
export type { Tool, ToolContext } from "./tools.js";
