// Puts TLS in front of any plain port, and passes the bytes on unread.
// Usage: tls-relay.ts PLAIN_PORT CERT KEY NEWEST_VERSION. Prints its port.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, connect } from "node:net";
import { pipeline } from "node:stream";
import { createServer, type SecureVersion } from "node:tls";

const port = Number(process.argv[2]);
const [cert, key] = process.argv.slice(3, 5).map((path) => readFileSync(path));
const maxVersion = process.argv[5] as SecureVersion;

const server = createServer({ cert, key, maxVersion }, (client) => {
  pipeline(client, connect(port, "127.0.0.1"), client, () => client.destroy());
});
await once(server.listen(0, "127.0.0.1"), "listening");
console.log((server.address() as AddressInfo).port);
