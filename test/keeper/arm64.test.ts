import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect } from "vitest";
import { bareKeeper } from "../support/bare-keeper.ts";
import { ROOT, tempFolder, testWith } from "../support/machine.ts";
import { sh, textOf } from "../support/streams.ts";

// The emulator has no namespaces or seccomp to give, so the isolating half is only compiled.
if (process.arch === "x64") {
  testWith("aarch64-linux-gnu-gcc", "qemu-aarch64")("the arm64 keeper builds clean, and serves", async () => {
    const binary = join(tempFolder(), "keeper");
    const env = { ...process.env, CC: "aarch64-linux-gnu-gcc" };
    execFileSync("sh", [join(ROOT, "keeper/build"), binary, "-static", "-Werror"], { env });
    const keeper = await bareKeeper({ launcher: ["qemu-aarch64", binary] });
    const echo = keeper.spawn(sh("cat; exit 3"));
    echo.stdin.end("through");
    expect([await textOf(echo.stdout), (await echo.wait()).exitCode]).toEqual(["through", 3]);
  });
}
