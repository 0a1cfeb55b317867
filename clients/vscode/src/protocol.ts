// The wire's types are generated once, for the TypeScript client. None of its code is bundled.

export type {
  ApprovalRequest,
  ApprovalState,
  CallResult,
  ErrorData,
  HostRequests,
  ToolInfo,
} from "../../typescript/src/protocol";
