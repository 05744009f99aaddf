import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

// `npm test` runs test/network apart, in a namespace that has no way out.
const inOwnNetwork = !!process.env.HOLDFAST_TEST_NETWORK;

// Begun last, one of these would leave the other processors idle.
const LONGEST =
  /\/(vm|guest|install|debian|house-rules|restarts|clients|supervisor|namespace|outages|takeovers|gateways|workbench|page|views)\.test\.ts$/;

class LongestFirst extends BaseSequencer {
  async sort(files) {
    return (await super.sort(files)).sort((a, b) => LONGEST.test(b.moduleId) - LONGEST.test(a.moduleId));
  }
}

export default defineConfig({
  test: {
    include: [inOwnNetwork ? "test/network/*.test.ts" : "test/**/*.test.ts"],
    exclude: inOwnNetwork ? [] : ["test/network/**"],
    globalSetup: ["test/support/shared-layers.js", ...(inOwnNetwork ? ["test/network/support/name-server.js"] : [])],
    // Most tests wait for other processes much of the time, so three run at once even on two processors.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    sequence: { sequencer: LongestFirst },
    setupFiles: ["test/support/setup.ts"],
    // Only there to end a hang. No test depends on how fast the machine is.
    testTimeout: 300_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 10 } },
  },
});
