// Lets a box read one API with a key that it never holds.
import { once } from "node:events";
import { createServer } from "node:http";
import { Runtime } from "holdfast";

const api = createServer(({ headers }, response) =>
  response.end(headers.authorization === "s3cr3t" ? "welcome" : "who?"),
);
await once(api.listen(0, "127.0.0.1"), "listening");
const [host, { port }] = ["host.holdfast.internal", api.address()];

const runtime = await Runtime.open();
const endpoint = { host, port, protocol: "rest", enforcement: "enforce", access: "read-only" };
const box = await runtime.create({
  policy: { version: 1, network_policies: { api: { endpoints: [endpoint], binaries: [{ path: "/**" }] } } },
  secrets: [{ name: "API_KEY", hosts: [host], value: "s3cr3t" }],
  autoRemove: true,
});

const script = `
  const call = (method) => fetch("http://${host}:${port}/notes", { method, headers: { authorization: process.env.API_KEY } });
  console.log(process.env.API_KEY === "s3cr3t", await (await call("GET")).text(), (await call("DELETE")).status);`;
console.log((await box.run(["node", "--input-type=module", "-e", script])).stdout.trim()); // → false welcome 403

for await (const { verdict, detail } of box.events({ follow: false })) {
  if (verdict === "deny") console.log(detail); // → DELETE /notes not permitted by policy
}

await runtime.close();
api.close();
