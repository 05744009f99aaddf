// The file that the chart writes for a gateway, and what has no cluster to run in.
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { createAuthority } from "../../src/egress/tls/authority.ts";
import { newSecret } from "../../src/gateway/access/tokens.ts";
import { readClusterConfig } from "../../src/gateway/cluster/config.ts";
import { refusal, startGateway } from "../gateway/rig.ts";
import { openRuntime, tempFolder, writeFiles } from "../support/machine.ts";
import { failureOf } from "../support/streams.ts";
import { helm, PUBLIC_ADDRESS } from "./cluster/client.js";
import { CHART, TEST_VALUES } from "./rig.ts";

const rendered = await helm(`template holdfast ${CHART} --show-only templates/settings.yaml -f -`, TEST_VALUES);
const WRITTEN = JSON.parse(parse(rendered).data["kubernetes.json"]);

function read(changes = {}, keys = {}) {
  const [keysFolder, { certificate, key }] = [tempFolder(), createAuthority("test")];
  const tokens = { "pool-token": newSecret("hfp"), "admin-token": `${newSecret("hf")}\r\n` };
  const settings = `\ufeff${JSON.stringify({ ...WRITTEN, keysFolder, ...changes })}\r\n`;
  writeFiles(keysFolder, { "ca.crt": certificate, "ca.jwk": key, ...tokens, settings, ...keys });
  return readClusterConfig(join(keysFolder, "settings"));
}

test("what is wrong with the file or the keys is named, and no key is shown", () => {
  expect(read().settings).toMatchObject({ startTimeoutMs: 300_000, volumeBytes: 10 * 2 ** 30, runtimeClassName: null });
  expect(() => read({ version: 2 })).toThrow("from a newer chart");
  expect(() => read({ internalRanges: ["10.0.0.0/33"] })).toThrow("internalRanges.0: not a range");
  expect(() => read({ startTimeout: "9h" })).toThrow("startTimeout");
  expect(() => read({}, { "admin-token": "hunter2" })).toThrow(/^(?!.*hunter2).*admin-token" is not "hf_"/);
});

test("a gateway does not start where the cluster's Services would be open to boxes", () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const address of ["10.96.0.1", "34.118.224.1"]) {
    vi.stubEnv("KUBERNETES_SERVICE_HOST", address);
    expect(read).not.toThrow();
  }
  vi.stubEnv("KUBERNETES_SERVICE_HOST", PUBLIC_ADDRESS);
  expect(read).toThrow("networkPolicy.internalRanges");
  expect(read({ internalRanges: [PUBLIC_ADDRESS] }).internalRanges).toEqual([PUBLIC_ADDRESS]);
});

test("neither a runtime nor a gateway on a machine takes the driver", async () => {
  const options = { driver: "kubernetes" };
  expect((await failureOf((await openRuntime()).create(options))).message).toMatch("not for this machine's boxes");
  const admin = await (await startGateway()).adminIn();
  expect(await refusal("unsupported", admin.call("sandboxes.create", options))).toMatch("its own machine");
});
