// A gateway with one real OpenSSH server on loopback.
import assert from "node:assert";
import * as fs from "node:fs";
import { join } from "node:path";
import { startSshd } from "../../test/hosts/sshd.js";
import { withGateway } from "../gateway.js";

export function residentBytes(pid) {
  return 1024 * Number(/^VmRSS:\s+(\d+)/m.exec(fs.readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
}

export function mebibytes(bytes) {
  return (bytes / 2 ** 20).toFixed(1);
}

/** `work` gets the server, the gateway, and what calls a route of its first org. */
export async function withHost(folder, work) {
  const server = await startSshd(fs.mkdtempSync(join(folder, "sshd-")));
  const using = (_, gateway) => {
    const headers = { authorization: `Bearer ${gateway.token}` };
    const api = `${gateway.url}/api/v1/orgs/default`;
    const call = async (method, path, body) => {
      const response = await fetch(api + path, { method, headers, body: body && JSON.stringify(body) });
      const answer = await response.json();
      assert(response.ok, answer.error?.message);
      return answer;
    };
    const addHost = async (name) =>
      assert.equal((await call("POST", "/hosts", { name, ...server.given })).status, "connected");
    return work({ server, gateway, api, headers, call, addHost });
  };
  return withGateway(folder, using).finally(() => server.stop());
}
