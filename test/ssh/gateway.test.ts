import { sharedGateway } from "../gateway/rig.ts";
import { openCli } from "../support/programs.ts";
import { sshCases } from "./cases.ts";

const openOrg = sharedGateway();

sshCases(async () => {
  const [org, cli] = [await openOrg(), openCli()];
  await cli.with({ input: (await org.join("ada")).token }, "login", org.gateway.url);
  return { cli };
});
