// What the host does with a keeper's answers when those cannot be true.
import { expect, onTestFinished, test, vi } from "vitest";
import { reportRisksInMounts } from "../../src/cli/host-risks/report.ts";
import { download } from "../../src/keeper/files/copy.ts";
import { tempFolder, writeFiles } from "../support/machine.ts";

const entry = (name, type, target = Buffer.alloc(0)) => ({ name: Buffer.from(name), type, mode: 0o755, target });

test("a copy does not hold a large listing for each of a chain of folders", async () => {
  const copyWith = (target) => {
    const listing = [entry("deeper", "directory"), ...Array(200).fill(entry("link", "symlink", target))];
    const session = { stat: async () => listing[0], list: async () => listing };
    return download({ session, boxPath: "/top", hostPath: tempFolder(), shared: [] });
  };
  await expect(copyWith(Buffer.alloc(1))).rejects.toThrow("256 deep");
  await expect(copyWith(Buffer.alloc(1024 * 1024))).rejects.toThrow("Too many large folders");
});

test.each([null, "2999-01-01T00:00:00.000Z"])("a guest's changes are named, though it says it started at %s", (at) => {
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const mounts = [{ source: writeFiles(tempFolder(), { ".envrc": "" }), mode: "rw" }];
  const box = { mounts, generation: 1, createdAt: "2001-01-01T00:00:00.000Z", startedAt: at };
  reportRisksInMounts({ ...box, driver: "namespace" });
  expect(write).not.toHaveBeenCalled();
  reportRisksInMounts({ ...box, driver: "vm" });
  expect(write.mock.calls.join()).toMatch(/since the box was created.*\.envrc/s);
});
