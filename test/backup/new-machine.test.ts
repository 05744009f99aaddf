// A backup of a gateway that is at work, restored where nothing of that is left.
import * as fs from "node:fs";
import { join } from "node:path";
import { generateX25519Identity, identityToRecipient } from "age-encryption";
import { expect, test } from "vitest";
import { removeTree } from "../../src/keeper/remove.ts";
import { callerOf, killBoxes, output, startGateway } from "../gateway/rig.ts";
import { hasManyIds, imageWith } from "../images/support.ts";
import { findKeeper, isRoot, tempFolder, writeFiles } from "../support/machine.ts";
import { openCli, start } from "../support/programs.ts";
import { homeFor, readyGateway, refusalOf, reportOf } from "./rig.ts";

const LISTING = "find . | sort | xargs stat -c '%N %a %u:%g %h %F'; cat note";

test("keys, images, volumes and homes come back whole, even after a restore that was killed", async () => {
  const [oldPool, newPool, outside] = [tempFolder("pool"), tempFolder("pool"), tempFolder()];
  const hostHome = join(tempFolder(), "homes/ada");
  const old = await readyGateway({ flags: ["--workspace-pool", `fast=${oldPool}`] });
  const [{ admin }, ada] = [old, await old.join("ada")];
  writeFiles(outside, { private: "the host's own" });
  const { digest: image } = await admin.call("images.pull", { image: imageWith() });
  await admin.call("secrets.set", { secret: "KEY", value: "made up" });
  const setup_script = "echo ran >> /home/dev/runs";
  await admin.call("workspaces.create", {
    name: "dev",
    image,
    secrets: ["KEY"],
    setup_script,
    ...(isRoot && { home_size: "8m" }),
  });
  await admin.call("workspaces.create", { name: "host", image, home_path: hostHome });
  const setupOf = async (caller) => (await caller.call("workspaces.get", { workspace: "dev" })).setup;
  await expect.poll(() => setupOf(admin)).toMatchObject({ state: "succeeded" });
  const fill = `echo mine > note; chmod 640 note; ln note twin; mkdir -m 700 shut; mkfifo shut/pipe; ln -s ${outside} out`;
  for (const name of ["dev", "host"]) await output(admin, name, `${fill}; touch /tmp/root`);
  if (hasManyIds) await output(admin, "dev", "touch theirs; chown 7:8 theirs", { user: "root" });
  const mounts = [{ volume: "data", target: "/data" }];
  await admin.call("sandboxes.create", { name: "box", mounts, ...(isRoot && { limits: { disk: "8m" } }) });
  await output(admin, "box", "echo kept > /data/file");
  const listings = [await output(admin, "dev", LISTING), await output(admin, "host", LISTING)];

  const identity = await generateX25519Identity();
  const folder = writeFiles(tempFolder(), { identity, backup: "an earlier one, which anyone can read" });
  const file = join(folder, "backup");
  const saved = await reportOf(
    openCli(old.home)("backup --json --recipient", await identityToRecipient(identity), [file]),
  );
  expect(saved.said).toEqual(["saved volume data", "saved volume default_dev_home", `saved folder ${hostHome}`]);
  expect([fs.statSync(file).mode & 0o777, fs.readdirSync(folder)]).toEqual([0o600, ["backup", "identity"]]);
  const home = homeFor(old);
  await old.kill();
  killBoxes(old.home);
  for (const lost of [old.home, oldPool, hostHome]) await removeTree(findKeeper, lost);

  const [cli, words] = [openCli(home), ["restore", "--json", "--identity", join(folder, "identity")]];
  expect(await refusalOf(cli(words, [file]))).toMatch("--storage-pool fast=FOLDER");
  words.push("--storage-pool", `fast=${newPool}`);
  // With the lock of the second volume held, it can get no further than the first.
  const [orgId] = fs.readdirSync(join(home, "orgs"));
  const held = join(newPool, orgId, "volumes/default_dev_home");
  fs.mkdirSync(held, { recursive: true });
  const holder = start(["flock", held, "sh", "-c", "echo held; cat"], { input: null });
  await holder.stdout.until("held");
  const killed = cli.start(words, [file]);
  await expect.poll(() => fs.existsSync(join(home, "orgs", orgId, "volumes/data/volume.json"))).toBe(true);
  killed.child.kill("SIGKILL");
  holder.child.stdin.end();
  await Promise.all([killed.done, holder.done]);

  const restored = await reportOf(cli.with({ input: fs.readFileSync(file) }, words, "-"));
  expect(restored.said.sort()).toEqual([
    "kept volume data",
    `restored folder ${hostHome}`,
    "restored org default",
    "restored sandbox box",
    "restored secret KEY",
    "restored volume default_dev_home",
    "restored workspace dev",
    "restored workspace host",
  ]);
  expect(restored.warnings).toEqual([expect.stringMatching("Any that were removed or revoked since are back")]);

  const gateway = await startGateway({ home, flags: ["--storage-pool", `fast=${newPool}`] });
  const again = await callerOf(gateway.url, ada.token);
  await expect.poll(() => setupOf(again)).toMatchObject({ state: "succeeded", runs: 2 });
  expect([await output(again, "dev", LISTING), await output(again, "host", LISTING)]).toEqual(listings);
  expect(fs.readlinkSync(join(hostHome, "out"))).toBe(outside);
  expect(await output(again, "dev", "test ! -e /tmp/root; cat runs /run/holdfast/secrets/KEY")).toBe(
    "ran\nran\nmade up",
  );
  const own = await callerOf(gateway.url, await output(again, "dev", "cat /run/holdfast/token"));
  expect(await own.call("volumes.get", { volume: "default_dev_home" })).toMatchObject({
    size: isRoot ? 2 ** 23 : null,
  });

  const sandbox = "box";
  expect(await gateway.admin.call("sandboxes.get", { sandbox })).toMatchObject({ status: "stopped", reason: "lost" });
  expect(await gateway.admin.call("sandboxes.start", { sandbox })).toMatchObject({ generation: 2 });
  expect(await output(gateway.admin, sandbox, "cat /data/file")).toBe("kept");

  // Neither a home that a link has taken the place of, nor an endless file, costs the rest their backup.
  await output(gateway.admin, sandbox, "truncate -s 15T /data/hole");
  fs.renameSync(hostHome, `${hostHome}.moved`);
  fs.symlinkSync(outside, hostHome);
  const partial = await cli("backup --no-images", [file]);
  expect(partial).toMatchObject({ status: 1, stdout: expect.stringMatching(/failed +folder .*leads elsewhere/) });
  expect(partial.stdout).toMatch(/failed +volume default\/data: It is saved without ".?hole"/);
  const checked = await reportOf(cli("restore --check --json", [file]));
  expect([checked.said, checked.images]).toEqual([["saved volume data", "saved volume default_dev_home"], 0]);
});
