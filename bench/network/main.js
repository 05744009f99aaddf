// Measures boxes' networks, in the namespace that test/network/support/enter.sh makes. Arguments choose cases by key.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { isChosen, printHeading, printRow, withRuntime } from "../measure.js";
import { AGENT_CASES } from "./agents.js";
import { NETWORK_CASES } from "./cases.js";
import { E2B_CASES } from "./e2b.js";
import { HOST } from "./world.js";

async function startServer(folder) {
  const [key, certificate] = ["key.pem", "certificate.pem"].map((name) => join(folder, name));
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${HOST} -addext subjectAltName=DNS:${HOST}`;
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", certificate], { stdio: "ignore" });
  const server = spawn(process.execPath, [join(import.meta.dirname, "server.js"), key, certificate]);
  await once(server.stdout, "data");
  process.env.NODE_EXTRA_CA_CERTS = certificate;
  return server;
}

const cases = Object.entries({ ...NETWORK_CASES, ...AGENT_CASES, ...E2B_CASES }).filter(([key]) => isChosen(key));
if (cases.length > 0) {
  await withRuntime(async (runtime, folder) => {
    const server = await startServer(folder);
    printHeading("Work", "Holdfast", "Peer", "Time ratio", "Target");
    for (const [, measure] of cases) {
      for (const row of await measure(runtime, folder)) {
        printRow(...row.slice(0, 4), `${row[4]}, ${row[5] ? "met" : "missed"}`);
      }
    }
    server.stdin.end();
  });
}
