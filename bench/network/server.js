// The far end, in a process of its own: server.js KEY CERTIFICATE. It also runs the network's resolver.
import { once } from "node:events";
import * as fs from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import { Readable } from "node:stream";
import startNameServer from "../../test/network/support/name-server.js";

const CHUNK = Buffer.alloc(1024 * 1024, "holdfast ");

/** `/N` gives that many MiB. */
function answer({ url }, response) {
  const count = Number(new URL(url, "http://any").pathname.slice(1));
  if (count === 0) return void response.end("ok");
  response.setHeader("content-length", count * CHUNK.length);
  Readable.from(Array(count).fill(CHUNK)).pipe(response);
}

const [key, cert] = process.argv.slice(2).map((path) => fs.readFileSync(path));
const stopNameServer = await startNameServer();
await once(http.createServer(answer).listen({ port: 80, backlog: 2048 }), "listening");
await once(https.createServer({ key, cert }, answer).listen(443), "listening");
console.log("ready");
await once(process.stdin.resume(), "end");
stopNameServer();
process.exit();
