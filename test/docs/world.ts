// What pages take for granted: sites by their real names, images, models, an agent, a gateway and an SSH host.
import * as fs from "node:fs";
import * as http from "node:http";
import { join } from "node:path";
import { expect } from "vitest";
import { callerOf } from "../gateway/rig.ts";
import { bash, scriptedModel } from "../headless/support/model.ts";
import { startHost } from "../hosts/rig.ts";
import { scriptedModel as modelForAgents } from "../network/support/model.ts";
import { SERVERS_AUTHORITY, siteServer } from "../network/support/world.ts";
import { ROOT, writeFiles } from "../support/machine.ts";
import { buildImage, busyboxLayer, startRegistry } from "../support/registry.ts";
import { tarOf } from "../support/tar.ts";

export const CLAUDE = join(ROOT, "test/programs/node_modules/.bin/claude");
export const GATEWAY = "http://127.0.0.1:7420";
export const KEY = "sk-the-real-key-0123456789";
export const POLICY = `version: 1
network_policies:
  docs: { binaries: [{ path: /** }], endpoints: [{ host: docs.example.com, port: 443 }] }
  github:
    binaries: [{ path: /** }]
    endpoints: [{ host: api.github.com, port: 443, protocol: rest, enforcement: enforce, access: read-only }]
`;

/** Port 443 of every name. `sites` has handlers by name, and any other site says whose it is. */
export async function internet(desk, sites = {}) {
  desk.env.NODE_EXTRA_CA_CERTS = join(writeFiles(desk.home, { "ca.pem": SERVERS_AUTHORITY.certificate }), "ca.pem");
  const greet = ({ headers }, response) => response.end(`This is ${headers.host}\n`);
  const { requests } = await siteServer("::", (request, response) =>
    (sites[request.headers.host] ?? greet)(request, response),
  );
  return requests;
}

/** A handler that passes each request on to that port of the loopback. */
function passTo(port) {
  return (request, response) => {
    const { method, url: path, headers } = request;
    const onward = http.request({ host: "127.0.0.1", port, method, path, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(onward.on("error", () => response.destroy()));
  };
}

let busybox = null;

/** Busybox, with more programs that are given by their scripts. */
export function tinyImage(scripts = {}, more = []) {
  const programs = Object.entries({ bash: 'exec sh "$@"', ...scripts }).map(([name, script]) => ({
    path: `bin/${name}`,
    mode: 0o755,
    contents: `#!/bin/sh\n${script}\n`,
  }));
  busybox ??= tarOf(busyboxLayer());
  return buildImage({ layers: [busybox, [...programs, ...more]], config: { Cmd: ["sh"] }, compression: "none" });
}

/** Gives the sites of a real registry that has this image under those names. */
export async function registries(names, image = tinyImage()) {
  const { host, put } = await startRegistry();
  for (const name of names) put(name, image);
  const handler = passTo(host.split(":")[1]);
  return { "registry-1.docker.io": handler, "ghcr.io": handler };
}

/** For the headless agent. Whatever it is asked, it adds a line to work.txt, and then says "Done". */
export async function busyModel() {
  const hasWorked = ({ body }) => /"tool"|tool_result/.test(JSON.stringify(body.messages.at(-1)));
  const model = await scriptedModel([(asked) => (hasWorked(asked) ? "Done" : bash("echo work >> work.txt"))]);
  return { ...model, handler: passTo(model.port) };
}

/** The real Claude Code, past its first questions. Gives the handler of a model that makes those calls. */
export async function installClaude(desk, calls = []) {
  desk.link(CLAUDE, "bin/claude");
  desk.env.ANTHROPIC_AUTH_TOKEN = KEY;
  const answered = `echo '{"hasCompletedOnboarding": true}' > /h/.claude.json`;
  await (await desk.runtime()).run(["sh", "-c", answered], { mounts: [{ volume: "claude-home", target: "/h" }] });
  return modelForAgents(calls).handler;
}

export const CLAUDE_IS_READY = /bypass permissions on/;

export function adminOf(desk) {
  return callerOf(GATEWAY, fs.readFileSync(join(desk.data, "admin-token"), "utf8").trim());
}

/** Making the system image again would take longer than the page does. */
export async function shareLayers(desk) {
  const admin = await adminOf(desk);
  const { id } = await admin.call("orgs.get");
  desk.link(process.env.HOLDFAST_TEST_LAYERS, `.local/share/holdfast/orgs/${id}/layers`);
  return admin;
}

/** The steps of a page that starts its own gateway. */
export const serving = (desk) => ({
  "holdfast serve": { stays: true, prints: /workbench.*http:\/\/127.0.0.1:7420\S+/, after: () => shareLayers(desk) },
});

/** For a page that starts with a gateway, and a reader who is signed in to it. Gives its admin. */
export async function signIn(desk, flags = "") {
  const shell = await desk.terminal();
  await shell.begin(`holdfast serve ${flags}`);
  await shell.shows("To open the workbench");
  desk.leaveTerminal();
  const admin = await shareLayers(desk);
  Object.assign(desk.env, admin.env);
  return admin;
}

/** OpenSSH finds its config by /etc/passwd, and not by HOME. */
export function withOwnSshConfig(desk) {
  desk.install({ ssh: 'exec /usr/bin/ssh -F ~/.ssh/config "$@"', scp: 'exec /usr/bin/scp -F ~/.ssh/config "$@"' });
}

/** The one user of the tests' SSH hosts. */
export const AS_DEV = { values: { ada: "dev" } };

/** gpu.example.com, with a repository at that path of its home. Its `claude` writes a file, and waits for Enter. */
export async function gpuHost(desk, repository = "app") {
  const home = {
    ".bash_profile": "PS1='ready> ' PATH=~/bin:$PATH\n",
    "bin/claude": "#!/bin/sh\necho mended > login.txt; echo At your service; read _\n",
    "bin/npm": "#!/bin/sh\necho The tests pass in $PWD\n",
    Makefile: "test:\n\t@echo The tests pass\n",
  };
  const host = await startHost({ home });
  await host.run(`git init -q ${repository}; git -C ${repository} commit -qm first --allow-empty`);
  const config = fs.readFileSync(host.given.ssh_config, "utf8").replace("Host ", "Host gpu.example.com ");
  writeFiles(desk.home, { ".ssh/config": config });
  withOwnSshConfig(desk);
  return host;
}

/** What a reader does in a shell that a command has opened: one line, and `exit`. */
export function inItsShell(line, wanted) {
  return async (shell) => {
    await shell.shows(/[$#>]$/);
    await shell.enter(line, wanted);
    shell.type("exit 0\r");
  };
}

export const fetches = (url) =>
  expect.poll(() =>
    fetch(url).then(
      (response) => response.text(),
      (error) => error.message,
    ),
  );
