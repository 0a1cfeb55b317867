/** The shape of a listed tool in each format, as the model providers' own libraries take it. */

import type { McpTool, OpenaiFunction, ToolInfo } from "./protocol.js";

interface ObjectSchema {
  type: "object";
  [keyword: string]: unknown;
}

export interface ToolFormats {
  plain: ToolInfo;
  openai: { type: "function"; function: OpenaiFunction & { parameters: ObjectSchema } };
  anthropic: { name: string; description: string; input_schema: ObjectSchema };
  mcp: McpTool & { inputSchema: ObjectSchema };
}
