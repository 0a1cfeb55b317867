// Generated from protocol/openrpc.json by `make generate`. Do not edit.

export const PROTOCOL_VERSION = 1;

/**
 * What a host may ask.
 */
export interface HostRequests {
  /**
   * Begins a session, and returns the sidecar's version. Sending it is optional, and so are its
   * params, which are those of the Language Server Protocol.
   */
  initialize: {
    params: InitializeParams;
    result: InitializeResult;
  };
  /**
   * Returns the OpenRPC document that describes the protocol.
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
   * Runs a deferred call that has been approved. One approval runs the call once.
   */
  "tools/resume": {
    params: ResumeParams;
    result: CallResult;
  };
  /**
   * Registers tools that the sender runs, by answering `tools/execute`. A worker sends this once, as
   * its first request, and every member but `tools` is then ignored. The answer comes when every
   * source of tools has loaded, and before the worker gets any request.
   */
  "tools/register": {
    params: RegisterParams;
    result: RegisterResult;
  };
  /**
   * Removes tools. Their calls in flight still run to their end. An unknown id is ignored.
   */
  "tools/unregister": {
    params: UnregisterParams;
    result: Empty;
  };
  /**
   * Says for which tools the host has hooks. It replaces any earlier registration.
   */
  "hooks/register": {
    params: HooksRegisterParams;
    result: Empty;
  };
  /**
   * Answers an approval request. The first answer wins. If edited `arguments` are refused, the
   * request stays open.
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
   * Waits until deferred requests are decided, by any process. Without a `cursor`, the answer begins
   * with the decisions that no host has acknowledged, and with every request that is approved but
   * not yet resumed.
   */
  "approval/watch": {
    params: WatchParams;
    result: WatchResult;
  };
  /**
   * Takes exclusive hold of a conversation, and returns its stored steps. If another holder has the
   * conversation, this waits until that holder releases it or its sidecar ends.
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
   * Releases a conversation, so that the next holder can take it. This does nothing unless `holder`
   * holds it.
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
   * Reads an agents.yaml file into a plan. Give either `path` or `text`. If the file has errors, the
   * answer is the error `invalid_file`.
   */
  "agents/load": {
    params: LoadParams;
    result: Plan;
  };
  /**
   * Reads the configuration again, and is answered once the new one is in force. If the answer is an
   * error, nothing has changed. The sidecar must have been started with `--reload`.
   */
  "config/reload": {
    params: ReloadParams;
    result: ReloadResult;
  };
  /**
   * Makes the sidecar refuse new requests. It is answered once the requests in flight have been
   * answered.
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
   * Asks a tool's owner to run the tool. To refuse the arguments, answer with the error 1002 and
   * `data.issues`. Any other error becomes `tool_failed`, and keeps its `message`, `data.type` and
   * `data.traceback`. To stop the call, the sidecar sends a host `$/cancelRequest`. The host must
   * still answer, with the error -32800 if it stopped the tool. A worker gets SIGTERM instead, and
   * need not answer.
   */
  "tools/execute": {
    params: ExecuteParams;
    result: Output;
  };
  /**
   * Asks a tool's owner whether the tool would accept these arguments, without running it. It is
   * sent only for a tool that declares `validates` or `converts`.
   */
  "tools/validate": {
    params: ValidateParams;
    result: ValidateResult;
  };
  /**
   * Lets the host rewrite, answer or deny a call before it runs. If the host answers with an error,
   * or not within `hook_timeout`, the call is denied.
   */
  "hooks/before": {
    params: BeforeParams;
    result: BeforeResult | null;
  };
  /**
   * Shows the host a call's result or error, and lets it replace that. If the host answers with an
   * error, or not within `hook_timeout`, the result is withheld from the caller.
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
 * Shows the host a call's result or error, and lets it replace that. If the host answers with an
 * error, or not within `hook_timeout`, the result is withheld from the caller.
 */
export interface AfterParams {
  /**
   * The tool's name, never its alias.
   */
  tool: string;
  /**
   * The tool's id, as `tools/list` and `tools/register` give it.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, including its `fixed` arguments. The sidecar fills in
   * the schema's defaults only for some calls, so the tool's owner must still apply its own
   * defaults.
   */
  arguments: unknown;
  /**
   * The call's unique id, under which the ledger has it.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The JSON-RPC id of the host's request for this call, if there is one.
   */
  requestId: RequestId | null;
  context: Context;
  value?: unknown;
  error?: Error | null;
}

export interface AfterResult {
  /**
   * Answer the call with this value, in place of the tool's result or error.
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
   * The step, which may be any string. The sidecar does not read it.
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
   * List only the request with this id, whatever its state.
   */
  approvalId?: string | null;
  /**
   * The most requests on one page. Without it, all are listed.
   */
  limit?: number | null;
  /**
   * The `nextCursor` of the previous page.
   */
  cursor?: string | null;
}

export interface ApprovalListResult {
  approvals: ListedApproval[];
  /**
   * The `cursor` for the next page. It is present if there may be more requests.
   */
  nextCursor?: string | null;
}

/**
 * What happens to a call that needs approval.
 */
export type ApprovalMode = "wait" | "external" | "defer" | "deny";

/**
 * How a request was resolved.
 */
export type ApprovalOutcome = "approved" | "denied" | "expired" | "cancelled";

/**
 * Says that a call needs approval. The `arguments` have their defaults and `fixed` values filled
 * in, and their secrets masked.
 */
export interface ApprovalRequest {
  /**
   * The tool's name, never its alias.
   */
  tool: string;
  /**
   * The tool's id, as `tools/list` and `tools/register` give it.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, including its `fixed` arguments. The sidecar fills in
   * the schema's defaults only for some calls, so the tool's owner must still apply its own
   * defaults.
   */
  arguments: unknown;
  /**
   * The call's unique id, under which the ledger has it.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The JSON-RPC id of the host's request for this call, if there is one.
   */
  requestId: RequestId | null;
  context: Context;
  approvalId: string;
  /**
   * Why approval is needed, if a rule or a budget says.
   */
  reason?: string | null;
  mode: ApprovalMode;
  requestedAt: Time;
  expiresAt: Time;
  earlier?: EarlierCall | null;
  /**
   * The sandbox that the tool will run in.
   */
  sandbox?: Sandbox | null;
  /**
   * The people who may answer. If this is present, an answer's `by` must be one of them.
   */
  approvers?: string[] | null;
  /**
   * The request as text for a person to read. It has several lines, keeps every digit of a
   * number, and is safe to print in a terminal.
   */
  text: string;
}

/**
 * Says that a request is no longer open, so that the host can close its dialog.
 */
export interface ApprovalResolved {
  approvalId: string;
  outcome: ApprovalOutcome;
}

/**
 * The state of an approval request. Only `open` and `approved` can still change.
 */
export type ApprovalState = ("open" | "used" | "denied" | "expired" | "cancelled") | "approved" | "void";

/**
 * Lets the host rewrite, answer or deny a call before it runs. If the host answers with an error,
 * or not within `hook_timeout`, the call is denied.
 */
export interface BeforeParams {
  /**
   * The tool's name, never its alias.
   */
  tool: string;
  /**
   * The tool's id, as `tools/list` and `tools/register` give it.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, including its `fixed` arguments. The sidecar fills in
   * the schema's defaults only for some calls, so the tool's owner must still apply its own
   * defaults.
   */
  arguments: unknown;
  /**
   * The call's unique id, under which the ledger has it.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The JSON-RPC id of the host's request for this call, if there is one.
   */
  requestId: RequestId | null;
  context: Context;
}

/**
 * What a hook decides. Give at most one member. With none, the call goes on unchanged.
 */
export interface BeforeResult {
  /**
   * Go on with these arguments. They are validated again, and the rules are applied to them
   * again.
   */
  arguments?: unknown;
  /**
   * Answer the call with this value. The tool does not run.
   */
  value?: unknown;
  /**
   * Deny the call, for this reason.
   */
  deny?: string | null;
}

/**
 * Which calls share cached results. Calls with different `userId`s never do.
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
   * The arguments: an object, or a string that holds one as JSON. An argument that the tool's
   * schema does not name is refused, unless the schema allows further properties or the tool has
   * `repair: false`.
   */
  arguments?: unknown;
  /**
   * The model's id for this call. It need not be unique.
   */
  callId?: string | null;
  /**
   * A key that makes it safe to send this call again. A second call with the same key, tool,
   * arguments and user gets the outcome of the first, or resumes the first if that was deferred.
   */
  callKey?: string | null;
  /**
   * A timeout in seconds. It applies only if it is shorter than the tool's own.
   */
  timeout?: number | null;
  /**
   * What happens if the call needs approval. The default is `wait`.
   */
  approval?: ApprovalMode | null;
  /**
   * The token under which `$/progress` is sent for this call.
   */
  progressToken?: RequestId | null;
  context?: Context | null;
  /**
   * For a call that a tool, a hook or an approver makes: the `invocationId` of the call that it
   * is working on.
   */
  parent?: string | null;
  /**
   * The W3C trace context of the caller's span. It is passed on to the tool's owner.
   */
  traceparent?: string | null;
  /**
   * Any JSON for the tool's owner. The sidecar never reads, stores or shows it, and does not
   * cache a call that has one.
   */
  attachment?: unknown;
}

export interface CallResult {
  value: unknown;
  /**
   * The call's unique id, under which the ledger has it.
   */
  invocationId: string;
  /**
   * The `callId` that was sent, or else the `invocationId`.
   */
  callId: string;
  /**
   * Whether the result came from the cache.
   */
  cached: boolean;
  /**
   * Present if `once` kept the tool from running: the `invocationId` of the equal call whose
   * result this is.
   */
  repeats?: string | null;
  durationMs: number;
  /**
   * The text to give the model in place of `value`. It is present if the result was cut to
   * `maxResultChars`, if the call `repeats` another, or if an MCP server's content blocks say
   * more than `value`. The sidecar writes it, never a tool.
   */
  text?: string | null;
  /**
   * MCP's content blocks, such as images.
   */
  content?: unknown;
  /**
   * The `attachment` that the tool's owner returned.
   */
  attachment?: unknown;
  /**
   * Present for a call with a secret: the arguments and the value in a form that is safe to log.
   */
  masked?: Masked | null;
}

/**
 * Cancels a request that the sender made. The cancelled request is still answered. The sidecar
 * never sends this to a worker, which it stops with SIGTERM.
 */
export interface CancelRequest {
  id: RequestId;
}

/**
 * The settings of a tool that runs a model's code. The tool saves its argument `code` in
 * `workDir`, under `filename` if that is given. It runs the file there if `language` is `python`,
 * `bash` or `sh`, and only saves it for `javascript`, `html` and `css`. It returns the `exitCode`,
 * and stderr and stdout together as `output`.
 */
export interface CodeOptions {
  /**
   * The absolute path of the folder in which code is saved and run. The tool's sandbox may write
   * there.
   */
  workDir: string;
}

/**
 * Who is calling, and in which run. The sidecar itself uses `runId`, `threadId`, `userId` and
 * `agent`. All keys are passed on to rules, hooks, the approver, the tool and the ledger.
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
   * The arguments as the approver edited them.
   */
  arguments?: unknown;
}

export type Decision = "approve" | "deny";

/**
 * Returns the OpenRPC document that describes the protocol.
 */
export type Discover = Record<string, never>;

/**
 * The most recent equal call that has run, or may have run, for the same user in the same thread
 * or run.
 */
export interface EarlierCall {
  invocationId: string;
  receivedAt: Time;
  /**
   * The `outcome` of that call's entry in the ledger.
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
   * The error's code. Each `data.kind` has its own.
   */
  code: number;
  /**
   * A message for the model to read. It names the tool, the cause and the fix, and has no
   * traceback.
   */
  message: string;
  data: ErrorData;
}

/**
 * The details of an error, for programs.
 */
export type ErrorData = {
  invocationId?: string | null;
  callId?: string | null;
  ran: Ran;
  /**
   * The content blocks of an MCP tool that failed. Their text is also in `message`.
   */
  content?: {
    [k: string]: unknown;
  };
  /**
   * The JSON-RPC error with which an MCP server answered the call.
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
       * Whether an equal call has already been approved, and only needs to be resumed.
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
 * Asks a tool's owner to run the tool. To refuse the arguments, answer with the error 1002 and
 * `data.issues`. Any other error becomes `tool_failed`, and keeps its `message`, `data.type` and
 * `data.traceback`. To stop the call, the sidecar sends a host `$/cancelRequest`. The host must
 * still answer, with the error -32800 if it stopped the tool. A worker gets SIGTERM instead, and
 * need not answer.
 */
export interface ExecuteParams {
  /**
   * The tool's name, never its alias.
   */
  tool: string;
  /**
   * The tool's id, as `tools/list` and `tools/register` give it.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, including its `fixed` arguments. The sidecar fills in
   * the schema's defaults only for some calls, so the tool's owner must still apply its own
   * defaults.
   */
  arguments: unknown;
  /**
   * The call's unique id, under which the ledger has it.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The JSON-RPC id of the host's request for this call, if there is one.
   */
  requestId: RequestId | null;
  context: Context;
  /**
   * Present if the owner has converted this call in `tools/validate`: the values that rules,
   * hooks and the approver saw. The owner converts `arguments` as usual, and must give the tool
   * exactly these values or refuse the call.
   */
  settled?: unknown;
  /**
   * Present for a tool with `once`: a key that is the same for a call, its retries and its
   * repeats. For any other tool, use the `invocationId`.
   */
  idempotencyKey?: string | null;
  /**
   * Whether the caller wants `$/progress`. Send it with the `invocationId` as its token.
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
   * The `attachment` that the caller sent with the call.
   */
  attachment?: unknown;
}

/**
 * Stops every call, and ends the sidecar.
 */
export type Exit = Record<string, never>;

/**
 * The format in which tools are listed: sidecall's own, or that of a model provider or of MCP.
 */
export type Format = "plain" | "openai" | "anthropic" | "mcp";

/**
 * Takes exclusive hold of a conversation, and returns its stored steps. If another holder has the
 * conversation, this waits until that holder releases it or its sidecar ends.
 */
export interface HoldParams {
  /**
   * A random string that the host generates. It is the key with which the steps are encrypted,
   * and is not stored.
   */
  conversationId: string;
  /**
   * An id that the host chooses for this attempt to run the conversation.
   */
  holder: string;
  /**
   * Whether to create the conversation if it does not exist. Without this, an unknown id gives
   * the error `unknown_conversation`.
   */
  create?: boolean | null;
}

export interface HoldResult {
  /**
   * The stored steps, oldest first.
   */
  steps: string[];
}

/**
 * Says for which tools the host has hooks. It replaces any earlier registration.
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
 * Begins a session, and returns the sidecar's version. Sending it is optional, and so are its
 * params, which are those of the Language Server Protocol.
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
   * The id of this sidecar process. It is also the run of every call that has no `runId`.
   */
  sessionId: string;
}

/**
 * Says that the host has read the answer to `initialize`.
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
   * The request's state. It is absent if the call `repeats` another, whose entry has the state.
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
   * The arguments as the approver edited them.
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
   * The arguments as they were received, or as guards saw them if the call had any. See also
   * `rewrittenArguments` and `approval.arguments`.
   */
  arguments: unknown;
  /**
   * The arguments as they were sent. It is present if the tool's own types converted them into
   * `arguments` for a guard.
   */
  sentArguments?: unknown;
  context: Context;
  /**
   * For a call that a tool, a hook or an approver made: the `invocationId` of the call that it
   * was working on.
   */
  parent?: string | null;
  /**
   * `ok`, an error's kind, `running`, or `unknown` if the call's sidecar died first. A call that
   * waits for approval, or to be resumed, has `approval_pending`.
   */
  outcome: string;
  /**
   * The `sessionId` of the sidecar that received the call.
   */
  sessionId: string;
  receivedAt: Time;
  finishedAt?: Time | null;
  durationMs?: number | null;
  /**
   * How many times the tool was started.
   */
  attempts: number;
  cached: boolean;
  /**
   * Present if `once` kept the tool from running: the `invocationId` of the equal call whose
   * result this call got.
   */
  repeats?: string | null;
  /**
   * What the rules or a budget last decided about the call.
   */
  ruling?: LedgerRuling | null;
  /**
   * The arguments as a hook rewrote them.
   */
  rewrittenArguments?: unknown;
  approval?: LedgerApproval | null;
  value?: unknown;
  /**
   * The text that the model read of an MCP server's result, if its content blocks said more than
   * `value`.
   */
  text?: unknown;
  error?: unknown;
  /**
   * The hosts that the tool's sandbox refused while it ran, as `host:port`.
   */
  refusedHosts?: string[] | null;
  /**
   * Present if `value` came from a hook, and not from the tool.
   */
  replaced?: Replacement | null;
  /**
   * The outcome of a tool that could not be stopped, and ended after its call had been answered.
   */
  late?: LateResult | null;
}

/**
 * Lists recorded calls, newest first. An entry must match every filter that is given.
 */
export interface LedgerQueryParams {
  /**
   * The tool's name, not its alias.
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
   * Only calls received since this moment: an age (`90s`, `15m`, `2h`, `7d`, `4w`), a date or a
   * time.
   */
  since?: string | null;
  /**
   * The most entries on one page, 100 by default. A page never has more than 1,000 entries or 16
   * MiB.
   */
  limit?: number | null;
  /**
   * The `nextCursor` of the previous page.
   */
  cursor?: string | null;
}

export interface LedgerQueryResult {
  entries: LedgerEntry[];
  /**
   * The `cursor` for the next page. It is present if older entries match too.
   */
  nextCursor?: string | null;
}

export interface LedgerRuling {
  /**
   * `allow`, `ask` or `deny`.
   */
  action: string;
  /**
   * The rule or budget that decided. It is absent if `default_action` applied.
   */
  rule?: string | null;
  reason?: string | null;
  /**
   * Present, and true, if `rule` names a budget that had no room for the call.
   */
  overBudget?: boolean;
}

/**
 * Says that the list of tools has changed.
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
 * Says that a call needs approval. The `arguments` have their defaults and `fixed` values filled
 * in, and their secrets masked.
 */
export interface ListedApproval {
  /**
   * The tool's name, never its alias.
   */
  tool: string;
  /**
   * The tool's id, as `tools/list` and `tools/register` give it.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, including its `fixed` arguments. The sidecar fills in
   * the schema's defaults only for some calls, so the tool's owner must still apply its own
   * defaults.
   */
  arguments: unknown;
  /**
   * The call's unique id, under which the ledger has it.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The JSON-RPC id of the host's request for this call, if there is one.
   */
  requestId: RequestId | null;
  context: Context;
  approvalId: string;
  /**
   * Why approval is needed, if a rule or a budget says.
   */
  reason?: string | null;
  mode: ApprovalMode;
  requestedAt: Time;
  expiresAt: Time;
  earlier?: EarlierCall | null;
  /**
   * The sandbox that the tool will run in.
   */
  sandbox?: Sandbox | null;
  /**
   * The people who may answer. If this is present, an answer's `by` must be one of them.
   */
  approvers?: string[] | null;
  /**
   * The request as text for a person to read. It has several lines, keeps every digit of a
   * number, and is safe to print in a terminal.
   */
  text: string;
  state: ApprovalState;
}

/**
 * A tool in the format that was asked for. Every format but `plain` gives the tool's alias as its
 * name.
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
 * Reads an agents.yaml file into a plan. Give either `path` or `text`. If the file has errors, the
 * answer is the error `invalid_file`.
 */
export interface LoadParams {
  /**
   * The path of the file, relative to the sidecar's working directory.
   */
  path?: string | null;
  /**
   * The file's text.
   */
  text?: string | null;
  /**
   * Overrides the file's `input` and `topic`.
   */
  topic?: string | null;
  /**
   * Overrides the `tool_timeout` of every agent.
   */
  toolTimeout?: number | null;
  /**
   * The names of the tools that agents may use. By default, the sidecar's listed tools.
   */
  tools?: string[] | null;
  /**
   * Whether the file's `allow_code_execution` takes effect. If not, that key gives a warning.
   */
  allowCode?: boolean | null;
}

/**
 * Where a tool is defined.
 */
export interface Location {
  file: string;
  /**
   * The line in the file, counted from 1.
   */
  line: number;
}

/**
 * A record that a tool has logged in a worker. The sidecar masks secrets in it.
 */
export interface LogRecord {
  logger: string;
  /**
   * The level, as in Python: 10 is debug, 20 info, 30 warning, 40 error and 50 critical.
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
   * Whether the worker has already printed the record. If so, a host without a handler for it
   * need not print it again.
   */
  shown?: boolean | null;
  /**
   * The tool that logged the record. This, `callId`, `invocationId` and `requestId` identify its
   * call.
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
   * The schema of a result's `structuredContent` under `sidecall mcp`.
   */
  outputSchema?: unknown;
  annotations?: {
    [k: string]: unknown;
  } | null;
  [k: string]: unknown;
}

/**
 * The network access of a sandbox: `false` for none, `true` for all, or a list of hosts such as
 * `api.example.com:443` and `*.example.com`. Listed hosts are reached through a proxy.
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
   * The result, which may be any JSON. It is null if the tool returns nothing.
   */
  value: unknown;
  /**
   * MCP's content blocks, such as images.
   */
  content?: unknown;
  /**
   * Any JSON for the caller. The sidecar never reads, stores or shows it, and does not cache a
   * result that has one.
   */
  attachment?: unknown;
}

/**
 * The agents and tasks of an agents.yaml file, with defaults and placeholders filled in.
 */
export interface Plan {
  /**
   * The framework that the file names, in lower case. It is `autogen` if the file names none.
   */
  framework: string;
  /**
   * The caller's topic, else the file's `input`, else its `topic`.
   */
  topic?: string | null;
  agents: PlannedAgent[];
  /**
   * The tasks, in the order in which they run.
   */
  tasks: PlannedTask[];
  /**
   * Warnings about the parts of the file that are ignored, in the order of their lines.
   */
  warnings: PlanWarning[];
}

/**
 * A part of the file that is ignored, or that may be a mistake.
 */
export interface PlanWarning {
  message: string;
  /**
   * The line in the file, counted from 1.
   */
  line: number;
  /**
   * The column in characters, counted from 1.
   */
  column: number;
}

/**
 * One agent of a plan.
 */
export interface PlannedAgent {
  /**
   * The agent's key in the file. Tasks refer to it.
   */
  key: string;
  /**
   * An ASCII identifier of at most 64 characters, which is unique in the plan.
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
 * One task of a plan, which one agent does.
 */
export interface PlannedTask {
  /**
   * The task's key or `name` in the file, else `task_<i>` or `step_<i>`.
   */
  name: string;
  /**
   * The `key` of the agent that does the task.
   */
  agent: string;
  /**
   * The task's description, for people to read. Every placeholder except `{{previous_output}}`
   * is filled in.
   */
  description: string;
  expectedOutput?: string | null;
  /**
   * The message for the agent, split at each `{{previous_output}}`. To get the message, join the
   * parts with the result of the previous task, or with the empty string for the first task.
   * Replace nothing else.
   */
  promptParts: string[];
}

/**
 * Reports the progress of a call. The sidecar drops reports while the host is slow to read its
 * messages.
 */
export interface Progress {
  /**
   * A tool's owner sends the call's `invocationId` here. The caller receives its own
   * `progressToken`.
   */
  token: RequestId;
  /**
   * Any JSON, which the caller receives unchanged. Editors and MCP clients can show a string, a
   * number, or an object with any of `progress`, `total` and `message`.
   */
  value: unknown;
}

/**
 * Whether the tool was started.
 */
export type Ran = "yes" | "no" | "unknown";

/**
 * Registers tools that the sender runs, by answering `tools/execute`. A worker sends this once, as
 * its first request, and every member but `tools` is then ignored. The answer comes when every
 * source of tools has loaded, and before the worker gets any request.
 */
export interface RegisterParams {
  tools: ToolDeclaration[];
  /**
   * Whether a tool replaces a listed tool of the same name. By default the first tool is kept,
   * and the new one is skipped.
   */
  replace?: boolean | null;
  /**
   * Whether the tools are listed, which is the default. An unlisted tool is reached only by its
   * `toolId`.
   */
  listed?: boolean | null;
  /**
   * Whether a tool whose name is taken is added as unlisted, instead of being skipped.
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
   * The sidecar's id for the tool, as in `tools/list` and `tools/execute`.
   */
  toolId: string;
  /**
   * Present, and true, if the tool was added as unlisted because of `unlistedIfTaken`.
   */
  nameTaken?: boolean | null;
}

/**
 * Releases a conversation, so that the next holder can take it. This does nothing unless `holder`
 * holds it.
 */
export interface ReleaseParams {
  conversationId: string;
  holder: string;
  /**
   * The ids of the approval requests that the conversation now waits for. Until they expire, the
   * conversation and their calls are not pruned. If this is left out, the previous list is kept.
   */
  waitsFor?: string[] | null;
}

/**
 * Reads the configuration again, and is answered once the new one is in force. If the answer is an
 * error, nothing has changed. The sidecar must have been started with `--reload`.
 */
export type ReloadParams = Record<string, never>;

export interface ReloadResult {
  /**
   * The top-level keys that have changed, but keep their old values until the sidecar is
   * restarted.
   */
  needsRestart: string[];
  /**
   * Warnings about the file, and about the tools that are not served.
   */
  warnings: string[];
}

export interface Replacement {
  /**
   * The tool's error, if the hook's value replaced one.
   */
  error?: unknown;
}

/**
 * A request's id, or a progress token.
 */
export type RequestId = number | string;

/**
 * Answers an approval request. The first answer wins. If edited `arguments` are refused, the
 * request stays open.
 */
export interface RespondParams {
  approvalId: string;
  decision: Decision;
  /**
   * Edited arguments to run the call with. Give all of them, not only those that changed.
   */
  arguments?: unknown;
  /**
   * The reason for the decision. The model is told the reason for a denial.
   */
  reason?: string | null;
  /**
   * The name of the person who decided. The ledger records it, and a rule's `approvers` are
   * checked against it.
   */
  by?: string | null;
}

/**
 * Runs a deferred call that has been approved. One approval runs the call once.
 */
export interface ResumeParams {
  approvalId: string;
  /**
   * If the call has been resumed before, wait for it and return its outcome. Without this, a
   * second resume is refused.
   */
  collect?: boolean | null;
  progressToken?: RequestId | null;
  /**
   * The W3C trace context of the caller's span. It is passed on to the tool's owner.
   */
  traceparent?: string | null;
  /**
   * Any JSON for the tool's owner, as in `tools/call`. The attachment of the deferred call was
   * not stored, so send it again here.
   */
  attachment?: unknown;
}

/**
 * What a sandboxed process may do. It may always read the system's files, its interpreter's files
 * and its own code, and write to a temporary folder of its own.
 */
export interface Sandbox {
  /**
   * The files and folders that the process may read.
   */
  read?: string[];
  /**
   * The files and folders that the process may read and change.
   */
  write?: string[];
  network?: Network;
  /**
   * The names of the environment variables that the process is given.
   */
  env?: string[];
  /**
   * The most memory that all processes in the sandbox may use together.
   */
  memory?: Size | null;
  /**
   * The most processes in the sandbox at once, counting the first. Threads do not count.
   */
  processes?: number | null;
  /**
   * The largest size of a file that the process writes.
   */
  fileSize?: Size | null;
}

export interface ServerInfo {
  name: string;
  version: string;
}

/**
 * Makes the sidecar refuse new requests. It is answered once the requests in flight have been
 * answered.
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
   * The name of the library that made the span.
   */
  scope: string;
  scopeVersion?: string | null;
  /**
   * The span's own ids, as a W3C `traceparent`.
   */
  traceparent: string;
  /**
   * The ids of the span's parent, as a W3C `traceparent`.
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
   * The `requestId` of the call during which the span ended.
   */
  requestId?: RequestId | null;
}

export type SpanStatus = "unset" | "ok" | "error";

/**
 * How Python workers are started. `fork` copies a process that has already loaded the tools.
 * `spawn` loads them in each worker. `auto` forks on Linux when that is safe, and otherwise
 * spawns.
 */
export type Start = "auto" | "fork" | "spawn";

/**
 * Asks for the workers' log records and spans. It replaces an earlier subscription.
 */
export interface Subscribe {
  /**
   * The lowest level to send, for each logger's name. The name `""` stands for the root logger.
   * If this is left out, no log record is sent.
   */
  logLevels?: {
    [k: string]: number;
  } | null;
  /**
   * Whether to send spans.
   */
  spans?: boolean | null;
}

/**
 * A point in time, in the format of RFC 3339.
 */
export type Time = string;

/**
 * A tool, as its owner declares it.
 */
export interface ToolDeclaration {
  /**
   * The tool's name: 1 to 256 bytes, with no control characters.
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
   * The JSON Schema of a call's `value`, which may be of any type. `sidecall mcp` checks results
   * against it.
   */
  outputSchema?: unknown;
  /**
   * Whether the tool's owner answers `tools/validate`. The sidecar sends that before it asks for
   * approval, and before a guard sees a number that a double would round.
   */
  validates?: boolean | null;
  /**
   * Whether the tool's types can change a value. If so, its owner is asked to convert the
   * arguments before any guard sees them. This implies `validates`.
   */
  converts?: boolean | null;
  /**
   * Whether the host can stop a call. If it is false, a call that times out or is cancelled is
   * answered at once.
   */
  cancellable?: boolean | null;
  /**
   * A digest of the tool's code. When it changes, the tool's approvals and cached results become
   * void.
   */
  digest?: string | null;
  /**
   * The `digest` as earlier releases of the owner computed it, so that requests which they
   * stored can still be resumed.
   */
  formerDigest?: string | null;
  /**
   * An id of the object whose state the tool depends on. Unless the tool has an `identity`, each
   * instance has its own cached results.
   */
  instance?: string | null;
  /**
   * Secrets that no call sends, such as defaults. They are masked in every call of the tool.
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
   * The settings of the pool, for a tool that runs in a worker. Tools with equal settings and
   * the same `service` share a pool.
   */
  workers?: WorkerOptions | null;
  /**
   * The sandbox to run the tool in. It applies to a tool that has a `pickle` or `code`, or that
   * a worker declares.
   */
  sandbox?: Sandbox | null;
  /**
   * The folders that the `pickle` imports from. A sandbox may read the Python files in them.
   */
  importPath?: string[] | null;
  /**
   * Makes this a tool that runs the code that a model writes. The sidecar runs it itself.
   */
  code?: CodeOptions | null;
  /**
   * Names the object that this tool is a method of. Each Python worker of the pool builds one
   * such object.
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
   * How many times a failed attempt is tried again.
   */
  retries?: number | null;
  /**
   * Whether running the tool twice does no harm. Only then is an approved call retried.
   */
  idempotent?: boolean | null;
  /**
   * For this many seconds after a call, an equal call does not run, and gets the first call's
   * result.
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
   * The integrations that get this tool. By default, all do.
   */
  targets?: string[] | null;
  /**
   * Labels by which `tools/list` can filter, and which rules can read.
   */
  tags?: string[] | null;
  /**
   * The most calls of this tool that run at once. Further calls wait.
   */
  maxConcurrency?: number | null;
  /**
   * The most calls of this tool in one run.
   */
  maxCalls?: number | null;
  /**
   * The most calls of this tool that one sidecar starts in any sixty seconds.
   */
  maxCallsPerMinute?: number | null;
  /**
   * The most characters of a result that the model reads. A longer result comes with a `text`
   * that is cut to this length.
   */
  maxResultChars?: number | null;
  /**
   * The arguments whose values are masked wherever they would be shown or stored.
   */
  secret?: string[] | null;
  /**
   * Arguments with fixed values, which the model neither sees nor sets.
   */
  fixed?: {
    [k: string]: unknown;
  } | null;
  /**
   * Repair arguments where that loses nothing, such as `"3"` for 3, and refuse arguments that
   * the schema does not name. On by default.
   */
  repair?: boolean | null;
  /**
   * List the schema in the form that OpenAI's strict mode takes. Off by default. If the schema
   * has no such form, `tools/list` gives `false` here.
   */
  strict?: boolean | null;
  /**
   * Names the object that the tool acts on, such as an account. An approval holds only for a
   * tool with the same identity, and instances with the same identity share cached results.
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
   * A name that model providers accept. It equals `name` if they accept that. `tools/call` takes
   * either.
   */
  alias: string;
  toolId: string;
  /**
   * The description for a model, which is never blank. Conditions between arguments that
   * `inputSchema` cannot express are added at its end.
   */
  description: string;
  /**
   * The schema of the arguments, in a form that model providers accept, and without the `fixed`
   * arguments.
   */
  inputSchema: unknown;
  /**
   * The JSON Schema of a call's `value`.
   */
  outputSchema?: unknown;
  /**
   * The name of the MCP server that has the tool.
   */
  server?: string | null;
  /**
   * The kind of provider that runs the tool, such as `python`, `host` or `command`.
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
   * How many times a failed attempt is tried again.
   */
  retries?: number | null;
  /**
   * Whether running the tool twice does no harm. Only then is an approved call retried.
   */
  idempotent?: boolean | null;
  /**
   * For this many seconds after a call, an equal call does not run, and gets the first call's
   * result.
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
   * The integrations that get this tool. By default, all do.
   */
  targets?: string[] | null;
  /**
   * Labels by which `tools/list` can filter, and which rules can read.
   */
  tags?: string[] | null;
  /**
   * The most calls of this tool that run at once. Further calls wait.
   */
  maxConcurrency?: number | null;
  /**
   * The most calls of this tool in one run.
   */
  maxCalls?: number | null;
  /**
   * The most calls of this tool that one sidecar starts in any sixty seconds.
   */
  maxCallsPerMinute?: number | null;
  /**
   * The most characters of a result that the model reads. A longer result comes with a `text`
   * that is cut to this length.
   */
  maxResultChars?: number | null;
  /**
   * The arguments whose values are masked wherever they would be shown or stored.
   */
  secret?: string[] | null;
  /**
   * Arguments with fixed values, which the model neither sees nor sets.
   */
  fixed?: {
    [k: string]: unknown;
  } | null;
  /**
   * Repair arguments where that loses nothing, such as `"3"` for 3, and refuse arguments that
   * the schema does not name. On by default.
   */
  repair?: boolean | null;
  /**
   * List the schema in the form that OpenAI's strict mode takes. Off by default. If the schema
   * has no such form, `tools/list` gives `false` here.
   */
  strict?: boolean | null;
  /**
   * Names the object that the tool acts on, such as an account. An approval holds only for a
   * tool with the same identity, and instances with the same identity share cached results.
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
 * Removes tools. Their calls in flight still run to their end. An unknown id is ignored.
 */
export interface UnregisterParams {
  toolIds: string[];
}

/**
 * Asks a tool's owner whether the tool would accept these arguments, without running it. It is
 * sent only for a tool that declares `validates` or `converts`.
 */
export interface ValidateParams {
  /**
   * The tool's name, never its alias.
   */
  tool: string;
  /**
   * The tool's id, as `tools/list` and `tools/register` give it.
   */
  toolId: string;
  /**
   * An object that fits the tool's schema, including its `fixed` arguments. The sidecar fills in
   * the schema's defaults only for some calls, so the tool's owner must still apply its own
   * defaults.
   */
  arguments: unknown;
  /**
   * The call's unique id, under which the ledger has it.
   */
  invocationId: string;
  /**
   * The model's id for the call, else the `invocationId`.
   */
  callId: string;
  /**
   * The JSON-RPC id of the host's request for this call, if there is one.
   */
  requestId: RequestId | null;
  context: Context;
  /**
   * Whether the answer should have the converted `arguments` that the tool would get.
   */
  convert?: boolean;
  /**
   * For a Python worker: the id of the pickle that holds the tool.
   */
  pickle?: string | null;
}

export interface ValidateResult {
  /**
   * The problems with the arguments. The list is empty if the tool would accept them.
   */
  issues: Issue[];
  /**
   * If `convert` was set: all the arguments as the tool would get them, including defaults.
   * Leave it out if converting changes nothing.
   */
  arguments?: unknown;
}

/**
 * Waits until deferred requests are decided, by any process. Without a `cursor`, the answer begins
 * with the decisions that no host has acknowledged, and with every request that is approved but
 * not yet resumed.
 */
export interface WatchParams {
  /**
   * The `cursor` of the previous answer. Sending it acknowledges the decisions in that answer.
   */
  cursor?: string | null;
  /**
   * The most decisions in the answer. The default and the maximum are both 100.
   */
  limit?: number | null;
}

export interface WatchResult {
  /**
   * The decisions, oldest first. There is at least one.
   */
  decisions: DecidedApproval[];
  /**
   * The `cursor` for the next `approval/watch`.
   */
  cursor: string;
}

/**
 * Says that a worker could not load its tools. The worker exits after sending this.
 */
export interface WorkerFailed {
  message: string;
  file?: string | null;
  line?: number | null;
  column?: number | null;
}

/**
 * The settings of a pool of workers. A setting that is left out takes its default.
 */
export interface WorkerOptions {
  /**
   * The most workers at once. The default is 64 for forked workers, 1 for a service, and
   * otherwise 8.
   */
  count?: number | null;
  /**
   * The most calls that one worker runs at once: 1 by default.
   */
  callsPerWorker?: number | null;
  /**
   * Seconds after which an idle worker is ended, unless it is the last one: 60 by default, 0 for
   * never.
   */
  idleTimeout?: number | null;
  /**
   * A worker is replaced after this many calls. By default it never is.
   */
  recycleAfter?: number | null;
  start?: Start | null;
  /**
   * Seconds that a worker may take to load its tools: 30 by default.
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
