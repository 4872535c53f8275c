// The line protocol through which a test steers a client; README.md beside this folder has it.

import { createInterface } from "node:readline";

type Named = { name: string; arguments: Record<string, string> };

export interface CallOptions {
  signal: AbortSignal;
  onprogress: (report: { progress: number }) => void;
}

/** What both versions of the SDK's client can do, but for `callTool`, whose signatures differ. */
interface Client {
  listTools(): Promise<unknown>;
  listResources(): Promise<unknown>;
  listResourceTemplates(): Promise<unknown>;
  readResource(params: { uri: string }): Promise<unknown>;
  listPrompts(): Promise<unknown>;
  getPrompt(params: Named): Promise<unknown>;
  close(): Promise<void>;
}

type CallTool = (params: Named, options: CallOptions) => Promise<unknown>;

type FormAnswer = {
  action: "accept" | "decline" | "cancel";
  content?: Record<string, string | boolean>;
};

type Command = { cancel?: boolean; answer?: FormAnswer } & (
  | { method: "tools/list" | "resources/list" | "resources/templates/list" | "prompts/list" }
  | { method: "tools/call" | "prompts/get"; params: Named }
  | { method: "resources/read"; params: { uri: string } }
);

export const hasElicitation = !process.argv.includes("--no-elicitation");
export const capabilities = { ...(hasElicitation && { elicitation: {} }), sampling: {}, roots: {} };

/** How the command in hand has forms answered, and the messages of those that it has met. */
let user: { answer: FormAnswer | undefined; forms: string[] } = { answer: undefined, forms: [] };

export const answers = {
  elicit: ({ params }: { params: { message: string } }): FormAnswer => {
    user.forms.push(params.message);
    return user.answer ?? { action: "accept", content: { answer: `user heard ${params.message}` } };
  },
  sample: ({ params }: { params: { systemPrompt?: string } }) => ({
    role: "assistant" as const,
    model: "echo",
    content: { type: "text" as const, text: `model heard ${params.systemPrompt}` },
  }),
  listRoots: () => ({ roots: [{ uri: "file:///project" }] }),
};

/** The endpoint and the transport's options, from the arguments `URL KEY`. */
export function endpoint(): [URL, { requestInit: RequestInit }] {
  const [url = "", key] = process.argv.slice(2);
  return [new URL(url), { requestInit: { headers: { Authorization: `Bearer ${key}` } } }];
}

export async function obeyCommands(
  revision: string | undefined,
  client: Client,
  callTool: CallTool,
): Promise<void> {
  console.log(JSON.stringify({ revision }));
  for await (const line of createInterface(process.stdin)) {
    console.log(JSON.stringify(await obey(JSON.parse(line), client, callTool)));
  }
  await client.close();
}

async function obey(command: Command, client: Client, callTool: CallTool): Promise<object> {
  user = { answer: command.answer, forms: [] };
  const progress: number[] = [];
  const abort = new AbortController();
  const onprogress: CallOptions["onprogress"] = (report) => {
    progress.push(report.progress);
    if (command.cancel) abort.abort();
  };
  const send = (): Promise<unknown> => {
    switch (command.method) {
      case "tools/list":
        return client.listTools();
      case "tools/call":
        return callTool(command.params, { signal: abort.signal, onprogress });
      case "resources/list":
        return client.listResources();
      case "resources/templates/list":
        return client.listResourceTemplates();
      case "resources/read":
        return client.readResource(command.params);
      case "prompts/list":
        return client.listPrompts();
      case "prompts/get":
        return client.getPrompt(command.params);
    }
  };
  try {
    return { result: await send(), progress, forms: user.forms };
  } catch (failure) {
    if (abort.signal.aborted) return { cancelled: true };
    const { code, message } = failure as Error & { code?: unknown };
    return { error: { code, message } };
  }
}
