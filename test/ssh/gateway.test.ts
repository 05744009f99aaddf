import { expect } from "vitest";
import { sharedGateway } from "../gateway/rig.ts";
import { tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { openCli, start } from "../support/programs.ts";
import { sshCases } from "./cases.ts";

const openOrg = sharedGateway();

sshCases(async () => {
  const [org, cli] = [await openOrg(), openCli()];
  await cli.with({ input: (await org.join("ada")).token }, "login", org.gateway.url);
  return { cli };
});

testWith("ssh")("a workspace is reached as its user, by a config that has its gateway and no token", async () => {
  const [{ admin, name }, folder] = [await openOrg(), tempFolder()];
  await admin.call("workspaces.create", { name: "dev", env: { A: "b" } });
  await admin.call("workspaces.stop", { workspace: "dev" });
  const { stdout: config } = await admin.cli("ssh-config dev");
  expect(config).toMatch(`HOLDFAST_URL=${admin.env.HOLDFAST_URL} HOLDFAST_ORG=${name} `);
  expect(config).not.toContain(admin.token);
  const script = 'echo $USER $PWD $A; [ "$HOLDFAST_TOKEN" = "$(cat /run/holdfast/token)" ]';
  const ssh = ["ssh", "-F", `${writeFiles(folder, { config })}/config`, "dev", script];
  expect(await start(ssh, { env: { HOLDFAST_TOKEN: admin.token } }).done).toEqual({
    status: 0,
    stdout: "dev /home/dev b\n",
    stderr: "",
  });
});
