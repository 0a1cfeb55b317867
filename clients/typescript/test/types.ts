// Compiled and never run: what the types must accept, and what they must refuse.

import { type Hook, type protocol, type Sidecall, type SidecallError, withContent } from "sidecall";

export async function types(sidecall: Sidecall, error: SidecallError): Promise<void> {
  const { entries } = await sidecall.request("ledger/query", { limit: 1 });
  entries[0]?.outcome satisfies string | undefined;
  // @ts-expect-error: there is no such method.
  await sidecall.request("tools/lisp", {});
  // @ts-expect-error: there is no such decision.
  await sidecall.request("approval/respond", { approvalId: "a", decision: "maybe" });
  // @ts-expect-error: there is no such option.
  await sidecall.call("add", {}, { timeOut: 1 });
  await sidecall.register([{ name: "t", inputSchema: {}, run: (args: { n: number }) => args.n }]);
  sidecall.on("approval/resolved", ({ approvalId }) => approvalId satisfies string);

  // @ts-expect-error: only some kinds have issues.
  error.data.issues;
  if (error.is("invalid_arguments")) error.data.issues[0]?.path satisfies string | undefined;
  else if (error.is("timeout")) error.data.stopped satisfies boolean;
}

export async function formats(sidecall: Sidecall, format: protocol.Format): Promise<void> {
  (await sidecall.list({ tags: ["a"] }))[0]?.toolId satisfies string | undefined;
  (await sidecall.list({ format: "openai" }))[0]?.function.parameters.type satisfies
    | "object"
    | undefined;
  (await sidecall.list({ format: "anthropic" }))[0]?.input_schema.type satisfies
    | "object"
    | undefined;
  (await sidecall.list({ format })) satisfies protocol.ListedTool[];
  [] as Awaited<ReturnType<Sidecall["list"]>> satisfies protocol.ToolInfo[];
  // @ts-expect-error: only the plain format has ids.
  (await sidecall.list({ format: "openai" }))[0]?.toolId;
  // @ts-expect-error: there is no such format.
  await sidecall.list({ format: "gemini" });
}

export const hooks: Hook[] = [
  { beforeTool: (call) => console.log(call.tool) },
  { beforeTool: async (call) => (call.context.userId ? undefined : { deny: "sign in" }) },
  // @ts-expect-error: new arguments go under `arguments`.
  { beforeTool: () => ({ item: "pen" }) },
  // @ts-expect-error: it is too late to refuse.
  { afterTool: () => ({ deny: "no" }) },
];

// @ts-expect-error: an image has a `mimeType`.
withContent("a chart", [{ type: "image", data: "" }]);
