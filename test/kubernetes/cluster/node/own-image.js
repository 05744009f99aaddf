// Holdfast's image, as deploy/Dockerfile would make it, but from this machine's /usr and this checkout's build.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { DIST, ROOT } from "../../../../scripts/project.js";

export const OWN_IMAGE = "holdfast:test";

const PACKAGE = "/opt/holdfast";
const PACKAGE_PARTS = ["package.json", "dist", "entry", "node_modules", "scripts"];
const FOLDERS = { tmp: 0o1777, "var/tmp": 0o1777, root: 0o755, home: 0o755, mnt: 0o755, run: 0o755, usr: 0o755 };
const FROM_MACHINE = [
  ...["bin", "sbin", "lib", "lib64"],
  ...["alternatives", "ld.so.cache", "os-release", "protocols", "services"].map((name) => `etc/${name}`),
  ...["certs/ca-certificates.crt", "openssl.cnf"].map((name) => `etc/ssl/${name}`),
];
const FILES = {
  "etc/passwd": [
    "root:x:0:0:root:/root:/bin/bash",
    "nonroot:x:65532:65532:nonroot:/nonexistent:/usr/sbin/nologin",
    "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin",
  ],
  "etc/group": ["root:x:0:", "tty:x:5:", "nonroot:x:65532:", "nogroup:x:65534:"],
  "etc/nsswitch.conf": ["passwd: files", "group: files", "hosts: files dns"],
};

/** It is looked up for each container, so that a cluster that is kept up follows the build. */
function keeper() {
  const revision = fs.readFileSync(join(DIST, "keeper/revision"), "utf8").trim();
  return process.env.HOLDFAST_KEEPER ?? join(DIST, `keeper/keeper-${process.arch}-${revision}`);
}

function place(folder, name) {
  fs.mkdirSync(dirname(join(folder, name)), { recursive: true });
  return join(folder, name);
}

/** An overlay does not see the mounts in its layers, so /usr has one of its own, from `usrLayers`. */
export function makeOwnImage(folder) {
  const [root, usr] = [join(folder, "root"), join(folder, "usr")];
  for (const [name, mode] of Object.entries(FOLDERS)) {
    fs.mkdirSync(place(root, name));
    fs.chmodSync(join(root, name), mode);
  }
  for (const [name, lines] of Object.entries(FILES)) fs.writeFileSync(place(root, name), `${lines.join("\n")}\n`);
  for (const name of FROM_MACHINE.filter((name) => fs.existsSync(`/${name}`)))
    fs.cpSync(`/${name}`, place(root, name), { recursive: true, verbatimSymlinks: true });
  fs.symlinkSync(`${PACKAGE}/entry/holdfast.cjs`, place(usr, "local/bin/holdfast"));
  // Mounts go on these, where the machine may have a link.
  for (const name of ["node", "holdfast-keeper"]) fs.writeFileSync(place(usr, `local/bin/${name}`), "");

  const binds = () => [
    { source: process.execPath, target: "/usr/local/bin/node", readOnly: true },
    { source: keeper(), target: "/usr/local/bin/holdfast-keeper", readOnly: true },
    ...PACKAGE_PARTS.map((name) => ({ source: join(ROOT, name), target: join(PACKAGE, name), readOnly: true })),
  ];
  return {
    id: OWN_IMAGE,
    config: { Entrypoint: ["holdfast"], User: "65532:65532" },
    root,
    usrLayers: [usr, "/usr"],
    binds,
  };
}
