/**
 * Serving tools as a `[[worker]]`. Importing this sends all that is written to stdout to stderr.
 */

import { connect } from "./connection.js";
import { Jobs } from "./jobs.js";
import { declarations, serveTools, type Tool } from "./tools.js";

export { type ContentBlock, withContent } from "./content.js";
export { ArgumentsError } from "./errors.js";
export type { Tool, ToolContext } from "./tools.js";

// This is done on import, and not in serve(), so that it catches what other modules print as they
// load.
const writeToWire = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

/** Serves `tools` on stdin and stdout. Call it once. The process ends when the sidecar says so. */
export function serve(tools: readonly Tool[]): void {
  const declared = declarations(tools);
  const byName = new Map(tools.map((tool) => [tool.name, tool]));
  const jobs = new Jobs();
  // An exit drops output that has not been written yet, so it is queued behind the last answer.
  const end = () => void jobs.stop().then(() => writeToWire("", () => process.exit(0)));
  const connection = connect(process.stdin, writeToWire, end);
  serveTools(connection, jobs, (call) => byName.get(call.tool));
  process.on("SIGTERM", end);
  connection.sendRequest("tools/register", { tools: declared }).catch((error: Error) => {
    process.stderr.write(`The tools could not be registered: ${error.message}\n`);
    process.exit(1);
  });
}
