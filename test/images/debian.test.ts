// A real distribution, from a real registry.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { DEBIAN, isLong, isRoot, openRuntime, tempFolder, tempHome, testWith } from "../support/machine.ts";
import { startRegistry } from "../support/registry.ts";
import { comparable, describeByUmoci, describeSource } from "../trees/images.ts";
import { IDS } from "../trees/support.ts";
import { aptRepository, debianImage } from "./debian.ts";
import { hasManyIds, setVariable, shell } from "./support.ts";

const test = testWith("docker-registry", "umoci", "dpkg-deb", DEBIAN);

async function pushedDebian() {
  return (await startRegistry()).put("debian:12", debianImage());
}

function install(port) {
  const source = `deb [trusted=yes] http://localhost:${port}/ ./`;
  return `echo '${source}' > /etc/apt/sources.list; apt-get update >/dev/null; apt-get install -y tool >&2; tool`;
}

if (isLong) {
  test("Debian is unpacked as umoci unpacks it", async () => {
    const home = tempHome();
    const { digest } = await (await openRuntime(home)).images.pull(await pushedDebian());
    const { layers } = JSON.parse(fs.readFileSync(join(home, `images/records/${digest.slice(7)}.json`), "utf8")).image;
    const [ids] = fs.readdirSync(join(home, "images/layers"));
    const lowers = layers.map(({ chainId }) => join(home, "images/layers", ids, chainId.slice(7))).reverse();
    // Devices are not unpacked: a box has its own.
    const lessDevices = (tree) =>
      Object.fromEntries(Object.entries(tree).filter(([path]) => !path.startsWith("/dev/")));
    const [ours, theirs] = [await describeSource(IDS, { lowers }), await describeByUmoci(debianImage().tars)].map(
      lessDevices,
    );
    expect(Object.keys(theirs).length).toBeGreaterThan(5000);
    const [found, wanted] = [ours, theirs].map((tree) => comparable(IDS, tree, theirs));
    expect(Object.keys(found).sort()).toEqual(Object.keys(wanted).sort());
    for (const [path, entry] of Object.entries(wanted)) expect(found[path], path).toEqual(entry);
  });

  test("an image with no authorities can install the usual ones, and keeps the box's own out of a snapshot", async () => {
    const runtime = await openRuntime();
    const bare = await runtime.create({ image: await pushedDebian() });
    await shell(bare, "rm -r /etc/ssl/certs/*");
    await bare.snapshot("bare");
    const box = await runtime.create({
      image: "bare",
      secrets: [{ name: "KEY", value: "a long value", hosts: ["a.test"] }],
    });
    const own = (await shell(box, "sed -n 3p /etc/holdfast/ca.pem")).trim();
    const bundle = await shell(box, 'update-ca-certificates > /dev/null 2>&1; cat "$SSL_CERT_FILE"');
    expect(bundle).toContain(own);
    expect(bundle.split("BEGIN CERTIFICATE").length).toBeGreaterThan(100);

    await box.snapshot("trusting");
    const search = await runtime.run(["grep", "-rlF", "-e", own, "/etc", "/usr/local"], { image: "trusting" });
    expect(search).toMatchObject({ exitCode: 1, stdout: "" });
  });
}

if (hasManyIds) {
  test("apt-get installs a package with its own user, beside a writable mount, and sudo is for those allowed", async () => {
    const port = await aptRepository(`
      useradd --system daemonic; chown daemonic:adm /usr/bin/tool; chmod 2755 /usr/bin/tool
      useradd -m -G sudo dev; useradd guest; echo '%sudo ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/all`);
    const runtime = await openRuntime();
    const mounts = [{ source: tempFolder("work"), target: "/work" }];
    const box = await runtime.create({ image: await pushedDebian(), hostPorts: [port], mounts });
    expect(await shell(box, `${install(port)}; stat -c '%U %G %a' /usr/bin/tool`)).toBe(
      "installed\ndaemonic adm 2755\n",
    );
    expect(await box.run(["sudo", "-n", "id", "-un"], { user: "dev" })).toMatchObject({ stdout: "root\n", stderr: "" });
    expect(await box.run(["sudo", "-n", "true"], { user: "guest" })).toMatchObject({
      exitCode: 1,
      stderr: expect.stringMatching(/password/),
    });

    await box.snapshot("with-dev");
    const asDev = await runtime.run(["sh", "-c", "touch /work/own; sudo id -un"], {
      image: "with-dev",
      user: "dev",
      mounts,
    });
    expect(asDev).toMatchObject({ stdout: "root\n", stderr: "" });
    expect(fs.statSync(join(mounts[0].source, "own")).uid).toBe(process.geteuid());
  });
}

if (!isRoot) {
  test("with one id, apt-get installs what needs no other, and it and sudo name the fix", async () => {
    setVariable("HOLDFAST_IDS", "single");
    const port = await aptRepository("true");
    const box = await (await openRuntime()).create({ image: await pushedDebian(), hostPorts: [port] });
    const namesFix = expect.stringMatching(/only one user id.*--add-subuids/);
    expect(await box.run(["sh", "-ec", install(port)])).toMatchObject({ stdout: "installed\n", stderr: namesFix });
    expect(await box.run(["sudo", "true"])).toMatchObject({ exitCode: 1, stderr: namesFix });
  });
}
