// Debian as an image, and a mirror for it. `npm test` builds its files with mmdebstrap.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { DEBIAN, tempFolder, writeFiles } from "../support/machine.ts";
import { buildImage } from "../support/registry.ts";
import { serve } from "../support/servers.ts";
import { digestOf } from "../support/tar.ts";

let built = null;

export function debianWith(config) {
  // Compressing it would take longer than most of its tests.
  return buildImage({ layers: [fs.readFileSync(DEBIAN), ["usr/share/.wh.doc"]], config, compression: "none" });
}

export function debianImage() {
  built ??= debianWith({ Cmd: ["bash"] });
  return built;
}

/** A repository with the package "tool", whose script runs at its installation. Resolves to its port. */
export async function aptRepository(script) {
  const about =
    "Package: tool\nVersion: 1\nArchitecture: all\nMaintainer: Tests <tests@example.test>\nDescription: tool\n";
  const folder = writeFiles(tempFolder(), {
    "tool/DEBIAN/control": about,
    "tool/DEBIAN/postinst": `#!/bin/sh -e\n${script}\n`,
    "tool/usr/bin/tool": "#!/bin/sh\necho installed\n",
  });
  execFileSync("dpkg-deb", ["--root-owner-group", "--build", "tool"], { cwd: folder });
  const deb = fs.readFileSync(join(folder, "tool.deb"));
  const index = `${about}Filename: tool.deb\nSize: ${deb.length}\nSHA256: ${digestOf(deb).slice("sha256:".length)}\n`;
  const answer = ({ url }, response) =>
    url.endsWith("/Packages")
      ? response.end(index)
      : url.endsWith(".deb")
        ? response.end(deb)
        : response.writeHead(404).end();
  return (await serve(createServer(answer))).port;
}
