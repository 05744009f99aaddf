// A gateway's SQLite file, damaged and on a full disk.
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openDatabase } from "../../src/store/database.ts";
import { output, startGateway } from "../gateway/rig.ts";
import { tempFolder, testWith } from "../support/machine.ts";
import { inNamespace } from "../support/programs.ts";
import { failureOf } from "../support/streams.ts";

test("a damaged record can be removed, and a damaged database is named and left as it is", async () => {
  const gateway = await startGateway();
  const { admin, folder } = await gateway.addOrg();
  const runtime = await admin.connect({ onWarning() {} });
  for (const name of ["cut", "mistyped", "sound"]) await runtime.create({ name });
  for (const name of ["cut", "sound"]) await output(admin, name, "true");
  gateway.sql("update boxes set record = '{' where name = 'cut'");
  gateway.sql("update boxes set record = json_set(record, '$.spec.mounts', 7) where name = 'mistyped'");
  expect(await runtime.list()).toMatchObject([{ name: "sound" }]);
  expect(await runtime.removeDamaged("sound")).toBe(false);
  expect(await admin.cli("rm -f cut mistyped")).toMatchObject({ status: 0, stdout: "cut\nmistyped\n" });
  expect(fs.readdirSync(join(folder, "boxes"))).toHaveLength(1);

  await gateway.kill("SIGTERM");
  const whole = fs.readFileSync(join(gateway.home, "gateway.db"));
  const copyOf = (bytes, log = "") => {
    const file = join(tempFolder(), "gateway.db");
    fs.writeFileSync(file, bytes);
    fs.writeFileSync(`${file}-wal`, log);
    return file;
  };
  const alone = await openDatabase({ file: copyOf(whole) });
  expect(await alone.selectFrom("boxes").select("name").execute()).toEqual([{ name: "sound" }]);
  await alone.destroy();

  for (const [bytes, log] of [[Buffer.alloc(9000, "junk")], [whole.subarray(0, 20_000)], [Buffer.alloc(0), "log"]]) {
    const file = copyOf(bytes, log);
    const { code, message } = await failureOf(openDatabase({ file }));
    expect([code, message]).toEqual(["corrupt", expect.stringMatching(/(damaged|emptied).*restore a backup/)]);
    expect(message).toContain(file);
    expect(fs.readFileSync(file).equals(bytes)).toBe(true);
    if (log) expect(fs.readFileSync(`${file}-wal`, "utf8")).toBe(log);
  }
});

testWith("unshare", "curl")(
  "on a full disk it restarts and serves, then says why not, and room can be made",
  async () => {
    const { stdout, stderr } = await inNamespace(`
    cd "$HOLDFAST_HOME"; mkdir home; mount -t tmpfs -o size=40m,mode=700 none home
    export HOLDFAST_HOME=$PWD/home HOLDFAST_TOKEN_FILE=$PWD/home/admin-token
    serve() {
      rm -f said; mkfifo said; HOLDFAST_URL= "$CLI" serve --listen 127.0.0.1:0 --rate-limit 100000 >said 2>>log & pid=$!
      exec 3<said; read -r _ _ HOLDFAST_URL <&3; export HOLDFAST_URL
    }
    trap 'kill $pid' EXIT
    serve; holdfast create --name hog >/dev/null; holdfast create --name other >/dev/null
    holdfast exec other -- sh -c 'echo kept > note' </dev/null
    holdfast exec hog -- sh -c 'cat /dev/zero > fill' </dev/null 2>/dev/null
    kill -9 $pid; wait $pid; cat /dev/zero > home/filler 2>/dev/null; serve
    holdfast exec other -- cat note </dev/null
    curl -sS --noproxy '*' --fail-with-body --fail-early -H "authorization: Bearer $(cat home/admin-token)" \
      --json "{\\"name\\":\\"one\\"}" "$HOLDFAST_URL/api/v1/orgs/default/tokens#[1-2000]" 2>/dev/null | tail -n 1
    holdfast rm -f hog; holdfast exec other -- cat note </dev/null; holdfast audit | grep -c "sandboxes.remove.*done"
    holdfast rm -f other`);
    expect(stdout, stderr).toMatch(/^kept\n.*"io".*gateway\.db.*its disk is full\. Free.*\nhog\nkept\n1\nother\n$/);
  },
);
