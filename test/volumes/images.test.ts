// Volumes in boxes of OCI images, which have files to give and, even for an ordinary user, many ids.
import { expect } from "vitest";
import { subordinateRanges } from "../../src/keeper/subordinate.ts";
import { isRoot, testWith } from "../support/machine.ts";
import { buildImage, busyboxLayer, writeLayout } from "../support/registry.ts";
import { sh } from "../support/streams.ts";
import { mounting, openVolumes } from "./support.ts";

const testImages = testWith("busybox");
const OWNERS = "stat -c '%n %u:%g %a' . *";

function imageWithData() {
  const layers = [
    [...busyboxLayer(), "srv/", "srv/db/", "srv/db/deleted"],
    [
      { path: "srv/db/", uid: 999, gid: 998, mode: 0o750 },
      "srv/db/.wh.deleted",
      { path: "srv/db/table", uid: 999, gid: 998, mode: 0o600, contents: "rows\n" },
      { path: "srv/db/twin", type: "hardlink", target: "srv/db/table" },
      { path: "data", target: "/srv/db" },
    ],
  ];
  return `oci:${writeLayout({ latest: buildImage({ layers }) })}`;
}

const FROM_IMAGE = ". 999:998 750\ntable 999:998 600\ntwin 999:998 600\n";

testImages("an empty volume is filled from the image once, and one with files never", async () => {
  const [{ inVolume, runtime }, image] = [await openVolumes(), imageWithData()];
  const script = "echo more >> table; cat twin";
  expect(await inVolume("new", script, { image })).toBe("rows\nmore\n");
  expect(await inVolume("new", script, { image })).toBe("rows\nmore\nmore\n");

  await inVolume("used", "true");
  expect(await inVolume("used", "ls", { image })).toBe("table\ntwin\n");
  await inVolume("full", "touch own");
  expect(await inVolume("full", "ls", { image })).toBe("own\n");

  const holder = await runtime.create(mounting("shared"));
  await holder.start();
  await inVolume("shared", "touch seen", { image });
  expect((await holder.run(["ls", "/data"])).stdout).toBe("seen\n");
});

testImages("where the image has nothing, the top is the user's", async () => {
  const { runtime } = await openVolumes();
  const options = { image: imageWithData(), user: "500:600", mounts: [{ volume: "data", target: "/new/place" }] };
  expect((await runtime.run(sh(`cd /new/place; touch own; ${OWNERS}`), options)).stdout).toBe(
    ". 500:600 755\nown 500:600 644\n",
  );
});

if (isRoot || subordinateRanges()) {
  testImages.each(["0:0", "999:998"])("owners come from the image, and outlast a backup, for user %s", async (user) => {
    const [{ inVolume, copy, volumes, stored }, image] = [await openVolumes(), imageWithData()];
    expect(await inVolume("first", OWNERS, { image, user })).toBe(FROM_IMAGE);
    await copy("first", "second");
    expect(await inVolume("second", OWNERS, { image, user })).toBe(FROM_IMAGE);

    await copy("second", "third");
    expect(await inVolume("third", "cat table; touch new")).toBe("rows\n");
    for (const name of ["first", "second", "third"]) await volumes.remove(name);
    expect(stored()).toEqual([]);
  });
}

if (isRoot) {
  testWith("busybox", "mkfs.ext4")("a sized volume is filled from the image too, in a box with a disk", async () => {
    const { inVolume, volumes } = await openVolumes();
    await volumes.create("data", { size: "8m" });
    expect(await inVolume("data", OWNERS, { image: imageWithData(), limits: { disk: "8m" } })).toBe(FROM_IMAGE);
    expect((await volumes.get("data")).size).toBe(8 * 1024 * 1024);
  });
}
