// A client on the official TypeScript SDK 2.x. Usage: client-sdk2.ts URL KEY [--no-elicitation]

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { answers, capabilities, endpoint, hasElicitation, obeyCommands } from "./commands.ts";

const client = new Client(
  { name: "typescript-2", version: "1.0.0" },
  // Left to itself, this SDK starts with `initialize`, as the 1.x client does.
  { capabilities, versionNegotiation: { mode: "auto" } },
);
if (hasElicitation) client.setRequestHandler("elicitation/create", answers.elicit);
client.setRequestHandler("sampling/createMessage", answers.sample);
client.setRequestHandler("roots/list", answers.listRoots);

await client.connect(new StreamableHTTPClientTransport(...endpoint()));
await obeyCommands(client.getNegotiatedProtocolVersion(), client, (params, options) =>
  client.callTool(params, options),
);
