// A client on the official TypeScript SDK 1.x. Usage: client-sdk1.ts URL KEY [--no-elicitation]

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { answers, capabilities, endpoint, hasElicitation, obeyCommands } from "./commands.ts";

const client = new Client({ name: "typescript-1", version: "1.0.0" }, { capabilities });
if (hasElicitation) client.setRequestHandler(ElicitRequestSchema, answers.elicit);
client.setRequestHandler(CreateMessageRequestSchema, answers.sample);
client.setRequestHandler(ListRootsRequestSchema, answers.listRoots);

const transport = new StreamableHTTPClientTransport(...endpoint());
await client.connect(transport);
await obeyCommands(transport.protocolVersion, client, (params, options) =>
  client.callTool(params, undefined, options),
);
