// Machines and homes that stand in a box's way. Each is made inside a namespace of the test's own.
import { expect, test } from "vitest";
import { imageWith } from "./images/support.ts";
import { testWith } from "./support/machine.ts";
import { inNamespace, openCli } from "./support/programs.ts";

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
    holdfast fork job --name twin --no-command; holdfast exec twin -- ls /old </dev/null; holdfast rm -f twin
    mkdir project; cd project; holdfast run --review -- true 2>&1`);
  expect(stdout, stderr).toMatch(/^b\nc\ntwin\nc\ntwin\nholdfast: .*overlay.*HOLDFAST_HOME/);
});
