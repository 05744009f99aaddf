// Reads a holdfast.yaml.
import { statSync } from "node:fs";
import { homedir } from "node:os";
import { posix } from "node:path";
import { SYSTEM } from "../../box/images/names.ts";
import { limits } from "../../box/limits/options.ts";
import { PRESET_NAMES } from "../../box/network/presets.ts";
import { loadPolicy } from "../../box/network/sources.ts";
import { MAX_PORT } from "../../policy/read/place.ts";
import { choice, flag, integer, neverEmpty, record } from "../../policy/read/shape.ts";
import { invalid } from "../../support/failures.ts";
import { realPath } from "../../support/links.ts";
import { isWithin } from "../../support/paths.ts";
import { quoted } from "../../support/text.ts";
import { parseGrant } from "../git/github-rules.ts";
import { limitOptions } from "../limit-flags.ts";
import { parsePublished } from "../network-flags.ts";
import { parseMount } from "../values.ts";
import { checkedBy, checkRelative, host, readYamlFile, secrets, some, variables, version } from "../yaml-file.ts";
import { CACHES, type Project } from "./model.ts";

function withHome(mount: string): string {
  return mount.replace(/(?<=^|:)~(?=[/:])/g, () => homedir());
}

function limit(name: "memory" | "cpus" | "pids" | "disk") {
  return checkedBy((value) => limits(limitOptions({ [name]: value })));
}

function refuseLocalImage(image: string): void {
  if (/^(oci|oci-archive|docker-archive|rootfs):/.test(image)) {
    throw invalid(
      `What ${quoted(image)} holds could change after this file is trusted. Use \`holdfast pull\` and \`tag\`, and give that name.`,
    );
  }
}

const FLAG_ONLY = "That hands over too much to be left on. Pass its flag when you need it.";

const PROJECT = record(
  {
    version,
    here: flag,
    review: flag,
    image: checkedBy(refuseLocalImage),
    driver: neverEmpty(choice(["namespace", "vm"] as const, { anyCase: true })),
    presets: some(choice(PRESET_NAMES, { anyCase: true })),
    allow: some(host),
    allow_internet: flag,
    policy: checkedBy((path) => checkRelative(path, "this file's folder")),
    secrets,
    github: some(checkedBy(parseGrant)),
    ports: some(checkedBy((value) => parsePublished(value, '"ports"'))),
    host_ports: some(integer(1, MAX_PORT)),
    caches: some(choice(Object.keys(CACHES) as (keyof typeof CACHES)[], { anyCase: true })),
    volumes: some(checkedBy((value) => parseMount(withHome(value)))),
    hide: some(checkedBy((path) => checkRelative(path, "this file's folder"))),
    env: variables,
    limits: record({ memory: limit("memory"), cpus: limit("cpus"), pids: limit("pids"), disk: limit("disk") }),
  },
  {
    required: { version: "1" },
    advice: {
      ssh_agent: FLAG_ONLY,
      writable_git: FLAG_ONLY,
      network_policies: 'Put the policy in a file of its own, and name that in "policy".',
    },
  },
);

/** The real path is what gets trusted, since a box could put a link in the source's place. */
function withRealSource(written: string, folder: string): string {
  const mount = parseMount(withHome(written));
  return `${"source" in mount ? realPath(posix.resolve(folder, mount.source)) : mount.volume}:${mount.target}:${mount.mode}`;
}

/** It is read before anything is trusted, so it must not lead to a device, or to another file of the user's. */
function policyAt(path: string, folder: string): Project["policy"] {
  const real = realPath(path);
  if (isWithin(real, folder) && statSync(real, { throwIfNoEntry: false })?.isFile()) return loadPolicy(real).document;
  throw invalid(
    `The policy ${quoted(path)} must be a plain file in the project. Put it there, or pass it with --policy.`,
  );
}

export function readProject(path: string, content: Uint8Array): Project {
  const folder = posix.dirname(path);
  const {
    version: _,
    allow_internet,
    host_ports,
    policy,
    volumes,
    hide,
    image,
    ...written
  } = readYamlFile(path, content, PROJECT, (all) => all);
  return {
    ...written,
    folder,
    here: written.here || written.review,
    image: image === SYSTEM ? undefined : image,
    allowInternet: allow_internet,
    hostPorts: host_ports,
    policy: policy === undefined ? undefined : policyAt(posix.resolve(folder, policy), folder),
    volumes: volumes?.map((mount) => withRealSource(mount, folder)),
    hide: hide?.map((name) => posix.resolve(folder, name)),
  };
}
