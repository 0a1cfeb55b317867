/** Running the user's hooks, and putting their answers in the wire's terms. They fail closed. */

import { inspect } from "node:util";
import { SidecallError, warn } from "./errors.js";
import { digitsOf, stringify, withDigits } from "./json.js";
import type * as wire from "./protocol.js";

/** A call, as a hook sees it. Secret arguments are not masked. */
export interface ToolCall
  extends Readonly<
    Pick<wire.BeforeParams, "tool" | "toolId" | "invocationId" | "callId" | "context">
  > {
  arguments: Record<string, unknown>;
  /** Aborts on a cancel, after `hook_timeout`, and when the sidecar ends. */
  readonly signal: AbortSignal;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a hook that only watches has no `return`.
type Answer<T> = T | undefined | void | Promise<T | undefined | void>;

/** Each method may return nothing, and then the call goes on. */
export interface Hook {
  /** Rewrites the arguments, answers in the tool's place, or refuses. If it throws, it refuses. */
  beforeTool?(
    call: ToolCall,
  ): Answer<{ arguments: Record<string, unknown> } | { value: unknown } | { deny: string }>;
  /** Replaces a tool's value. If it throws, the value is withheld. */
  afterTool?(call: ToolCall, value: unknown): Answer<{ value: unknown }>;
  /** Gives a value in place of the error of a run, or of a refusal by a quota or a budget. */
  onToolError?(call: ToolCall, error: SidecallError): Answer<{ value: unknown }>;
}

type Method = keyof Hook;

const METHODS: Record<Method, { answers: string[]; lookalike: RegExp }> = {
  beforeTool: { answers: ["arguments", "value", "deny"], lookalike: /^(on_?)?before/i },
  afterTool: { answers: ["value"], lookalike: /^(on_?)?after/i },
  onToolError: { answers: ["value"], lookalike: /^on_?(tool_?)?err/i },
};
const NAMES = Object.keys(METHODS) as Method[];

export class Hooks {
  readonly #hooks: readonly Hook[];
  /** The params of `hooks/register`. A stage that no hook has costs no round trip. */
  readonly stages: wire.HooksRegisterParams = {};

  constructor(hooks: Hook | readonly Hook[] = []) {
    this.#hooks = [hooks].flat();
    this.#hooks.forEach(checkHook);
    if (this.#hooks.some((hook) => hook.beforeTool)) this.stages.before = ["*"];
    if (this.#hooks.some((hook) => hook.afterTool || hook.onToolError)) this.stages.after = ["*"];
  }

  async before(params: wire.BeforeParams, signal: AbortSignal): Promise<wire.BeforeResult> {
    const change = trackChange(params, "arguments");
    const call = toolCall(params, signal);
    for (const hook of this.#hooks) {
      signal.throwIfAborted();
      let answer: wire.BeforeResult;
      try {
        answer = checkedAnswer("beforeTool", await hook.beforeTool?.(call));
      } catch (error) {
        if (!(error instanceof SidecallError && error.is("denied"))) throw error;
        // A nested call's whole message would grow at each level, and bury the cause.
        answer = { deny: error.data.reason };
      }
      if ("deny" in answer) return { deny: String(answer.deny || "a hook refused it") };
      if ("value" in answer) return replacement(answer.value);
      if ("arguments" in answer) call.arguments = answer.arguments as ToolCall["arguments"];
      if (typeof call.arguments !== "object" || !call.arguments || Array.isArray(call.arguments)) {
        throw new TypeError("beforeTool gave arguments that are not an object");
      }
    }
    return change(call.arguments);
  }

  async after(params: wire.AfterParams, signal: AbortSignal): Promise<wire.AfterResult> {
    const call = toolCall(params, signal);
    if (params.error) return this.#recover(call, params.error);
    const change = trackChange(params, "value");
    let { value } = params;
    for (const hook of this.#hooks) {
      signal.throwIfAborted();
      const answer = checkedAnswer("afterTool", await hook.afterTool?.(call, value));
      if ("value" in answer) value = answer.value ?? null;
    }
    return change(value);
  }

  async #recover(call: ToolCall, { code, message, data }: wire.Error): Promise<wire.AfterResult> {
    const error = new SidecallError(code, message, data);
    try {
      for (const hook of this.#hooks) {
        call.signal.throwIfAborted();
        const answer = checkedAnswer("onToolError", await hook.onToolError?.(call, error));
        if ("value" in answer) return replacement(answer.value);
      }
    } catch (failure) {
      // The caller gets the tool's error, so nothing else would tell of the hook's.
      if (failure !== error && !call.signal.aborted) warn(failure);
    }
    return {};
  }
}

function toolCall(params: wire.BeforeParams, signal: AbortSignal): ToolCall {
  const { tool, toolId, invocationId, callId, context } = params;
  const args = params.arguments as ToolCall["arguments"];
  return { tool, toolId, arguments: args, invocationId, callId, context, signal };
}

/**
 * Returns a function that makes the wire's answer from the hooks' final value for `params[key]`. It
 * compares JSON texts, so a change in place counts, and an equal copy does not.
 */
function trackChange(params: wire.AfterParams, key: "arguments" | "value") {
  const digits = digitsOf(params);
  const exact = (member: unknown) => withDigits({ [key]: member }, digits) as wire.BeforeResult;
  const original = stringify(exact(params[key]));
  return (member: unknown): wire.BeforeResult => {
    const answer = exact(member);
    return nonEmptyJson(answer) === original ? {} : answer;
  };
}

function replacement(value: unknown): wire.AfterResult {
  const answer = { value: withDigits(value ?? null, undefined) };
  nonEmptyJson(answer); // throws now, while the failure can still be put down to the hook
  return answer;
}

/** JSON leaves a function out, and the sidecar would take the empty answer for "no change". */
function nonEmptyJson(answer: wire.BeforeResult): string {
  const text = stringify(answer);
  if (text === "{}") throw new TypeError("a hook gave a value that JSON cannot hold");
  return text;
}

/**
 * The error never shows what was returned, which may be the very value that the hook was to hide.
 */
function checkedAnswer(method: Method, answer: unknown): wire.BeforeResult {
  if (answer === undefined || answer === null) return {};
  const { answers } = METHODS[method];
  const [key, ...others] = typeof answer === "object" ? Object.keys(answer) : [];
  if (key !== undefined && answers.includes(key) && others.length === 0) return answer;
  const shapes = answers.map((each) => `{ ${each} }`).join(" or ");
  throw new TypeError(`${method} must return nothing or ${shapes}`);
}

/**
 * Checks a hook at the start. A mistake found during a call would lose its result or skip a guard.
 */
function checkHook(hook: Hook): void {
  const offered = NAMES.filter((name) => hook?.[name] !== undefined);
  if (offered.length === 0 || offered.some((name) => typeof hook[name] !== "function")) {
    throw new TypeError(
      `${inspect(hook, { depth: 0 })} is not a hook: an object with a method beforeTool, ` +
        "afterTool or onToolError.",
    );
  }
  const members = [hook, Object.getPrototypeOf(hook) ?? {}].flatMap(Object.getOwnPropertyNames);
  for (const name of NAMES.filter((each) => !offered.includes(each))) {
    const close = members.find((member) => METHODS[name].lookalike.test(member));
    if (close) warn(`A hook's '${close}' is never called. Did you mean '${name}'?`);
  }
}
