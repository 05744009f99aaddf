// Homes on disks that are full or read-only. Each is mounted inside a namespace of the test's own.
import { expect, test } from "vitest";
import { imageWith } from "../images/support.ts";
import { testWith } from "../support/machine.ts";
import { inNamespace, openCli } from "../support/programs.ts";

testWith("unshare")("on a full disk a box's end is recorded, and it can be removed", async () => {
  const { stdout, stderr } = await inNamespace(`
    mount -t tmpfs -o size=24m none "$HOLDFAST_HOME"
    holdfast run -d --name full -- sh -c 'cat /dev/zero > /tmp/fill; echo last words; exit 3' >/dev/null
    holdfast wait full; holdfast logs full 2>/dev/null; holdfast create 2>&1
    HOLDFAST_DISK_FLOOR=0 holdfast create 2>&1; holdfast rm full; holdfast run -- echo again`);
  expect(stdout, stderr).toMatch(
    /^3\nlast words\nholdfast: .*below the floor.*\n.*no space left.*Free some.*\nfull\nagain\n$/,
  );
});

testWith("unshare")("below the floor nothing new is made, and on a full disk room can still be made", async () => {
  const { stdout, stderr } = await inNamespace(`
    mount -t tmpfs -o size=24m none "$HOLDFAST_HOME"
    holdfast run -d --name up -v data:/data -- sleep 999 >/dev/null; holdfast volume create spare >/dev/null
    holdfast exec up -- sh -c 'head -c 1M /dev/zero > /tmp/room; head -c 4M /dev/zero > /data/kept' </dev/null
    fill() { cat /dev/zero >> "$HOLDFAST_HOME/filler" 2>/dev/null; }
    fill; truncate -s -512K "$HOLDFAST_HOME/filler"
    for words in create "volume create new" "volume import new /dev/null"; do holdfast $words 2>&1; done
    HOLDFAST_DISK_FLOOR=100k holdfast volume create small
    fill; holdfast volume ls -q; fill; holdfast volume rm spare; fill; holdfast stop -t 0 up; fill; holdfast rm up
    fill; holdfast volume rm data; holdfast run -- echo again`);
  const refusal = (action) => `holdfast: Cannot ${action}.* below the floor of 1.2 MiB.*holdfast volume rm.*\\n`;
  const refusals = ["create a box", "create", "import"].map(refusal).join("");
  expect(stdout, stderr).toMatch(
    new RegExp(`^${refusals}small\\ndata\\nsmall\\nspare\\nspare\\nup\\nup\\ndata\\nagain\\n$`),
  );
});

testWith("unshare")("a disk that is out of inodes is below the floor too", async () => {
  const { stdout, stderr } = await inNamespace(`
    mount -t tmpfs -o nr_inodes=2000 none "$HOLDFAST_HOME"; holdfast volume create early
    (cd "$HOLDFAST_HOME"; seq 2000 | xargs touch 2>/dev/null); holdfast create 2>&1; holdfast volume rm early`);
  expect(stdout, stderr).toMatch(/^early\nholdfast: Cannot create a box.*only 0 inodes free.*\nearly\n$/);
});

testWith("unshare")("an import stops at the floor, and gives back what it took", async () => {
  const { stdout, stderr } = await inNamespace(`
    cd "$HOLDFAST_HOME"; yes | head -c 60M > big; tar czf big.tgz big; mkdir home; mount -t tmpfs -o size=64m none home
    export HOLDFAST_HOME=$PWD/home HOLDFAST_DISK_FLOOR=32m
    holdfast volume import big big.tgz 2>&1; ls -A home/volumes; holdfast volume create small`);
  expect(stdout, stderr).toMatch(/^holdfast: Cannot import.*below the floor of 32 MiB.*\nsmall\n$/);
});

testWith("unshare", "busybox")("a pull that inflates stops at the floor, and gives back what it took", async () => {
  const image = imageWith({}, ...["a", "b", "c", "d"].map((path) => [{ path, contents: Buffer.alloc(60 << 20, 1) }]));
  const { stdout, stderr } = await inNamespace(`
    mount -t tmpfs -o size=1g none "$HOLDFAST_HOME"; HOLDFAST_DISK_FLOOR=1000m holdfast pull -q ${image} 2>&1
    holdfast images -q; find "$HOLDFAST_HOME" -name '.new-*'; holdfast run --image ${image} -- ls d`);
  expect(stdout, stderr).toMatch(/^holdfast: Cannot pull.*below the floor of 1000 MiB.*\nd\n$/);
});

test("HOLDFAST_DISK_FLOOR takes a size, and says so", async () => {
  const cli = openCli();
  const create = (floor) => cli.with({ env: { HOLDFAST_DISK_FLOOR: floor } }, "create");
  expect(await create(" 1 MiB\r")).toMatchObject({ status: 0 });
  expect(await create("999999t")).toMatchObject({ status: 125, stderr: expect.stringContaining("below the floor") });
  expect(await create("10%")).toMatchObject({ status: 125, stderr: expect.stringContaining("a size with a unit") });
});

testWith("unshare")(
  "a read-only home says so, still serves a running box, and works again once it is not",
  async () => {
    const { stdout, stderr } = await inNamespace(`
    holdfast run -d --name up >/dev/null; holdfast exec up -- sh -c 'echo kept > note' </dev/null
    mount --bind "$HOLDFAST_HOME" "$HOLDFAST_HOME"; mount -o remount,bind,ro "$HOLDFAST_HOME"
    for words in create "rm -f up" "volume create new"; do holdfast $words 2>&1; done
    HOLDFAST_HOME=$HOLDFAST_HOME/not/yet holdfast ls 2>&1
    holdfast exec up -- cat note </dev/null; umount "$HOLDFAST_HOME"; holdfast rm -f up`);
    expect(stdout, stderr).toMatch(
      /^(holdfast: Cannot .*: read-only file system \(EROFS\)\. Mount .*\n){4}kept\nup\n$/,
    );
  },
);
