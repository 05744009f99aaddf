import { expect } from "vitest";
import { readProviderText } from "../../../src/policy/providers/read.ts";
import { readPolicyText } from "../../../src/policy/read/read.ts";
import { policyFor, READ_ONLY } from "../../network/support/world.ts";
import type { Guide } from "../follow.ts";
import { busyModel, internet, KEY } from "../world.ts";

const network: Guide = async (desk) => {
  const model = await busyModel();
  const requests = await internet(desk, { "api.openai.com": model.handler });
  const { the_api: issues } = policyFor({ host: "api.github.com", port: 443, ...READ_ONLY }).network_policies;
  desk.write({ "policy.yaml": JSON.stringify({ version: 1, network_policies: { issues } }) });
  desk.env.OPENAI_API_KEY = KEY;
  await desk.sh("holdfast run -d --name dev");
  const curl = async (...words) => (await (await desk.box("dev")).run(["curl", "-4s", ...words])).stdout;
  return {
    "run -- curl": { status: 7 },
    "--allow example.com": { prints: "This is example.com" },
    "allow dev": { after: async () => expect(await curl("https://api.example.com")).toMatch("This is") },
    "policy set": { after: async () => expect(await curl("https://api.example.com")).toBe("") },
    '"verdict"': {
      async read(text) {
        await curl("-X", "DELETE", "https://api.github.com/repos/acme/site");
        const last = await desk.sh("holdfast logs --network dev | tail -1");
        expect(JSON.parse(last)).toEqual({ ...JSON.parse(text), time: expect.any(String) });
      },
    },
    "GITHUB_TOKEN=…": { values: { "…": KEY } },
    "--secret": { after: () => expect(requests.at(-1).headers.authorization).toBe(`Bearer ${KEY}`) },
    "--inference": {
      values: {
        MODEL: "some-model",
        "…": `curl -s https://inference.local/v1/chat/completions --json '{"messages": ["hello"]}'`,
      },
      after: () =>
        expect(model.requests).toMatchObject([
          { headers: { authorization: `Bearer ${KEY}` }, body: { model: "some-model" } },
        ]),
    },
  };
};

const policy: Guide = async () => ({
  network_policies: { read: (text) => expect(readPolicyText(text).findings).toEqual([]) },
  display_name: { read: (text) => expect(readProviderText(text).findings).toEqual([]) },
});

export const NETWORK_GUIDES = { "docs/network.md": network, "docs/policy.md": policy };
