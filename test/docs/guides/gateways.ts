import * as fs from "node:fs";
import { expect } from "vitest";
import { parse } from "../../../src/cli/command.ts";
import { parseEnvFile } from "../../../src/cli/env-file.ts";
import { SERVE_FLAGS } from "../../../src/cli/gateway/serve-flags.ts";
import { output } from "../../gateway/rig.ts";
import { ROOT } from "../../support/machine.ts";
import { startPostgres } from "../../support/postgres.ts";
import { equip } from "../../vm/rig.ts";
import type { Guide } from "../follow.ts";
import {
  adminOf,
  CLAUDE,
  fetches,
  GATEWAY,
  inItsShell,
  internet,
  POLICY,
  registries,
  serving,
  shareLayers,
  signIn,
  withOwnSshConfig,
} from "../world.ts";

const gateway: Guide = async (desk) => ({
  ...serving(desk),
  "uname -a": { prints: "Linux" },
  "member invite": { prints: `${GATEWAY}/invite#` },
  "holdfast audit": { prints: /(?=.*sandboxes\.create)(?=.*invites\.create)/s },
});

const workbench: Guide = async (desk) => ({ ...serving(desk), "holdfast workbench": { prints: GATEWAY } });

const api: Guide = async (desk) => {
  const admin = await signIn(desk);
  desk.write({ "data.csv": "a,b\n" });
  desk.link(CLAUDE, "bin/claude");
  return {
    "await connect": { around: ["const { HOLDFAST_URL: url, HOLDFAST_TOKEN: token } = process.env;"], prints: "Linux" },
    "Idempotency-Key": { prints: '"name":"dev"' },
    "dev/run": { prints: '"stdout":"42\\n"' },
    "-T data.csv": { after: async () => expect(await output(admin, "dev", "cat data.csv")).toBe("a,b") },
    "-X DELETE": { after: () => expect(admin.call("sandboxes.get", { sandbox: "dev" })).rejects.toThrow("dev") },
    "claude mcp add": {
      after: async () => expect(await desk.sh("claude mcp list | cat")).toMatch(/holdfast.* Connected/),
    },
  };
};

const e2b: Guide = async (desk) => {
  desk.link(`${ROOT}/node_modules/e2b`, "node_modules/e2b");
  let key = "";
  const newKey = async () => {
    const before = key;
    key = await desk.sh("printenv E2B_API_KEY");
    expect(key).not.toBe(before);
  };
  return { ...serving(desk), "holdfast e2b env": { after: newKey }, "Sandbox.create": { prints: /^42$/ } };
};

/** postgres://localhost/holdfast, with what that URL leaves out in the environment. */
async function withDatabase(desk) {
  Object.assign(desk.env, { PGPORT: String((await startPostgres()).port), PGUSER: "app" });
  await desk.sh("createdb -h localhost holdfast");
}

const backup: Guide = async (desk) => {
  await withDatabase(desk);
  const server = await desk.terminal();
  const admin = await signIn(desk);
  await admin.call("secrets.set", { secret: "KEPT", value: "made up" });
  return {
    "backup gateway.backup": {
      after: () => expect(fs.statSync(`${desk.project}/gateway.backup`).mode & 0o777).toBe(0o600),
    },
    "restore gateway.backup": {
      async before() {
        await admin.call("secrets.remove", { secret: "KEPT" });
        server.type("\x03");
        await server.status();
      },
      prints: "KEPT",
    },
    "restore --database": { prints: "warning: Members and tokens are as they were" },
    "holdfast serve": {
      stays: true,
      prints: "Listening",
      after: async () => expect(JSON.stringify(await (await adminOf(desk)).call("secrets.list"))).toMatch("KEPT"),
    },
  };
};

const pool: Guide = async (desk) => {
  await withDatabase(desk);
  const isReady = (port) => fetches(`http://127.0.0.1:${port}/readyz`).not.toMatch("fetch failed");
  const supervisorOfJob = async () =>
    (await (await (await (await adminOf(desk)).connect()).get("job")).info()).route.supervisor;
  return {
    "holdfast login": { before: () => Promise.all([7420, 7421].map(isReady)), after: () => shareLayers(desk) },
    "--name job": {
      async before() {
        const admin = await adminOf(desk);
        const states = async () => (await admin.call("pool.status")).members.map(({ state }) => state);
        await expect.poll(states, { interval: 100 }).toEqual(["attached", "attached"]);
      },
    },
    "pool drain": { after: async () => expect(await supervisorOfJob()).toBe("b") },
    "pool status": { prints: /^b /m },
  };
};

const workspaces: Guide = async (desk) => {
  await internet(desk, await registries(["library/debian:12"]));
  desk.install({ vault: 'echo "the value of $1"' });
  withOwnSshConfig(desk);
  desk.write({ "setup.sh": "touch /set-up\n", "policy.yaml": POLICY, key: "the key\n" });
  const admin = await signIn(desk, "--secret-driver ~/bin/vault");
  await admin.call("orgs.update", { secret_prefixes: ["team"], max_workspaces: 2 });
  const inDev = (script) => output(admin, "dev", script);
  return {
    "workspace create": { after: () => expect.poll(() => inDev("ls /")).toMatch("set-up") },
    "workspace shell": { during: inItsShell("echo with $EDITOR", "with vim") },
    "ssh-config": { after: async () => expect(await desk.sh("ssh dev whoami")).toBe("dev") },
    "port add": { prints: /3000-\w+\.localhost/ },
    "workspace rebuild": {
      before: () => inDev("touch /tmp/old ~/kept"),
      during: (shell) => shell.shows("[y/N]").then(() => shell.type("y\r")),
      after: async () => expect(await inDev("ls /tmp ~")).toMatch(/^(?!.*old).*kept/s),
    },
    '"child"': {
      // It is for a shell in a workspace, and the tiny image has no curl.
      async read(command) {
        await admin.call("workspaces.create", { name: "agent" });
        const answer = await admin.call("commands.run", { sandbox: "agent", command: ["sh", "-lc", command] });
        expect(JSON.parse(answer.stdout)).toMatchObject({ name: "child" });
      },
    },
    "set GH_TOKEN": { during: (shell) => shell.shows(/:$/).then(() => shell.type("the-token\r")) },
    "workspace update": {
      after: async () =>
        expect(await inDev("cat /run/holdfast/secrets/DEPLOY_KEY; echo $GH_TOKEN")).toMatch(
          /^the keyholdfast-placeholder-/,
        ),
    },
  };
};

const vm: Guide = async (desk) => {
  await equip(desk.data);
  return {
    "org set": {
      before: () => signIn(desk),
      after: async () =>
        expect(await (await adminOf(desk)).call("orgs.get")).toMatchObject({ settings: { require_vm: true } }),
    },
  };
};

const systemd: Guide = async () => ({
  HOLDFAST_SERVE_FLAGS: {
    read(text) {
      const [[name, flags]] = parseEnvFile(Buffer.from(text));
      expect(fs.readFileSync(`${ROOT}/deploy/systemd/holdfast.service`, "utf8")).toMatch(`serve $${name}`);
      expect(parse("serve", flags.split(" "), SERVE_FLAGS, 0).words).toEqual([]);
    },
  },
});

export const GATEWAY_GUIDES = {
  "docs/gateway.md": gateway,
  "docs/workbench.md": workbench,
  "docs/api.md": api,
  "docs/e2b.md": e2b,
  "docs/backup.md": backup,
  "docs/pool.md": pool,
  "docs/workspaces.md": workspaces,
  "docs/vm.md": vm,
  "docs/systemd.md": systemd,
};
