export type { Approver, Verdict } from "./approvals.js";
export {
  type CallOptions,
  type ResumeOptions,
  type RunOptions,
  Sidecall,
  type StartOptions,
} from "./client.js";
export { ArgumentsError, type ErrorKind, SidecallError, SidecarError } from "./errors.js";
export type * as protocol from "./protocol.js";
export type { Tool, ToolContext } from "./tools.js";
