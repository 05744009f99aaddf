// Each case sets Holdfast against a peer that does the same work in the same run.
import assert from "node:assert";
import * as fs from "node:fs";
import { dirname } from "node:path";
import { CLI, compare, runProgram, withoutExtraRoots } from "./measure.js";

const GIB = 1024 ** 3;

function bubblewrap(...command) {
  const shown = ["/usr", "/bin", "/lib", "/lib64", dirname(process.execPath)].filter((path) => fs.existsSync(path));
  const mounts = shown
    .filter((path) => !path.startsWith("/usr/"))
    .flatMap((path) =>
      fs.lstatSync(path).isSymbolicLink() ? ["--symlink", fs.readlinkSync(path), path] : ["--ro-bind", path, path],
    );
  return [
    "/usr/bin/bwrap",
    "--unshare-all",
    "--die-with-parent",
    ...mounts,
    "--proc",
    "/proc",
    "--dev",
    "/dev",
    "--tmpfs",
    "/tmp",
    ...command,
  ];
}

function hundred(work) {
  return () => Promise.all(Array.from({ length: 100 }, work));
}

async function inRunningBox(runtime, measure) {
  const box = await runtime.create({ autoRemove: true });
  await box.start();
  return measure(box).finally(() => box.remove({ force: true }));
}

export const SPEED_CASES = [
  {
    key: "run",
    work: 'runtime.run(["true"])',
    peer: "bubblewrap",
    atMost: 1.3,
    measure(runtime) {
      const command = bubblewrap("true");
      return compare({
        rounds: 300,
        ours: () => runtime.run(["true"], { check: true }),
        peer: () => runProgram(command),
      });
    },
  },
  {
    key: "exec",
    work: 'box.run(["true"])',
    peer: "spawn of /bin/true",
    atMost: 1,
    measure: (runtime) =>
      inRunningBox(runtime, (box) =>
        compare({ rounds: 500, ours: () => box.run(["true"], { check: true }), peer: () => runProgram(["/bin/true"]) }),
      ),
  },
  {
    key: "cli",
    work: "holdfast run -- true",
    peer: "node -e 0",
    atMost: 2,
    measure() {
      const env = withoutExtraRoots();
      return compare({
        rounds: 60,
        ours: () => runProgram([CLI, "run", "--", "true"], env),
        peer: () => runProgram([process.execPath, "-e", "0"], env),
      });
    },
  },
  {
    key: "hundred",
    work: "100 boxes at once, node -v",
    peer: "bubblewrap",
    atMost: 1.3,
    measure(runtime) {
      const command = bubblewrap(process.execPath, "-v");
      return compare({
        rounds: 9,
        ours: hundred(() => runtime.run([process.execPath, "-v"], { check: true })),
        peer: hundred(() => runProgram(command)),
      });
    },
  },
  {
    key: "stream",
    work: "1 GiB from stdout",
    peer: "a child's pipe",
    // Half the speed is twice the time.
    atMost: 2,
    measure(runtime) {
      const command = ["head", "-c", String(GIB), "/dev/zero"];
      const through = async (box) => {
        let bytes = 0;
        for await (const chunk of (await box.exec(command)).stdout) bytes += chunk.length;
        assert.equal(bytes, GIB);
      };
      return inRunningBox(runtime, (box) =>
        compare({
          rounds: 5,
          ours: () => through(box),
          peer: async () => assert.equal(await runProgram(command), GIB),
        }),
      );
    },
  },
];
