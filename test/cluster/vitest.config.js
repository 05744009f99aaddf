import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/cluster/*.test.ts"],
    globalSetup: ["test/cluster/global-setup.js"],
    setupFiles: ["test/support/setup.ts"],
    reporters: ["verbose"],
    // Only there to end a hang, on a node that is emulated.
    testTimeout: 900_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 300_000, interval: 250 } },
  },
});
