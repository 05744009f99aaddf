// What a control plane and its clients know each other by.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { outputOf } from "./programs.js";

const SERVICE_NAMES = ["kubernetes", "kubernetes.default", "kubernetes.default.svc"];

/** Writes server.crt, server.key, accounts.key and tokens.csv. Resolves to the administrator's { ca, token }. */
export async function makeCredentials(folder, addresses) {
  const names = [...addresses.map((address) => `IP:${address}`), ...SERVICE_NAMES.map((name) => `DNS:${name}`)];
  // The server's certificate is its own authority.
  const request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kubernetes -days 30";
  const files = ["-keyout", "server.key", "-out", "server.crt"];
  await outputOf([...request.split(" "), ...files, "-addext", `subjectAltName=${names.join()}`], { cwd: folder });

  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  fs.writeFileSync(join(folder, "accounts.key"), privateKey.export({ type: "sec1", format: "pem" }));
  const token = randomUUID();
  fs.writeFileSync(join(folder, "tokens.csv"), `${token},admin,admin,system:masters\n`);
  return { ca: fs.readFileSync(join(folder, "server.crt"), "utf8"), token };
}

/** The text of a kubeconfig that names no other file. */
export function kubeconfigOf({ url, ca, token, namespace }) {
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "test", cluster: { server: url, "certificate-authority-data": btoa(ca) } }],
    users: [{ name: "test", user: { token } }],
    contexts: [{ name: "test", context: { cluster: "test", user: "test", namespace } }],
    "current-context": "test",
  });
}
