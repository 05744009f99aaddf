// Machines and homes that stand in a box's way. Each is made inside a namespace of the test's own.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { imageWith } from "./images/support.ts";
import { isAlive, isRoot, openRuntime, tempFolder, tempHome, testWith } from "./support/machine.ts";
import { CLI, openCli, start } from "./support/programs.ts";
import { failureOf, sh } from "./support/streams.ts";

function inNamespace(script, flags = isRoot ? "-m" : "-Urm") {
  const env = { HOLDFAST_HOME: tempFolder(), CLI };
  return start(["unshare", flags, "bash", "-c", `holdfast() { "$CLI" "$@"; }; ${script}`], { env }).done;
}

async function expectSameAdvice(setUp, advice, flags?) {
  const { stdout } = await inNamespace(
    `${setUp}; holdfast doctor; echo "=$?"; holdfast run -- true 2>&1; echo "=$?"`,
    flags,
  );
  const [doctor, run] = stdout.split("=125\n");
  expect(doctor).toMatch(advice);
  expect(run).toMatch(advice);
  expect(stdout).toMatch(/=125\n$/);
}

test("doctor says what this machine enforces", async () => {
  const cli = openCli();
  expect(await cli("doctor")).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/ok +seccomp.*ok +egress.*ok +landlock.*Boxes work/s),
  });
  expect(await cli.json("doctor --json")).toMatchObject({ ok: true });
  expect(await cli.json("ls --json")).toEqual([]);
});

testWith("unshare")("with user namespaces off, doctor and a failed start give the same fix", async () => {
  await expectSameAdvice("echo 0 > /proc/sys/user/max_user_namespaces", /sysctl -w user\.max_user_namespaces=/, "-Ur");
});

testWith("unshare")("with a noexec home, doctor and a failed start give the same fix", async () => {
  await expectSameAdvice('mount -t tmpfs -o noexec none "$HOLDFAST_HOME"', /noexec.*HOLDFAST_HOME/s);
});

const HOME_IN_AN_OVERLAY = `
  cd "$HOLDFAST_HOME"; mount -t tmpfs none .; cd "$PWD"; mkdir lower upper work merged
  mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,userxattr none merged
  HOLDFAST_HOME=$PWD/merged`;

testWith("unshare")("a home on a filesystem that overlayfs refuses is worked around", async () => {
  const { stdout, stderr } = await inNamespace(`${HOME_IN_AN_OVERLAY}
    holdfast run --name job -- sh -c 'echo run >> /tmp/log; cat /tmp/log; grep -c "^holdfast / overlay" /proc/mounts'
    holdfast start -a job; holdfast rm job; holdfast doctor | grep overlay; ls merged/boxes`);
  expect(stdout, stderr).toMatch(
    /^run\n0\nrun\nrun\n0\njob\nnote +overlay +The home's filesystem takes no overlay.*\n$/,
  );
});

testWith("unshare", "busybox")("such a home has images, snapshots and forks too, and no reviews", async () => {
  const image = imageWith({}, ["old/a", "old/b"], ["old/.wh.a"]);
  const { stdout, stderr } = await inNamespace(`${HOME_IN_AN_OVERLAY}
    holdfast run --name job --image ${image} -- sh -c 'ls /old; rm /old/b; touch /old/c'
    holdfast snapshot job saved >/dev/null; holdfast run --image saved -- ls /old
    holdfast fork job --name twin --idle; holdfast exec twin -- ls /old </dev/null; holdfast rm -f twin
    mkdir project; cd project; holdfast run --review -- true 2>&1`);
  expect(stdout, stderr).toMatch(/^b\nc\ntwin\nc\ntwin\nholdfast: .*overlay.*HOLDFAST_HOME/);
});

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

test("a box that was up before a reboot is lost, with no exit code and its files kept", async () => {
  const home = tempHome();
  const box = await (await openRuntime(home)).create();
  await box.run(sh("echo kept > note"));
  await box.stop();
  // What the keeper's last word would have been, had the power gone.
  const header = JSON.stringify({ version: 1, generation: 1, bootId: "an earlier boot", pid: process.pid });
  fs.writeFileSync(join(home, "boxes", box.id, "state"), header);
  expect(await box.info()).toMatchObject({ status: "stopped", reason: "lost", exitCode: null, pid: null });
  expect((await box.run(["cat", "note"])).stdout).toBe("kept\n");
});

test("a box that cannot be observed is unknown, and is not removed for it", async () => {
  const home = tempHome();
  const runtime = await openRuntime(home);
  const box = await runtime.create({ autoRemove: true, detach: true });
  await box.start();
  const { pid } = await box.info();
  process.kill(pid, "SIGSTOP");
  expect(await runtime.list()).toMatchObject([{ status: "unknown", problem: expect.stringContaining("not answer") }]);
  process.kill(pid, "SIGCONT");
  expect((await box.info()).status).toBe("running");

  fs.writeFileSync(join(home, "boxes", box.id, "state"), "garbage");
  expect(await runtime.list()).toMatchObject([{ status: "unknown", problem: expect.stringContaining("damaged") }]);
  expect((await failureOf(box.remove())).code).toBe("unavailable");
  await box.remove({ force: true });
  expect(await runtime.list()).toEqual([]);
});

test("a damaged or newer record is named, and hides no other box", async () => {
  const cli = openCli();
  for (const name of ["damaged", "newer", "sound"]) await cli(`create --name ${name}`);
  const rewrite = (name, text) => {
    const folder = join(cli.home, "records/local", name);
    fs.writeFileSync(
      join(
        folder,
        fs.readdirSync(folder).find((file) => file.endsWith(".json")),
      ),
      text,
    );
  };
  rewrite("damaged", '{"version":1,"env":{"TOKEN":"hunter2');
  rewrite("newer", '{"version":99}');

  const { stdout, stderr } = await cli("ls");
  expect(stdout).toContain("sound");
  expect(stderr).toMatch(/damaged" is damaged.*newer" is from a newer Holdfast/s);
  expect(stderr).not.toContain("hunter2");
  expect((await cli("start newer")).status).toBe(125);
});

test("a removal or a stop that its client did not finish is finished by the next", async () => {
  const cli = openCli();
  for (const wanted of ["removed", "stopped"]) {
    await cli(`run -d --name ${wanted}`);
    const folder = join(cli.home, "records/local", wanted);
    const body = join(
      folder,
      fs.readdirSync(folder).find((file) => file.endsWith(".json")),
    );
    fs.writeFileSync(body, fs.readFileSync(body, "utf8").replace('"wanted":"up"', `"wanted":"${wanted}"`));
  }
  await expect.poll(() => cli.json("ls --json")).toMatchObject([{ name: "stopped", status: "stopped" }]);
  expect(fs.readdirSync(join(cli.home, "boxes"))).toHaveLength(1);
});

test("a removal ends a box whose state file went while it booted", async () => {
  const home = tempHome();
  const box = await (await openRuntime(home)).create({ detach: true });
  await box.start();
  const { pid } = await box.info();
  fs.rmSync(join(home, "boxes", box.id, "state"));
  await box.remove({ force: true });
  await expect.poll(() => isAlive(pid)).toBe(false);
});
