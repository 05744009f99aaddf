import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

// `npm test` runs test/kubernetes, test/network with test/e2b, and test/docs, apart, in namespaces that have no way
// out. It never runs test/cluster.
function chooseSuites({ HOLDFAST_TEST_KUBERNETES, HOLDFAST_TEST_NETWORK }) {
  if (HOLDFAST_TEST_KUBERNETES)
    return { include: ["test/kubernetes/*.test.ts"], setUp: ["test/kubernetes/cluster/global-setup.js"] };
  if (HOLDFAST_TEST_NETWORK)
    return { include: ["test/{network,e2b,docs}/*.test.ts"], setUp: ["test/network/support/name-server.js"] };
  return { include: ["test/**/*.test.ts"], exclude: ["test/{network,e2b,docs,kubernetes,cluster}/**"] };
}

const { include, exclude = [], setUp = [] } = chooseSuites(process.env);

// Begun last, one of these would leave the other processors idle.
const LONGEST =
  /\/(vm|guest|contract|contract-calls|pods|install|debian|house-rules|restarts|clients|supervisor|namespace|outages|takeovers|gateways|workbench|page|views|lies|e2b\/commands)\.test\.ts$/;

class LongestFirst extends BaseSequencer {
  async sort(files) {
    return (await super.sort(files)).sort((a, b) => LONGEST.test(b.moduleId) - LONGEST.test(a.moduleId));
  }
}

export default defineConfig({
  test: {
    include,
    exclude,
    globalSetup: ["test/support/shared-layers.js", ...setUp],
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
