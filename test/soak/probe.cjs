// Preloaded into the programs that are spared. At SIGUSR2 it tells on descriptor 4 how much memory is in use.
// At SIGWINCH it opens a descriptor for the audit to find, or closes that again.
const { closeSync, openSync, writeSync } = require("node:fs");

let planted;
process.on("SIGWINCH", () => {
  planted = planted ? closeSync(planted) : openSync(__filename);
  writeSync(4, "null");
});

process.on("SIGUSR2", () => {
  globalThis.gc();
  // Buffers and what is only weakly held go a turn later.
  setImmediate(() => {
    globalThis.gc();
    const { heapUsed, external, rss } = process.memoryUsage();
    writeSync(4, JSON.stringify({ live: heapUsed + external, rss }));
  });
});
