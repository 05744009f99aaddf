// What OpenSSH's own programs can do with any box, wherever it is.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { PacketWriter, packetsOf } from "../../src/ssh/packets.ts";
import { testWith, writeFiles } from "../support/machine.ts";
import { serve } from "../support/servers.ts";
import { textOf, untilFile } from "../support/streams.ts";
import { ask, counter, reachBox } from "./support.ts";

const MIB = 1024 * 1024;
const test = testWith("ssh", "python3", "rsync");
const digest = (bytes) => createHash("sha256").update(bytes).digest("hex");

// On port 8000 and at ~/socket it counts what it is sent. On 8001 it ends its own half first, and counts into a file.
const SERVERS = `
import os, socket, threading
def serve(family, address, ends_first=False):
    server = socket.socket(family); server.bind(address); server.listen(64)
    def each():
        while True:
            with server.accept()[0] as client:
                if ends_first: client.shutdown(socket.SHUT_WR)
                count = "%d bytes" % len(client.makefile("rb").read())
                if ends_first: print(count, file=open("count", "w"), flush=True)
                else: client.sendall(count.encode())
    threading.Thread(target=each).start()
serve(socket.AF_INET, ("127.0.0.1", 8000)); serve(socket.AF_INET, ("127.0.0.1", 8001), True)
serve(socket.AF_UNIX, "socket"); open("ready", "w")`;
// As an editor starts its server: from a script on stdin, in the background.
const START_SERVERS = `nohup /usr/bin/python3 -c '${SERVERS}' >log 2>&1 &\n${untilFile("ready")}\necho started\n`;

const CLIENT = `
import socket, sys
for place in sys.argv[1:]:
    client = socket.socket(socket.AF_INET if place.isdigit() else socket.AF_UNIX)
    try: client.connect(("127.0.0.1", int(place)) if place.isdigit() else place)
    except OSError as error: print(type(error).__name__); continue
    client.sendall(b"x" * 3000000); client.shutdown(socket.SHUT_WR); print(client.makefile().read())`;

/** `open` gives `{ cli, env }`: a CLI with no boxes, and any variables that ssh needs besides its config. */
export function sshCases(open) {
  const reach = async (...flags) => reachBox(await open(), ...flags);

  test("a command boots the box, and has stdin, stderr, variables, a status and signals", async () => {
    const box = await reach();
    const script = 'cat; echo "$GREETING $SHELL"; [ "$PWD" = "$HOME" ] && echo home >&2; exit 3';
    const first = box.ssh(["-o", "SetEnv=GREETING=héllo", "dev", script], { input: "in\n" });
    expect(await first.done).toEqual({ status: 3, stdout: "in\nhéllo /bin/bash\n", stderr: "home\n" });

    const killed = await box.ssh(["-v", "dev", "kill -TERM $$"]).done;
    expect(killed).toMatchObject({ status: 255, stderr: expect.stringContaining("rtype exit-signal") });
    expect(await box.shell("ssh -F config dev yes | head -1")).toMatchObject({ stdout: "y\n" });
  });

  test("large streams arrive whole, on stdout and stderr at once, and through new keys", async () => {
    const box = await reach();
    const bytes = randomBytes(12 * MIB);
    fs.writeFileSync(join(box.folder, "in"), bytes);
    const copy = "ssh -F config -o RekeyLimit=4M dev 'tee /dev/stderr' <in >out 2>err";
    expect(await box.shell(copy)).toMatchObject({ status: 0 });
    for (const name of ["out", "err"]) expect(digest(fs.readFileSync(join(box.folder, name)))).toBe(digest(bytes));
  });

  test("a side that does not read holds the other back, and no other channel", async () => {
    const box = await reach();
    const ssh = await box.share();
    const total = 64 * MIB;
    const stuck = ssh(["dev", `echo $$ >pid; exec head -c ${total} /dev/zero`], { input: null });
    stuck.child.stdout.removeAllListeners("data").pause();
    stuck.child.stdin.write(Buffer.alloc(total));

    const written = 'sed -n "s/^wchar: //p" /proc/$(cat pid)/io';
    const looks = [];
    const look = async () => looks.unshift(Number((await ssh(["dev", written]).done).stdout));
    await expect.poll(async () => (await look()) > 2 && looks[0] > MIB && looks[0] === looks[2]).toBe(true);
    expect(looks[0]).toBeLessThan(8 * MIB);
    expect(stuck.child.stdin.writableLength).toBe(total);

    let received = 0;
    stuck.child.stdout.on("data", (chunk) => (received += chunk.length)).resume();
    expect(await stuck.done).toMatchObject({ status: 0 });
    expect(received).toBe(total);
  });

  test("a client that goes hangs up its terminal and closes its pipes, and leaves the rest", async () => {
    const box = await reach();
    const ssh = await box.share();
    const sessions = [
      ssh(["-tt", "dev", "trap 'touch hup; exit' HUP; echo ready; sleep 999 & wait"], { input: null }),
      ssh(["-tt", "dev", "trap '' HUP; echo ready; cat; touch unread"], { input: null }),
      ssh(["dev", "echo ready; cat; touch ended; exec sleep 998"], { input: null }),
    ];
    for (const { stdout } of sessions) await stdout.until(/ready/);
    ssh.master.child.kill("SIGKILL");
    const after = ["hup", "unread", "ended"].map(untilFile).join("; ");
    expect(await box.run(after)).toMatchObject({ status: 0 });
    const commands = async () => (await box.cli.json("inspect dev")).processes.map(({ cmd }) => cmd.at(-1));
    await expect.poll(commands).toEqual([expect.stringContaining("sleep 998")]);
  });

  test("scp, scp -O and rsync copy trees both ways", async () => {
    const box = await reach();
    writeFiles(join(box.folder, "tree"), { "a b/é": randomBytes(3 * MIB + 1), run: "#!/bin/sh\n", empty: "" });
    const ssh = await box.share();
    const copied = await box.shell(`
      touch -d 2001-02-03 tree/run; via="-F config -o ControlPath=control"
      scp $via -rp tree dev:one; scp $via -rp 'dev:~/one' by-sftp
      scp $via -Orp tree dev:two; scp $via -Orp dev:two by-scp
      rsync -a -e "ssh $via" tree/ dev:three; rsync -a -e "ssh $via" dev:three/ by-rsync
      for copy in by-*; do diff -r tree $copy; date -r $copy/run +%F; $copy/run; done`);
    expect(copied).toEqual({ status: 0, stdout: "2001-02-03\n".repeat(3), stderr: "" });
    expect((await ssh(["dev", "ls -d one two three"]).done).status).toBe(0);
  });

  test("sftp resumes, lists, links, renames and changes files, whatever their names", async () => {
    const box = await reach();
    const bytes = randomBytes(MIB);
    writeFiles(box.folder, { whole: bytes, part: bytes.subarray(0, 1000), back: bytes.subarray(0, 77) });
    const batch = `
      mkdir /tmp/d; cd /tmp/d; put part f; reput whole f; reget f back; chmod 0 f; chmod 4640 f; ln -s f soft; ln f hard
      put -f part old; rename old new; put part caf\\351; get caf* .; mkdir sub; -rm sub; -rmdir new; -get absent; df
      -rmdir /tmp/d; ls -l; rmdir sub; rm new; ls -1 [f-s]*`;
    const lines = batch.trim().replace(/\s*[;\n]\s*/g, "\\n");
    const { status, stdout, stderr } = await box.shell(`printf '${lines}\\n' | sftp -F config -b - dev`);
    expect(status).toBe(0);
    expect(stderr.trim().split("\n")).toEqual(
      [/delete.*sub/, /rmdir.*new/, /absent/, /rmdir/].map((line) => expect.stringMatching(line)),
    );
    expect(stdout).toMatch(/^-rw-r----- +2 .* 1048576 \w{3} [ \d]\d \d\d:\d\d f$/m);
    expect(stdout).toMatch(/^lrwxrwxrwx .* soft$/m);
    expect(stdout).toMatch(/Avail.*\n +[1-9]\d+ /);
    expect(stdout).toMatch(/\nf\nhard\nsoft\n$/);
    expect(digest(fs.readFileSync(join(box.folder, "back")))).toBe(digest(bytes));
    expect(fs.statSync(Buffer.concat([Buffer.from(`${box.folder}/caf`), Buffer.of(0xe9)])).size).toBe(1000);
  });

  test("SFTP's requests are done in order, and each failure has its status", async () => {
    const box = await reach();
    const { child } = box.ssh(["-s", "dev", "sftp"], { input: null });
    const chunks = child.stdout.removeAllListeners("data").setEncoding("latin1");
    const packets = packetsOf(
      chunks.map((text) => Buffer.from(text, "latin1")),
      MIB,
    );
    const ask = async (type, ...fields) => {
      const packet = new PacketWriter().u8(type).u32(3);
      for (const field of fields) packet[{ number: "u32", bigint: "u64" }[typeof field] ?? "string"](plain(field));
      child.stdin.write(packet.packet());
      const { value: reply } = await packets.next();
      const [kind] = [reply.u8(), reply.u32()];
      if (kind === 104) reply.u32();
      if (kind === 105) return { has: reply.u32(), size: reply.u64() };
      return kind === 101 ? reply.u32() : reply.string().toString("latin1");
    };
    const plain = (field) => (typeof field === "bigint" ? Number(field) : field);
    const [OK, END, MISSING, DENIED, FAILURE, BAD, UNSUPPORTED] = [0, 1, 2, 3, 4, 5, 8];
    await ask(1);
    const file = await ask(3, "/tmp/f", 0b101011, 0);
    const far = 5n * 2n ** 30n;
    const exchanges = [
      [[6, file, far, "end"], OK],
      [[6, file, 1n, "abc"], OK],
      [[5, file, far - 1n, 100], "\0end"],
      [[8, file], { has: 15, size: Number(far) + 3 }],
      [[10, file, 1, 3n], OK],
      [[5, file, 0n, 100], "\0ab"],
      [[5, file, 3n, 100], END],
      [[9, "/tmp/f", 1, 2n], OK],
      [[4, file], OK],
      [[5, file, 0n, 1], FAILURE],
      [[8, "no handle"], FAILURE],
      [[3, "/tmp/f", 0b101010, 0], FAILURE],
      [[20, "f", "/tmp/l"], OK],
      [[19, "/tmp/l"], "f"],
      [[19, "/tmp/f"], FAILURE],
      [[7, "/tmp/l"], { has: 15, size: 1 }],
      [[17, "/tmp/l"], { has: 15, size: 2 }],
      [[18, "/tmp/l", "/tmp/f"], FAILURE],
      [[200, "posix-rename@openssh.com", "/tmp/l", "/tmp/f"], OK],
      [[17, "/tmp/l"], MISSING],
      [[3, "/usr/new", 0b1010, 0], DENIED],
      [[17, "a\0b"], FAILURE],
      [[17], BAD],
      [[99], UNSUPPORTED],
      [[200, "unknown"], UNSUPPORTED],
    ];
    const answers = await Promise.all(exchanges.map(([request]) => ask(...request)));
    expect(answers).toEqual(exchanges.map(([, answer]) => answer));
    const real = await Promise.all(["/tmp/../tmp/new/", "/new", "/new/er"].map((path) => ask(16, path)));
    expect(real).toEqual(["/tmp/new", "/new", MISSING]);
  });

  test("-L, -D and -W lead to servers that have outlived their session, and half-close", async () => {
    const box = await reach();
    const at = (name) => ({ path: join(box.folder, name) });
    const { server, port } = await serve(counter);
    server.close();
    const forwards = { tcp: "localhost:8000", early: "127.0.0.1:8001", unix: "/tmp/socket", shut: "localhost:8002" };
    const flags = Object.entries(forwards).flatMap(([name, to]) => ["-L", `${at(name).path}:${to}`]);
    const ssh = await box.share("-D", `127.0.0.1:${port}`, ...flags);
    const started = await ssh(["-T", "dev", "bash"], { input: `cd /tmp\n${START_SERVERS}` }).done;
    expect(started).toEqual({ status: 0, stdout: "started\n", stderr: "" });

    const many = await Promise.all(Array.from({ length: 40 }, (_, count) => ask(at("tcp"), "x".repeat(count))));
    expect(many).toEqual(many.map((_, count) => `${count} bytes`));
    expect(await ask(at("unix"), Buffer.alloc(3 * MIB))).toBe(`${3 * MIB} bytes`);
    expect((await ssh(["-W", "localhost:8000", "dev"], { input: "abc" }).done).stdout).toBe("3 bytes");
    // SOCKS 4, to 127.0.0.1:8000.
    const socks = connect({ port, host: "127.0.0.1", allowHalfOpen: true });
    socks.write(Buffer.of(4, 1, 0x1f, 0x40, 127, 0, 0, 1, 0));
    await once(socks, "data");
    expect(await textOf(socks.end("abcd"))).toBe("4 bytes");

    const late = connect({ ...at("early"), allowHalfOpen: true }).resume();
    await once(late, "end");
    late.end(Buffer.alloc(3 * MIB));
    await expect.poll(async () => (await ssh(["dev", "cat /tmp/count"]).done).stdout).toBe(`${3 * MIB} bytes\n`);

    expect(await ask(at("shut"), "")).toBe("");
    await ssh.master.stderr.until(/Cannot connect to port 8002 in the box: connection refused/);
  });

  test("-R and -A lead out of the box, until they are cancelled or the client goes", async () => {
    const box = await reach();
    const { port } = await serve(counter);
    const agentPath = join(box.folder, "agent");
    const agent = createServer({ allowHalfOpen: true }, (socket) =>
      // An agent with no keys.
      socket.on("data", () => socket.write(Buffer.of(0, 0, 0, 5, 12, 0, 0, 0, 0))).on("end", () => socket.end()),
    );
    onTestFinished(() => void agent.close());
    await once(agent.listen(agentPath), "listening");
    const to = `127.0.0.1:${port}`;
    const ssh = await box.share("-o", `ForwardAgent=${agentPath}`, "-R", `/tmp/out:${to}`);
    const control = (verb, forward) => ssh(["-O", verb, "-R", `${forward}:${to}`, "dev"]).done;
    const send = async (places) => (await ssh(["dev", `/usr/bin/python3 - ${places}`], { input: CLIENT }).done).stdout;

    expect((await control("forward", 9000)).status).toBe(0);
    const chosen = Number((await control("forward", 0)).stdout);
    expect(await send(`9000 9000 9000 ${chosen} /tmp/out`)).toBe("3000000 bytes\n".repeat(5));
    expect((await control("forward", "127.0.0.1:9000")).status).toBe(255);
    await ssh.master.stderr.until(/Cannot listen on port 9000 in the box: address already in use/);
    await control("cancel", 9000);
    await expect.poll(() => send("9000")).toBe("ConnectionRefusedError\n");

    const listed = await ssh(["-A", "dev", 'stat -c %a "$SSH_AUTH_SOCK"; ssh-add -l']).done;
    expect(listed.stdout).toBe("600\nThe agent has no identities.\n");
    await ssh(["-O", "exit", "dev"]).done;
    await ssh.master.done;
    expect(await box.run("find /tmp -type s")).toMatchObject({ status: 0, stdout: "" });
  });

  test("keepalives are answered, and the connection ends when the box stops", async () => {
    const box = await reach();
    const idle = box.ssh(["-vvv", "-N", "-o", "ServerAliveInterval=1", "dev"]);
    // The packet that says "no such request".
    await idle.stderr.until(/receive packet: type 82/);
    await box.cli("stop dev");
    expect(await idle.done).toMatchObject({ status: 255, stderr: expect.stringContaining('"dev" has stopped') });

    await box.cli("rm dev");
    expect(await box.ssh(["-MS", "control", "-o", "ControlPersist=1", "dev", "true"]).done).toMatchObject({
      status: 255,
      stderr: expect.stringMatching(/There is no box "dev"/),
    });
  });
}
