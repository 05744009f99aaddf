import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";

test("volume create, ls and rm", async () => {
  const cli = openCli();
  expect(await cli("volume create spare")).toMatchObject({ status: 0, stdout: "spare\n" });
  await cli("create --name dev -v cache:/cache");
  expect((await cli("volume ls")).stdout).toMatch(/^NAME +SIZE +CREATED +USED BY\ncache +- +\d+s ago +dev\nspare /);
  expect((await cli("volume ls -q")).stdout).toBe("cache\nspare\n");
  expect(await cli.json("volume ls --json")).toMatchObject([
    { usedBy: ["dev"] },
    await cli.json("volume create --json spare"),
  ]);
  expect(await cli("volume rm cache missing spare")).toMatchObject({ status: 125, stdout: "spare\n" });
  expect(await cli("volume rm -f missing")).toEqual({ status: 0, stdout: "", stderr: "" });
  expect(await cli("volume rm -f cache")).toMatchObject({ status: 125, stderr: expect.stringContaining('"dev"') });
});

testWith("zstd")("archives go through files and pipes, compressed or not", async () => {
  const cwd = writeFiles(tempFolder(), { "project/note": "kept\n" });
  const script = `set -eo pipefail
    tar -C project -c . | holdfast volume import a
    holdfast volume export a a.tar; gzip a.tar; holdfast volume import b a.tar.gz
    holdfast volume export b | zstd | holdfast volume import c -
    holdfast volume export c -o >(holdfast volume import d); wait $!
    holdfast run -v d:/data -- cat /data/note`;
  expect(await openCli().shell(script, { cwd })).toEqual({ status: 0, stdout: "a\nb\nc\nd\nkept\n", stderr: "" });
});

test("a failed export spares the earlier backup, and failures name their file", async () => {
  const [cli, folder] = [openCli(), writeFiles(tempFolder(), { "backup.tar": "earlier" })];
  const failure = (pattern) => ({ status: 125, stderr: expect.stringMatching(pattern) });
  expect(await cli(`volume export data ${folder}/backup.tar`)).toMatchObject(failure(/no volume "data"/));
  expect(await cli(`volume import data ${folder}/missing.tar`)).toMatchObject(failure(/read ".*missing.tar".*ENOENT/));
  await cli("volume create data");
  expect(await cli("volume export data /dev/full")).toMatchObject(failure(/"\/dev\/full".*ENOSPC/));
  expect(await cli.shell("holdfast volume export data > /dev/full")).toMatchObject(failure(/stdout.*ENOSPC/));
  expect(fs.readdirSync(folder)).toEqual(["backup.tar"]);
  expect(fs.readFileSync(join(folder, "backup.tar"), "utf8")).toBe("earlier");
});

testWith("script")("an archive is neither written to a terminal nor awaited from one", async () => {
  const cli = openCli();
  await cli("volume create data");
  const onTerminal = async (words) => (await cli.shell(`script -qc '"$CLI" volume ${words}' /dev/null`)).stdout;
  expect(await onTerminal("export data")).toContain("not for a terminal");
  expect(await onTerminal("export data /dev/tty")).toContain("not for a terminal");
  expect(await onTerminal("import data")).toContain("Name an archive");
});
