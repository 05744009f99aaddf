import { randomBytes } from "node:crypto";
import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { expect } from "vitest";
import { bytesOf, failureOf, sh } from "../support/streams.ts";

export function filesCases(it) {
  for (const state of ["running", "created"]) {
    it(`writes, reads, lists, renames and removes in a ${state} box`, async (runtime) => {
      const box = await runtime.create({ cwd: "/tmp/work" });
      if (state === "running") await box.start();
      const { files } = box;
      const data = randomBytes(3_000_000);

      await files.write("deep/é name", data, { mode: 0o600 });
      await files.write("deep/log", "one ");
      await files.write("deep/log", "two", { append: true });
      await files.mkdir("deep/a/b");
      await files.rename("deep/log", "deep/a/log");
      expect((await files.read("/tmp/work/deep/é name")).equals(data)).toBe(true);
      expect(String(await files.read("deep/a/log"))).toBe("one two");
      expect(await files.list("deep")).toMatchObject([
        { name: "a", type: "directory" },
        { name: "é name", type: "file", size: data.length, mode: 0o600 },
      ]);

      expect((await failureOf(files.remove("deep"))).message).toContain("not empty");
      await files.remove("deep", { recursive: true });
      expect((await failureOf(files.stat("deep"))).code).toBe("not_found");
      expect((await box.info()).status).toBe(state);
    });
  }

  it("streams a file in and out", async (runtime) => {
    const { files } = await runtime.create({ inlineFiles: { "/etc/fixed": "" } });
    const pieces = Array.from({ length: 40 }, () => randomBytes(250_000));
    await pipeline(Readable.from(pieces), files.createWriteStream("/tmp/big"));
    expect((await bytesOf(files.createReadStream("/tmp/big"))).equals(Buffer.concat(pieces))).toBe(true);
    expect((await failureOf(bytesOf(files.createReadStream("/tmp/absent")))).code).toBe("not_found");
    const refused = pipeline(Readable.from(pieces), files.createWriteStream("/etc/fixed"));
    expect((await failureOf(refused)).code).toBe("permission_denied");
  });

  it("describes a link itself unless told to follow it", async (_, { anyBox }) => {
    const box = await anyBox();
    await box.run(["ln", "-s", "/etc", "/tmp/link"]);
    expect(await box.files.stat("/tmp/link")).toMatchObject({ name: "link", type: "symlink", target: "/etc" });
    expect(await box.files.stat("/tmp/link", { follow: true })).toMatchObject({ type: "directory", target: null });
  });

  it("goes on serving while a read of a FIFO waits, and lets it be aborted", async (_, { anyBox }) => {
    const box = await anyBox();
    await box.run(["mkfifo", "/tmp/one", "/tmp/two"]);
    const aborter = new AbortController();
    const abandoned = failureOf(box.files.read("/tmp/one", { signal: aborter.signal }));
    const reading = box.files.read("/tmp/two");
    await box.run(sh("echo through > /tmp/two"));
    expect(String(await reading)).toBe("through\n");
    aborter.abort();
    expect((await abandoned).name).toBe("AbortError");
  });

  it("serves many calls at once on a stopped box, and a start among them", async (runtime, site) => {
    const box = await runtime.create();
    const twin = await (await site.open()).get(box.id);
    const names = Array.from({ length: 20 }, (_, index) => `file${index}`).sort();
    const writes = names.map((name, index) => (index % 2 ? box : twin).files.write(`/tmp/many/${name}`, name));
    await Promise.all([...writes, box.start()]);
    expect((await box.files.list("/tmp/many")).map(({ name }) => name)).toEqual(names);
  });

  it("leaves a file as it was when the stream to write from cannot be opened", async (runtime) => {
    const { files } = await runtime.create();
    await files.write("kept", "precious");
    expect((await failureOf(files.write("kept", createReadStream("/absent")))).code).toBe("ENOENT");
    expect(String(await files.read("kept"))).toBe("precious");
  });

  it("boots for an exec between file streams that were opened before it", async (runtime) => {
    const box = await runtime.create();
    await box.files.write("in", "quiet");
    const [input, output] = [box.files.createReadStream("in"), box.files.createWriteStream("out")];
    const process = await box.exec(["tr", "a-z", "A-Z"], { stdin: true });
    await Promise.all([pipeline(input, process.stdin), pipeline(process.stdout, output)]);
    expect(String(await box.files.read("out"))).toBe("QUIET");
  });
}
