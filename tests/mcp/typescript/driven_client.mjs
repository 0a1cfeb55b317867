// The official TypeScript client, 1.x or 2.x, driven by lines of JSON. See `Client` in visit_kit.py.

import { createInterface } from "node:readline";

const settings = JSON.parse(process.argv[2]);
const about = { name: "typescript", version: "1" };
const capabilities = {
  roots: { listChanged: true },
  elicitation: { form: {}, url: {} },
  sampling: {},
};
const say = (line) => console.log(JSON.stringify(line));
// 2.x writes notes of its own this way, which would go to stdout.
console.debug = console.error;

function elicit({ params }) {
  say({ event: "elicitation/create", params });
  return settings.reply;
}

async function openTransport(stdioModule, httpModule) {
  if (settings.url) {
    const { StreamableHTTPClientTransport } = await import(httpModule);
    return new StreamableHTTPClientTransport(new URL(settings.url));
  }
  const { StdioClientTransport } = await import(stdioModule);
  const [command, ...args] = settings.argv;
  return new StdioClientTransport({ command, args, env: process.env });
}

async function firstMajor() {
  const sdk = "@modelcontextprotocol/sdk";
  const { Client } = await import(`${sdk}/client/index.js`);
  const types = await import(`${sdk}/types.js`);
  const client = new Client(about, { capabilities });
  client.setRequestHandler(types.ElicitRequestSchema, elicit);
  client.setRequestHandler(types.CreateMessageRequestSchema, () => settings.sample);
  client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots: settings.roots }));
  const transport = await openTransport(
    `${sdk}/client/stdio.js`,
    `${sdk}/client/streamableHttp.js`,
  );
  // This version tells the revision to its transport alone.
  const tell = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (version) => {
    client.getNegotiatedProtocolVersion = () => version;
    tell?.(version);
  };
  return [client, transport];
}

async function secondMajor() {
  const sdk = "@modelcontextprotocol/client";
  const { Client } = await import(sdk);
  const client = new Client(about, { capabilities, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler("elicitation/create", elicit);
  client.setRequestHandler("sampling/createMessage", () => settings.sample);
  client.setRequestHandler("roots/list", () => ({ roots: settings.roots }));
  return [client, await openTransport(`${sdk}/stdio`, sdk)];
}

const [client, transport] = await (settings.major === 1 ? firstMajor() : secondMajor());
// The client's own handler drops a report that arrives in one read with the result.
client.removeNotificationHandler("notifications/progress");
client.fallbackNotificationHandler = ({ method, params = {} }) => say({ event: method, params });
await client.connect(transport);
say({
  result: {
    protocolVersion: client.getNegotiatedProtocolVersion(),
    capabilities: client.getServerCapabilities(),
    serverInfo: client.getServerVersion(),
    instructions: client.getInstructions(),
  },
});

const methods = {
  "tools/list": () => client.listTools(),
  "tools/call": (params) => client.callTool(params),
  "resources/list": () => client.listResources(),
  "resources/templates/list": () => client.listResourceTemplates(),
  "resources/read": (params) => client.readResource(params),
  "resources/subscribe": (params) => client.subscribeResource(params),
  "resources/unsubscribe": (params) => client.unsubscribeResource(params),
  "prompts/list": () => client.listPrompts(),
  "prompts/get": (params) => client.getPrompt(params),
  "completion/complete": (params) => client.complete(params),
  "logging/setLevel": ({ level }) => client.setLoggingLevel(level),
  "notifications/roots/list_changed": () => client.sendRootsListChanged(),
  "subscriptions/listen": async (params) => (await client.listen(params)).honoredFilter,
};

for await (const line of createInterface({ input: process.stdin })) {
  const step = JSON.parse(line);
  Object.assign(settings, step.settings);
  try {
    say({ result: (await methods[step.method](step.params)) ?? null });
  } catch ({ code, message, data }) {
    say({ error: { code, message, data } });
  }
}
await client.close();
