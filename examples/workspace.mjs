// Keeps one box for many commands: writes a server into it, starts that, and talks to it.
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { Runtime } from "holdfast";

const runtime = await Runtime.open();
const box = await runtime.create({ cwd: "/work", autoRemove: true });

await box.files.write(
  "server.js",
  `require("node:net").createServer((client) => client.end("hello from the box")).listen(8080, () => console.log("up"))`,
);
const server = await box.exec(["node", "server.js"]);
await once(server.stdout, "data");
console.log(await text(await box.dial(8080))); // → hello from the box

await server.kill();
console.log((await server.wait()).signal); // → SIGTERM

await runtime.close();
