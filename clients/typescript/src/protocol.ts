// Generated from protocol/openrpc.json by `make generate`. Do not edit.

export const PROTOCOL_VERSION = 1;

/**
 * What a host may ask.
 */
export interface HostRequests {
  /**
   * Optional, and needs no params. It takes any of the Language Server Protocol's.
   */
  initialize: {
    params: InitializeParams;
    result: InitializeResult;
  };
  /**
   * Gives the OpenRPC document that describes the protocol.
   */
  "rpc.discover": {
    params: Discover;
    result: {
      [k: string]: unknown;
    };
  };
  /**
   * Lists the tools, with their schemas ready for a model.
   */
  "tools/list": {
    params: ListParams;
    result: ListResult;
  };
  /**
   * Calls a tool, named by `name` or by `toolId`.
   */
  "tools/call": {
    params: CallParams;
    result: CallResult;
  };
  /**
   * Runs a deferred call, once, if it has been approved.
   */
  "tools/resume": {
    params: ResumeParams;
    result: CallResult;
  };
  /**
   * Adds tools that the sender runs: it answers `tools/execute` for them. A worker sends it once, as
   * its first request, and only its `tools` count. It is answered when every source of tools has
   * loaded, and before the worker gets a request.
   */
  "tools/register": {
    params: RegisterParams;
    result: RegisterResult;
  };
  /**
   * Removes tools. Calls in flight run to their end, and an unknown id is no error.
   */
  "tools/unregister": {
    params: UnregisterParams;
    result: Empty;
  };
  /**
   * Names the tools whose calls the host wants to see. It replaces the earlier registration.
   */
  "hooks/register": {
    params: HooksRegisterParams;
    result: Empty;
  };
  /**
   * Answers a request. The first answer wins; a bad edit is refused, and leaves the request open.
   */
  "approval/respond": {
    params: RespondParams;
    result: Empty;
  };
  /**
   * Lists the requests that are still open, oldest first.
   */
  "approval/list": {
    params: ApprovalListParams;
    result: ApprovalListResult;
  };
  /**
   * Waits for decisions on deferred requests, from any process. Without a cursor, it begins with those
   * that no host has heard, and with every request that is approved and not yet resumed.
   */
  "approval/watch": {
    params: WatchParams;
    result: WatchResult;
  };
  /**
   * Takes a conversation, and gives its steps. While another holds it, this waits until that one
   * releases it or its sidecar ends.
   */
  "conversation/hold": {
    params: HoldParams;
    result: HoldResult;
  };
  /**
   * Stores one more step of a conversation that `holder` holds.
   */
  "conversation/append": {
    params: AppendParams;
    result: Empty;
  };
  /**
   * Lets the next holder have a conversation. It does nothing unless `holder` holds it.
   */
  "conversation/release": {
    params: ReleaseParams;
    result: Empty;
  };
  /**
   * Lists recorded calls, newest first. An entry must match every filter that is given.
   */
  "ledger/query": {
    params: LedgerQueryParams;
    result: LedgerQueryResult;
  };
  /**
   * Reads an agents.yaml file into a plan. Give `path` or `text`. A file with errors gives
   * `invalid_file`.
   */
  "agents/load": {
    params: LoadParams;
    result: Plan;
  };
  /**
   * Reads the configuration again, and is answered once that is in force. With an error, nothing has
   * changed. The sidecar must have been started with `--reload`.
   */
  "config/reload": {
    params: ReloadParams;
    result: ReloadResult;
  };
  /**
   * Refuses new requests, and is answered once those in flight have been.
   */
  shutdown: {
    params: Shutdown;
    result: null;
  };
}

/**
 * What a host may tell.
 */
export interface HostNotifications {
  initialized: Initialized;
  "telemetry/subscribe": Subscribe;
  "$/progress": Progress;
  "$/cancelRequest": CancelRequest;
  exit: Exit;
}

/**
 * What the sidecar asks.
 */
export interface SidecarRequests {
  /**
   * Asks a tool's owner to run it. The error 1002, with `data.issues`, refuses the arguments. Any
   * other becomes `tool_failed`, with its `message`, `data.type` and `data.traceback`. A host is
   * stopped by `$/cancelRequest`, and still answers, with -32800 if the tool has ended for it. A
   * worker is stopped by SIGTERM, and need not answer.
   */
  "tools/execute": {
    params: ExecuteParams;
    result: Output;
  };
  /**
   * Asks the owner of a tool that `validates` whether it would take these arguments.
   */
  "tools/validate": {
    params: ValidateParams;
    result: ValidateResult;
  };
  /**
   * Lets the host rewrite, answer or refuse a call. An error or no answer in time denies it.
   */
  "hooks/before": {
    params: BeforeParams;
    result: BeforeResult | null;
  };
  /**
   * Shows the host how a run ended. An error or no answer in time withholds the result.
   */
  "hooks/after": {
    params: AfterParams;
    result: AfterResult | null;
  };
}

/**
 * What the sidecar tells.
 */
export interface SidecarNotifications {
  "approval/requested": ApprovalRequest;
  "approval/resolved": ApprovalResolved;
  "tools/listChanged": ListChanged;
  "telemetry/log": LogRecord;
  "telemetry/span": SpanRecord;
  "$/progress": Progress;
  "$/cancelRequest": CancelRequest;
}

/**
 * Shows the host how a run ended. An error or no answer in time withholds the result.
 */
export interface AfterParams {
  /**
   * The tool's real name.
   */
  tool: string;
  /**
   * As in `tools/list`, and in the answer to `tools/register`.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, with its `fixed` arguments. The schema's defaults are
   * filled in only for some calls, so the owner applies its own to what is absent.
   */
  arguments: unknown;
  /**
   * Unique, and the call's key in the ledger.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The id of the host's own request, if it has one.
   */
  requestId: RequestId | null;
  context: Context;
  value?: unknown;
  error?: Error | null;
}

export interface AfterResult {
  /**
   * Answer with this value instead.
   */
  value?: unknown;
}

/**
 * Stores one more step of a conversation that `holder` holds.
 */
export interface AppendParams {
  conversationId: string;
  holder: string;
  /**
   * Any text. The sidecar does not read it.
   */
  step: string;
}

/**
 * Lists the requests that are still open, oldest first.
 */
export interface ApprovalListParams {
  /**
   * Also list deferred calls that are approved and not yet resumed.
   */
  includeApproved?: boolean | null;
  /**
   * Give only this request, in whatever state it is.
   */
  approvalId?: string | null;
  /**
   * The most requests on one page. Without it, all are listed.
   */
  limit?: number | null;
  /**
   * The `nextCursor` of the page before.
   */
  cursor?: string | null;
}

export interface ApprovalListResult {
  approvals: ListedApproval[];
  /**
   * Present if there may be more.
   */
  nextCursor?: string | null;
}

/**
 * How to ask, if a call needs approval.
 */
export type ApprovalMode = "wait" | "external" | "defer" | "deny";

export type ApprovalOutcome = "approved" | "denied" | "expired" | "cancelled";

/**
 * A call needs approval. Its arguments have defaults and `fixed` filled in, and secrets masked.
 */
export interface ApprovalRequest {
  /**
   * The tool's real name.
   */
  tool: string;
  /**
   * As in `tools/list`, and in the answer to `tools/register`.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, with its `fixed` arguments. The schema's defaults are
   * filled in only for some calls, so the owner applies its own to what is absent.
   */
  arguments: unknown;
  /**
   * Unique, and the call's key in the ledger.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The id of the host's own request, if it has one.
   */
  requestId: RequestId | null;
  context: Context;
  approvalId: string;
  reason?: string | null;
  mode: ApprovalMode;
  requestedAt: Time;
  expiresAt: Time;
  earlier?: EarlierCall | null;
  /**
   * What the tool will be confined to.
   */
  sandbox?: Sandbox | null;
  /**
   * If it is present, an answer's `by` must be one of these.
   */
  approvers?: string[] | null;
  /**
   * The request for a person to read: several lines, with exact digits, and safe for a terminal.
   */
  text: string;
}

/**
 * A request is no longer open, so its dialog can be closed.
 */
export interface ApprovalResolved {
  approvalId: string;
  outcome: ApprovalOutcome;
}

/**
 * Where a request stands. Only `open` and `approved` can change.
 */
export type ApprovalState = ("open" | "used" | "denied" | "expired" | "cancelled") | "approved" | "void";

/**
 * Lets the host rewrite, answer or refuse a call. An error or no answer in time denies it.
 */
export interface BeforeParams {
  /**
   * The tool's real name.
   */
  tool: string;
  /**
   * As in `tools/list`, and in the answer to `tools/register`.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, with its `fixed` arguments. The schema's defaults are
   * filled in only for some calls, so the owner applies its own to what is absent.
   */
  arguments: unknown;
  /**
   * Unique, and the call's key in the ledger.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The id of the host's own request, if it has one.
   */
  requestId: RequestId | null;
  context: Context;
}

/**
 * At most one of the three. With none, the call goes on.
 */
export interface BeforeResult {
  /**
   * Go on with these arguments, which are validated and ruled on again.
   */
  arguments?: unknown;
  /**
   * Answer with this value. The tool does not run.
   */
  value?: unknown;
  /**
   * Refuse the call, for this reason.
   */
  deny?: string | null;
}

/**
 * Which calls share cached results. They never cross a `userId`.
 */
export type CacheScope = "run" | "thread" | "global";

/**
 * Calls a tool, named by `name` or by `toolId`.
 */
export interface CallParams {
  /**
   * The tool's name or its alias.
   */
  name?: string | null;
  toolId?: string | null;
  /**
   * An object, or a string that holds one. A name that the tool's schema does not have is
   * refused, unless the schema takes further names or the tool has `repair: false`.
   */
  arguments?: unknown;
  /**
   * The model's id for this call. It need not be unique.
   */
  callId?: string | null;
  /**
   * The caller's own name for this very call. Sent again with the same tool, arguments and user,
   * it gives the first one's outcome, or resumes it if that was deferred.
   */
  callKey?: string | null;
  /**
   * Seconds. It can only shorten the tool's own timeout.
   */
  timeout?: number | null;
  /**
   * How to ask, if the call needs approval.
   */
  approval?: ApprovalMode | null;
  /**
   * The token under which `$/progress` is sent for this call.
   */
  progressToken?: RequestId | null;
  context?: Context | null;
  /**
   * The `invocationId` of the call from whose tool, hook or approver this one is made.
   */
  parent?: string | null;
  /**
   * The W3C trace context of the caller's span. The tool's owner gets it.
   */
  traceparent?: string | null;
  /**
   * For the tool's owner alone. It is never read, stored or shown, and the call is not cached.
   */
  attachment?: unknown;
}

export interface CallResult {
  value: unknown;
  /**
   * Unique, and the call's key in the ledger.
   */
  invocationId: string;
  /**
   * The one that was sent, else the `invocationId`.
   */
  callId: string;
  cached: boolean;
  /**
   * The tool did not run, and this is the result of the equal call with this `invocationId`.
   */
  repeats?: string | null;
  durationMs: number;
  /**
   * What the model should read, where that is not `value`: the result is cut to `maxResultChars`,
   * it `repeats` another, or an MCP server's blocks say more. The sidecar writes it, never a tool.
   */
  text?: string | null;
  /**
   * MCP's content blocks, such as images.
   */
  content?: unknown;
  /**
   * What the tool's owner has attached to its answer.
   */
  attachment?: unknown;
  /**
   * For a call with a secret: what a log may hold of it.
   */
  masked?: Masked | null;
}

/**
 * Cancels a request that the sender made. That request is still answered. A worker never gets
 * this: it is stopped by SIGTERM.
 */
export interface CancelRequest {
  id: RequestId;
}

/**
 * A tool that saves its argument `code` in a folder, as `filename` if that is given, and runs it
 * there in `language`: `python`, `bash` or `sh`. `javascript`, `html` and `css` are only saved.
 * It returns `exitCode`, and stderr and stdout as `output`.
 */
export interface CodeOptions {
  /**
   * An absolute path. The tool's sandbox may write there.
   */
  workDir: string;
}

/**
 * Who is calling, and in which run. `runId`, `threadId`, `userId` and `agent` have a meaning;
 * every key reaches rules, hooks, the approver, the tool and the ledger.
 */
export interface Context {
  [k: string]: unknown;
}

export interface DecidedApproval {
  request: ListedApproval;
  /**
   * `approved`, `denied`, `expired` or `void`.
   */
  outcome: ApprovalState;
  /**
   * Who answered.
   */
  by?: string | null;
  /**
   * The reason that came with the answer.
   */
  reason?: string | null;
  /**
   * The approver's edit.
   */
  arguments?: unknown;
}

export type Decision = "approve" | "deny";

/**
 * Gives the OpenRPC document that describes the protocol.
 */
export type Discover = Record<string, never>;

/**
 * The newest equal call, of the same user and thread or run, that has run or may have.
 */
export interface EarlierCall {
  invocationId: string;
  receivedAt: Time;
  /**
   * As in the ledger.
   */
  outcome: string;
}

/**
 * An empty object.
 */
export type Empty = Record<string, never>;

/**
 * A JSON-RPC error. Every error that the sidecar sends has this shape.
 */
export interface Error {
  /**
   * One code for each `data.kind`.
   */
  code: number;
  /**
   * Written for the model: the tool, the cause and the fix, and no traceback.
   */
  message: string;
  data: ErrorData;
}

/**
 * What a program needs to know about an error.
 */
export type ErrorData = {
  invocationId?: string | null;
  callId?: string | null;
  ran: Ran;
  /**
   * The content blocks of an MCP tool that has failed. `message` has their text.
   */
  content?: {
    [k: string]: unknown;
  };
  /**
   * The JSON-RPC error with which an MCP server has answered the call.
   */
  serverError?: {
    [k: string]: unknown;
  };
} & (
  | {
      kind: "unknown_tool";
      suggestions: string[];
    }
  | {
      kind: "invalid_arguments";
      issues: Issue[];
    }
  | {
      kind: "denied";
      reason: string;
    }
  | {
      kind: "approval_pending";
      approvalId: string;
      /**
       * An equal call has been approved already, and only waits to be resumed.
       */
      approved?: boolean;
    }
  | {
      kind: "timeout";
      stopped: boolean;
    }
  | {
      kind: "tool_failed";
      type: string;
      traceback?: string | null;
    }
  | {
      kind: "crashed";
      /**
       * The signal's name, such as `SIGSEGV`.
       */
      signal?: string | null;
      exitStatus?: number | null;
      /**
       * The end of what the process wrote to stderr.
       */
      stderr: string;
    }
  | {
      kind: "overloaded";
    }
  | {
      kind: "limit";
      limit: string;
      max: number;
    }
  | {
      kind: "unknown_approval";
      why: UnknownApprovalCause;
    }
  | {
      kind: "invalid_file";
      file?: string | null;
      line?: number | null;
      column?: number | null;
    }
  | {
      kind: "store_failed";
    }
  | {
      kind: "approval_expired";
    }
  | {
      kind: "outcome_unknown";
    }
  | {
      kind: "unknown_conversation";
    }
  | {
      kind: "replay_mismatch";
    }
  | {
      kind: "cancelled";
      stopped: boolean;
    }
  | {
      kind: "parse_error";
    }
  | {
      kind: "invalid_request";
    }
  | {
      kind: "method_not_found";
    }
  | {
      kind: "invalid_params";
    }
  | {
      kind: "internal_error";
    }
);

/**
 * Asks a tool's owner to run it. The error 1002, with `data.issues`, refuses the arguments. Any
 * other becomes `tool_failed`, with its `message`, `data.type` and `data.traceback`. A host is
 * stopped by `$/cancelRequest`, and still answers, with -32800 if the tool has ended for it. A
 * worker is stopped by SIGTERM, and need not answer.
 */
export interface ExecuteParams {
  /**
   * The tool's real name.
   */
  tool: string;
  /**
   * As in `tools/list`, and in the answer to `tools/register`.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, with its `fixed` arguments. The schema's defaults are
   * filled in only for some calls, so the owner applies its own to what is absent.
   */
  arguments: unknown;
  /**
   * Unique, and the call's key in the ledger.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The id of the host's own request, if it has one.
   */
  requestId: RequestId | null;
  context: Context;
  /**
   * What the guards saw, if the owner has converted the call. The owner converts `arguments` as
   * usual, and gives the tool exactly these values or refuses the call.
   */
  settled?: unknown;
  /**
   * For a tool with `once`: the same for a call, its retries and its repeats. For any other tool,
   * the `invocationId` serves.
   */
  idempotencyKey?: string | null;
  /**
   * Somebody listens to `$/progress`, sent with the `invocationId` as its token.
   */
  progress?: boolean;
  /**
   * The W3C trace context under which the tool's spans belong.
   */
  traceparent?: string | null;
  /**
   * For a Python worker: the id of the pickle that holds the tool.
   */
  pickle?: string | null;
  /**
   * What the caller has attached to `tools/call`.
   */
  attachment?: unknown;
}

/**
 * Stops every call, and ends the sidecar.
 */
export type Exit = Record<string, never>;

/**
 * The shape of a listed tool.
 */
export type Format = "plain" | "openai" | "anthropic" | "mcp";

/**
 * Takes a conversation, and gives its steps. While another holds it, this waits until that one
 * releases it or its sidecar ends.
 */
export interface HoldParams {
  /**
   * A random text that the host makes up. The steps are encrypted with it, and it is not stored.
   */
  conversationId: string;
  /**
   * Names this attempt to go on.
   */
  holder: string;
  /**
   * Add the conversation if it is not known. Otherwise that is `unknown_conversation`.
   */
  create?: boolean | null;
}

export interface HoldResult {
  /**
   * Oldest first.
   */
  steps: string[];
}

/**
 * Names the tools whose calls the host wants to see. It replaces the earlier registration.
 */
export interface HooksRegisterParams {
  /**
   * Globs of the tools for which `hooks/before` is sent.
   */
  before?: string[] | null;
  /**
   * Globs of the tools for which `hooks/after` is sent.
   */
  after?: string[] | null;
}

/**
 * Optional, and needs no params. It takes any of the Language Server Protocol's.
 */
export interface InitializeParams {
  [k: string]: unknown;
}

export interface InitializeResult {
  serverInfo: ServerInfo;
  /**
   * The Language Server Protocol's server capabilities.
   */
  capabilities: unknown;
  protocolVersion: number;
  /**
   * Names this sidecar's life. A call without a `runId` is in the run of this id.
   */
  sessionId: string;
}

/**
 * The host has read the answer to `initialize`.
 */
export type Initialized = Record<string, never>;

/**
 * One thing that is wrong with a call's arguments.
 */
export interface Issue {
  /**
   * A JSON pointer into the arguments; empty for the arguments as a whole.
   */
  path: string;
  message: string;
}

export interface LateResult {
  at: Time;
  value?: unknown;
  error?: unknown;
}

export interface LedgerApproval {
  approvalId: string;
  mode: ApprovalMode;
  /**
   * Absent if the call `repeats` another, whose entry has the answer.
   */
  state?: ApprovalState | null;
  /**
   * The `invocationId` of the equal deferred call that had already made this request.
   */
  repeats?: string | null;
  expiresAt: Time;
  answeredAt?: Time | null;
  /**
   * Who answered.
   */
  by?: string | null;
  /**
   * The reason that came with the answer.
   */
  reason?: string | null;
  /**
   * The approver's edit.
   */
  arguments?: unknown;
}

/**
 * One call, from its arrival to its outcome. Secrets are masked, and a value that was too large
 * to store is replaced by `{"$cut": {"bytes", "start"}}`.
 */
export interface LedgerEntry {
  invocationId: string;
  callId: string;
  tool: string;
  /**
   * As they were received, or as guards saw them. See also `rewrittenArguments` and
   * `approval.arguments`.
   */
  arguments: unknown;
  /**
   * As they were sent, if the tool's own types converted them into `arguments` for a guard.
   */
  sentArguments?: unknown;
  context: Context;
  /**
   * The `invocationId` of the call from whose tool, hook or approver this one was made.
   */
  parent?: string | null;
  /**
   * `ok`, an error's kind, `running`, or `unknown` once its sidecar has died. A call that
   * waits for an answer or to be resumed is `approval_pending`.
   */
  outcome: string;
  /**
   * The sidecar process that received the call.
   */
  sessionId: string;
  receivedAt: Time;
  finishedAt?: Time | null;
  durationMs?: number | null;
  /**
   * How often the tool was started.
   */
  attempts: number;
  cached: boolean;
  /**
   * The `invocationId` of the equal call whose result this one was given, because of `once`.
   */
  repeats?: string | null;
  /**
   * The last ruling on the call.
   */
  ruling?: LedgerRuling | null;
  /**
   * What a hook made of the arguments.
   */
  rewrittenArguments?: unknown;
  approval?: LedgerApproval | null;
  value?: unknown;
  /**
   * What a model read of an MCP server's result, where its blocks said more than `value`.
   */
  text?: unknown;
  error?: unknown;
  /**
   * The hosts that the tool's sandbox refused while it ran, as `host:port`.
   */
  refusedHosts?: string[] | null;
  /**
   * Present if the value is a hook's, and not the tool's.
   */
  replaced?: Replacement | null;
  /**
   * What a tool that could not be stopped gave, after the call had been answered.
   */
  late?: LateResult | null;
}

/**
 * Lists recorded calls, newest first. An entry must match every filter that is given.
 */
export interface LedgerQueryParams {
  /**
   * The tool's real name.
   */
  tool?: string | null;
  /**
   * `ok`, an error's kind, `running` or `unknown`.
   */
  outcome?: string | null;
  /**
   * The `runId` of the call's context.
   */
  runId?: string | null;
  /**
   * The `threadId` of the call's context.
   */
  threadId?: string | null;
  /**
   * The `userId` of the call's context.
   */
  userId?: string | null;
  /**
   * The `agent` of the call's context.
   */
  agent?: string | null;
  callId?: string | null;
  invocationId?: string | null;
  /**
   * Only calls received since an age (`90s`, `15m`, `2h`, `7d`, `4w`), a date or a time.
   */
  since?: string | null;
  /**
   * 100 by default. A page ends early at 1,000 entries or 16 MiB.
   */
  limit?: number | null;
  /**
   * The `nextCursor` of the page before.
   */
  cursor?: string | null;
}

export interface LedgerQueryResult {
  entries: LedgerEntry[];
  /**
   * Present if older entries match too.
   */
  nextCursor?: string | null;
}

export interface LedgerRuling {
  /**
   * `allow`, `ask` or `deny`.
   */
  action: string;
  /**
   * The rule that matched; absent if `default_action` held.
   */
  rule?: string | null;
  reason?: string | null;
}

/**
 * The list of tools has changed.
 */
export type ListChanged = Record<string, never>;

/**
 * Lists the tools, with their schemas ready for a model.
 */
export interface ListParams {
  /**
   * Only the tools that are offered to this integration.
   */
  target?: string | null;
  /**
   * Only the tools that have one of these tags.
   */
  tags?: string[] | null;
  /**
   * Only these tools, listed or not.
   */
  toolIds?: string[] | null;
  format?: Format | null;
}

export interface ListResult {
  tools: ListedTool[];
}

/**
 * A call needs approval. Its arguments have defaults and `fixed` filled in, and secrets masked.
 */
export interface ListedApproval {
  /**
   * The tool's real name.
   */
  tool: string;
  /**
   * As in `tools/list`, and in the answer to `tools/register`.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, with its `fixed` arguments. The schema's defaults are
   * filled in only for some calls, so the owner applies its own to what is absent.
   */
  arguments: unknown;
  /**
   * Unique, and the call's key in the ledger.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The id of the host's own request, if it has one.
   */
  requestId: RequestId | null;
  context: Context;
  approvalId: string;
  reason?: string | null;
  mode: ApprovalMode;
  requestedAt: Time;
  expiresAt: Time;
  earlier?: EarlierCall | null;
  /**
   * What the tool will be confined to.
   */
  sandbox?: Sandbox | null;
  /**
   * If it is present, an answer's `by` must be one of these.
   */
  approvers?: string[] | null;
  /**
   * The request for a person to read: several lines, with exact digits, and safe for a terminal.
   */
  text: string;
  state: ApprovalState;
}

/**
 * A tool in the format that was asked for. All but the plain one use the alias as the name.
 */
export type ListedTool =
  | ToolInfo
  | {
      type: string;
      function: OpenaiFunction;
    }
  | {
      name: string;
      description: string;
      input_schema: unknown;
    }
  | McpTool;

/**
 * Reads an agents.yaml file into a plan. Give `path` or `text`. A file with errors gives
 * `invalid_file`.
 */
export interface LoadParams {
  /**
   * The file, relative to the sidecar's working directory.
   */
  path?: string | null;
  /**
   * The file's text.
   */
  text?: string | null;
  /**
   * Takes the place of the file's `input` and `topic`.
   */
  topic?: string | null;
  /**
   * Takes the place of every agent's `tool_timeout`.
   */
  toolTimeout?: number | null;
  /**
   * The names of the tools that agents may use. By default, the sidecar's listed tools.
   */
  tools?: string[] | null;
  /**
   * Lets `allow_code_execution` take effect. Without this it draws a warning.
   */
  allowCode?: boolean | null;
}

/**
 * Where a tool is defined.
 */
export interface Location {
  file: string;
  /**
   * Counted from 1.
   */
  line: number;
}

/**
 * What a tool has logged. The sidecar masks secrets in it.
 */
export interface LogRecord {
  logger: string;
  /**
   * As in Python: 10 is debug, 20 info, 30 warning, 40 error and 50 critical.
   */
  level: number;
  message: string;
  traceback?: string | null;
  /**
   * Further fields, by the names that Python's `LogRecord` has for them.
   */
  fields?: {
    [k: string]: unknown;
  } | null;
  /**
   * The worker has shown it too, so a host that has no handler for it need not.
   */
  shown?: boolean | null;
  /**
   * This and the next three are those of the call in which it was logged.
   */
  tool?: string | null;
  callId?: string | null;
  invocationId?: string | null;
  requestId?: RequestId | null;
}

/**
 * A call's arguments and value, with secrets masked as in the ledger.
 */
export interface Masked {
  arguments: unknown;
  value: unknown;
}

export interface McpTool {
  name: string;
  title?: string | null;
  description: string;
  inputSchema: unknown;
  /**
   * Of a result's `structuredContent` under `sidecall mcp`.
   */
  outputSchema?: unknown;
  annotations?: {
    [k: string]: unknown;
  } | null;
  [k: string]: unknown;
}

/**
 * False for no network, true for all of it, or hosts such as `api.example.com:443` and
 * `*.example.com`, which are reached through a proxy.
 */
export type Network = boolean | string[];

export interface OpenaiFunction {
  name: string;
  description: string;
  parameters: unknown;
  /**
   * Present, and true, for a strict tool.
   */
  strict?: boolean | null;
}

/**
 * What a tool returned.
 */
export interface Output {
  /**
   * Any JSON. A tool that returns nothing gives null.
   */
  value: unknown;
  /**
   * MCP's content blocks, such as images.
   */
  content?: unknown;
  /**
   * For the caller alone. It is never read, stored or shown, and the result is not cached.
   */
  attachment?: unknown;
}

/**
 * A team and its work, with everything decided that the file can decide.
 */
export interface Plan {
  /**
   * What the file names, in lower case; `autogen` if it names nothing.
   */
  framework: string;
  /**
   * The caller's topic, else the file's `input`, else its `topic`.
   */
  topic?: string | null;
  agents: PlannedAgent[];
  /**
   * In the order in which they run.
   */
  tasks: PlannedTask[];
  /**
   * Whatever in the file is not acted on, in the order of its lines.
   */
  warnings: PlanWarning[];
}

/**
 * Something in the file that is not acted on, or that may be a slip.
 */
export interface PlanWarning {
  message: string;
  /**
   * Counts from 1.
   */
  line: number;
  /**
   * In characters; counts from 1.
   */
  column: number;
}

/**
 * One assistant.
 */
export interface PlannedAgent {
  /**
   * The agent's key in the file. Tasks refer to it.
   */
  key: string;
  /**
   * Unique in the plan, an ASCII identifier, and at most 64 characters long.
   */
  name: string;
  role: string;
  /**
   * The role, the goal and the backstory, as one text for the model.
   */
  systemMessage: string;
  /**
   * The name of the model that the file asks for.
   */
  model?: string | null;
  /**
   * The tools that the agent gets: those of `declaredTools` that exist.
   */
  tools: string[];
  /**
   * Every tool that the file names for the agent.
   */
  declaredTools: string[];
  /**
   * The `timeout` for each of the agent's tool calls.
   */
  toolTimeout?: number | null;
  /**
   * Present, and true, if the agent gets a tool that runs the code that it writes.
   */
  runsCode?: boolean | null;
}

/**
 * One piece of work for one agent.
 */
export interface PlannedTask {
  /**
   * The task's key or `name` in the file, else `task_<i>` or `step_<i>`.
   */
  name: string;
  /**
   * The `key` of the agent that does it.
   */
  agent: string;
  /**
   * For people to read. Placeholders are filled, except `{{previous_output}}`.
   */
  description: string;
  expectedOutput?: string | null;
  /**
   * The message for the agent, cut at each `{{previous_output}}`. Join the parts with the
   * result of the task before (with nothing, for the first task), and replace nothing else.
   */
  promptParts: string[];
}

/**
 * Reports progress. Reports are dropped while the host is behind with its reading.
 */
export interface Progress {
  /**
   * From a tool's owner, the call's `invocationId`. To the caller, its `progressToken`.
   */
  token: RequestId;
  /**
   * Any JSON, which the caller gets as it is. Editors and MCP clients are shown a text, a
   * number, or `{progress, total, message}`, each of whose members is optional.
   */
  value: unknown;
}

/**
 * Whether the tool was started.
 */
export type Ran = "yes" | "no" | "unknown";

/**
 * Adds tools that the sender runs: it answers `tools/execute` for them. A worker sends it once, as
 * its first request, and only its `tools` count. It is answered when every source of tools has
 * loaded, and before the worker gets a request.
 */
export interface RegisterParams {
  tools: ToolDeclaration[];
  /**
   * Take the place of a listed tool of the same name. Otherwise the first is kept.
   */
  replace?: boolean | null;
  /**
   * False makes tools that are reached by their `toolId` alone.
   */
  listed?: boolean | null;
  /**
   * A tool whose name is taken is added unlisted, and not skipped.
   */
  unlistedIfTaken?: boolean | null;
}

export interface RegisterResult {
  registered: Registered[];
  /**
   * The tools that are not served, such as those with a bad schema or a taken name.
   */
  skipped: Skipped[];
}

export interface Registered {
  name: string;
  /**
   * The sidecar's id for it, as in `tools/list` and `tools/execute`.
   */
  toolId: string;
  /**
   * Present, and true, if its name was taken and `unlistedIfTaken` was set.
   */
  nameTaken?: boolean | null;
}

/**
 * Lets the next holder have a conversation. It does nothing unless `holder` holds it.
 */
export interface ReleaseParams {
  conversationId: string;
  holder: string;
  /**
   * The approval ids that it waits for from now on. Until they expire, neither it nor their
   * calls are pruned. If this is left out, they stay as they are.
   */
  waitsFor?: string[] | null;
}

/**
 * Reads the configuration again, and is answered once that is in force. With an error, nothing has
 * changed. The sidecar must have been started with `--reload`.
 */
export type ReloadParams = Record<string, never>;

export interface ReloadResult {
  /**
   * The top-level keys that have changed, and keep their old values until a restart.
   */
  needsRestart: string[];
  /**
   * What is doubtful in the file, and which tools are not served.
   */
  warnings: string[];
}

export interface Replacement {
  /**
   * The error that the value took the place of.
   */
  error?: unknown;
}

/**
 * A request's id, or a progress token.
 */
export type RequestId = number | string;

/**
 * Answers a request. The first answer wins; a bad edit is refused, and leaves the request open.
 */
export interface RespondParams {
  approvalId: string;
  decision: Decision;
  /**
   * The arguments to run with instead: all of them, not only those that changed.
   */
  arguments?: unknown;
  reason?: string | null;
  /**
   * Who decided, for the ledger and for a rule's `approvers`.
   */
  by?: string | null;
}

/**
 * Runs a deferred call, once, if it has been approved.
 */
export interface ResumeParams {
  approvalId: string;
  /**
   * If it has been resumed before, wait for that run and give its outcome, in place of a refusal.
   */
  collect?: boolean | null;
  progressToken?: RequestId | null;
  /**
   * The W3C trace context of the caller's span. The tool's owner gets it.
   */
  traceparent?: string | null;
  /**
   * As in `tools/call`, whose attachment was not stored.
   */
  attachment?: unknown;
}

/**
 * What a sandboxed process may do, beyond reading the system's files, its interpreter's and its
 * own code, and writing to a temporary folder of its own.
 */
export interface Sandbox {
  /**
   * Files and folders that it may read.
   */
  read?: string[];
  /**
   * Files and folders that it may read and change.
   */
  write?: string[];
  network?: Network;
  /**
   * The names of the variables that it is given.
   */
  env?: string[];
  /**
   * The memory of all its processes together.
   */
  memory?: Size | null;
  /**
   * How many processes it may have at once, the first included. Threads do not count.
   */
  processes?: number | null;
  /**
   * How large a file that it writes may become.
   */
  fileSize?: Size | null;
}

export interface ServerInfo {
  name: string;
  version: string;
}

/**
 * Refuses new requests, and is answered once those in flight have been.
 */
export type Shutdown = Record<string, never>;

/**
 * A number of bytes, or a text with a unit, such as `512MiB` or `2GB`.
 */
export type Size = string | number;

export interface Skipped {
  name: string;
  reason: string;
}

export interface SpanEvent {
  name: string;
  unixNano: number;
  attributes: {
    [k: string]: unknown;
  };
}

export type SpanKind = "internal" | "server" | "client" | "producer" | "consumer";

export interface SpanLink {
  traceparent: string;
  attributes: {
    [k: string]: unknown;
  };
}

/**
 * An OpenTelemetry span that has ended in a worker. The sidecar masks secrets in it.
 */
export interface SpanRecord {
  name: string;
  /**
   * The name of the library that made it.
   */
  scope: string;
  scopeVersion?: string | null;
  /**
   * The span's own ids, as a W3C `traceparent`.
   */
  traceparent: string;
  /**
   * Its parent's, in the same form.
   */
  parent?: string | null;
  kind: SpanKind;
  startUnixNano: number;
  endUnixNano: number;
  attributes: {
    [k: string]: unknown;
  };
  events: SpanEvent[];
  links: SpanLink[];
  status: SpanStatus;
  statusMessage?: string | null;
  /**
   * That of the call in which it ended.
   */
  requestId?: RequestId | null;
}

export type SpanStatus = "unset" | "ok" | "error";

/**
 * How Python workers are started. `fork` copies a process that has loaded the tools, `spawn` loads
 * them in each worker, and `auto` forks on Linux where that is safe.
 */
export type Start = "auto" | "fork" | "spawn";

/**
 * Asks for the workers' log records and spans. It replaces an earlier subscription.
 */
export interface Subscribe {
  /**
   * The lowest level that is wanted, by the logger's name, where `""` is the root. Without
   * this, no record is sent.
   */
  logLevels?: {
    [k: string]: number;
  } | null;
  /**
   * Whether spans are wanted.
   */
  spans?: boolean | null;
}

/**
 * A moment, written as RFC 3339.
 */
export type Time = string;

/**
 * A tool, as its owner declares it.
 */
export interface ToolDeclaration {
  /**
   * 1 to 256 bytes, with no control characters.
   */
  name: string;
  /**
   * What the model is told about the tool.
   */
  description?: string | null;
  /**
   * The JSON Schema of the arguments.
   */
  inputSchema: unknown;
  /**
   * The JSON Schema of a call's `value`, of any type. `sidecall mcp` holds the tool to it.
   */
  outputSchema?: unknown;
  /**
   * The owner answers `tools/validate`. It is asked before anybody is asked to approve, and
   * before a guard sees a number that a double would round.
   */
  validates?: boolean | null;
  /**
   * The tool's types can change a value, so its owner is asked to convert the arguments before
   * any guard sees them. It implies `validates`.
   */
  converts?: boolean | null;
  /**
   * False if the host cannot stop a call: a timeout or a cancel is then answered at once.
   */
  cancellable?: boolean | null;
  /**
   * Changes whenever the tool's code does, which voids its approvals and cached results.
   */
  digest?: string | null;
  /**
   * What earlier releases of the owner sent as `digest`, so that the requests they stored resume.
   */
  formerDigest?: string | null;
  /**
   * Tells apart the objects whose state a tool depends on. Without an `identity`, each has
   * cached results of its own.
   */
  instance?: string | null;
  /**
   * Secrets that the tool has by itself, such as defaults. They are masked for every call.
   */
  secretValues?: unknown[] | null;
  location?: Location | null;
  /**
   * Python callables, as the Python client pickles them. The tool then runs in a Python worker.
   */
  pickle?: string | null;
  /**
   * In place of `pickle`: the name of an earlier tool in this request, whose pickle holds both.
   */
  pickledWith?: string | null;
  /**
   * For a tool that runs in a worker. Tools with equal settings and the same `service` share a pool.
   */
  workers?: WorkerOptions | null;
  /**
   * Confines the processes of a tool that has a `pickle` or `code`, or that a worker declares.
   */
  sandbox?: Sandbox | null;
  /**
   * With `pickle`: the folders that it imports from. A sandbox may read their Python files.
   */
  importPath?: string[] | null;
  /**
   * Makes it a tool that the sidecar runs itself, for the code that a model writes.
   */
  code?: CodeOptions | null;
  /**
   * Names the object whose method this is. Each Python worker of its pool builds one.
   */
  service?: string | null;
  /**
   * Tells callers which members of a call's `attachment` the tool uses.
   */
  attachments?: string[] | null;
  /**
   * The class that defines the tool, by which an agents.yaml may name it.
   */
  className?: string | null;
  /**
   * Ask for approval before every call.
   */
  confirm?: boolean | null;
  /**
   * Seconds after which a call is stopped: 300 by default, 0 for never.
   */
  timeout?: number | null;
  /**
   * How often a failed attempt is tried again.
   */
  retries?: number | null;
  /**
   * Running twice does no harm, so an approved call may be retried too.
   */
  idempotent?: boolean | null;
  /**
   * Seconds within which an equal call does not run again, and gets the first one's result.
   */
  once?: number | null;
  /**
   * Seconds for which a result is reused. Off by default.
   */
  cacheTtl?: number | null;
  /**
   * Which calls share cached results.
   */
  cacheScope?: CacheScope | null;
  /**
   * The integrations that are offered this tool: all, by default.
   */
  targets?: string[] | null;
  /**
   * Labels by which lists are filtered.
   */
  tags?: string[] | null;
  /**
   * How many calls run at once. The others wait.
   */
  maxConcurrency?: number | null;
  /**
   * How many calls one run may make.
   */
  maxCalls?: number | null;
  /**
   * How many calls one sidecar starts in any sixty seconds.
   */
  maxCallsPerMinute?: number | null;
  /**
   * A longer result comes with a `text` that is cut to this many characters.
   */
  maxResultChars?: number | null;
  /**
   * The arguments whose values are masked wherever they would be shown or stored.
   */
  secret?: string[] | null;
  /**
   * Arguments that the model neither sees nor sets.
   */
  fixed?: {
    [k: string]: unknown;
  } | null;
  /**
   * Mend slips that lose nothing, such as `"3"` for 3, and refuse arguments that the schema does
   * not name. On by default.
   */
  repair?: boolean | null;
  /**
   * Show the schema in the form that OpenAI's strict mode takes. Off by default. A listing says
   * false for a schema that has no such form.
   */
  strict?: boolean | null;
  /**
   * Names the object that the tool acts on, such as an account. An approval holds only for an
   * equal one, and instances with an equal one share cached results.
   */
  identity?: string | null;
  /**
   * A name for people to read.
   */
  title?: string | null;
  /**
   * MCP's hints, for clients and for rules: `readOnlyHint`, `destructiveHint`, `idempotentHint`
   * and `openWorldHint`.
   */
  annotations?: {
    [k: string]: unknown;
  } | null;
}

/**
 * A tool, with the options that are in force.
 */
export interface ToolInfo {
  name: string;
  /**
   * A name that model providers accept, and `tools/call` too. Mostly it equals `name`.
   */
  alias: string;
  toolId: string;
  /**
   * Never blank. It ends with the conditions among the arguments that `inputSchema` cannot hold.
   */
  description: string;
  /**
   * In a form that model providers accept, and without the `fixed` arguments.
   */
  inputSchema: unknown;
  /**
   * The JSON Schema of a call's `value`.
   */
  outputSchema?: unknown;
  /**
   * The name of the MCP server that has it.
   */
  server?: string | null;
  /**
   * The kind of provider that runs it, such as `python`, `host` or `command`.
   */
  provider: string;
  location?: Location | null;
  /**
   * Which members of a call's `attachment` the tool uses.
   */
  attachments?: string[] | null;
  /**
   * The class that defines the tool, by which an agents.yaml may name it.
   */
  className?: string | null;
  sandbox?: Sandbox | null;
  /**
   * Ask for approval before every call.
   */
  confirm?: boolean | null;
  /**
   * Seconds after which a call is stopped: 300 by default, 0 for never.
   */
  timeout?: number | null;
  /**
   * How often a failed attempt is tried again.
   */
  retries?: number | null;
  /**
   * Running twice does no harm, so an approved call may be retried too.
   */
  idempotent?: boolean | null;
  /**
   * Seconds within which an equal call does not run again, and gets the first one's result.
   */
  once?: number | null;
  /**
   * Seconds for which a result is reused. Off by default.
   */
  cacheTtl?: number | null;
  /**
   * Which calls share cached results.
   */
  cacheScope?: CacheScope | null;
  /**
   * The integrations that are offered this tool: all, by default.
   */
  targets?: string[] | null;
  /**
   * Labels by which lists are filtered.
   */
  tags?: string[] | null;
  /**
   * How many calls run at once. The others wait.
   */
  maxConcurrency?: number | null;
  /**
   * How many calls one run may make.
   */
  maxCalls?: number | null;
  /**
   * How many calls one sidecar starts in any sixty seconds.
   */
  maxCallsPerMinute?: number | null;
  /**
   * A longer result comes with a `text` that is cut to this many characters.
   */
  maxResultChars?: number | null;
  /**
   * The arguments whose values are masked wherever they would be shown or stored.
   */
  secret?: string[] | null;
  /**
   * Arguments that the model neither sees nor sets.
   */
  fixed?: {
    [k: string]: unknown;
  } | null;
  /**
   * Mend slips that lose nothing, such as `"3"` for 3, and refuse arguments that the schema does
   * not name. On by default.
   */
  repair?: boolean | null;
  /**
   * Show the schema in the form that OpenAI's strict mode takes. Off by default. A listing says
   * false for a schema that has no such form.
   */
  strict?: boolean | null;
  /**
   * Names the object that the tool acts on, such as an account. An approval holds only for an
   * equal one, and instances with an equal one share cached results.
   */
  identity?: string | null;
  /**
   * A name for people to read.
   */
  title?: string | null;
  /**
   * MCP's hints, for clients and for rules: `readOnlyHint`, `destructiveHint`, `idempotentHint`
   * and `openWorldHint`.
   */
  annotations?: {
    [k: string]: unknown;
  } | null;
}

/**
 * Why an approval id cannot be used.
 */
export type UnknownApprovalCause = ("never_issued" | "answered" | "cancelled" | "used") | "void";

/**
 * Removes tools. Calls in flight run to their end, and an unknown id is no error.
 */
export interface UnregisterParams {
  toolIds: string[];
}

/**
 * Asks the owner of a tool that `validates` whether it would take these arguments.
 */
export interface ValidateParams {
  /**
   * The tool's real name.
   */
  tool: string;
  /**
   * As in `tools/list`, and in the answer to `tools/register`.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, with its `fixed` arguments. The schema's defaults are
   * filled in only for some calls, so the owner applies its own to what is absent.
   */
  arguments: unknown;
  /**
   * Unique, and the call's key in the ledger.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The id of the host's own request, if it has one.
   */
  requestId: RequestId | null;
  context: Context;
  /**
   * Answer with the `arguments` that the tool would get.
   */
  convert?: boolean;
  /**
   * For a Python worker: the id of the pickle that holds the tool.
   */
  pickle?: string | null;
}

export interface ValidateResult {
  /**
   * Empty if the tool would take the arguments.
   */
  issues: Issue[];
  /**
   * With `convert`: all that the tool would get, defaults too. Absent if nothing changes.
   */
  arguments?: unknown;
}

/**
 * Waits for decisions on deferred requests, from any process. Without a cursor, it begins with those
 * that no host has heard, and with every request that is approved and not yet resumed.
 */
export interface WatchParams {
  /**
   * That of the last answer. Sending it says that those decisions have been heard.
   */
  cursor?: string | null;
  /**
   * The most decisions in the answer: 100 by default, and at most.
   */
  limit?: number | null;
}

export interface WatchResult {
  /**
   * At least one, oldest first.
   */
  decisions: DecidedApproval[];
  cursor: string;
}

/**
 * A worker could not load its tools. It exits after sending this.
 */
export interface WorkerFailed {
  message: string;
  file?: string | null;
  line?: number | null;
  column?: number | null;
}

/**
 * How a pool of workers is run. What is left out takes its default.
 */
export interface WorkerOptions {
  /**
   * The most workers at once: 64 where they are forked, 1 for a service, and else 8.
   */
  count?: number | null;
  /**
   * How many calls share one worker: 1 by default.
   */
  callsPerWorker?: number | null;
  /**
   * Seconds after which an idle worker leaves, unless it is the last: 60 by default, 0 for never.
   */
  idleTimeout?: number | null;
  /**
   * A worker is replaced after this many calls. By default it never is.
   */
  recycleAfter?: number | null;
  start?: Start | null;
  /**
   * Seconds that loading may take: 30 by default.
   */
  startTimeout?: number | null;
  /**
   * Variables that are added to the environment.
   */
  env?: {
    [k: string]: string;
  };
  /**
   * The working directory: the sidecar's by default.
   */
  cwd?: string | null;
}
