// Loaded into the gateway under test. At a signal it logs how much memory it holds that it cannot free.
// Code that is dropped for disuse would hide what sandboxes add.
require("node:v8").setFlagsFromString("--no-flush-bytecode");

process.on("SIGUSR2", () => {
  globalThis.gc();
  setImmediate(() => {
    globalThis.gc();
    const { heapUsed, external, rss } = process.memoryUsage();
    console.error(JSON.stringify({ event: "memory", live: heapUsed + external, rss }));
  });
});
