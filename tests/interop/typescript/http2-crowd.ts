// A crowd over HTTP/2: many connections with many POSTs each, which send `sent` bytes of the body
// that their headers declare. It prints each request's status, or `closed` if it got none, and
// `goaway` for each connection that is asked to leave.
// Usage: http2-crowd.ts JSON, with the members of `Crowd`. It stays connected until it is killed.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:http2";

interface Crowd {
  url: string;
  ca: string;
  connections: number;
  requests: number;
  headers: Record<string, string>;
  sent: number;
}

const crowd: Crowd = JSON.parse(process.argv[2] ?? "");
const [ca, body] = [readFileSync(crowd.ca), Buffer.alloc(crowd.sent, " ")];
const headers = { ...crowd.headers, ":method": "POST", ":path": new URL(crowd.url).pathname };

for (let opened = 0; opened < crowd.connections; opened++) {
  const session = connect(crowd.url, { ca, maxSessionMemory: 1024 });
  session.on("error", () => session.destroy());
  session.once("goaway", () => console.log("goaway"));
  await once(session, "remoteSettings");
  for (let started = 0; started < crowd.requests; started++) {
    const request = session.request(headers);
    new Promise((settle) => {
      request.on("response", (reply) => settle(reply[":status"]));
      request.on("close", () => settle("closed"));
      request.on("error", () => settle("closed"));
    }).then(console.log);
    request.resume().write(body);
    if (crowd.sent === Number(crowd.headers["content-length"])) request.end();
  }
}
