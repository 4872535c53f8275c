// Checks values against MCP's published JSON Schemas, which the conformance suite has in its bundle.
// Reads `{"revision", "definition", "value"}` on each line, and prints a list of errors for each.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Script } from "node:vm";
import { Ajv2020 } from "ajv/dist/2020.js";

const BUNDLE = "../node_modules/@modelcontextprotocol/conformance/dist/index.js";
const REVISIONS = ["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];

type Published = { $defs?: object; definitions?: object };
type Question = { revision: string; definition: string; value: { tools?: Tool[] } };
type Tool = { name: string; inputSchema: { $schema?: string } };

/** The object literal at the start of `source`: the shortest start of it that parses. */
function literal(source: string): Published {
  for (const end of source.matchAll(/\}\}\}[,;]/g)) {
    try {
      return new Script(`(${source.slice(0, end.index + 3)})`).runInNewContext();
    } catch {}
  }
  throw new Error("a schema in the conformance suite has no end");
}

const bundle = readFileSync(new URL(BUNDLE, import.meta.url), "utf8");
const starts = [...bundle.matchAll(/\{\$schema:`[^`]+`,(definitions|\$defs):\{Annotations:/g)];
if (starts.length !== REVISIONS.length) throw new Error(`found ${starts.length} schemas`);

const ajv = new Ajv2020({ strict: false, validateFormats: false });
const folders = starts.map((start, index) => {
  const { $defs, definitions } = JSON.parse(JSON.stringify(literal(bundle.slice(start.index))));
  ajv.addSchema($defs ? { $defs } : { definitions }, REVISIONS[index]);
  return start[1];
});

for await (const line of createInterface(process.stdin)) {
  const { revision, definition, value }: Question = JSON.parse(line);
  // The bundle lacks 2024-11-05, whose lists are those of 2025-03-26 with fewer fields.
  const index = Math.max(REVISIONS.indexOf(revision), 0);
  const reference = `${REVISIONS[index]}#/${folders[index]}/${definition}`;
  const errors = ajv.validate(reference, value) ? [] : [ajv.errorsText()];
  for (const { name, inputSchema } of value.tools ?? []) {
    if (inputSchema.$schema === undefined && !ajv.validateSchema(inputSchema)) {
      errors.push(`${name}: ${ajv.errorsText()}`);
    }
  }
  console.log(JSON.stringify(errors));
}
