// A host of MCP Apps: the official AppBridge, with the App's page in a sandboxed frame in Chromium.
// Usage: app-host.ts URL KEY. It reads lines of `TOOL BUTTON`. For each it calls the tool, shows its
// App, presses the button, and prints the page and the App's own first call as JSON.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import {
  Client,
  type JSONRPCMessage,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import {
  AppBridge,
  getToolUiResourceUri,
  isToolVisibilityModelOnly,
  RESOURCE_MIME_TYPE,
} from "@modelcontextprotocol/ext-apps/app-bridge";
import type { Page } from "playwright-core";
import { launch } from "../console/chromium.ts";
import { endpoint } from "./commands.ts";

const info = { name: "app-host", version: "1.0.0" };
const extensions = { "io.modelcontextprotocol/ui": { mimeTypes: [RESOURCE_MIME_TYPE] } };
const client = new Client(info, {
  capabilities: { extensions },
  versionNegotiation: { mode: "auto" },
});

/** Carries messages between the bridge, which runs here, and the frame in `page`. */
async function frameTransport(page: Page): Promise<Transport> {
  const transport: Transport = {
    start: async () => {},
    close: async () => {},
    send: async (message) => {
      await page.evaluate(`frames[0].postMessage(${JSON.stringify(message)}, "*")`);
    },
  };
  await page.exposeFunction("toHost", (message: JSONRPCMessage) => transport.onmessage?.(message));
  await page.evaluate(`addEventListener("message", (event) => toHost(event.data))`);
  return transport;
}

async function play(page: Page, name: string, button: string): Promise<object> {
  const tools = new Map((await client.listTools()).tools.map((tool) => [tool.name, tool]));
  const uri = getToolUiResourceUri(tools.get(name) ?? {});
  assert(uri, `${name} has no page`);
  const [content] = (await client.readResource({ uri })).contents;
  assert(content && "text" in content && content.mimeType === RESOURCE_MIME_TYPE);

  const bridge = new AppBridge(null, info, { serverTools: {} });
  const initialized = new Promise<unknown>((resolve) => {
    bridge.oninitialized = resolve;
  });
  const called = Promise.withResolvers<object>();
  bridge.oncalltool = async (params) => {
    // Strict hosts pass on only the calls of listed tools that Apps may use.
    const tool = tools.get(params.name);
    const isListed = tool !== undefined && !isToolVisibilityModelOnly(tool);
    const result = await client.callTool(params);
    called.resolve({ name: params.name, isListed, result });
    return result;
  };
  await page.setContent(`<iframe sandbox="allow-scripts" width="900" height="700"></iframe>`);
  await bridge.connect(await frameTransport(page));
  await page.evaluate(`document.querySelector("iframe").srcdoc = ${JSON.stringify(content.text)}`);
  await initialized;
  await bridge.sendToolInput({ arguments: {} });
  await bridge.sendToolResult(await client.callTool({ name, arguments: {} }));
  await page.frameLocator("iframe").locator(button).click();

  return { uri, html: content.text, call: await called.promise };
}

await client.connect(new StreamableHTTPClientTransport(...endpoint()));
const browser = await launch();
console.log("ready");
for await (const line of createInterface({ input: process.stdin })) {
  const [name = "", button = ""] = line.split(" ");
  if (name === "end") break;
  console.log(JSON.stringify(await play(await browser.newPage(), name, button)));
}
await browser.close();
process.exit();
